/* src/order/drive.c: a timeline goes from idle to active and back. Two writers append and then drop
 * their handles, and the second operation parks on a promise. No two threads drive at once, every
 * operation runs once, and the timeline retires once, after the last. */
#define WRITERS 2
#define EACH 2
#define PARKS 1

bool locked;
bool is_active;
byte handles = WRITERS;
byte given;
byte done;
byte drivers;
byte queued; /* how often its job is in the pool */
byte retired;
bool promise_kept;
bool parked;

inline lock() { atomic { !locked -> assert(!retired); locked = true } }

inline rest_and_unlock() {
#ifdef BUG_NO_SECOND_LOOK
    more = false;
#else
    more = done < given;
#endif
    last = !more && handles == 0;
    is_active = more;
    drivers = drivers - !more;
    locked = false;
    retired = retired + last
}

inline drive() {
    atomic { drivers++; assert(drivers == 1 && !retired) }
    do
    :: done == given ->
        lock();
        rest_and_unlock();
        if
        :: !more -> break
        :: else
        fi
    :: done < given -> atomic { drivers--; queued++ }; break /* hands over to the pool */
    :: done < given ->
        if
        :: done == PARKS && !promise_kept ->
            atomic { drivers--; parked = !promise_kept; queued = queued + promise_kept };
            break
        :: else -> step = done; assert(drivers == 1); done = step + 1
        fi
    od
}

active [WRITERS] proctype writer() {
    byte i, step;
    bool owner, more, last;
    for (i : 1 .. EACH) {
        lock();
        given++;
        owner = !is_active;
#ifdef BUG_ACTIVATES_OUTSIDE_LOCK
        locked = false; is_active = true;
#else
        is_active = true; locked = false;
#endif
        if
        :: owner -> queued++
        :: owner -> drive()
        :: else
        fi
    }
    if
    :: atomic { handles > 1 -> handles-- } /* only the last handle takes the lock */
    :: handles == 1 ->
        lock();
        handles--;
        if
        :: is_active -> locked = false
        :: else -> drivers++; rest_and_unlock(); assert(!more)
        fi
    fi
}

active [2] proctype worker() {
    byte step;
    bool more, last;
end:
    do
    :: atomic { queued > 0 -> assert(queued == 1); queued-- }; drive()
    od
}

/* `unpark` hands the timeline over, or has this thread take the light steps. */
active proctype promise() {
    byte step;
    bool owner, more, last;
    atomic { promise_kept = true; owner = parked; parked = false }
    if
    :: owner -> queued++
    :: owner -> drive()
    :: else
    fi
}

active proctype at_rest() {
    timeout -> assert(done == WRITERS * EACH && retired == 1 && !is_active)
}
