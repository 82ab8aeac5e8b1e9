/* A timeout that reaches the kernel garbled ends at once, or is refused. The sync then still gives
 * the right answer, so only a count of its sleeps shows that it spins. */
#include "load.h"

/* The first, and a few for page faults. */
enum { FEW_SLEEPS = 10 };

TEST(a_sync_sleeps_through_its_timeout) {
    hq_event *event = new_event(HQ_EVENT_BLOCKING_SYNC);
    hq_promise *promise = promise_on(event);
    long sleeps = 0;
    while (sleeps == 0) { /* on a busy machine the time may be up before the sleep begins */
        const long before = own_sleeps();
        IS(hq_event_sync(event, 200 * MILLISECOND), HQ_ERR_TIMEOUT);
        sleeps = own_sleeps() - before;
    }
    EXPECT(sleeps <= FEW_SLEEPS);
    hq_promise_complete(promise, 0);
    hq_event_release(event);
}

static void complete_later(void *promise) {
    uv_sleep(100);
    hq_promise_complete(promise, 0);
}

TEST(a_sync_sleeps_with_a_timeout_of_more_seconds_than_a_32_bit_time_holds) {
    const uint64_t century = (UINT64_C(3) << 30) * 1000 * MILLISECOND;
    hq_event *event = new_event(HQ_EVENT_BLOCKING_SYNC);
    long sleeps = 0;
    for (int tries = 0; tries < 20 && sleeps == 0; tries++) { /* the other thread may come first */
        uv_thread_t thread;
        EXPECT(uv_thread_create(&thread, complete_later, promise_on(event)) == 0);
        const long before = own_sleeps();
        OK(hq_event_sync(event, century));
        sleeps = own_sleeps() - before;
        uv_thread_join(&thread);
    }
    EXPECT(sleeps >= 1 && sleeps <= FEW_SLEEPS);
    hq_event_release(event);
}
