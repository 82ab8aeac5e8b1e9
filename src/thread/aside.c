#include "thread/aside.h"

#include "base/os.h"
#include "base/spin.h"

enum {
    JOBS_PER_SAMPLE = 16,
    TINY_JOB_NS = 1000,
    BRISK_JOB_NS = 500,
    WAIT_NS = 8000,
    RAREST_TRIAL = 256
};

bool hqi_aside_is_due(hqi_aside *aside) {
    if (++aside->jobs % JOBS_PER_SAMPLE != 0)
        return false;
    if (aside->samples_to_skip > 0) {
        aside->samples_to_skip--;
        return false;
    }
    const uint64_t previous_ns = aside->sampled_ns;
    aside->sampled_ns = uv_hrtime();
    return aside->sampled_ns - previous_ns < JOBS_PER_SAMPLE * TINY_JOB_NS;
}

uint64_t hqi_aside_wait(void) {
    hqi_spin spin = {0};
    while (spin.elapsed_ns < WAIT_NS)
        hqi_spin_yield(&spin);
    return spin.elapsed_ns;
}

bool hqi_aside_pays(hqi_aside *aside, uint64_t jobs, uint64_t waited_ns) {
    const bool brisk = jobs * BRISK_JOB_NS >= waited_ns;
    aside->samples_to_skip = aside->trial_interval;
    aside->trial_interval =
        brisk ? 0 : (unsigned)hqi_min(2 * aside->trial_interval + 1, RAREST_TRIAL);
    return brisk;
}
