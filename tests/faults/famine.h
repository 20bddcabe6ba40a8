/* The loop hands most of its memory out from slabs, which hide both failures and leaks from an
 * allocator. This one looks inside them. */
#ifndef TESTS_FAULTS_FAMINE_H
#define TESTS_FAULTS_FAMINE_H

#include <rota.h>

/* The counting allocator, which also aborts if the loop that was last given to set_famine() is
 * freed with a block still out. */
extern const rota_allocator strict_allocator;

/* While it is on, nothing is to be had but what the timer wheel has reserved. With no loop,
 * it can only be turned off. */
void set_famine(rota_loop *hungry, bool on);

#endif
