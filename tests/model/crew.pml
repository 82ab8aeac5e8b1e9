/* src/thread/crew.c and the patrol of monitor.c: threads are roused, started and retired. Two
 * starts may fail. No job ends before all have begun, unless it is a short one, so each needs its
 * thread. Every job runs, one thread starts at a time, and `coming` is exact. A step is one atomic
 * operation or one locked section. */
#define JOBS 3
#define THREADS 3
#define PUSHERS 2
#define MONITOR (THREADS + PUSHERS)

byte job_count, coming, threads;
bool starting;
byte sleepers[THREADS], sleeper_count;
bool roused[THREADS];
bool on, arrived; /* the retry patrol, and its link in the monitor's list */

byte unborn; /* threads that have been created and have not taken the lock yet */
bool alive[THREADS];
byte failures = 2;
bool failed; /* the monitor's latest start */
byte pushed, begun, finished;

#define IS_SHORT (job_count > coming)

/* One locked section of staff_and_unlock. It ends in `rouse`, in a start, or for good. */
mtype = { DONE, ROUSED, STARTS };
inline staff_section() {
    if
    :: IS_SHORT && sleeper_count > 0 ->
        sleeper_count--;
        roused[sleepers[sleeper_count]] = true;
        sleepers[sleeper_count] = 0;
        coming++;
        next = ROUSED
    :: IS_SHORT && sleeper_count == 0 && !starting ->
        starting = true;
        coming++;
        threads++;
        next = STARTS
    :: else -> next = DONE
    fi
}

/* The rest of it. Only the monitor looks at whether the start has failed. */
inline staff_rest() {
    do
    :: next == ROUSED -> d_step { staff_section() }
    :: next == STARTS ->
        if
        :: d_step { assert(unborn == 0); unborn++; next = DONE }
        :: d_step {
                failures > 0 ->
                failures--;
                starting = false;
                coming--;
                threads--;
                next = DONE
            }
#ifndef BUG_NO_RETRY
            d_step { arrived = arrived || !on; on = true; failed = failed || _pid == MONITOR }
#endif
        fi
    :: next == DONE -> break
    od
}

active [THREADS] proctype thread() {
    mtype next = DONE;
    byte i, kept;
    bool has_job;
end:
    atomic { /* new threads are all alike, so the first free one is taken */
        unborn > 0 && (_pid < 1 || alive[0]) && (_pid < 2 || alive[1]) ->
        unborn--;
        alive[_pid] = true;
        starting = false;
look:
        assert(coming > 0);
        coming--;
        has_job = job_count > 0;
        if
        :: has_job ->
            job_count--;
#ifndef BUG_STARTS_NO_NEXT_THREAD
            staff_section()
#endif
        :: else -> sleepers[sleeper_count] = _pid; sleeper_count++
        fi
    }
    if
    :: has_job ->
        staff_rest();
        if
        :: d_step { begun++; finished++; coming++ } /* hqi_crew_expect_this_thread */
        :: begun++; d_step { begun == JOBS -> finished++; coming++ }
        fi;
        atomic { has_job = false; goto look }
    :: else ->
end_asleep:
        atomic {
            if
            :: roused[_pid] -> roused[_pid] = false; goto look
            :: !roused[_pid] && begun < JOBS -> /* it has been idle for long enough */
                for (i : 0 .. sleeper_count - 1) {
                    sleepers[kept] = sleepers[i];
                    kept = kept + (sleepers[i] != _pid)
                }
                sleepers[kept] = 0;
                sleeper_count = kept;
                i = 0; kept = 0;
                threads--;
                alive[_pid] = false;
                goto end
            fi
        }
    fi
}

active [PUSHERS] proctype pusher() {
    mtype next = DONE;
end:
    do
    :: d_step { pushed < JOBS -> pushed++; job_count++; staff_section() }; staff_rest()
    od
}

active proctype monitor() {
    mtype next = DONE;
    bool needed;
end:
    atomic { arrived -> arrived = false }
try_again:
    atomic { staff_section() }
    staff_rest();
    if
    :: failed -> failed = false; goto try_again
    :: else
    fi;
    on = false;
#ifndef BUG_PATROL_ENDS_UNASKED
    needed = IS_SHORT && !starting;
#endif
    atomic {
        if
        :: needed && !on -> needed = false; on = true; goto try_again
        :: else -> needed = false; goto end
        fi
    }
}

active proctype at_rest() {
    timeout ->
    assert(finished == JOBS && !on);
    assert(coming == unborn && starting == (unborn > 0) && threads == sleeper_count + unborn)
}
