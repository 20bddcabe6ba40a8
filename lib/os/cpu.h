/* The cores that the process may use: those of its first thread. */
#ifndef ROTA_OS_CPU_H
#define ROTA_OS_CPU_H

#include <stdbool.h>

/* At least 1, and no more than its control groups' quota pays for. */
unsigned rota__cpu_count(void);
/* Keeps this thread on the n-th of them, counting round. Does nothing where the system cannot. */
void rota__cpu_pin(unsigned n);

struct cpu_pin {
    bool lifted;
    unsigned char cores[128];
};

/* A new thread or process inherits the cores of the thread that starts it. Between these two calls,
 * this thread has all of the process's. */
void rota__cpu_lift_pin(struct cpu_pin *pin);
void rota__cpu_restore_pin(const struct cpu_pin *pin);

/* One round of a busy wait. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
