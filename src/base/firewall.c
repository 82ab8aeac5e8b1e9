#include "base/firewall.h"

void hqi_call_behind_firewall(void (*function)(void *arg), void *arg) {
    function(arg);
    __asm__ volatile(""); /* not a tail call, which would leave no frame */
}
