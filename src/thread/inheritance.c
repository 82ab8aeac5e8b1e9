#include "thread/inheritance.h"

#include "base/os.h"
#include "base/settings.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

static struct {
    cpu_set_t cores;
    int policy;
    struct sched_param priority;
    int nice;
} heritage;

/* As the kernel granted them, which may be fewer than were asked for. */
static _Thread_local cpu_set_t own_cores;

void hqi_inheritance_capture(void) {
    const pid_t main_thread = getpid();
    hqi_settings_task_cores(&heritage.cores);
    heritage.policy = hqi_thread_policy(main_thread, &heritage.priority);
    heritage.nice = getpriority(PRIO_PROCESS, (id_t)main_thread);
}

/* A thread may lack the right to raise its priority, and then keeps its starter's. */
void hqi_inheritance_apply(void) {
    sched_setaffinity(0, sizeof heritage.cores, &heritage.cores);
    sched_getaffinity(0, sizeof own_cores, &own_cores);
    pthread_setschedparam(pthread_self(), heritage.policy, &heritage.priority);
    setpriority(PRIO_PROCESS, 0, heritage.nice);
}

void hqi_inheritance_restore_cores(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_EQUAL(&cores, &own_cores))
        return;
    /* Whoever has moved the whole process, as taskset -a does, has moved the main thread too. */
    cpu_set_t main_cores;
    hqi_settings_task_cores(&main_cores);
    if (!CPU_EQUAL(&cores, &main_cores))
        sched_setaffinity(0, sizeof heritage.cores, &heritage.cores);
    sched_getaffinity(0, sizeof own_cores, &own_cores);
}
