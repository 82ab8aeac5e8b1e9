/* A lock for short sections that never wait for anything: one atomic exchange to take, a plain
 * store to give back. All zeroes is unlocked. That store is the holder's last touch, so the next
 * holder may free the lock. */
#pragma once

#include "base/lock_check.h"
#include "base/util.h"

typedef struct hqi_lock {
    atomic_bool held;
} hqi_lock;

void hqi_lock_contend(hqi_lock *lock);

HQI_ALWAYS_INLINE bool hqi_lock_try(hqi_lock *lock) {
    /* Acquire: pairs with the release in hqi_lock_give. */
    return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

HQI_ALWAYS_INLINE void hqi_lock_take(hqi_lock *lock) {
    if (HQI_UNLIKELY(!hqi_lock_try(lock)))
        hqi_lock_contend(lock);
    hqi_count_lock(1);
}

static inline void hqi_lock_give(hqi_lock *lock) {
    hqi_count_lock(-1);
    /* Release: publishes the section to the next holder. */
    atomic_store_explicit(&lock->held, false, memory_order_release);
}
