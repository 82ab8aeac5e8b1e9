/* Which places in a program follow which. An edge may be added late, as that of a promise is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_NODES = 512, NODE_WORDS = MAX_NODES / 64 };

typedef int node; /* 0 is the start, which follows nothing */

typedef struct {
    uint64_t earlier[MAX_NODES][NODE_WORDS];
} graph;

static inline void graph_add(graph *self, node later, node earlier) {
    self->earlier[later][earlier / 64] |= UINT64_C(1) << earlier % 64;
}

static inline bool graph_follows(const graph *self, node later, node earlier) {
    return self->earlier[later][earlier / 64] >> earlier % 64 & 1;
}

/* Adds the edges that chains of others imply. */
static inline void graph_close(graph *self, node count) {
    for (node via = 0; via < count; via++) {
        for (node later = 0; later < count; later++) {
            for (int i = 0; i < NODE_WORDS && graph_follows(self, later, via); i++)
                self->earlier[later][i] |= self->earlier[via][i];
        }
    }
}

static inline bool graph_orders(const graph *self, node a, node b) {
    return graph_follows(self, a, b) || graph_follows(self, b, a);
}
