#include "queue/team.h"

#include "base/firewall.h"
#include "base/settings.h"
#include "base/spin.h"
#include "queue/pieces.h"
#include "queue/user_code.h"
#include "thread/venues.h"
#include "thread/worker.h"

#include <stdlib.h>

/* In `unfinished`: the leader has left, and whoever counts off the last piece resumes the timeline.
 */
#define LEADER_GONE (1U << 31)

/* How long a leader waits for a guest that it expects, which is about to enter its sync. */
#define GUEST_WAIT_NS (2 * HQI_MICROSECOND)

/* The one at position 0 is the leader's, who becomes a helper if it has to yield. */
typedef struct {
    hqi_share share;
    _Alignas(HQI_CACHE_LINE) hqi_job job;
    hqi_team *team;
    atomic_bool called; /* its job is waiting or running, and has a reference to the team */
} member;

struct hqi_team {
    /* The leader sets these, and the shares publish them. */
    _Alignas(HQI_CACHE_LINE) hq_range_fn fn;
    void *args;
    hqi_cut cut;
    hq_queue *queue;
    atomic_uint shares;             /* in use; read at any time, as a hint */
    atomic_uint helpers;            /* likewise: members below this position are wanted */
    _Atomic(hqi_failure *) failure; /* owned; the first of this loop */

    _Alignas(HQI_CACHE_LINE) atomic_uint unfinished; /* pieces that have not been counted off */

    _Alignas(HQI_CACHE_LINE) _Atomic(uint64_t) last_loop; /* its count on the timeline */
    /* 0 without a guest. Otherwise the low half of the count that it syncs, and below that the
     * latest loop that it has been called to. It leaves only once it has served that one. */
    _Atomic(uint64_t) guest;

    _Alignas(HQI_CACHE_LINE) hqi_refs refs;
    atomic_uint yielded;   /* the latest loop whose leader has given way */
    atomic_bool had_guest; /* one has come since a leader last waited in vain */
    unsigned size;
    uint64_t traced_from_ns;
    const char *name; /* of the loop; the shares publish it */
    member members[];
};

/* One thread's part in a team's loops. */
typedef struct {
    hqi_team *team;
    unsigned position;
    hqi_worker *worker; /* set if it should give way to other jobs */
    const hqi_job *job; /* that worker's */
    uint32_t loop;      /* the one loop that it takes part in */
    hqi_wakeups *wakeups;
    unsigned uncounted; /* pieces that it has run or skipped */
} part;

static void fail(hqi_team *team, hqi_failure *failure) {
    hqi_failure *none = NULL;
    if (!atomic_compare_exchange_strong(&team->failure, &none, failure))
        hqi_failure_release(failure);
}

static void call(hqi_team *team, unsigned piece) {
    const int code = team->fn(team->args, hqi_piece_begin(&team->cut, piece),
                              hqi_piece_begin(&team->cut, piece + 1));
    if (HQI_UNLIKELY(code != 0) && !hqi_forked())
        fail(team, hqi_user_failure(&team->queue->timeline, "parallel loop", team->name, code));
}

static void call_with_extras(hqi_team *team, unsigned piece) {
    hq_queue *queue = team->queue;
    const uint64_t started_ns = hqi_queue_trace_start();
    hqi_scope scope;
    const hq_status status =
        queue->stream ? hqi_scope_enter(&scope, queue->device, &queue->stream->site) : HQ_OK;
    if (status != HQ_OK) {
        fail(team, hqi_timeline_failure(&queue->timeline, status, hq_last_error_code(),
                                        "making the device current failed", hq_last_error()));
        return;
    }
    call(team, piece);
    if (queue->stream)
        hqi_scope_leave(&scope);
    if (started_ns)
        hqi_trace_add(
            (hqi_trace_entry){HQI_TRACE_WORK, hqi_trace_thread_track(), 0, started_ns, uv_hrtime()},
            hqi_format("piece %zu to %zu", hqi_piece_begin(&team->cut, piece),
                       hqi_piece_begin(&team->cut, piece + 1))
                .text);
}

static void run_piece(hqi_team *team, unsigned piece) {
    if (atomic_load(&team->failure))
        return;
    hq_queue *queue = team->queue;
    if (hqi_exiting()) {
        fail(team, hqi_timeline_failure(&queue->timeline, HQ_ERR_CANCELLED, 0, "work was dropped",
                                        "the process is exiting"));
        return;
    }
    if (hqi_timeline_is_cancelled(&queue->timeline)) {
        fail(team, hqi_queue_cancellation(queue));
        return;
    }
    hqi_frame frame;
    hqi_frame_push(&frame, &queue->timeline, queue->timeline.strand);
    if (HQI_UNLIKELY(queue->stream || hqi_tracing()))
        call_with_extras(team, piece);
    else
        call(team, piece);
    hqi_frame_pop(&frame);
    if (!hqi_forked())
        hqi_frame_clear(&frame);
}

/* Returns how many pieces are left. */
static unsigned count_off(part *self) {
    hqi_team *team = self->team;
    if (self->uncounted == 0)
        return atomic_load(&team->unfinished) & ~LEADER_GONE;
    hqi_happens_before(&team->unfinished);
    const unsigned left = atomic_fetch_sub(&team->unfinished, self->uncounted) - self->uncounted;
    self->uncounted = 0;
    if (left == LEADER_GONE)
        hqi_timeline_resume(&team->queue->timeline, self->wakeups);
    return left & ~LEADER_GONE;
}

/* False if the thread has to give way. */
static bool empty_share(part *self, hqi_share *share) {
    for (unsigned piece = 0; hqi_share_take(share, self->loop, &piece);) {
        hqi_happens_after(&self->team->shares);
        run_piece(self->team, piece);
        self->uncounted++;
        if (hqi_forked() ||
            (self->worker && hqi_worker_should_yield(self->worker, self->job, hqi_coarse_ns())))
            return false;
    }
    return true;
}

/* Runs pieces until all have been taken. False if the thread has had to give way first. */
static bool take_part(part *self) {
    hqi_team *team = self->team;
    unsigned position = self->position;
    for (unsigned tried = 0; tried == 0 || tried < atomic_load(&team->shares); tried++) {
        const bool emptied = empty_share(self, &team->members[position].share);
        if (hqi_forked() || ((self->uncounted > 0 || tried == 0) && count_off(self) == 0))
            return true;
        if (!emptied)
            return false;
        position = position + 1 < atomic_load(&team->shares) ? position + 1 : 0;
    }
    return true;
}

/* --- Helpers --- */

void hqi_team_release(hqi_team *team) {
    if (team && hqi_refs_drop(&team->refs))
        free(team);
}

/* Gives the number of the latest loop, and whether the member has a place in that. It may have been
 * called for an earlier one, and a guest or a new leader may have its place now. */
static bool has_place(const member *self, uint32_t *loop) {
    const hqi_team *team = self->team;
    const size_t position = (size_t)(self - team->members);
    *loop = hqi_share_loop(&self->share);
    return position < atomic_load(&team->helpers) &&
           (position > 0 || *loop == atomic_load(&team->yielded));
}

static bool has_new_share(void *arg) {
    const member *self = arg;
    uint32_t loop = 0;
    return hqi_share_has_pieces(&self->share) && has_place(self, &loop);
}

/* A leader does not call a member that seems to be here, so that looks once more as it leaves.
 * False if it has to stay. */
static bool leave(member *self) {
    const hqi_team *team = self->team;
    uint32_t loop = 0;
    bool pieces = false;
    atomic_store(&self->called, false);
    for (unsigned i = 0; !pieces && i < team->size; i++)
        pieces = hqi_share_has_pieces(&team->members[i].share);
    return !pieces || !has_place(self, &loop) || atomic_exchange(&self->called, true);
}

/* Between the loops of a series it lingers, so that the next one starts with no job to pass. */
static void help(hqi_job *job, hqi_list *released) {
    member *self = HQI_OWNER(job, member, job);
    hqi_team *team = self->team;
    hqi_worker *worker = hqi_this_worker;
    hqi_wakeups wakeups = {0};
    part own = {team, (unsigned)(self - team->members), worker, job, 0, &wakeups, 0};
    bool done = false;
    do {
        hqi_worker_end_search(worker);
        done = !has_place(self, &own.loop) || take_part(&own);
        if (hqi_forked())
            return;
        hqi_wakeups_run(&wakeups);
    } while (done && !wakeups.jobs.first && hqi_worker_linger(worker, has_new_share, self));
    if (done && leave(self))
        hqi_team_release(team);
    else
        hqi_jobs_add(&wakeups.jobs, job);
    *released = wakeups.jobs;
}

/* The leader's. */
static void call_member(hqi_team *team, unsigned position, hqi_list *jobs) {
    member *helper = &team->members[position];
    if (atomic_load(&helper->called) || atomic_exchange(&helper->called, true))
        return;
    const hqi_job *own = &team->queue->timeline.job;
    hqi_refs_add(&team->refs, 1);
    helper->job.lane = own->lane;
    atomic_store(&helper->job.awaited, atomic_load(&own->awaited));
    hqi_jobs_add(jobs, &helper->job);
}

hq_status hqi_team_prepare(hq_queue *queue) {
    if (atomic_load(&queue->team))
        return HQ_OK;
    const unsigned size = hqi_settings()->threads;
    hqi_team *team = aligned_alloc(HQI_CACHE_LINE, sizeof *team + size * sizeof(member));
    if (!team)
        return HQI_OUT_OF_MEMORY("a parallel loop");
    *team = (hqi_team){.queue = queue, .refs = 1, .size = size};
    for (unsigned i = 0; i < size; i++)
        team->members[i] = (member){
            .job = {.run = help, .venue = HQI_VENUE_WORKERS, .keeps_seat = true}, .team = team};
    hqi_team *none = NULL;
    if (!atomic_compare_exchange_strong(&queue->team, &none, team))
        free(team);
    return HQ_OK;
}

/* --- The leader --- */

void hqi_team_expect_loop(hq_queue *queue) {
    /* Relaxed: a guest reads it after it has had the writers' lock. */
    atomic_store_explicit(&atomic_load(&queue->team)->last_loop, queue->timeline.given + 1,
                          memory_order_relaxed);
}

static bool syncs_loop(uint64_t guest, uint32_t loop) {
    return guest != 0 && (int32_t)((uint32_t)(guest >> 32) - loop) >= 0;
}

/* The guest's word if one syncs this loop, else 0. */
static uint64_t find_guest(hqi_team *team, uint32_t loop) {
    uint64_t guest = atomic_load(&team->guest);
    for (hqi_spin spin = {0}; !syncs_loop(guest, loop); guest = atomic_load(&team->guest)) {
        if (!atomic_load(&team->had_guest))
            return 0;
        if (spin.elapsed_ns >= GUEST_WAIT_NS || !hqi_spin_briefly_timed(&spin))
            atomic_store(&team->had_guest, false);
    }
    return guest;
}

/* Relaxed: only a hint, and a write that changes nothing would take the line from every reader. */
static void set_hint(atomic_uint *hint, unsigned value) {
    if (atomic_load_explicit(hint, memory_order_relaxed) != value)
        atomic_store_explicit(hint, value, memory_order_relaxed);
}

static void start(hqi_team *team, uint32_t loop, const hqi_range_work *work) {
    const hqi_cut cut = hqi_cut_up(work->count, work->grain, team->size);
    const unsigned shares = (unsigned)hqi_min(team->size, cut.pieces);
    uint64_t guest = shares > 1 ? find_guest(team, loop) : 0;
    unsigned helpers = guest ? shares - 1 : shares;
    if (team->fn != work->fn || team->args != work->args || team->cut.count != cut.count ||
        team->cut.piece_size != cut.piece_size) {
        team->fn = work->fn;
        team->args = work->args;
        team->cut = cut;
    }
    if (team->name != work->name)
        team->name = work->name;
    set_hint(&team->shares, shares);
    set_hint(&team->helpers, helpers);
    hqi_happens_before(&team->shares);
    /* Relaxed: the shares publish it. */
    atomic_store_explicit(&team->unfinished, cut.pieces, memory_order_relaxed);
    for (unsigned i = shares; i-- > 0;)
        hqi_share_fill(&team->members[i].share, loop, i * cut.pieces / shares,
                       (i + 1) * cut.pieces / shares);
    if (guest && !atomic_compare_exchange_strong(&team->guest, &guest, guest >> 32 << 32 | loop))
        atomic_store(&team->helpers, ++helpers); /* it has just left */
    /* Between filling the shares and reading `called`: see `leave`. */
    atomic_thread_fence(memory_order_seq_cst);
    hqi_list jobs = {0};
    for (unsigned i = 1; i < helpers; i++)
        call_member(team, i, &jobs);
    hqi_dispatch(&jobs);
}

/* The others' last pieces mostly end within moments, and staying saves handing the timeline over.
 */
static bool ends_soon(hqi_team *team) {
    hqi_spin spin = {0};
    while (atomic_load(&team->unfinished) != 0) {
        if ((hqi_this_worker && hqi_worker_is_wanted(hqi_this_worker)) || !hqi_spin_briefly(&spin))
            return false;
    }
    return true;
}

bool hqi_team_lead(hq_queue *queue, const hqi_range_work *work) {
    hqi_team *team = atomic_load(&queue->team);
    hqi_worker *worker = hqi_this_worker;
    if (hqi_tracing())
        team->traced_from_ns = uv_hrtime();
    const bool kept_seat = worker && hqi_worker_keep_seat(worker, true);
    const uint32_t loop = (uint32_t)(queue->timeline.done + 1);
    start(team, loop, work);
    /* The caller of a blocking queue has to stay anyway, and so does not give way. */
    part own = {.team = team,
                .worker = worker && worker->seat && !queue->blocking ? worker : NULL,
                .job = &queue->timeline.job,
                .loop = loop};
    const bool all_taken = take_part(&own);
    if (hqi_forked())
        return false;
    if (worker)
        hqi_worker_keep_seat(worker, kept_seat);
    if (all_taken)
        return ends_soon(team);
    hqi_list jobs = {0};
    atomic_store(&team->yielded, loop);
    call_member(team, 0, &jobs);
    hqi_dispatch(&jobs);
    return false;
}

bool hqi_team_leave(hq_queue *queue) {
    return atomic_fetch_or(&atomic_load(&queue->team)->unfinished, LEADER_GONE) != 0;
}

void hqi_team_finish(hq_queue *queue) {
    hqi_team *team = atomic_load(&queue->team);
    hqi_happens_after(&team->unfinished);
    if (atomic_load(&team->failure)) {
        hqi_failure *failure = atomic_exchange(&team->failure, NULL);
        hqi_timeline_fail(&queue->timeline, failure);
        hqi_failure_release(failure);
    }
    if (hqi_tracing())
        hqi_queue_trace_end(queue, team->traced_from_ns, team->name ? team->name : "parallel loop");
}

/* --- A guest --- */

typedef struct {
    hqi_team *team;
    const hqi_progress *progress;
    uint64_t last_loop; /* that it may be called to */
    uint64_t served;    /* the team's `guest` as of the latest call that it has served */
} stay;

/* False in the child of a piece that has forked. */
static bool serve(stay *self, uint64_t call) {
    hqi_wakeups wakeups = {0};
    take_part(&(part){.team = self->team,
                      .position = atomic_load(&self->team->shares) - 1,
                      .loop = (uint32_t)call,
                      .wakeups = &wakeups});
    if (hqi_forked())
        return false;
    hqi_wakeups_flush(&wakeups);
    self->served = call;
    return true;
}

static void be_guest(void *arg) {
    stay *self = arg;
    for (hqi_spin spin = {0};;) {
        uint64_t call = atomic_load(&self->team->guest);
        if (call != self->served) {
            if (!serve(self, call))
                return;
            spin = (hqi_spin){0};
        } else if (((uint32_t)call == (uint32_t)self->last_loop || !hqi_spin_briefly(&spin) ||
                    hqi_progress_done(self->progress) >= self->last_loop) &&
                   atomic_compare_exchange_strong(&self->team->guest, &call, 0)) {
            return;
        }
    }
}

void hqi_team_visit(hq_queue *queue, hqi_point tail) {
    hqi_team *team = atomic_load(&queue->team);
    /* The loop that it starts with is one that it can never be called to. */
    stay self = {team, &queue->timeline.progress,
                 hqi_min(atomic_load(&team->last_loop), tail.count),
                 tail.count << 32 | (uint32_t)(tail.count + 1)};
    uint64_t none = 0;
    if (team->size == 1 || queue->stream || queue->blocking || hqi_top_frame ||
        hqi_thread_is_ours || hqi_progress_done(self.progress) >= self.last_loop ||
        !atomic_compare_exchange_strong(&team->guest, &none, self.served))
        return;
    if (!atomic_load(&team->had_guest))
        atomic_store(&team->had_guest, true);
    hqi_call_behind_firewall(be_guest, &self);
}
