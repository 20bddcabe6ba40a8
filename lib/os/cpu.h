/* The cores that the process may use: those of its first thread. */
#ifndef ROTA_OS_CPU_H
#define ROTA_OS_CPU_H

/* At least 1, and no more than its control groups' quota pays for. */
unsigned rota__cpu_count(void);
/* Keeps this thread on the n-th of them, counting round. Does nothing where the system cannot. */
void rota__cpu_pin(unsigned n);
/* Lets this thread use all of them, whatever it inherited. */
void rota__cpu_unpin(void);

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
