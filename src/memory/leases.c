#include "memory/leases.h"

#include <stdlib.h>

static void take_over(hqi_lease **link, hqi_lease *heir) {
    heir->children[0] = *link ? (*link)->children[0] : NULL;
    heir->children[1] = *link ? (*link)->children[1] : NULL;
    *link = heir;
}

static hqi_lease **link_to(hqi_lease **link, const hqi_timeline *timeline) {
    for (uint64_t bits = hqi_hash(timeline); *link && hqi_lease_timeline(*link) != timeline;
         bits <<= 1)
        link = &(*link)->children[bits >> 63];
    return link;
}

hqi_lease *hqi_leases_find(hqi_lease *root, const hqi_timeline *timeline) {
    return *link_to(&root, timeline);
}

hqi_lease *hqi_leases_add(hqi_lease **root, hqi_lease *lease) {
    hqi_lease **link = link_to(root, hqi_lease_timeline(lease));
    hqi_lease *old = *link;
    if (old && old->end.count >= lease->end.count)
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

hqi_lease *hqi_leases_pop_ended(hqi_lease **root, const hqi_timeline *timeline) {
    hqi_lease **link = root;
    for (uint64_t bits = hqi_hash(timeline); *link && !hqi_point_is_complete((*link)->end);
         bits <<= 1)
        link = &(*link)->children[bits >> 63];
    return *link ? hqi_leases_pop(link) : NULL;
}

/* The tree is no deeper than a hash has bits. */
const hqi_lease *hqi_leases_visit(const hqi_lease *root,
                                  bool (*visit)(const hqi_lease *lease, void *arg), void *arg) {
    if (!root || !visit(root, arg))
        return root;
    const hqi_lease *stop = hqi_leases_visit(root->children[0], visit, arg);
    return stop ? stop : hqi_leases_visit(root->children[1], visit, arg);
}

void hqi_lease_drop(hqi_lease *lease, hqi_lease **pile) {
    if (lease) {
        lease->children[0] = *pile;
        *pile = lease;
    }
}

void hqi_leases_drop(hqi_lease **root, hqi_lease **pile) {
    while (*root)
        hqi_lease_drop(hqi_leases_pop(root), pile);
}

void hqi_leases_free(hqi_lease *pile) {
    while (pile) {
        hqi_lease *lease = pile;
        pile = lease->children[0];
        hqi_point_release(lease->end);
        free(lease);
    }
}
