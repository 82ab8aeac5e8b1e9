#include "base/spin.h"

#include "base/os.h"
#include "base/settings.h"

enum { PAUSES_PER_CLOCK = 64, PAUSES_PER_YIELD = 256 };

static _Thread_local bool shares_core_with_waker;

/* The latest yield has run another thread, so pausing only delays whoever this one waits for. */
static _Thread_local bool crowded;

static void read_clock(hqi_spin *spin) {
    const uint64_t now = uv_hrtime();
    if (!spin->started_ns)
        spin->started_ns = now;
    spin->elapsed_ns = now - spin->started_ns;
}

void hqi_spin_note_waker(int core) {
    shares_core_with_waker = core == hqi_current_core();
}

bool hqi_spin_briefly(hqi_spin *spin) {
    hqi_pause();
    if (++spin->rounds % PAUSES_PER_CLOCK == 0)
        read_clock(spin);
    return !shares_core_with_waker && spin->elapsed_ns < HQI_BRIEF_SPIN_NS;
}

bool hqi_spin_briefly_timed(hqi_spin *spin) {
    read_clock(spin);
    return hqi_spin_briefly(spin);
}

void hqi_spin_yield(hqi_spin *spin) {
    hqi_yield();
    crowded = hqi_settings()->cores == 1 || hqi_was_preempted();
    read_clock(spin);
}

void hqi_spin_once(hqi_spin *spin) {
    if (++spin->rounds % PAUSES_PER_YIELD != 0 && !crowded)
        hqi_pause();
    else
        hqi_spin_yield(spin);
}
