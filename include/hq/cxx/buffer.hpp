/** @file
 * Typed buffers, and their uses. */
#ifndef HQ_CXX_BUFFER_HPP
#define HQ_CXX_BUFFER_HPP

#include <hq/cxx/callable.hpp>
#include <hq/cxx/device.hpp>

#include <limits>

namespace hq {

class queue;

namespace detail {

/** The size of `count` elements, which cannot wrap around. */
template <class T> std::size_t bytes(std::size_t count) {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T))
        throw error(HQ_ERR_INVALID, 0,
                    std::to_string(count) + " elements of " + std::to_string(sizeof(T)) +
                        " bytes overflow a size");
    return count * sizeof(T);
}

} // namespace detail

/** Uninitialised elements in host or device memory. All counts and positions are in elements. */
template <class T>
class buffer : public detail::handle<hq_buffer, hq_buffer_retain, hq_buffer_release> {
    static_assert(std::is_trivially_copyable_v<T>, "hq copies a buffer's bytes");
    static_assert(alignof(T) <= 64, "hq aligns host memory to 64 bytes");
    friend class queue;

  public:
    buffer() noexcept = default;

    buffer(const device &owner, std::size_t count, unsigned flags = HQ_BUFFER_DEVICE) {
        check(hq_buffer_create(owner.get(), detail::bytes<T>(count), flags, out()));
    }

    /** Shares one from the C API. */
    explicit buffer(hq_buffer *shared) noexcept : handle(shared) {}

    /** Borrows memory, which has to outlive the work that uses it. */
    static buffer wrap(const device &owner, void *native, std::size_t count, unsigned flags) {
        buffer made;
        check(hq_buffer_wrap(owner.get(), native, detail::bytes<T>(count), flags, made.out()));
        return made;
    }

    /** The same, but holds `keeper`, such as a smart pointer, until no handle or work is left. */
    template <class Keeper>
    static buffer adopt(const device &owner, void *native, std::size_t count, unsigned flags,
                        Keeper &&keeper) {
        buffer made;
        const std::size_t size = detail::bytes<T>(count);
        detail::hand_over(std::forward<Keeper>(keeper), [&](void *arg) {
            return hq_buffer_adopt(owner.get(), native, size, flags,
                                   detail::calls<std::decay_t<Keeper>>::destroy, arg, made.out());
        });
        return made;
    }

    std::size_t size() const noexcept { return hq_buffer_size(get()) / sizeof(T); }

    /** NULL if the host cannot address it. Then it is also an empty range. */
    T *data() const noexcept { return static_cast<T *>(hq_buffer_data(get())); }
    T *begin() const noexcept { return data(); }
    T *end() const noexcept { return data() ? data() + size() : nullptr; }
    T &operator[](std::size_t index) const noexcept { return data()[index]; }

    /** The device pointer or `cl_mem`. */
    void *native() const noexcept { return hq_buffer_native(get()); }

    /** Waits until the host may use an ordered buffer with that access. */
    void sync(unsigned access) const { check(hq_buffer_sync(get(), access, HQ_FOREVER)); }

    /** False on a timeout. */
    template <class Rep, class Period>
    [[nodiscard]] bool sync(unsigned access, std::chrono::duration<Rep, Period> timeout) const {
        return detail::has_ended(hq_buffer_sync(get(), access, detail::timeout_ns(timeout)));
    }
};

/** What work does to a buffer. It borrows the buffer until the work has been given. */
using use = hq_use;

/** As a count: all elements from the first on. */
inline constexpr std::size_t to_end = std::numeric_limits<std::size_t>::max();

namespace detail {

/** To the C API a size of 0 means the rest, so no elements are the rest from the end on. */
template <class T>
use use_of(const buffer<T> &used, unsigned access, std::size_t first, std::size_t count) {
    if (count == 0 && first <= used.size())
        return {used.get(), access, hq_buffer_size(used.get()), 0};
    return {used.get(), access, bytes<T>(first), count == to_end ? 0 : bytes<T>(count)};
}

} // namespace detail

template <class T>
use read(const buffer<T> &used, std::size_t first = 0, std::size_t count = to_end) {
    return detail::use_of(used, HQ_READ, first, count);
}

template <class T>
use write(const buffer<T> &used, std::size_t first = 0, std::size_t count = to_end) {
    return detail::use_of(used, HQ_WRITE, first, count);
}

template <class T>
use read_write(const buffer<T> &used, std::size_t first = 0, std::size_t count = to_end) {
    return detail::use_of(used, HQ_READ | HQ_WRITE, first, count);
}

} // namespace hq

#endif
