/** @file
 * Devices. */
#ifndef HQ_CXX_DEVICE_HPP
#define HQ_CXX_DEVICE_HPP

#include <hq/cxx/handle.hpp>

#include <vector>

namespace hq {

class event;

namespace detail {
/** Devices are never released. */
inline hq_device *same_device(hq_device *device) noexcept {
    return device;
}
inline void leave_device(hq_device * /*device*/) noexcept {}
} // namespace detail

/** Owns queues and memory. */
class device : public detail::handle<hq_device, detail::same_device, detail::leave_device> {
  public:
    device() noexcept = default;

    /** Such as "cpu" or "cuda:1". "auto" is `$HQ_DEVICE`, else the first accelerator. */
    explicit device(const std::string &name) { check(hq_device_open(name.c_str(), out())); }

    /** From the C API. */
    explicit device(hq_device *shared) noexcept : handle(shared) {}

    /** One of the application's own context. */
    static device wrap(const char *backend, void *context, void *native_device = nullptr) {
        device made;
        check(hq_device_wrap(backend, context, native_device, made.out()));
        return made;
    }

    /** "cpu:0", then each back end's. */
    static std::vector<device> all() {
        std::vector<device> devices(hq_device_count());
        for (std::size_t i = 0; i < devices.size(); i++)
            check(hq_device_at(i, devices[i].out()));
        return devices;
    }

    const char *name() const noexcept { return hq_device_name(get()); }
    const char *backend() const noexcept { return hq_device_backend(get()); }
    const char *model() const noexcept { return hq_device_model(get()); }

    /** Its context. */
    void *native() const {
        void *context = nullptr;
        check(hq_device_native(get(), &context));
        return context;
    }

    /** Makes each of its queues wait. */
    void wait(const event &awaited) const;

    /** All work given so far ends before any later work starts. */
    void barrier() const { check(hq_device_barrier(get())); }

    /** Waits for all work given so far. */
    void sync() const { check(hq_device_sync(get(), HQ_FOREVER)); }

    /** False on a timeout. */
    template <class Rep, class Period>
    [[nodiscard]] bool sync(std::chrono::duration<Rep, Period> timeout) const {
        return detail::has_ended(hq_device_sync(get(), detail::timeout_ns(timeout)));
    }

    /** Throws the fault that has ruined its context, if one has. */
    void check_status() const { check(hq_device_status(get())); }

    /** In bytes. */
    struct memory_figures {
        std::size_t in_use;
        std::size_t cached;
    };

    memory_figures memory() const {
        memory_figures figures{};
        check(hq_device_memory(get(), &figures.in_use, &figures.cached));
        return figures;
    }

    /** Gives the cache of temporaries back. */
    void trim() const { check(hq_device_trim(get())); }
};

} // namespace hq

#endif
