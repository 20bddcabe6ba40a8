#include "async/context.h"

#include <errno.h>
#include <signal.h>

static void begin(struct context *context)
{
    context_arrive(context);
    context->main(context);
}

#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define NO_CALLER(return_register) ".cfi_undefined " return_register "\n\t"
#else
#define NO_CALLER(return_register)
#endif

/* The outermost frame of a stack. Its unwind table says so, which is how debuggers know to stop.
 * The call is in the assembly, so that the compiler can neither make it a jump nor describe the
 * return address again before it. */
static NEVER_INLINE void async_stack_start(struct context *context)
{
#if defined(__x86_64__) && defined(__LP64__)
    __asm__ volatile(NO_CALLER("rip") "andq $-16, %%rsp\n\t"
                                      "callq *%1\n\t"
                                      "ud2"
                     :
                     : "D"(context), "a"(begin)
                     : "memory");
#elif defined(__aarch64__) && defined(__LP64__)
    register struct context *x0 __asm__("x0") = context;
    __asm__ volatile(NO_CALLER("x30") "blr %1\n\t"
                                      "brk #0"
                     :
                     : "r"(x0), "r"(begin)
                     : "x30", "memory");
#elif defined(__i386__)
    __asm__ volatile(NO_CALLER("eip") "andl $-16, %%esp\n\t"
                                      "subl $12, %%esp\n\t"
                                      "pushl %0\n\t"
                                      "call *%1\n\t"
                                      "ud2"
                     :
                     : "d"(context), "a"(begin)
                     : "memory");
#else
    begin(context);
#endif
}

#ifdef SWITCH_PORTABLE
/* On a processor without shadow stacks, each of these instructions does nothing. */
static bool needs_portable_switch(void)
{
#if defined(SWITCH_X86_64)
    uint64_t shadow_stack = 0;
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack));
    return shadow_stack != 0;
#elif defined(SWITCH_AARCH64)
    /* CHKFEAT, by a name that every assembler knows. It clears bit 0 if GCS is on. */
    register uint64_t features __asm__("x16") = 1;
    __asm__ volatile("hint #40" : "+r"(features));
    return features == 0;
#else
    return true;
#endif
}

/* makecontext(3) passes only ints. */
static void begin_portably(unsigned high, unsigned low)
{
    struct context *context = (struct context *)(uintptr_t)((uint64_t)high << 32 | low);
    fesetenv(&context->portable->environment);
    async_stack_start(context);
}

static int init_portably(struct context *context)
{
    char *place = context->bottom + context->size - sizeof(struct portable);
    place -= (uintptr_t)place % _Alignof(struct portable);
    context->portable = (void *)place;
    *context->portable = (struct portable){0};
    ucontext_t *inside = &context->portable->inside;
    if (getcontext(inside) != 0)
        return -errno;
    uint64_t address = (uintptr_t)context;
    inside->uc_stack = (stack_t){.ss_sp = context->bottom, .ss_size = place - context->bottom};
    inside->uc_link = NULL;
    makecontext(inside, (void (*)(void))begin_portably, 2, (unsigned)(address >> 32),
                (unsigned)address);
    return 0;
}

/* swapcontext(3) installs the signal mask and the floating-point environment that its target last
 * had, so the present ones are carried across. */
void rota__context_swap(struct context *context, bool entering)
{
    struct portable *portable = context->portable;
    ucontext_t *from = entering ? &portable->outside : &portable->inside;
    ucontext_t *to = entering ? &portable->inside : &portable->outside;
    pthread_sigmask(SIG_SETMASK, NULL, &to->uc_sigmask);
    fegetenv(&portable->environment);
    swapcontext(from, to);
    fesetenv(&portable->environment);
}
#endif

COLD void rota__switch_in_with_exceptions(struct context *context)
{
    struct exceptions *thread = context->exceptions;
    struct exceptions own = take_exceptions(thread);
    switch_in(context);
    *thread = own;
}

COLD void rota__switch_out_with_exceptions(struct context *context, bool for_good)
{
    struct exceptions own = take_exceptions(context->exceptions);
    switch_out(context, for_good);
    *context->exceptions = own;
}

COLD void rota__switch_across_with_exceptions(struct context *from, struct context *to)
{
    struct exceptions own = take_exceptions(from->exceptions);
    switch_across(from, to);
    *from->exceptions = own;
}

int rota__context_init(struct context *context, void *bottom, size_t size,
                       void (*main)(struct context *context))
{
    *context = (struct context){
        .exceptions = thread_exceptions(), .main = main, .bottom = bottom, .size = size};
    char *top = context->bottom + size;
#ifdef SWITCH_X86_64
    /* Where a call would have put its return address. A walk of frame pointers ends at this 0. */
    top -= sizeof(void *);
    *(void **)(void *)top = NULL;
#endif
    context->inside = (struct registers){top, (uintptr_t)async_stack_start, NULL};
#ifdef SWITCH_PORTABLE
    int error = needs_portable_switch() ? init_portably(context) : 0;
    if (error)
        return error;
#endif
#ifdef WITH_TSAN
    context->inside_fibre = __tsan_create_fiber(0);
#endif
    return 0;
}

void rota__context_destroy(struct context *context)
{
    ASSERT(!context->running);
#ifdef WITH_TSAN
    __tsan_destroy_fiber(context->inside_fibre);
#endif
    UNPOISON(context->bottom, context->size);
}
