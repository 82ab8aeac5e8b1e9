/** @file
 * Queues, and the work that they take. */
#ifndef HQ_CXX_QUEUE_HPP
#define HQ_CXX_QUEUE_HPP

#include <hq/cxx/buffer.hpp>

#include <initializer_list>

namespace hq {

/** A name, uses or both, such as `{"scale", {hq::read(x), hq::write(y)}}`. It borrows them, and so
 * is only for a call's arguments. */
class declaration {
  public:
    declaration(const char *name, std::initializer_list<use> uses = {}) noexcept
        : declaration(name, uses.begin(), uses.size()) {}
    declaration(const char *name, const std::vector<use> &uses) noexcept
        : declaration(name, uses.data(), uses.size()) {}
    declaration(std::initializer_list<use> uses) noexcept : declaration(nullptr, uses) {}

  private:
    friend class queue;

    declaration(const char *name, const use *uses, std::size_t count) noexcept {
        work_.size = sizeof work_;
        work_.name = name;
        work_.uses = uses;
        work_.use_count = count;
    }

    hq_work work_{};
};

/** Runs its operations one at a time, in order. The last handle's end does **not** wait for them;
 * hq::sync_guard does.
 *
 * Functions are copied or moved, return void or int, and are destroyed exactly once: run, skipped,
 * cancelled or refused. One that is trivially copyable, of up to 4096 bytes, costs no allocation.
 */
class queue : public detail::handle<hq_queue, hq_queue_retain, hq_queue_release> {
  public:
    queue() noexcept = default;

    explicit queue(const hq::device &owner, unsigned flags = HQ_QUEUE_NON_BLOCKING) {
        check(hq_queue_create(owner.get(), flags, out()));
    }

    /** Shares one from the C API. */
    explicit queue(hq_queue *shared) noexcept : handle(shared) {}

    /** A shared queue of the user's own stream. */
    static queue wrap(const hq::device &owner, void *stream, unsigned flags = 0) {
        queue made;
        check(hq_queue_wrap(owner.get(), stream, flags, made.out()));
        return made;
    }

    /** This thread's; in a task, the task's. May be empty. */
    static queue current() noexcept { return queue(hq_queue_current()); }
    void make_current() const noexcept { hq_queue_set_current(get()); }

    hq::device device() const noexcept { return hq::device(hq_queue_device(get())); }
    void set_name(const std::string &name) const { check(hq_queue_set_name(get(), name.c_str())); }

    /** Makes the queue shared, and gives its stream. */
    void *native() const {
        void *stream = nullptr;
        check(hq_queue_native(get(), &stream));
        return stream;
    }

    /* --- Work --- */

    /** Calls `task()` on the host. */
    template <class Task> void submit(Task &&task) const {
        using Function = std::decay_t<Task>;
        if constexpr (detail::travels_by_copy<Function>) {
            Function own(std::forward<Task>(task));
            const hq_task small{detail::calls<Function>::task, std::addressof(own), sizeof own,
                                nullptr, nullptr};
            check(hq_queue_submit_task(get(), &small));
        } else {
            submit(nullptr, std::forward<Task>(task));
        }
    }

    template <class Task> void submit(declaration about, Task &&task) const {
        about.work_.task = detail::calls<std::decay_t<Task>>::task;
        detail::enqueue(get(), about.work_, std::forward<Task>(task));
    }

    /** Calls `function(void *stream)`, which puts kernels on the native stream. */
    template <class Launch> void launch(Launch &&function) const {
        launch(nullptr, std::forward<Launch>(function));
    }

    template <class Launch> void launch(declaration about, Launch &&function) const {
        about.work_.launch = detail::calls<std::decay_t<Launch>>::launch;
        detail::enqueue(get(), about.work_, std::forward<Launch>(function));
    }

    /** Calls `piece(begin, end)` on all workers, for pieces that cover `[0, count)`. */
    template <class Piece>
    void parallel(std::size_t count, Piece &&piece, std::size_t grain = 0) const {
        enqueue_loop(nullptr, count, std::forward<Piece>(piece), grain);
    }

    template <class Piece, class = std::enable_if_t<!std::is_arithmetic_v<std::decay_t<Piece>>>>
    void parallel(declaration about, std::size_t count, Piece &&piece,
                  std::size_t grain = 0) const {
        enqueue_loop(about, count, std::forward<Piece>(piece), grain);
    }

    /* --- Memory --- */

    /** A temporary, in queue order. */
    template <class T> buffer<T> alloc(std::size_t count, unsigned flags = HQ_BUFFER_DEVICE) const {
        buffer<T> made;
        check(hq_queue_alloc(get(), detail::bytes<T>(count), flags, made.out()));
        return made;
    }

    /** Copies all of `src` to the start of `dst`. */
    template <class T> void copy(const buffer<T> &dst, const buffer<T> &src) const {
        copy(dst, 0, src, 0, src.size());
    }

    template <class T>
    void copy(const buffer<T> &dst, std::size_t dst_first, const buffer<T> &src,
              std::size_t src_first, std::size_t count) const {
        using detail::bytes;
        check(hq_queue_copy(get(), dst.get(), bytes<T>(dst_first), src.get(), bytes<T>(src_first),
                            bytes<T>(count)));
    }

    template <class T>
    void copy_2d(const buffer<T> &dst, std::size_t dst_first, std::size_t dst_pitch,
                 const buffer<T> &src, std::size_t src_first, std::size_t src_pitch,
                 std::size_t width, std::size_t rows) const {
        using detail::bytes;
        check(hq_queue_copy_2d(get(), dst.get(), bytes<T>(dst_first), bytes<T>(dst_pitch),
                               src.get(), bytes<T>(src_first), bytes<T>(src_pitch), bytes<T>(width),
                               rows));
    }

    /** Sets each of its bytes. */
    template <class T> void fill(const buffer<T> &dst, std::uint8_t byte) const {
        fill(dst, 0, byte, dst.size());
    }

    template <class T>
    void fill(const buffer<T> &dst, std::size_t first, std::uint8_t byte, std::size_t count) const {
        check(hq_queue_fill(get(), dst.get(), detail::bytes<T>(first), byte,
                            detail::bytes<T>(count)));
    }

    /** Keeps it alive until the work given so far has ended. */
    template <class T> void keep(const buffer<T> &kept) const {
        check(hq_queue_keep(get(), kept.get()));
    }

    /* --- Order --- */

    /** Holds later work back until the event's current recording is complete. */
    void wait(const event &awaited) const;

    /** Records the user's own native event. */
    void record_native(void *native_event) const {
        check(hq_queue_record_native(get(), native_event));
    }

    /** Whether all work has ended. Throws its failure. */
    [[nodiscard]] bool query() const { return detail::has_ended(hq_queue_query(get())); }

    /** Waits for all work given so far, and throws its failure. */
    void sync() const { check(hq_queue_sync(get(), HQ_FOREVER)); }

    /** False on a timeout. */
    template <class Rep, class Period>
    [[nodiscard]] bool sync(std::chrono::duration<Rep, Period> timeout) const {
        return detail::has_ended(hq_queue_sync(get(), detail::timeout_ns(timeout)));
    }

    void recover() const { check(hq_queue_recover(get())); }
    void cancel() const { check(hq_queue_cancel(get())); }
    std::uint64_t pending() const noexcept { return hq_queue_pending(get()); }

  private:
    template <class Piece>
    void enqueue_loop(declaration about, std::size_t count, Piece &&piece,
                      std::size_t grain) const {
        about.work_.range = detail::calls<std::decay_t<Piece>>::range;
        about.work_.count = count;
        about.work_.grain = grain;
        detail::enqueue(get(), about.work_, std::forward<Piece>(piece));
    }
};

/** In a task or piece: whether its queue has been cancelled under it. */
inline bool cancelled() noexcept {
    return hq_task_cancelled();
}

/** Syncs a queue at the end of a scope. Declare it after whatever the queue's work refers to. */
class sync_guard {
  public:
    explicit sync_guard(queue synced) noexcept : queue_(std::move(synced)) {}
    sync_guard(const sync_guard &) = delete;
    sync_guard &operator=(const sync_guard &) = delete;

    /** Throws the queue's failure, unless another exception is leaving the scope. */
    ~sync_guard() noexcept(false) {
        const hq_status status = queue_ ? hq_queue_sync(queue_.get(), HQ_FOREVER) : HQ_OK;
        if (std::uncaught_exceptions() == exceptions_)
            check(status);
        hq_last_error_drop_object();
    }

  private:
    queue queue_;
    int exceptions_ = std::uncaught_exceptions();
};

} // namespace hq

#endif
