/* What a server does without end must not take memory without end. */
#include "faults.h"
#include "inject.h"

enum { ROUNDS = 2000, SLACK = ROUNDS / 4 };

/* Each queue is new, and reads the buffer while those of the last few requests are pending. */
TEST(a_buffer_forgets_the_queues_whose_work_has_ended) {
    enum { IN_FLIGHT = 8 };
    hq_device *device = open_device(device_name);
    hq_buffer *weights = new_buffer(device, 64, HQ_BUFFER_ORDERED);
    hq_queue *queues[IN_FLIGHT] = {0};
    hq_promise *inputs[IN_FLIGHT] = {0};
    const long before = live_allocations();
    for (size_t round = 0; round < ROUNDS + IN_FLIGHT; round++) {
        const size_t at = round % IN_FLIGHT;
        if (round >= IN_FLIGHT) {
            hq_promise_complete(inputs[at], 0);
            OK(hq_queue_sync(queues[at], HQ_FOREVER));
            hq_queue_release(queues[at]);
        }
        if (round < ROUNDS) {
            queues[at] = new_queue(device, 0);
            inputs[at] = hold_back(queues[at]);
            OK(use_in_task(queues[at], weights, HQ_READ, do_nothing, NULL));
        }
    }
    EVENTUALLY(live_allocations() - before < SLACK); /* another thread destroys the streams */
    hq_buffer_release(weights);
}

TEST_EACH(the_checker_keeps_nothing_for_a_poll_of_a_busy_queue, 3) {
    EXPECT(setenv("HQ_CHECK", "abort", 1) == 0);
    hq_device *device = open_device("cpu");
    hq_queue *queue = new_queue(device, 0);
    hq_event *event = new_event(0);
    hq_promise *promise = hold_back(queue);
    const long before = live_allocations();
    for (size_t round = 0; round < ROUNDS; round++) {
        if (variant == 0)
            IS(hq_queue_query(queue), HQ_NOT_READY);
        else if (variant == 1)
            IS(hq_device_sync(device, 0), HQ_ERR_TIMEOUT);
        else
            OK(hq_event_record(event, queue));
    }
    EXPECT(live_allocations() - before < SLACK);
    hq_promise_complete(promise, 0);
    hq_event_release(event);
    hq_queue_release(queue);
}
