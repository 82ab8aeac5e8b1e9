/* Giving a queue an hq_work, and the two calls that are short forms of that. */
#include "queue/launch.h"
#include "queue/parallel.h"
#include "queue/submit.h"
#include "queue/task.h"
#include "queue/team.h"
#include "queue/user_code.h"

#include <hq/work.h>

enum { FEW_USES = 8, MAX_USES = 1024, MAX_NAME = 255 };

static hq_status check_work(const hq_work *work) {
    if (work->size != sizeof *work)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "the work has the unknown size %zu; this hq's is %zu: set `size` to "
                         "sizeof(hq_work), and build against headers no newer than hq",
                         work->size, sizeof *work);
    const int functions = (work->task != NULL) + (work->launch != NULL) + (work->range != NULL);
    if (functions != 1)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "the work needs exactly one of task, launch and range, but has %s",
                         functions == 0   ? "none"
                         : functions == 2 ? "two"
                                          : "all three");
    if (work->use_count > MAX_USES)
        return HQI_ERROR(HQ_ERR_LIMIT, "%zu uses are over the limit of %d", work->use_count,
                         MAX_USES);
    if (work->use_count > 0 && !work->uses)
        return HQI_ERROR(HQ_ERR_INVALID, "uses is NULL, but use_count is %zu", work->use_count);
    return hqi_args_check(work->arg, work->arg_size);
}

/* Cold, so that its labels stay out of every call's stack frame. */
__attribute__((cold, noinline)) static hq_status reject_use(const hq_use *use, size_t index) {
    const hqi_label what = hqi_format("uses[%zu]", index);
    if (!use->buffer)
        return HQI_ERROR(HQ_ERR_INVALID, "%s.buffer is NULL", what.text);
    HQI_TRY(hqi_access_check(what.text, use->access));
    return HQI_ERROR(HQ_ERR_INVALID,
                     "%s is out of bounds: %zu bytes at offset %zu, but the buffer has %zu bytes",
                     what.text, use->size, use->offset, use->buffer->size);
}

static bool is_valid(const hq_use *use) {
    return use->buffer && hqi_access_is_known(use->access) && use->offset <= use->buffer->size &&
           use->size <= use->buffer->size - use->offset;
}

static hq_status read_uses(const hq_work *work, hqi_use *uses) {
    for (size_t i = 0; i < work->use_count; i++) {
        const hq_use *use = &work->uses[i];
        if (!is_valid(use))
            return reject_use(use, i);
        const size_t size = use->size ? use->size : use->buffer->size - use->offset;
        uses[i] = (hqi_use){use->buffer, use->access, hqi_extent_of(use->offset, size)};
    }
    return HQ_OK;
}

/* Returns its copy of the name. */
static const char *write_op(hq_queue *queue, const hq_work *work, size_t size, size_t name_size) {
    hqi_work_op *op = (hqi_work_op *)hqi_timeline_slot(&queue->timeline);
    op->op.size = size;
    if (work->task)
        op->fn.task = work->task;
    else if (work->launch)
        op->fn.launch = work->launch;
    else
        op->fn.range = work->range;
    op->cleanup = work->cleanup;
    op->count = work->count;
    op->grain = work->grain;
    op->held_count = 0;
    for (size_t i = 0; i < work->use_count; i++) {
        op->held[op->held_count] = hqi_buffer_hold(work->uses[i].buffer);
        op->held_count += op->held[op->held_count] != NULL;
    }
    char *room = (char *)(op->held + work->use_count);
    op->name = NULL;
    if (name_size > 0) {
        op->name = memcpy(room, work->name, name_size);
        room[name_size - 1] = '\0';
    }
    op->arg =
        hqi_args_copy(hqi_align(room + name_size, HQI_OP_ALIGNMENT), work->arg, work->arg_size);
    if (work->range && !queue->blocking)
        hqi_team_expect_loop(queue);
    return op->name;
}

static bool is_plain(const hq_queue *queue, const hqi_use *uses, size_t count) {
    bool plain = queue->plain;
    for (size_t i = 0; i < count && plain; i++)
        plain = !hqi_use_needs_booking(&uses[i], &queue->timeline, false);
    return plain;
}

/* `*accepted` says whether the operation has taken the cleanup over. */
static hq_status give(hq_queue *queue, const hq_work *work, const hqi_use *uses, bool *accepted) {
    if (work->range) {
        HQI_TRY(hqi_check_process());
        HQI_TRY(hqi_team_prepare(queue));
    }
    const size_t name_size = work->name ? hqi_utf8_prefix(work->name, MAX_NAME) + 1 : 0;
    const size_t head = sizeof(hqi_work_op) + work->use_count * sizeof(hq_buffer *) + name_size;
    const size_t size = hqi_round_up(head, HQI_OP_ALIGNMENT) + hqi_args_room(work->arg_size);
    const hqi_op_type *type = work->task     ? &hqi_task_type
                              : work->launch ? hqi_launch_type(queue)
                                             : &hqi_parallel_type;
    if (is_plain(queue, uses, work->use_count)) {
        HQI_TRY(hqi_submit_begin_plain(queue, size));
        *accepted = true;
        write_op(queue, work, size, name_size);
        hqi_submit_commit_plain(queue, type, size);
        return HQ_OK;
    }
    const hqi_work given = {.type = type,
                            .size = size,
                            .name = work->task     ? "task"
                                    : work->launch ? "launch"
                                                   : "parallel loop",
                            .user_name = work->name,
                            .uses = uses,
                            .use_count = work->use_count};
    hqi_submission submission;
    HQI_TRY(hqi_submit_begin(queue, &submission, given));
    *accepted = true;
    /* The cleanup may free the user's name before the commit has ended. */
    submission.work.user_name = write_op(queue, work, size, name_size);
    return hqi_submit_commit(queue, &submission);
}

static hq_status check_and_give(hq_queue *queue, const hq_work *work, bool *accepted) {
    if (!queue)
        return HQI_ERROR(HQ_ERR_INVALID, "hq_queue_enqueue: queue is NULL");
    HQI_TRY(check_work(work));
    hqi_use few[FEW_USES];
    hqi_use *uses = work->use_count <= FEW_USES ? few : malloc(work->use_count * sizeof *uses);
    if (!uses)
        return HQI_OUT_OF_MEMORY("a list of uses");
    hq_status status = read_uses(work, uses);
    if (status == HQ_OK)
        status = give(queue, work, uses, accepted);
    if (uses != few)
        free(uses);
    return status;
}

/* The cleanup may call hq, and the caller has yet to read why the work was refused. */
__attribute__((cold, noinline)) static hq_status clean_up(const hq_work *work, hq_status status) {
    const hqi_saved_error error = hqi_error_save();
    work->cleanup(work->arg);
    return hqi_error_restore(status, &error);
}

__attribute__((noinline)) static hq_status enqueue_any(hq_queue *queue, const hq_work *work) {
    bool accepted = false;
    const hq_status status = check_and_give(queue, work, &accepted);
    return accepted || !work->cleanup ? status : clean_up(work, status);
}

/* Valid work that a submit does just as well: a bare task that uses only its queue's temporaries,
 * whose last release covers it. */
static bool is_bare_call(const hq_queue *queue, const hq_work *work) {
    if (!queue || !queue->plain || work->size != sizeof *work || !work->task || work->launch ||
        work->range || work->name || work->cleanup || work->arg_size > 0)
        return false;
    if (work->use_count > (work->uses ? MAX_USES : 0))
        return false;
    for (size_t i = 0; i < work->use_count; i++) {
        const hq_use *use = &work->uses[i];
        if (!is_valid(use) || use->buffer->home != &queue->timeline || use->buffer->ordered)
            return false;
    }
    return true;
}

hq_status hq_queue_enqueue(hq_queue *queue, const hq_work *work) {
    HQI_REQUIRE(work);
    return is_bare_call(queue, work) ? hq_queue_submit(queue, work->task, work->arg)
                                     : enqueue_any(queue, work);
}

static hq_status give_short_form(hq_queue *queue, const hq_work *work) {
    bool accepted = false;
    HQI_TRY(hqi_args_check(work->arg, work->arg_size));
    return give(queue, work, NULL, &accepted);
}

hq_status hq_queue_launch(hq_queue *queue, hq_launch_fn fn, const void *args, size_t args_size) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(fn);
    return give_short_form(queue,
                           &(hq_work){.launch = fn, .arg = (void *)args, .arg_size = args_size});
}

hq_status hq_queue_parallel(hq_queue *queue, hq_range_fn fn, const void *args, size_t args_size,
                            size_t count, size_t grain) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(fn);
    return give_short_form(queue, &(hq_work){.range = fn,
                                             .count = count,
                                             .grain = grain,
                                             .arg = (void *)args,
                                             .arg_size = args_size});
}
