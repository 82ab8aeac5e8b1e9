/* A snapshot of who waits for whom: every busy queue and bystander, and what each of them leads to.
 */
#pragma once

#include "order/point.h"

#define HQI_NO_NODE SIZE_MAX

typedef struct hqi_wait_node {
    hqi_point point; /* owned; no source for a bystander */
    char *subject;   /* owned; one allocation with `activity` */
    const char *activity;
    uint64_t since_ns;
    uint64_t backlog;
    bool is_queue;
    size_t awaited; /* a node, or HQI_NO_NODE */

    /* The same edges as a forest. A cycle is cut at one node, which becomes a root. */
    size_t root;
    size_t first_waiter;
    size_t next_sibling;
    size_t queues_held;   /* of a root: the queues in its tree, itself included */
    bool holds_bystander; /* of a root */
} hqi_wait_node;

typedef struct hqi_wait_graph {
    hqi_wait_node *nodes;
    size_t count;
    size_t capacity;
    size_t *slots; /* a hash table of nodes, twice the capacity */
    size_t queue_count;
    size_t bystander_count;
} hqi_wait_graph;

/* On a zeroed graph, which the caller frees either way. False if memory runs out. */
bool hqi_wait_graph_build(hqi_wait_graph *graph);
void hqi_wait_graph_free(hqi_wait_graph *graph);
