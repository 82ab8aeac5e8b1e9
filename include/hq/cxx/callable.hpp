/** @file
 * Passing C++ functions through the C API's `void *`. */
#ifndef HQ_CXX_CALLABLE_HPP
#define HQ_CXX_CALLABLE_HPP

#include <hq/cxx/error.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace hq::detail {

/** Whether hq can carry it by copying its bytes, which takes no allocation. */
template <class Function>
inline constexpr bool travels_by_copy = std::is_trivially_copyable_v<Function> &&
                                        alignof(Function) <= alignof(std::max_align_t) &&
                                        sizeof(Function) <= 4096;

/** The C functions for one whose type is known. */
template <class Function> struct calls {
    static Function &of(void *arg) noexcept { return *static_cast<Function *>(arg); }

    static int task(void *arg) noexcept { return run_guarded(of(arg)); }
    static int launch(void *stream, void *arg) noexcept { return run_guarded(of(arg), stream); }

    /** All pieces share it, so it has to be callable as const. */
    static int range(void *arg, std::size_t begin, std::size_t end) noexcept {
        return run_guarded(std::as_const(of(arg)), begin, end);
    }

    static void destroy(void *arg) noexcept { delete static_cast<Function *>(arg); }

    /** NOLINTNEXTLINE(bugprone-exception-escape): a callback has no queue to fail, and terminates
     */
    static void call_back(void *arg, hq_status status) noexcept {
        const std::unique_ptr<Function> function(static_cast<Function *>(arg));
        (*function)(take_error(status));
    }
};

/** Enqueues `work` with the function as its argument. hq destroys that, even if it refuses. */
template <class Given> void enqueue(hq_queue *queue, hq_work work, Given &&given) {
    using Function = std::decay_t<Given>;
    if constexpr (travels_by_copy<Function>) {
        Function copy(std::forward<Given>(given));
        work.arg = std::addressof(copy);
        work.arg_size = sizeof copy;
        check(hq_queue_enqueue(queue, &work));
    } else {
        work.arg = new Function(std::forward<Given>(given));
        work.cleanup = calls<Function>::destroy;
        check(hq_queue_enqueue(queue, &work));
    }
}

/** Calls `accept(pointer)` for a function on the heap, which is hq's once that has succeeded. */
template <class Given, class Accept> void hand_over(Given &&given, Accept accept) {
    auto owned = std::make_unique<std::decay_t<Given>>(std::forward<Given>(given));
    check(accept(owned.get()));
    static_cast<void>(owned.release());
}

} // namespace hq::detail

#endif
