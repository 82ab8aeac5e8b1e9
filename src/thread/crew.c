#include "thread/crew.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "thread/inheritance.h"

#define RETRY_NS (10 * HQI_MILLISECOND)

/* On the stack of an idle thread. */
typedef struct {
    hqi_link link;
    atomic_uint roused; /* futex; set under the lock, as it leaves the list */
    int waker_core;
} sleeper;

/* The crew of this thread, while that runs a job and does not count as coming. */
static _Thread_local hqi_crew *absent_from;

/* Enters and leaves with the lock held. */
static void rouse(hqi_crew *crew, hqi_link *link) {
    sleeper *chosen = HQI_OWNER(link, sleeper, link);
    hqi_list_remove(&crew->sleepers, &chosen->link);
    crew->coming++;
    chosen->waker_core = hqi_current_core();
    atomic_store(&chosen->roused, 1);
    hqi_lock_give(&crew->lock);
    hqi_futex_wake(&chosen->roused);
    hqi_lock_take(&crew->lock);
}

static bool start_and_unlock(hqi_crew *crew) {
    crew->starting = true;
    crew->coming++;
    crew->threads++;
    hqi_lock_give(&crew->lock);
    if (hqi_thread_start(&crew->kind))
        return true;
    hqi_lock_take(&crew->lock);
    crew->starting = false;
    crew->coming--;
    crew->threads--;
    hqi_lock_give(&crew->lock);
    hqi_monitor_patrol(&crew->retry);
    return false;
}

/* Under the lock. */
static bool is_short_of_threads(const hqi_crew *crew) {
    return crew->job_count > crew->coming;
}

/* Finds threads for the waiting jobs. False if one could not be started. */
static bool staff_and_unlock(hqi_crew *crew) {
    /* The latest sleeper has the warmest cache, and so the earliest ones get to retire. */
    while (is_short_of_threads(crew) && crew->sleepers.last)
        rouse(crew, crew->sleepers.last);
    if (is_short_of_threads(crew) && !crew->starting)
        return start_and_unlock(crew);
    hqi_lock_give(&crew->lock);
    return true;
}

static uint64_t try_again(hqi_patrol *patrol) {
    hqi_crew *crew = HQI_OWNER(patrol, hqi_crew, retry);
    hqi_lock_take(&crew->lock);
    if (staff_and_unlock(crew))
        return 0;
    if (crew->make_do)
        crew->make_do(crew);
    return RETRY_NS;
}

static bool needs_another_try(hqi_patrol *patrol) {
    hqi_crew *crew = HQI_OWNER(patrol, hqi_crew, retry);
    hqi_lock_take(&crew->lock);
    const bool needed = is_short_of_threads(crew) && !crew->starting;
    hqi_lock_give(&crew->lock);
    return needed;
}

/* Enters and leaves with the lock held. False if the thread is to end. */
static bool sleep_for_jobs(hqi_crew *crew) {
    sleeper self = {0};
    hqi_list_append(&crew->sleepers, &self.link);
    for (uint64_t slept_ns = 0; !atomic_load(&self.roused);) {
        const uint64_t idle_ns = hqi_thread_idle_time(crew->threads <= crew->needed);
        if (slept_ns >= idle_ns) {
            hqi_list_remove(&crew->sleepers, &self.link);
            return false;
        }
        hqi_lock_give(&crew->lock);
        const uint64_t deadline = hqi_deadline(idle_ns);
        for (uint64_t left; !atomic_load(&self.roused) && (left = hqi_time_left(deadline));)
            hqi_futex_wait(&self.roused, 0, left);
        slept_ns = idle_ns;
        hqi_lock_take(&crew->lock);
    }
    hqi_spin_note_waker(self.waker_core);
    return true;
}

void hqi_crew_expect_this_thread(void) {
    hqi_crew *crew = absent_from;
    if (!crew)
        return;
    absent_from = NULL;
    hqi_lock_take(&crew->lock);
    crew->coming++;
    hqi_lock_give(&crew->lock);
}

/* False in the child of a job that has forked. */
static bool run(hqi_crew *crew, hqi_job *job) {
    hqi_list released = {0};
    absent_from = crew;
    hqi_inheritance_reset_floating_point();
    job->run(job, &released);
    if (hqi_forked())
        return false;
    hqi_crew_expect_this_thread();
    crew->dispatch(&released);
    return true;
}

static void crew_main(hqi_thread_kind *kind) {
    hqi_crew *crew = HQI_OWNER(kind, hqi_crew, kind);
    hqi_lock_take(&crew->lock);
    crew->starting = false;
    for (;;) {
        crew->coming--;
        hqi_job *job = hqi_jobs_pop(&crew->jobs);
        if (job) {
            crew->job_count--;
            staff_and_unlock(crew);
            if (!run(crew, job))
                return;
            hqi_lock_take(&crew->lock);
        } else if (!sleep_for_jobs(crew)) {
            break;
        }
    }
    crew->threads--;
    hqi_lock_give(&crew->lock);
}

void hqi_crew_init(hqi_crew *crew, const char *name, unsigned needed,
                   void (*dispatch)(hqi_list *jobs)) {
    crew->kind = (hqi_thread_kind){name, crew_main};
    crew->needed = needed;
    crew->dispatch = dispatch;
    crew->retry.look = try_again;
    crew->retry.is_needed = needs_another_try;
}

bool hqi_crew_prepare(hqi_crew *crew) {
    hqi_lock_take(&crew->lock);
    if (crew->threads == 0)
        return start_and_unlock(crew);
    hqi_lock_give(&crew->lock);
    return true;
}

void hqi_crew_push(hqi_crew *crew, hqi_job *job) {
    hqi_lock_take(&crew->lock);
    hqi_jobs_add(&crew->jobs, job);
    crew->job_count++;
    staff_and_unlock(crew);
}

hqi_job *hqi_crew_take_back(hqi_crew *crew) {
    hqi_lock_take(&crew->lock);
    hqi_job *job = is_short_of_threads(crew) ? hqi_jobs_pop(&crew->jobs) : NULL;
    crew->job_count -= job != NULL;
    hqi_lock_give(&crew->lock);
    return job;
}

void hqi_crew_rouse_all(hqi_crew *crew) {
    hqi_lock_take(&crew->lock);
    /* Counted, since a thread that may stay comes straight back. */
    for (unsigned left = crew->threads; left > 0 && crew->sleepers.first; left--)
        rouse(crew, crew->sleepers.first);
    hqi_lock_give(&crew->lock);
}
