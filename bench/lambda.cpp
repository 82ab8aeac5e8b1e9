// A lambda with two captured pointers, against a C task that does the same.
extern "C" {
#include "bench.h"
}

#include <hq/hq.hpp>

namespace {

struct counters {
    long *total;
    const long *step;
};

int add(void *arg) {
    const auto *both = static_cast<const counters *>(arg);
    *both->total += *both->step;
    return 0;
}

double time_tasks(size_t lambda) {
    const hq::queue queue{hq::device{"cpu"}};
    const long count = scaled(200000);
    // On lines of their own, away from what the submitting thread writes.
    alignas(64) static long numbers[8];
    alignas(64) static counters both{&numbers[0], &numbers[1]};
    numbers[0] = 0;
    numbers[1] = 1;
    const double started = now_ns();
    for (long i = 0; i < count; i++) {
        if (lambda)
            queue.submit([total = &numbers[0], step = &numbers[1]] { *total += *step; });
        else
            MUST(hq_queue_submit(queue.get(), add, &both));
    }
    queue.sync();
    const double each = (now_ns() - started) / static_cast<double>(count);
    VERIFY(numbers[0] == count);
    return each;
}

} // namespace

void bench_lambda(void) {
    double ns[2];
    measure(time_tasks, 2, ns);
    print_heading("C++");
    print_at_most("a lambda with two pointers, over a C task", ns[1] / ns[0], "x", 1.25);
}
