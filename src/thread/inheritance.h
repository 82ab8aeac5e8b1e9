/* What user code finds on one of hq's threads. None of it depends on which thread happened to start
 * that one, or on what ran there before. */
#pragma once

#include "base/util.h"

/* Notes the main thread's cores and scheduling class. Only while hq has no threads. */
void hqi_inheritance_capture(void);

/* Gives them to this thread, which has just started. */
void hqi_inheritance_apply(void);

/* Puts this thread's cores back if user code has changed them. Costs a system call. */
void hqi_inheritance_restore_cores(void);

/* Sets the default rounding, with no flushing to zero and no traps. Reading the mode is far cheaper
 * than writing it, and fesetenv would always write. */
static inline void hqi_inheritance_reset_floating_point(void) {
#if defined(__x86_64__) || defined(__i386__)
    const uint16_t x87_default = 0x37F;
    uint16_t x87 = 0;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    if (HQI_UNLIKELY(x87 != x87_default))
        __asm__ volatile("fnclex; fldcw %0" : : "m"(x87_default));
    const uint32_t sse_default = 0x1F80;
    const uint32_t sse_exception_flags = 0x3F;
    uint32_t sse = 0;
    __asm__ volatile("stmxcsr %0" : "=m"(sse));
    if (HQI_UNLIKELY((sse & ~sse_exception_flags) != sse_default))
        __asm__ volatile("ldmxcsr %0" : : "m"(sse_default));
#elif defined(__aarch64__)
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    if (HQI_UNLIKELY(mode != 0))
        __asm__ volatile("msr fpcr, xzr");
#elif defined(__arm__) && defined(__ARM_FP)
    const uint32_t mode_bits = 0x07C09F00;
    uint32_t status = 0;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(status));
    if (HQI_UNLIKELY(status & mode_bits))
        __asm__ volatile("vmsr fpscr, %0" : : "r"(0));
#endif
}
