/* The hang report: one tree per root cause, the largest first, cut to a readable length. */
#include "base/os.h"
#include "base/process.h"
#include "diagnostics/waitgraph.h"

#include <hq/runtime.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_TREES = 16, MAX_LINES_PER_TREE = 16 };

typedef struct {
    FILE *out;
    hqi_wait_node *nodes;
    uint64_t now_ns;
} printer;

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static void print_node(const printer *p, const hqi_wait_node *node, int depth) {
    fprintf(p->out, "%*s%s %s", 2 + 2 * depth, "", node->subject, node->activity);
    if (node->since_ns) {
        const uint64_t tenths =
            (p->now_ns - hqi_min(node->since_ns, p->now_ns)) / (HQI_SECOND / 10);
        fprintf(p->out, " for %" PRIu64 ".%" PRIu64 " s", tenths / 10, tenths % 10);
    }
    if (node->awaited != HQI_NO_NODE)
        fprintf(p->out, ", held by %s", p->nodes[node->awaited].subject);
    if (node->is_queue)
        fprintf(p->out, " [%" PRIu64 " pending]", node->backlog);
    fputc('\n', p->out);
}

static void print_tree(const printer *p, size_t root) {
    const hqi_wait_node *nodes = p->nodes;
    size_t left = nodes[root].queues_held;
    fprintf(p->out, "%s holds %zu queue%s:\n",
            nodes[root].awaited == HQI_NO_NODE ? "this cause" : "DEADLOCK: this cycle", left,
            plural(left));
    size_t at = root;
    int depth = 0;
    for (int line = 0; line < MAX_LINES_PER_TREE; line++) {
        print_node(p, &nodes[at], depth);
        left -= nodes[at].is_queue;
        if (nodes[at].first_waiter != HQI_NO_NODE) {
            at = nodes[at].first_waiter;
            depth++;
            continue;
        }
        for (; at != root && nodes[at].next_sibling == HQI_NO_NODE; depth--)
            at = nodes[at].awaited;
        if (at == root)
            break;
        at = nodes[at].next_sibling;
    }
    if (left > 0)
        fprintf(p->out, "    ... and %zu more queue%s\n", left, plural(left));
}

/* Cycles first, then by size; among equals, one that is doing something, and the longest at it. */
static bool matters_more(const hqi_wait_node *a, const hqi_wait_node *b) {
    if ((a->awaited == HQI_NO_NODE) != (b->awaited == HQI_NO_NODE))
        return a->awaited != HQI_NO_NODE;
    if (a->queues_held != b->queues_held)
        return a->queues_held > b->queues_held;
    return a->since_ns && (!b->since_ns || a->since_ns < b->since_ns);
}

static void print_graph(FILE *out, hqi_wait_graph *graph) {
    const printer p = {out, graph->nodes, hqi_coarse_ns()};
    size_t left = graph->queue_count;
    fprintf(out, "hq: %zu busy queue%s\n", left, plural(left));
    for (int tree = 0; tree < MAX_TREES && left > 0; tree++) {
        size_t root = HQI_NO_NODE;
        for (size_t i = 0; i < graph->count; i++) {
            if (p.nodes[i].queues_held > 0 &&
                (root == HQI_NO_NODE || matters_more(&p.nodes[i], &p.nodes[root])))
                root = i;
        }
        print_tree(&p, root);
        left -= p.nodes[root].queues_held;
        p.nodes[root].queues_held = 0;
    }
    if (left > 0)
        fprintf(out, "other causes hold %zu more queue%s\n", left, plural(left));
}

hq_status hq_report(FILE *out) {
    HQI_REQUIRE(out);
    HQI_TRY(hqi_check_process());
    hqi_wait_graph graph = {0};
    hq_status status = hqi_wait_graph_build(&graph) ? HQ_OK : HQI_OUT_OF_MEMORY("the report");
    if (status == HQ_OK) {
        flockfile(out);
        print_graph(out, &graph);
        if (fflush(out) != 0 || ferror(out))
            status = HQI_ERROR(HQ_ERR_STATE, "cannot write the report: %s", strerror(errno));
        funlockfile(out);
    }
    hqi_wait_graph_free(&graph);
    return status;
}
