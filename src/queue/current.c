/* Each thread's current queue. */
#include "order/drive.h"
#include "queue/queue.h"

#include <pthread.h>

/* Not libuv's key, which has no destructor to release the queue when its thread ends. */
static pthread_key_t key;

static void release_at_thread_exit(void *queue) {
    hq_queue_release(queue);
}

static void create_key(void) {
    pthread_key_create(&key, release_at_thread_exit);
}

static hq_queue *of_this_thread(void) {
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, create_key);
    return pthread_getspecific(key);
}

hq_queue *hq_queue_current(void) {
    const hqi_frame *frame = hqi_top_frame;
    if (!frame)
        return of_this_thread();
    hqi_timeline *timeline = frame->chosen ? frame->chosen : frame->timeline;
    return timeline ? hqi_queue_of(timeline) : NULL;
}

void hq_queue_set_current(hq_queue *queue) {
    hqi_frame *frame = hqi_top_frame;
    hq_queue_retain(queue);
    if (frame) {
        hqi_frame_forget_choice(frame);
        frame->chosen = queue ? &queue->timeline : NULL;
    } else {
        hq_queue *previous = of_this_thread();
        hq_queue_release(pthread_setspecific(key, queue) == 0 ? previous : queue);
    }
}
