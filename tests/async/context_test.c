/* Switching stacks, and above all passing control straight from one to another. The sanitizers
 * must follow each switch, so these tests matter most under them. They are built a second time to
 * switch by swapcontext(3). */
#include "async/context.h"
#undef COUNT_OF /* the tests have their own */
#include "tests/support/outcome.h"

#include <fenv.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#if defined(SWITCH_PORTABLE) && defined(__GLIBC__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#endif

enum { PLAYERS = 3, ROUNDS = 100, STACK_SIZE = 256 << 10 };

struct player {
    struct context context;
    struct player *next;
    void *stack;
};

static struct player players[PLAYERS];
static int turns;
static bool finished;

static NEVER_INLINE void jump_out_of_a_frame(jmp_buf *back)
{
    volatile char frame[256];
    frame[0] = 1;
    longjmp(*back, frame[0]);
}

/* The sanitizers clean up after the abandoned frame, for which they must know the stack in use. */
static NEVER_INLINE void use_longjmp(void)
{
    jmp_buf back;
    if (!setjmp(back))
        jump_out_of_a_frame(&back);
}

static void check_sanitizer_follows(const struct context *context)
{
#ifdef WITH_TSAN
    ck_assert_ptr_eq(__tsan_get_current_fiber(), context->inside_fibre);
#endif
#ifdef WITH_ASAN
    const char *outside = context->outside.stack;
    const char *bottom = context->outside_bottom;
    if (context_can_pass(context))
        ck_assert(outside > bottom && outside <= bottom + context->outside_size);
#endif
    (void)context;
    use_longjmp();
}

/* Each player passes to the next, and the last leaves. */
static void play(struct context *context)
{
    struct player *self = CONTAINER_OF(context, struct player, context);
    for (int round = 0; !finished; round++) {
        check_sanitizer_follows(context);
        ck_assert_int_eq(turns++, round * PLAYERS + (self - players));
        /* In the first round the test enters each player itself. */
        if (self->next && round > 0)
            context_pass(context, &self->next->context);
        else
            context_leave(context, false);
    }
    context_leave(context, true);
}

#ifdef SWITCH_PORTABLE
/* Being built for a shadow stack is no reason for swapcontext(3). Only running with one is. */
static bool must_switch_fast(void)
{
#if defined(SWITCH_AARCH64)
    return !(getauxval(AT_HWCAP) >> 32 & 1); /* HWCAP_GCS */
#elif defined(SWITCH_X86_64)
    uint64_t features = 0;
    syscall(SYS_arch_prctl, 0x5005, &features); /* ARCH_SHSTK_STATUS */
    return !features;
#else
    return false;
#endif
}
#endif

START_TEST(a_context_that_was_passed_to_returns_to_whoever_entered_the_first)
{
    for (int i = 0; i < PLAYERS; i++) {
        struct player *player = &players[i];
        player->next = i + 1 < PLAYERS ? player + 1 : NULL;
        player->stack = malloc(STACK_SIZE);
        ck_assert_ptr_nonnull(player->stack);
        ck_ok(rota__context_init(&player->context, player->stack, STACK_SIZE, play));
        context_enter(&player->context);
    }
#ifdef SWITCH_PORTABLE
    if (players[0].context.portable && !must_switch_fast())
        skip_test("stacks are switched by swapcontext here");
#endif
    ck_assert(context_can_pass(&players[0].context));
    for (int round = 1; round < ROUNDS; round++) {
        context_enter(&players[0].context);
        ck_assert_int_eq(turns, (round + 1) * PLAYERS);
    }
    finished = true;
    for (int i = 0; i < PLAYERS; i++) {
        context_enter(&players[i].context);
        rota__context_destroy(&players[i].context);
        free(players[i].stack);
    }
}
END_TEST

static bool is_blocked(int number)
{
    sigset_t mask;
    ck_ok(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    return sigismember(&mask, number);
}

static void change_thread_state(int rounding, int how)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    ck_ok(pthread_sigmask(how, &mask, NULL));
    ck_ok(fesetround(rounding));
}

static void check_thread_state(int rounding, bool blocked)
{
    volatile float one = 1, tiny = 1e-20F;
    ck_assert_int_eq(fegetround(), rounding);
    ck_assert_int_eq((float)(one + tiny) > one, rounding == FE_UPWARD);
    ck_assert_int_eq(is_blocked(SIGUSR1), blocked);
}

static void trade_thread_state(struct context *context)
{
    check_thread_state(FE_UPWARD, true);
    change_thread_state(FE_DOWNWARD, SIG_UNBLOCK);
    context_leave(context, false);
    check_thread_state(FE_UPWARD, true);
    change_thread_state(FE_TONEAREST, SIG_UNBLOCK);
    context_leave(context, true);
}

START_TEST(rounding_and_the_signal_mask_belong_to_the_thread)
{
    struct context context;
    void *stack = malloc(STACK_SIZE);
    ck_assert_ptr_nonnull(stack);
    ck_ok(rota__context_init(&context, stack, STACK_SIZE, trade_thread_state));
    change_thread_state(FE_UPWARD, SIG_BLOCK);
    context_enter(&context);
    check_thread_state(FE_DOWNWARD, false);
    change_thread_state(FE_UPWARD, SIG_BLOCK);
    context_enter(&context);
    check_thread_state(FE_TONEAREST, false);
    rota__context_destroy(&context);
    free(stack);
}
END_TEST

/* The library is not built a second time, and would disagree about struct context. */
#ifndef ROTA_PORTABLE_SWITCH
static rota_value take_turns(rota_loop *unused, void *arg)
{
    (void)unused;
    int place = (int)(intptr_t)arg;
    for (int round = 0; round < ROUNDS; round++) {
        ck_assert_int_eq(rota_await(settled_with(round), NULL), round);
        ck_assert_int_eq(turns++, round * PLAYERS + place);
        use_longjmp();
    }
    return rota_result(place);
}

/* Each await finds the next function's resumption at the front of the microtask queue. */
START_TEST(functions_that_resume_each_other_keep_their_order_and_results)
{
    rota_promise results[PLAYERS];
    for (intptr_t i = 0; i < PLAYERS; i++)
        results[i] = rota_async(loop, take_turns, (void *)i);
    for (int i = 0; i < PLAYERS; i++)
        ck_result(results[i], i);
    ck_assert_int_eq(turns, ROUNDS * PLAYERS);
}
END_TEST
#endif

void add_tests(void)
{
    add_plain_test(a_context_that_was_passed_to_returns_to_whoever_entered_the_first);
    add_plain_test(rounding_and_the_signal_mask_belong_to_the_thread);
#ifndef ROTA_PORTABLE_SWITCH
    add_plain_test(functions_that_resume_each_other_keep_their_order_and_results);
#endif
}
