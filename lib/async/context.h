/* Switching between stacks.
 *
 * On x86-64 and AArch64 a switch is a few instructions of inline assembly that name every register
 * as clobbered, so the compiler saves only what is live. Other processors use swapcontext(3), as
 * does a thread with a hardware shadow stack, which the C library must be left to switch.
 *
 * Each stack has its own C++ exceptions. The signal mask and the floating-point environment belong
 * to the thread, and no switch changes them.
 */
#ifndef ROTA_ASYNC_CONTEXT_H
#define ROTA_ASYNC_CONTEXT_H

#include "async/exceptions.h"
#include "base/assert.h"

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__) && defined(__LP64__) && !defined(ROTA_PORTABLE_SWITCH)
#define SWITCH_X86_64 1
#elif defined(__aarch64__) && defined(__LP64__) && !defined(ROTA_PORTABLE_SWITCH)
#define SWITCH_AARCH64 1
#endif

/* Only code that was built for shadow stacks can find itself running with one. */
#if !(defined(SWITCH_X86_64) || defined(SWITCH_AARCH64)) || \
    (defined(__GLIBC__) && (defined(__CET__) || defined(__ARM_FEATURE_GCS_DEFAULT)))
#define SWITCH_PORTABLE 1
#include <fenv.h>
#include <ucontext.h>
#endif

#ifdef WITH_TSAN
#include <sanitizer/tsan_interface.h>
#endif

struct registers {
    void *stack;
    uintptr_t resume;
    void *frame;
};

#ifdef SWITCH_PORTABLE
/* This is kilobytes long, so only a context that uses it has one, at the top of its stack. */
struct portable {
    ucontext_t inside;
    ucontext_t outside;
    fenv_t environment; /* on its way across a switch */
};
#define CONTEXT_OVERHEAD (sizeof(struct portable) + _Alignof(struct portable))
#else
#define CONTEXT_OVERHEAD 0
#endif

/* A stack of its own, and the way back to whoever entered it. */
struct context {
    struct registers inside; /* first, so that its address is the argument of `main` */
    struct registers outside;
    struct exceptions *exceptions; /* of the thread that entered it; NULL in a C program */
#ifdef SWITCH_PORTABLE
    struct portable *portable; /* NULL unless it is switched by swapcontext(3) */
#endif
    void (*main)(struct context *context);
    char *bottom;
    size_t size;
    bool running; /* entered and not yet left; kept only for assertions */
#ifdef WITH_ASAN
    void *fake_stack;
    bool was_passed_to; /* it was last resumed by context_pass(), not by context_enter() */
    const void *outside_bottom;
    size_t outside_size;
#endif
#ifdef WITH_TSAN
    void *inside_fibre;
    void *outside_fibre;
#endif
};

/* `main` runs at the first entry, and never returns. The context must not move. It may keep
 * CONTEXT_OVERHEAD bytes of the stack for itself. */
int rota__context_init(struct context *context, void *bottom, size_t size,
                       void (*main)(struct context *context));
/* The context has been left, and will not be entered again. */
void rota__context_destroy(struct context *context);

#if defined(SWITCH_X86_64)
static ALWAYS_INLINE void switch_registers(struct registers *from, struct registers *to)
{
    __asm__ volatile("leaq 1f(%%rip), %%rax\n\t"
                     "movq %%rsp, 0(%0)\n\t"
                     "movq %%rax, 8(%0)\n\t"
                     "movq %%rbp, 16(%0)\n\t"
                     "movq 0(%1), %%rsp\n\t"
                     "movq 16(%1), %%rbp\n\t"
                     "jmpq *8(%1)\n"
                     "1:\n\t"
#ifdef __CET__
                     "endbr64"
#endif
                     : "+S"(from), "+D"(to)
                     :
                     : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                       "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__
                       "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23",
                       "xmm24", "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0",
                       "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#endif
#if defined(__APX_F__) || defined(__EGPR__)
                       "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26",
                       "r27", "r28", "r29", "r30", "r31",
#endif
#ifdef __MMX__
                       "mm0", "mm1", "mm2", "mm3", "mm4", "mm5", "mm6", "mm7",
#endif
                       "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)",
                       "memory", "cc");
}
#elif defined(SWITCH_AARCH64)
/* Jumps by `ret`, whose target needs no landing pad. */
static ALWAYS_INLINE void switch_registers(struct registers *from, struct registers *to)
{
    register struct registers *x0 __asm__("x0") = to;
    register struct registers *x1 __asm__("x1") = from;
    __asm__ volatile("mov x2, sp\n\t"
                     "adr x3, 1f\n\t"
                     "stp x2, x3, [x1]\n\t"
                     "str x29, [x1, #16]\n\t"
                     "ldp x2, x3, [x0]\n\t"
                     "ldr x29, [x0, #16]\n\t"
                     "mov sp, x2\n\t"
                     "mov x30, xzr\n\t"
                     "ret x3\n"
                     "1:"
                     : "+r"(x0), "+r"(x1)
                     :
                     : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
                       "x14", "x15", "x16", "x17",
#ifdef __ELF__ /* other platforms reserve x18 */
                       "x18",
#endif
                       "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30",
                       "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11",
                       "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22",
                       "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31",
#ifdef __ARM_FEATURE_SVE
                       "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11",
                       "p12", "p13", "p14", "p15",
#endif
                       "memory", "cc");
}
#endif

#ifdef SWITCH_PORTABLE
void rota__context_swap(struct context *context, bool entering);
#endif

static ALWAYS_INLINE void context_switch(struct context *context, bool entering)
{
#ifdef SWITCH_PORTABLE
    if (UNLIKELY(context->portable)) {
        rota__context_swap(context, entering);
        return;
    }
#endif
#if defined(SWITCH_X86_64) || defined(SWITCH_AARCH64)
    switch_registers(entering ? &context->outside : &context->inside,
                     entering ? &context->inside : &context->outside);
#endif
}

static ALWAYS_INLINE void context_set_running(struct context *context, bool running)
{
    ASSERT(context->running != running);
    if (ASSERTIONS_ARE_ON)
        context->running = running;
}

static ALWAYS_INLINE void switch_in(struct context *context)
{
    context_set_running(context, true);
#ifdef WITH_ASAN
    void *fake_stack;
    context->was_passed_to = false;
    __sanitizer_start_switch_fiber(&fake_stack, context->bottom, context->size);
#endif
#ifdef WITH_TSAN
    context->outside_fibre = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(context->inside_fibre, 0);
#endif
    context_switch(context, true);
#ifdef WITH_ASAN
    __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
#endif
}

/* The first thing to run on the stack of a context after each switch to it. */
static ALWAYS_INLINE void context_arrive(struct context *context)
{
#ifdef WITH_ASAN
    /* ASan reports the stack that was just left. After a pass, that is not the one to return to. */
    if (context->was_passed_to)
        __sanitizer_finish_switch_fiber(context->fake_stack, NULL, NULL);
    else
        __sanitizer_finish_switch_fiber(context->fake_stack, &context->outside_bottom,
                                        &context->outside_size);
#endif
    ASSERT(context->running);
}

static ALWAYS_INLINE void switch_out(struct context *context, bool for_good)
{
    context_set_running(context, false);
#ifdef WITH_ASAN
    __sanitizer_start_switch_fiber(for_good ? NULL : &context->fake_stack, context->outside_bottom,
                                   context->outside_size);
#endif
#ifdef WITH_TSAN
    __tsan_switch_to_fiber(context->outside_fibre, 0);
#endif
    (void)for_good;
    context_switch(context, false);
    context_arrive(context);
}

/* False where switching goes through swapcontext(3). */
static inline bool context_can_pass(const struct context *context)
{
#ifdef SWITCH_PORTABLE
    return !context->portable;
#else
    (void)context;
    return true;
#endif
}

static ALWAYS_INLINE void switch_across(struct context *from, struct context *to)
{
    ASSERT(context_can_pass(from) && context_can_pass(to));
    context_set_running(to, true);
    context_set_running(from, false);
    to->outside = from->outside;
#ifdef WITH_ASAN
    to->was_passed_to = true;
    to->outside_bottom = from->outside_bottom;
    to->outside_size = from->outside_size;
    __sanitizer_start_switch_fiber(&from->fake_stack, to->bottom, to->size);
#endif
#ifdef WITH_TSAN
    to->outside_fibre = from->outside_fibre;
    __tsan_switch_to_fiber(to->inside_fibre, 0);
#endif
#if defined(SWITCH_X86_64) || defined(SWITCH_AARCH64)
    switch_registers(&from->inside, &to->inside);
#endif
    context_arrive(from);
}

/* The same three switches, for a stack that has exceptions. They set those aside until it is
 * resumed, so a stack that is switched to always finds that the thread has none. */
void rota__switch_in_with_exceptions(struct context *context);
void rota__switch_out_with_exceptions(struct context *context, bool for_good);
void rota__switch_across_with_exceptions(struct context *from, struct context *to);

/* Returns when the context is left, or one that it has passed control to. */
static ALWAYS_INLINE void context_enter(struct context *context)
{
    if (UNLIKELY(context->exceptions)) {
        context->exceptions = thread_exceptions(); /* a loop can move to another thread */
        if (has_exceptions(context->exceptions)) {
            rota__switch_in_with_exceptions(context);
            return;
        }
    }
    switch_in(context);
}

/* Returns when the context is entered again, which it never is if this is `for_good`. */
static ALWAYS_INLINE void context_leave(struct context *context, bool for_good)
{
    if (UNLIKELY(context->exceptions) && has_exceptions(context->exceptions))
        rota__switch_out_with_exceptions(context, for_good);
    else
        switch_out(context, for_good);
}

/* Leaves `from` and enters `to` in its place, with a single switch and no mispredicted returns.
 * When `to` is left, control goes to whoever entered `from`. Returns when `from` is resumed. */
static ALWAYS_INLINE void context_pass(struct context *from, struct context *to)
{
    if (UNLIKELY(from->exceptions)) {
        to->exceptions = from->exceptions;
        if (has_exceptions(from->exceptions)) {
            rota__switch_across_with_exceptions(from, to);
            return;
        }
    }
    switch_across(from, to);
}

#endif
