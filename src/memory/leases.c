#include "memory/leases.h"

static void take_over(hqi_lease **link, hqi_lease *heir) {
    heir->children[0] = *link ? (*link)->children[0] : NULL;
    heir->children[1] = *link ? (*link)->children[1] : NULL;
    *link = heir;
}

hqi_lease *hqi_leases_add(hqi_lease **root, hqi_lease *lease) {
    const hqi_stream *stream = lease->mark->stream;
    hqi_lease **link = root;
    for (uint64_t bits = hqi_hash(stream); *link && (*link)->mark->stream != stream; bits <<= 1)
        link = &(*link)->children[bits >> 63];
    hqi_lease *old = *link;
    if (old && old->mark->position.count >= lease->mark->position.count)
        return lease;
    take_over(link, lease);
    return old;
}

/* Any lease may lie anywhere on its way down, so any leaf can become the root. */
hqi_lease *hqi_leases_pop(hqi_lease **root) {
    hqi_lease *old = *root;
    hqi_lease **link = root;
    while ((*link)->children[0] || (*link)->children[1])
        link = &(*link)->children[(*link)->children[0] == NULL];
    hqi_lease *leaf = *link;
    *link = NULL;
    if (leaf != old)
        take_over(root, leaf);
    return old;
}
