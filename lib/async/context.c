#include "async/context.h"

#include <errno.h>
#include <signal.h>

static void begin(struct context *context)
{
    context_arrive(context);
    context->main(context);
}

#ifdef SWITCH_PORTABLE
static bool needs_portable_switch(void)
{
#ifdef SWITCH_X86_64
    /* Without a shadow stack, the instruction does nothing. */
    uint64_t shadow_stack = 0;
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack));
    return shadow_stack != 0;
#else
    return true;
#endif
}

/* makecontext(3) passes only ints. */
static void begin_portably(unsigned high, unsigned low)
{
    begin((struct context *)(uintptr_t)((uint64_t)high << 32 | low));
}

static int init_portably(struct context *context)
{
    ucontext_t *inside = &context->portable_inside;
    if (getcontext(inside) != 0)
        return -errno;
    uint64_t address = (uintptr_t)context;
    inside->uc_stack = (stack_t){.ss_sp = context->bottom, .ss_size = context->size};
    inside->uc_link = NULL;
    makecontext(inside, (void (*)(void))begin_portably, 2, (unsigned)(address >> 32),
                (unsigned)address);
    return 0;
}

/* swapcontext(3) installs its target's signal mask, so the present mask is stored there first. */
void rota__context_swap(struct context *context, bool entering)
{
    ucontext_t *from = entering ? &context->portable_outside : &context->portable_inside;
    ucontext_t *to = entering ? &context->portable_inside : &context->portable_outside;
    pthread_sigmask(SIG_SETMASK, NULL, &to->uc_sigmask);
    swapcontext(from, to);
}
#endif

int rota__context_init(struct context *context, void *bottom, size_t size,
                       void (*main)(struct context *context))
{
    *context = (struct context){.main = main, .bottom = bottom, .size = size};
#ifdef SWITCH_PORTABLE
    context->portable = needs_portable_switch();
    int error = context->portable ? init_portably(context) : 0;
    if (error)
        return error;
#endif
    char *top = context->bottom + size;
#ifdef SWITCH_X86_64
    top -= sizeof(void *); /* where a call would have put its return address; 0 ends a backtrace */
#endif
    context->inside = (struct registers){top, (uintptr_t)begin, NULL};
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
