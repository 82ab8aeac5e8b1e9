/* A crew is a set of threads that grows so that each of its jobs runs at once, and shrinks again.
 *
 * Whenever the lock is free, each waiting job has a thread coming for it, or a new thread is
 * starting, or the monitor is about to try another start. Threads start one after another, each
 * starting the next, so a burst of short jobs is over before it has made many. */
#pragma once

#include "base/lock.h"
#include "thread/job.h"
#include "thread/monitor.h"
#include "thread/thread.h"

typedef struct hqi_crew {
    hqi_thread_kind kind;
    unsigned needed;                  /* this many threads stay, however long they are idle */
    void (*dispatch)(hqi_list *jobs); /* takes the jobs that a job has released */
    hqi_patrol retry;
    void (*make_do)(struct hqi_crew *crew); /* optional; after each retry that has failed */

    hqi_lock lock; /* guards the rest */
    hqi_list jobs;
    size_t job_count;
    size_t coming; /* threads that will look at `jobs` before they do anything else */
    bool starting; /* one of those is new */
    unsigned threads;
    hqi_list sleepers;
} hqi_crew;

/* On zeroed memory. */
void hqi_crew_init(hqi_crew *crew, const char *name, unsigned needed,
                   void (*dispatch)(hqi_list *jobs));

/* Starts a thread ahead of the first job, unless there is one. False if that fails. */
bool hqi_crew_prepare(hqi_crew *crew);

/* Call with no lock held. */
void hqi_crew_push(hqi_crew *crew, hqi_job *job);

/* Takes back a job that no thread is coming for; NULL if there is none. */
hqi_job *hqi_crew_take_back(hqi_crew *crew);

/* For a job that is about to return and will not block: the next job can have this thread. */
void hqi_crew_expect_this_thread(void);

/* Makes the idle threads ask again how long they may stay. */
void hqi_crew_rouse_all(hqi_crew *crew);
