/* src/thread/{pool,seat,worker,pick,relief,monitor}.c: jobs are pushed to seats, and workers
 * search, steal, get up and are replaced. One job sleeps until the last has run, and another keeps
 * its seat. Each job runs once and all end. A seat never has two holders, and a job that keeps its
 * seat is never replaced.
 *
 * There are three jobs for one seat, or two for two. With -DLARGE there are three for two, and the
 * job that keeps its seat sleeps too; that takes minutes.
 *
 * A step is one atomic operation or one locked section. All jobs are in the normal lane, and the
 * limit on blocked jobs is far off. seat_request.pml has requests, and crew.pml has the crew. */
#define SEATS 2
#define THREADS 3
#define JOBS 3
#define KEEPS_SEAT(job) (job == 2 - last)
#ifdef LARGE
#define SLEEPS(job) (job < last)
#else
#define SLEEPS(job) (job == last - 1)
#endif
#define MAX_SPINNING 1
#define NONE 255

byte size, last; /* the number of seats, and the last job */
chan jobs[SEATS] = [JOBS] of { byte };
#define COUNT(seat) len(jobs[seat])
byte tenure[SEATS];
byte empty_seats[SEATS], empty_count;
byte searching, blocked;
bool offered[SEATS]; /* the seat's job waits in the crew */
bool busy[THREADS];
bool on, arrived;    /* the patrol, and its link in the monitor's list */

/* Only the assertions and the sleeping jobs read these. */
bool held[SEATS], pinned[SEATS], ran[JOBS];
byte finished;

/* hqi_pool_notify, with a count of 1 or 2. take_empty_seat also reads `empty_count` before it takes
 * the lock, which leads to nothing that the locked section alone does not. */
inline notify(count) {
    if
    :: searching >= count
    :: d_step { searching < count -> seen = searching }
        do
        :: d_step {
                empty_count > 0 ->
                empty_count--;
                spare = empty_seats[empty_count];
                empty_seats[empty_count] = 0
            }
            searching++;
            atomic {
                assert(!offered[spare] && !held[spare]);
                offered[spare] = true;
                spare = 0;
                if
                :: seen + 1 < count -> seen++
                :: else -> seen = 0; break
                fi
            }
        :: empty_count == 0 ->
            atomic {
                if
                /* Until the link arrives the monitor does nothing, so that is the same step. */
                :: seen == 0 && !on -> assert(!arrived); on = true; arrived = true
                :: else -> seen = 0
                fi;
                break
            }
        od
    fi
}

inline notify_if_needed() {
    do /* hqi_pool_has_work reads one count after the other */
    ::  if
        :: COUNT(0) > 0
        :: COUNT(0) == 0 ->
            if
            :: COUNT(1) > 0
            :: COUNT(1) == 0 -> break
            fi
        fi;
        notify(1);
        break
    od
}

inline add_empty(which) {
    assert(held[which]);
    held[which] = false;
    empty_seats[empty_count] = which;
    empty_count++
}

inline end_search() {
    if
    :: d_step { is_searching && searching == 1 -> is_searching = false; searching-- }
#ifndef BUG_SEARCHER_LEAVES_NO_HEIR
        notify_if_needed()
#endif
    :: d_step { is_searching && searching > 1 -> is_searching = false; searching-- }
    :: !is_searching
    fi
}

/* pick_normal. A thief takes half of what it saw, and pushes all but one to its own seat. */
inline pick() {
    if
    :: jobs[seat] ? job
    :: COUNT(seat) == 0 ->
        if
        :: COUNT(1 - seat) == 0
        :: d_step { COUNT(1 - seat) > 0 -> share = (COUNT(1 - seat) + 1) / 2 }
            d_step {
                if
                :: COUNT(1 - seat) > 0 -> jobs[1 - seat] ? job
                :: else
                fi;
                if
                :: share > 1 && COUNT(1 - seat) > 0 -> jobs[1 - seat] ? extra
                :: else
                fi;
                share = 0
            }
            if
            :: d_step { extra != NONE -> jobs[seat] ! extra; extra = NONE }; notify(1)
            :: extra == NONE
            fi
        fi
    fi
}

/* Idle threads are all alike, so the first one takes the seat. */
#define IS_FIRST_IDLE ((_pid < 1 || busy[0]) && (_pid < 2 || busy[1]))

inline sit_down(which) {
    assert(!held[which] && tenure[which] % 2 == 0);
    offered[which] = false;
    held[which] = true;
    busy[_pid] = true;
    seat = which;
    is_searching = true
}

active [THREADS] proctype worker() {
    byte seat, own_tenure, job = NONE, extra = NONE, share, seen, spare;
    bool is_searching, replaced;
end:
    if
    :: d_step { IS_FIRST_IDLE && offered[0] -> sit_down(0) }
    :: d_step { IS_FIRST_IDLE && offered[1] -> sit_down(1) }
    fi;
next_job:
    pick();
    if
    :: job != NONE
    :: else ->
        /* begin_spin. Of the spin only the last pick matters, and it may end before any. */
        if
        :: searching - is_searching < MAX_SPINNING ->
            d_step { searching = searching + !is_searching; is_searching = true }
            if
            :: pick()
            :: skip
            fi
        :: else
        fi
    fi;
    if
    :: job == NONE ->
#ifdef BUG_LOOKS_BEFORE_VACATING
        end_search();
        atomic { add_empty(seat); seat = 0 }
#else
        d_step { add_empty(seat); seat = 0 }
        notify_if_needed();
#endif
        goto get_up
    :: else
    fi;
    end_search();
    atomic { /* allow_replacement, and the job begins */
        assert(held[seat] && !ran[job]);
        ran[job] = true;
        pinned[seat] = KEEPS_SEAT(job);
#ifdef BUG_IGNORES_KEEPS_SEAT
        own_tenure = tenure[seat] + 1;
#else
        own_tenure = tenure[seat] + !KEEPS_SEAT(job);
#endif
        tenure[seat] = own_tenure
    }
    d_step { /* the job ends, and forbid_replacement */
        !SLEEPS(job) || ran[last] ->
        finished++;
        if
        :: own_tenure % 2 == 0 -> pinned[seat] = false
#ifndef BUG_WORKER_DOES_NOT_COMPARE
        :: own_tenure % 2 == 1 && tenure[seat] != own_tenure -> replaced = true; seat = 0
#endif
        :: else -> tenure[seat] = own_tenure + 1; pinned[seat] = false
        fi;
        own_tenure = 0;
        job = NONE
    }
    if
    :: replaced -> d_step { assert(blocked > 0); blocked--; replaced = false }
    :: else -> goto next_job
    fi;
get_up:
    end_search();
    busy[_pid] = false;
    goto end
}

/* This one pushes all jobs but the last, as one batch. */
active proctype first_pusher() {
    byte seen, spare;
    atomic {
        if
#ifdef LARGE
        :: size = 2; last = 2
#else
        :: size = 1; last = 2
        :: size = 2; last = 1
#endif
        fi;
        empty_seats[0] = size - 1;
        empty_count = size
    }
    d_step {
        jobs[0] ! 0;
        if
        :: last > 1 -> jobs[0] ! 1
        :: else
        fi
    }
    notify(last)
}

active proctype second_pusher() {
    byte seen, spare;
    if
    :: d_step { size > 0 -> jobs[0] ! last }
    :: d_step { size > 1 -> jobs[1] ! last }
    fi;
    notify(1)
}

/* Any worker in a job may seem asleep. A look that changes nothing is left out. */
#define FIND_SLEEPER \
    :: d_step { tenure[0] % 2 == 1 -> seat = 0; sampled = tenure[0] } \
    :: d_step { tenure[1] % 2 == 1 -> seat = 1; sampled = tenure[1] }

active proctype monitor() {
    byte seat, sampled, seen, spare;
    bool work;
end:
    atomic { arrived -> arrived = false }
look:
    if
    FIND_SLEEPER
    :: COUNT(0) == 0 ->
        if
        FIND_SLEEPER
        :: COUNT(1) == 0 ->
            on = false;
#ifndef BUG_PATROL_ENDS_UNASKED
            if
            :: d_step { COUNT(0) > 0 -> work = true }
            :: COUNT(0) == 0 -> work = COUNT(1) > 0
            fi;
#endif
            atomic {
                if
                :: work && !on -> work = false; on = true; goto look
                :: else -> work = false; goto end
                fi
            }
        fi
    fi;
    blocked++; /* take_seat_away */
    if
    :: d_step { tenure[seat] == sampled -> assert(!pinned[seat]); tenure[seat]++; sampled = 0 }
        d_step { add_empty(seat); seat = 0 }
        notify_if_needed()
    :: d_step { tenure[seat] != sampled -> blocked--; sampled = 0; seat = 0 }
    fi;
    goto look
}

active proctype at_rest() {
    timeout -> assert(finished > last && empty_count == size && searching + blocked == 0 && !on)
}
