// Usage: test_cxx DEVICE
#include "harness.hpp"

#include <poll.h>

namespace {

const char *device_name;

struct registry {
    const TTest *tests[64];
    size_t count;
} all;

void tear_down() {
    EXPECT(hq_shutdown(HQ_FOREVER) == HQ_OK);
    EXPECT(counted::alive == 0);
}

} // namespace

bool register_test(const TTest *test) noexcept {
    if (all.count == std::size(all.tests))
        std::terminate();
    all.tests[all.count++] = test;
    return true;
}

hq::device subject() {
    return hq::device{device_name};
}

void serve_until(const hq::loop &loop, const bool &done) {
    while (!done) {
        pollfd readable{loop.fd(), POLLIN, 0};
        EXPECT(poll(&readable, 1, -1) == 1);
        loop.dispatch();
    }
}

int main(int argc, char **argv) {
    device_name = argc > 1 ? argv[1] : "cpu";
    Suite *suite = suite_create("c++");
    for (size_t i = 0; i < all.count; i++) {
        TCase *one = tcase_create(all.tests[i]->name);
        tcase_set_timeout(one, 60);
        tcase_add_checked_fixture(one, nullptr, tear_down);
        tcase_add_test(one, all.tests[i]);
        suite_add_tcase(suite, one);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_failed(runner) == 0 && srunner_ntests_run(runner) > 0;
    srunner_free(runner);
    return passed ? 0 : 1;
}
