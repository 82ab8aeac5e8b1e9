// Functions as work, and exceptions as failures.
#include "harness.hpp"

#include <array>
#include <numeric>
#include <thread>

namespace {

struct alignas(256) wide {
    int value;
};

// Gives one function of each way of travelling to each way of giving work.
void give_each_kind(const hq::queue &queue, std::atomic<int> &runs) {
    const auto give = [&](auto make) {
        queue.submit([body = make()] { body(); });
        queue.submit("named", [body = make()] { return body(), 0; });
        queue.launch([body = make()](void *) { body(); });
        queue.parallel(1, [body = make()](size_t, size_t) { body(); });
    };
    give([&] { return [&runs] { runs++; }; });
    give([&] { return [&runs, own = counted{}] { runs++; }; });
    give([&] { return [&runs, text = std::string("a")] { runs += text == "a"; }; });
    give([&] { return [&runs, large = std::array<int, 2000>{{1}}] { runs += large[0]; }; });
    give([&] {
        return [&runs, aligned = wide{1}] {
            const volatile auto address = reinterpret_cast<uintptr_t>(&aligned);
            runs += address % alignof(wide) == 0;
        };
    });
}

constexpr int kinds = 20;

} // namespace

TEST(functions_of_any_size_and_alignment_run_and_are_destroyed) {
    for (const unsigned flags : {0U, unsigned{HQ_QUEUE_BLOCKING}}) {
        const hq::queue queue{subject(), flags};
        std::atomic<int> runs{0};
        give_each_kind(queue, runs);
        queue.sync();
        EXPECT(runs == kinds && counted::alive == 0);
    }
}

TEST(captures_are_destroyed_when_skipped_cancelled_or_refused) {
    const hq::queue queue{subject()};
    std::atomic<int> runs{0};
    for (const bool cancels : {false, true}) {
        hq::promise opener = hold_back(queue);
        give_each_kind(queue, runs);
        EXPECT(counted::alive == 4);
        cancels ? queue.cancel() : opener.complete(7);
        EXPECT(status_of([&] { queue.sync(); }) == (cancels ? HQ_OK : HQ_ERR_TASK));
        EXPECT(runs == 0 && counted::alive == 0);
        queue.recover();
    }
    const hq::buffer<int> numbers{subject(), 4};
    EXPECT(status_of([&] { queue.submit({hq::read(numbers, 3, 2)}, [own = counted{}] {}); }) ==
           HQ_ERR_INVALID);
    EXPECT(status_of([] { hq::queue{}.submit([own = counted{}] {}); }) == HQ_ERR_INVALID);
    EXPECT(status_of([&] { hq::loop{}.submit(queue, [own = counted{}] {}); }) == HQ_ERR_INVALID);
    EXPECT(counted::alive == 0);
}

TEST(a_mutable_task_and_a_plain_function_are_tasks_too) {
    static int calls;
    const hq::queue queue{subject()};
    queue.submit([own = 1]() mutable { calls += ++own; });
    queue.submit(+[] { calls++; });
    queue.sync();
    EXPECT(calls == 3);
}

TEST(a_result_is_a_code) {
    const hq::queue queue{subject()};
    queue.submit("answer", [] { return 42; });
    try {
        queue.sync();
        EXPECT(false);
    } catch (const hq::error &thrown) {
        EXPECT(thrown.status() == HQ_ERR_TASK && thrown.code() == 42);
        EXPECT(std::string(thrown.what()).find("task \"answer\" failed") == 0);
    }
}

TEST(an_exception_travels_across_devices_and_is_freed_with_its_failure) {
    const hq::device cpu{"cpu:5"};
    for (int way = 0; way < 3; way++) {
        const hq::queue source{subject()};
        const hq::queue sink{cpu};
        hq::event done{subject()};
        // A failure from before a queue's first recover stays for as long as the queue does.
        source.recover();
        sink.recover();
        if (way == 0)
            source.submit([] { throw trouble{7}; });
        else if (way == 1)
            source.launch([](void *) { throw trouble{7}; });
        else
            source.parallel(100, [](size_t, size_t) { throw trouble{7}; });
        done.record(source);
        sink.wait(done);
        EXPECT(trouble_of([&] { sink.sync(); }) == 7);
        EXPECT(trouble_of([&] { cpu.sync(); }) == 7);
        EXPECT(trouble_of([&] { (void)done.query(); }) == 7);
        EXPECT(trouble_of([&] { (void)done.sync(1h); }) == 7);
        EXPECT(counted::alive == 1);
        EXPECT(status_of([] { hq::queue{}.sync(); }) == HQ_ERR_INVALID);
        done.reset();
        source.recover();
        sink.recover();
        source.sync();
        sink.sync();
        while (counted::alive > 0)
            std::this_thread::yield();
    }
}

TEST(the_c_api_gets_an_exceptions_text_and_lets_go_of_it_with_its_thread) {
    const hq::queue queue{subject()};
    queue.submit([] { throw std::out_of_range("100% too far"); });
    std::thread([&] {
        EXPECT(hq_queue_sync(queue.get(), HQ_FOREVER) == HQ_ERR_TASK);
        EXPECT(std::string(hq_last_error()).find("100% too far") != std::string::npos);
        EXPECT(hq_last_error_object("std::exception_ptr") && !hq_last_error_object("other"));
        EXPECT(status_of([] { hq::queue{}.sync(); }) == HQ_ERR_INVALID);
    }).join();
    queue.recover();
    queue.submit([] { throw trouble{1}; });
    std::thread([&] { EXPECT(hq_queue_sync(queue.get(), HQ_FOREVER) == HQ_ERR_TASK); }).join();
}

TEST(an_object_whose_failure_does_not_come_about_is_destroyed) {
    const auto attach = [] {
        hq_task_attach("counted", new counted,
                       [](void *own) { delete static_cast<counted *>(own); });
    };
    attach();
    const hq::queue queue{subject(), HQ_QUEUE_BLOCKING};
    queue.submit([&] {
        hq_task_fail(1, "never mind");
        attach();
        attach();
        EXPECT(counted::alive == 1);
    });
    EXPECT(counted::alive == 0);
}

TEST(a_blocking_queue_and_a_nested_sync_rethrow) {
    const hq::queue inner{subject(), HQ_QUEUE_BLOCKING};
    const hq::queue outer{hq::device{"cpu:5"}};
    outer.submit([&] { inner.submit([] { throw trouble{3}; }); });
    EXPECT(trouble_of([&] { outer.sync(); }) == 3);
}

TEST(a_guard_waits_and_throws_unless_the_scope_is_already_unwinding) {
    const hq::queue queue{subject()};
    int runs = 0;
    const auto scope = [&](bool throws) {
        const hq::sync_guard guard{queue};
        queue.recover();
        queue.submit([&] {
            runs++;
            throw trouble{1};
        });
        if (throws)
            throw trouble{2};
    };
    EXPECT(trouble_of([&] { scope(false); }) == 1 && runs == 1);
    EXPECT(trouble_of([&] { scope(true); }) == 2 && runs == 2);
}

TEST(a_task_sees_its_queue_and_a_cancel) {
    const hq::queue queue{subject()};
    std::vector<int> items(1000);
    queue.parallel(
        items.size(),
        [&](size_t begin, size_t end) { std::fill(items.data() + begin, items.data() + end, 1); },
        10);
    queue.submit([&] {
        EXPECT(hq::queue::current() == queue && !hq::cancelled() && queue.pending() >= 1);
        queue.cancel();
        EXPECT(hq::cancelled());
    });
    queue.sync();
    EXPECT(std::accumulate(items.begin(), items.end(), 0) == 1000);
}
