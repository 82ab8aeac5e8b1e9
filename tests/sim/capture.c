/* Graph capture: each vendor's rules for it, and replay. */
#include "internal.h"

#include <stdlib.h>

enum { MAX_MEMBERS = 16 };

struct sim_graph {
    uint64_t id;
    sim_graph *next; /* among those that are being captured */
    bool ruined;
    size_t member_count;
    sim_stream *members[MAX_MEMBERS]; /* the first began it */
    size_t node_count;
    sim_node nodes[SIM_MAX_NODES];
    sim_node_set follows[SIM_MAX_NODES];
};

static sim_graph *captures;
static atomic_int capture_count;

/* Under the lock. The link holds NULL if that capture has ended. */
static sim_graph **find(uint64_t id) {
    sim_graph **link = &captures;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

/* Under the lock. */
static void ruin(uint64_t id) {
    if (*find(id))
        (*find(id))->ruined = true;
}

/* Under the lock. */
static void add_member(sim_graph *graph, sim_stream *stream) {
    SIM_REQUIRE(graph->member_count < MAX_MEMBERS, "too many streams in a capture");
    graph->members[graph->member_count++] = stream;
    stream->frontier = (sim_frontier){.capture = graph->id, .stream = stream};
    stream->capturing = true;
}

void sim_begin_capture(sim_stream *stream) {
    static uint64_t last_id;
    sim_graph *graph = calloc(1, sizeof *graph);
    SIM_REQUIRE(graph && !stream->capturing, "cannot begin a capture");
    sim_count_object(1);
    pthread_mutex_lock(&sim_mutex);
    graph->id = ++last_id;
    graph->next = captures;
    captures = graph;
    capture_count++;
    add_member(graph, stream);
    pthread_mutex_unlock(&sim_mutex);
}

sim_graph *sim_end_capture_as_graph(sim_stream *stream) {
    pthread_mutex_lock(&sim_mutex);
    sim_graph **link = find(stream->frontier.capture);
    sim_graph *graph = *link;
    SIM_REQUIRE(graph && graph->members[0] == stream, "this stream began no capture");
    *link = graph->next;
    capture_count--;
    for (size_t i = 0; i < graph->node_count; i++)
        graph->ruined |= !stream->frontier.follows.has[i];
    for (size_t i = 0; i < graph->member_count; i++) {
        graph->members[i]->frontier.capture = 0;
        graph->members[i]->capturing = false;
    }
    pthread_mutex_unlock(&sim_mutex);
    if (!graph->ruined)
        return graph;
    sim_graph_destroy(graph);
    return NULL;
}

bool sim_end_capture(sim_stream *stream) {
    sim_graph *graph = sim_end_capture_as_graph(stream);
    const bool intact = graph != NULL;
    sim_graph_destroy(graph);
    return intact;
}

bool sim_is_capturing(void) {
    return capture_count > 0;
}

int sim_capture_status(const sim_stream *stream, uint64_t *capture) {
    pthread_mutex_lock(&sim_mutex);
    *capture = stream->frontier.capture;
    const sim_graph *graph = *find(*capture);
    const int status = graph ? 1 + graph->ruined : 0;
    pthread_mutex_unlock(&sim_mutex);
    return status;
}

bool sim_breaks_capture(bool thread_is_relaxed, const sim_stream *touched) {
    bool breaks = false;
    pthread_mutex_lock(&sim_mutex);
    for (sim_graph *graph = captures; graph; graph = graph->next) {
        if (!thread_is_relaxed || (touched && touched->frontier.capture == graph->id))
            breaks = graph->ruined = true;
    }
    pthread_mutex_unlock(&sim_mutex);
    return breaks;
}

bool sim_asks_about_captured(const sim_event *event) {
    pthread_mutex_lock(&sim_mutex);
    const uint64_t capture = event->frontier.capture;
    ruin(capture);
    pthread_mutex_unlock(&sim_mutex);
    return capture != 0;
}

bool sim_capture_node(sim_stream *stream, sim_node node) {
    if (!sim_stream_of(stream)->capturing)
        return false;
    pthread_mutex_lock(&sim_mutex);
    sim_graph *graph = *find(stream->frontier.capture);
    SIM_REQUIRE(graph && graph->node_count < SIM_MAX_NODES, "no room in the graph");
    graph->nodes[graph->node_count] = node;
    graph->follows[graph->node_count] = stream->frontier.follows;
    stream->frontier.follows.has[graph->node_count++] = true;
    pthread_mutex_unlock(&sim_mutex);
    return true;
}

bool sim_capture_record(sim_stream *stream, sim_event *event) {
    pthread_mutex_lock(&sim_mutex);
    const bool captured = sim_stream_of(stream)->capturing;
    if (captured)
        sim_event_of(event)->frontier = stream->frontier;
    else
        sim_event_of(event)->frontier.capture = 0;
    pthread_mutex_unlock(&sim_mutex);
    return captured;
}

/* Under the lock. HIP lets a capturing stream wait, but outside the graph, so the edge is lost. */
static sim_wait_verdict wait_for_ordinary(const sim_stream *stream, const sim_event *event) {
    if (stream->context->vendor == SIM_HIP && event->stream && event->stream->capturing)
        return SIM_WAIT_CROSSES;
    if (!stream->capturing)
        return SIM_WAIT_ORDINARY;
    if (stream->context->vendor == SIM_HIP)
        return SIM_WAIT_TAKEN;
    ruin(stream->frontier.capture);
    return SIM_WAIT_CROSSES;
}

/* Under the lock. */
static sim_wait_verdict wait_for_captured(sim_stream *stream, const sim_event *event) {
    sim_graph *graph = *find(event->frontier.capture);
    SIM_REQUIRE(graph, "a wait for an event of a capture that has ended");
    SIM_REQUIRE(stream->context->vendor != SIM_HIP || event->frontier.stream != stream ||
                    stream == graph->members[0],
                "a forked stream waits for itself, so ending the capture would recurse for ever");
    if (!stream->capturing)
        add_member(graph, stream);
    if (stream->frontier.capture != graph->id) {
        graph->ruined = true;
        ruin(stream->frontier.capture);
        return SIM_WAIT_MERGES;
    }
    for (size_t i = 0; i < graph->node_count; i++)
        stream->frontier.follows.has[i] |= event->frontier.follows.has[i];
    return SIM_WAIT_TAKEN;
}

sim_wait_verdict sim_capture_wait(sim_stream *stream, sim_event *event) {
    pthread_mutex_lock(&sim_mutex);
    const sim_wait_verdict verdict = sim_event_of(event)->frontier.capture
                                         ? wait_for_captured(stream, event)
                                         : wait_for_ordinary(stream, event);
    pthread_mutex_unlock(&sim_mutex);
    return verdict;
}

static bool is_ready(const sim_graph *graph, size_t node, const sim_node_set *given) {
    bool ready = !given->has[node];
    for (size_t i = 0; i < node && ready; i++)
        ready = given->has[i] || !graph->follows[node].has[i];
    return ready;
}

static void enqueue(const sim_node *node, sim_stream *stream) {
    if (node->kernel)
        sim_launch(stream, node->kernel, node->dst);
    else if (node->src)
        sim_copy_rect(stream, node->dst, node->src, node->rect);
    else
        sim_fill(stream, node->dst, node->value, node->rect.width);
}

/* The node that came last goes first, which exposes a missing edge. */
void sim_graph_launch(const sim_graph *graph, sim_stream *stream) {
    const sim_vendor vendor = stream->context->vendor;
    sim_context *previous = sim_current(vendor);
    sim_set_current(vendor, stream->context);
    sim_node_set given = {0};
    for (size_t count = 0; count < graph->node_count; count++) {
        size_t node = graph->node_count - 1;
        while (!is_ready(graph, node, &given))
            node--;
        given.has[node] = true;
        enqueue(&graph->nodes[node], stream);
    }
    sim_set_current(vendor, previous);
}

size_t sim_graph_nodes(const sim_graph *graph) {
    return graph->node_count;
}

void sim_graph_destroy(sim_graph *graph) {
    if (graph)
        sim_count_object(-1);
    free(graph);
}
