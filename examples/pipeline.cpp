// Upload, kernel and download in C++: turns its arguments into upper case on the device that
// HQ_DEVICE names, with the next upload beside the current kernel.
#include "kernels/kernels.h"

#include <hq/hq.hpp>

#include <algorithm>
#include <iostream>

namespace {

void shout(const hq::device &device, const kernels &code, const std::vector<std::string> &words) {
    const hq::queue upload{device};
    const hq::queue compute{device};
    const hq::event uploaded{device, HQ_EVENT_BLOCKING_SYNC};
    const hq::sync_guard guard{compute}; // waits at the end, and throws what has failed

    for (const std::string &word : words) {
        const hq::buffer<char> on_host{device, word.size(), HQ_BUFFER_HOST};
        const hq::buffer<char> on_device = upload.alloc<char>(word.size());
        std::copy(word.begin(), word.end(), on_host.begin());

        upload.copy(on_device, on_host);
        uploaded.record(upload);
        compute.wait(uploaded);
        // With one vendor this would be compute.launch([=](void *stream) { kernel<<<...>>>(...);
        // }).
        if (!word.empty())
            hq::check(kernels_launch(code, compute.get(), KERNEL_UPPERCASE, on_device.get(),
                                     on_device.get(), 0, static_cast<uint32_t>(word.size())));
        compute.copy(on_host, on_device);
        compute.submit({"print", {hq::read(on_host)}}, [on_host] {
            std::cout << std::string(on_host.begin(), on_host.end()) << '\n';
        });
    } // the buffers go when their work has ended
}

} // namespace

int main(int argc, char **argv) {
    try {
        const hq::device device{"auto"};
        const kernels code = kernels_open(device.get());
        shout(device, code, {argv + 1, argv + argc});
        kernels_close(code);
        return 0;
    } catch (const std::exception &failure) {
        std::cerr << "pipeline: " << failure.what() << '\n';
        return 1;
    }
}
