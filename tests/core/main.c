/* What does not depend on the back end. */
#include "support.h"

static void set_up(void) {
    static const char *const variables[] = {"HQ_DEVICE", "HQ_THREADS", "HQ_CPUS",
                                            "HQ_HANG_SECONDS"};
    for (size_t i = 0; i < COUNT(variables); i++)
        unsetenv(variables[i]);
}

int main(void) {
    return test_main("core", set_up, NULL);
}
