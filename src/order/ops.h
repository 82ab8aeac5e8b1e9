/* A timeline's operations, packed one after another into chunks that start small and grow.
 *
 * One writer and one reader at a time, who share no counter: an operation is published by its own
 * first word, and the word after the last one is always NULL. */
#pragma once

#include "base/os.h"
#include "order/chunk.h"

enum { HQI_PREFETCH_DISTANCE = 8 * HQI_CACHE_LINE };

typedef struct hqi_op_type hqi_op_type;
typedef struct hqi_timeline hqi_timeline;
typedef struct hqi_wakeups hqi_wakeups;

/* Starts every operation, and so pads each to a size that leaves the next one aligned. */
typedef struct hqi_op {
    _Alignas(HQI_OP_ALIGNMENT) _Atomic(const hqi_op_type *) type;
} hqi_op;

/* The size of an operation whose other members take `bytes`. */
#define HQI_OP_SIZE(bytes)                                                                         \
    (sizeof(hqi_op) + ((bytes) + HQI_OP_ALIGNMENT - 1) / HQI_OP_ALIGNMENT * HQI_OP_ALIGNMENT)

typedef enum hqi_step {
    HQI_STEP_DONE,
    HQI_STEP_PARKED /* the timeline may have a new owner already; the step will be taken again */
} hqi_step;

/* Who may take a step. "Its caller" is a thread that has just given the operation to an idle queue.
 */
typedef enum hqi_op_weight {
    HQI_OP_LIGHT,   /* bookkeeping: any driver */
    HQI_OP_ISSUE,   /* quick vendor calls or a launch function: its caller, or an issuer */
    HQI_OP_VENDOR,  /* a vendor call that blocks: an issuer, or the thread whose turn it is */
    HQI_OP_COMPUTE, /* a parallel loop: a worker, or the thread whose turn it is */
    HQI_OP_HOST     /* a task: a thread of the timeline's home, or the one whose turn it is */
} hqi_op_weight;

struct hqi_op_type {
    size_t size; /* 0: the operation starts with hqi_sized_op */
    hqi_op_weight weight;
    const char *activity; /* for the hang report */
    hqi_step (*step)(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups);
    size_t function_at; /* where in the operation the user's function is; 0 if there is none */
};

typedef struct hqi_op_writer {
    char *slot;  /* where the next operation goes */
    char *limit; /* leaves room for the link to the next chunk */
} hqi_op_writer;

typedef struct hqi_op_reader {
    char *head;
    hqi_chunk *chunk; /* NULL in the built-in one */
} hqi_op_reader;

typedef struct hqi_op_store {
    size_t next_size; /* the writer's */
    _Alignas(hqi_op) char built_in[224];
} hqi_op_store;

/* Marks the link to the next chunk. */
extern const hqi_op_type hqi_op_link;

/* Frees all chunks and starts afresh. The caller is both writer and reader, and nothing is unread.
 * A zeroed store and reader are valid input. */
void hqi_ops_reset(hqi_op_store *store, hqi_op_writer *writer, hqi_op_reader *reader);

bool hqi_ops_grow(hqi_op_store *store, hqi_op_writer *writer, size_t size);

/* Makes room for `size` bytes of operations in the slot; false if memory runs out. */
static inline bool hqi_ops_reserve(hqi_op_store *store, hqi_op_writer *writer, size_t size) {
    return (size_t)(writer->limit - writer->slot) >= size || hqi_ops_grow(store, writer, size);
}

/* Publishes the operation that has been written in the slot. */
static inline void hqi_ops_publish(hqi_op_writer *writer, const hqi_op_type *type, size_t size) {
    hqi_op *op = (hqi_op *)writer->slot;
    writer->slot += size;
    /* The reader has had these lines, and the writers' lock would wait for each to come back. */
    if (writer->limit - writer->slot > HQI_PREFETCH_DISTANCE)
        hqi_prefetch_for_write(writer->slot + HQI_PREFETCH_DISTANCE);
    /* Relaxed: the reader gets to this word only through the store below. */
    atomic_store_explicit(&((hqi_op *)writer->slot)->type, NULL, memory_order_relaxed);
    hqi_happens_before(op);
    /* Release: publishes the operation, and all that its submitter wrote, to hqi_ops_peek. */
    atomic_store_explicit(&op->type, type, memory_order_release);
}

void hqi_ops_follow_link(hqi_op_reader *reader);

/* The type of the operation at the reader's head, or NULL if there is none yet. */
static inline const hqi_op_type *hqi_ops_peek(hqi_op_reader *reader) {
    for (;;) {
        /* Acquire: pairs with hqi_ops_publish. */
        const hqi_op_type *type =
            atomic_load_explicit(&((hqi_op *)reader->head)->type, memory_order_acquire);
        if (!HQI_UNLIKELY(type == &hqi_op_link))
            return type;
        hqi_ops_follow_link(reader);
    }
}
