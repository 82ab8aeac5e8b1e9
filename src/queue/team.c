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
    _Atomic(uint64_t) guest_until; /* the count that a guest is syncing; 0 without one */

    _Alignas(HQI_CACHE_LINE) hqi_refs refs;
    atomic_uint yielded;   /* the latest loop whose leader has given way */
    atomic_bool had_guest; /* one has come since a leader last waited in vain */
    unsigned size;
    uint64_t traced_from_ns;
    member members[];
};

/* One thread's part in a team's loops. */
typedef struct {
    hqi_team *team;
    unsigned position;
    hqi_worker *worker;   /* set if it should give way to other jobs */
    const hqi_job *job;   /* that worker's */
    const uint32_t *loop; /* set if it may take part only in that one */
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
        fail(team, hqi_user_failure(&team->queue->timeline, "parallel loop", NULL, code));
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
    hqi_frame frame;
    hqi_frame_push(&frame, &queue->timeline);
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
    const unsigned left = atomic_fetch_sub(&team->unfinished, self->uncounted) - self->uncounted;
    self->uncounted = 0;
    if (left == LEADER_GONE)
        hqi_timeline_resume(&team->queue->timeline, self->wakeups);
    return left & ~LEADER_GONE;
}

/* False if the thread has to give way. */
static bool empty_share(part *self, hqi_share *share) {
    for (unsigned piece = 0; hqi_share_take(share, self->loop, &piece);) {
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

static bool is_wanted(void *arg) {
    const member *self = arg;
    const size_t position = (size_t)(self - self->team->members);
    const uint64_t word = atomic_load(&self->share.word);
    return hqi_share_word_has_pieces(word) && position < atomic_load(&self->team->helpers) &&
           (position > 0 || word >> 32 == atomic_load(&self->team->yielded));
}

static bool has_any_piece(const hqi_team *team) {
    bool any = false;
    for (unsigned i = 0; !any && i < team->size; i++)
        any = hqi_share_has_pieces(&team->members[i].share);
    return any;
}

/* Between the loops of a series it lingers, so that the next one starts with no job to pass. */
static void help(hqi_job *job, hqi_list *released) {
    member *self = HQI_OWNER(job, member, job);
    hqi_team *team = self->team;
    hqi_worker *worker = hqi_this_worker;
    hqi_wakeups wakeups = {0};
    uint32_t loop = 0;
    part own = {team, (unsigned)(self - team->members), worker, job, &loop, &wakeups, 0};
    atomic_store(&job->awaited, false);
    bool done = false;
    do {
        hqi_worker_end_search(worker);
        /* It may have been called for an earlier loop, and a guest may have its place in this. */
        loop = (uint32_t)(atomic_load(&self->share.word) >> 32);
        done = own.position >= atomic_load(&team->helpers) ||
               (own.position == 0 && loop != atomic_load(&team->yielded)) || take_part(&own);
        if (hqi_forked())
            return;
        hqi_wakeups_run(&wakeups);
    } while (done && !wakeups.jobs.first && hqi_worker_linger(worker, is_wanted, self));
    if (done) {
        /* A leader that has to yield relies on its member, and does not call it if it seems to be
         * here. */
        atomic_store(&self->called, false);
        done = own.position > 0 || !has_any_piece(team) ||
               atomic_load(&self->share.word) >> 32 != atomic_load(&team->yielded) ||
               atomic_exchange(&self->called, true);
    }
    if (done)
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

static bool has_guest(hqi_team *team, uint64_t count) {
    if (atomic_load(&team->guest_until) >= count)
        return true;
    if (!atomic_load(&team->had_guest))
        return false;
    for (hqi_spin spin = {0}; spin.elapsed_ns < GUEST_WAIT_NS && hqi_spin_briefly_timed(&spin);) {
        if (atomic_load(&team->guest_until) >= count)
            return true;
    }
    atomic_store(&team->had_guest, false);
    return false;
}

/* Relaxed: only a hint, and a write that changes nothing would take the line from every reader. */
static void set_hint(atomic_uint *hint, unsigned value) {
    if (atomic_load_explicit(hint, memory_order_relaxed) != value)
        atomic_store_explicit(hint, value, memory_order_relaxed);
}

static void start(hqi_team *team, const hqi_range_work *work) {
    const uint64_t count = team->queue->timeline.done + 1;
    const hqi_cut cut = hqi_cut_up(work->count, work->grain, team->size);
    const unsigned shares = (unsigned)hqi_min(team->size, cut.pieces);
    const unsigned helpers = shares - (shares > 1 && has_guest(team, count));
    if (team->fn != work->fn || team->args != work->args || team->cut.count != cut.count ||
        team->cut.piece_size != cut.piece_size) {
        team->fn = work->fn;
        team->args = work->args;
        team->cut = cut;
    }
    set_hint(&team->shares, shares);
    set_hint(&team->helpers, helpers);
    /* Relaxed: the shares publish it. */
    atomic_store_explicit(&team->unfinished, cut.pieces, memory_order_relaxed);
    for (unsigned i = shares; i-- > 0;)
        hqi_share_fill(&team->members[i].share, (uint32_t)count, i * cut.pieces / shares,
                       (i + 1) * cut.pieces / shares);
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
    start(team, work);
    /* The caller of a blocking queue has to stay anyway, and so does not give way. */
    part own = {.team = team,
                .worker = worker && worker->seat && !queue->blocking ? worker : NULL,
                .job = &queue->timeline.job};
    const bool all_taken = take_part(&own);
    if (hqi_forked())
        return false;
    if (worker)
        hqi_worker_keep_seat(worker, kept_seat);
    if (all_taken)
        return ends_soon(team);
    /* Counting its piece off has ordered the shares before this look at `called`. */
    hqi_list jobs = {0};
    atomic_store(&team->yielded, (uint32_t)(queue->timeline.done + 1));
    call_member(team, 0, &jobs);
    hqi_dispatch(&jobs);
    return false;
}

bool hqi_team_leave(hq_queue *queue) {
    return atomic_fetch_or(&atomic_load(&queue->team)->unfinished, LEADER_GONE) != 0;
}

void hqi_team_finish(hq_queue *queue) {
    hqi_team *team = atomic_load(&queue->team);
    if (atomic_load(&team->failure)) {
        hqi_failure *failure = atomic_exchange(&team->failure, NULL);
        hqi_timeline_fail(&queue->timeline, failure);
        hqi_failure_release(failure);
    }
    if (hqi_tracing())
        hqi_queue_trace_end(queue, team->traced_from_ns, "parallel loop");
}

/* --- A guest --- */

typedef struct {
    hqi_team *team;
    hqi_point tail;
    uint64_t last_loop;
} stay;

/* The last share is left to the guest if no helper is wanted for it. */
static bool is_invited(const stay *self, unsigned *position, uint32_t *loop) {
    const hqi_team *team = self->team;
    *position = atomic_load(&team->helpers);
    if (*position >= team->size)
        return false;
    const uint64_t word = atomic_load(&team->members[*position].share.word);
    *loop = (uint32_t)(word >> 32);
    /* A loop that was given after the sync began is none of its business. */
    return *position > 0 && hqi_share_word_has_pieces(word) &&
           (int32_t)(*loop - (uint32_t)self->tail.count) <= 0;
}

static void be_guest(void *arg) {
    const stay *self = arg;
    for (hqi_spin spin = {0}; hqi_spin_briefly(&spin);) {
        hqi_wakeups wakeups = {0};
        uint32_t loop = 0;
        part own = {.team = self->team, .loop = &loop, .wakeups = &wakeups};
        if (is_invited(self, &own.position, &loop)) {
            take_part(&own);
            if (hqi_forked())
                return;
            hqi_wakeups_flush(&wakeups);
            if (loop == (uint32_t)self->last_loop)
                return;
            spin = (hqi_spin){0};
        } else if (hqi_progress_done(self->tail.source->progress) >= self->last_loop) {
            return;
        }
    }
}

void hqi_team_visit(hq_queue *queue, hqi_point tail) {
    hqi_team *team = atomic_load(&queue->team);
    stay self = {team, tail, hqi_min(atomic_load(&team->last_loop), tail.count)};
    uint64_t none = 0;
    if (team->size == 1 || queue->stream || queue->blocking || hqi_top_frame ||
        hqi_thread_is_ours || hqi_progress_done(&queue->timeline.progress) >= self.last_loop ||
        !atomic_compare_exchange_strong(&team->guest_until, &none, tail.count))
        return;
    if (!atomic_load(&team->had_guest))
        atomic_store(&team->had_guest, true);
    hqi_call_behind_firewall(be_guest, &self);
    atomic_store(&team->guest_until, 0);
}
