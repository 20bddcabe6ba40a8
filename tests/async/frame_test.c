/* The two ends of an async function's stack. This file is compiled with the flags that pkg-config
 * gives to programs. */
#include "config.h"

#include "tests/support/outcome.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unwind.h>

static rota_value wait_for_ever(rota_loop *own, void *arg)
{
    (void)arg;
    rota_resolver resolver;
    return rota_result(rota_await(rota_promise_new(own, &resolver), NULL));
}

/* Its first byte lies beyond the guard, in another stack. */
static rota_value use_a_large_array(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    char array[512 << 10];
    char *volatile first = array;
    *first = 1;
    return rota_result(0);
}

START_TEST(an_array_larger_than_the_stack_and_its_guard_faults)
{
#ifndef HAVE_STACK_PROBES
    skip_test("the compiler lacks -fstack-clash-protection");
#endif
    pid_t child = fork();
    if (child == 0) {
        rota_loop *own;
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        _exit(rota_loop_new(NULL, &own) || rota_async_start(own, wait_for_ever, NULL) ||
              rota_async_start(own, use_a_large_array, NULL));
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status));
    ck_assert(WTERMSIG(status) == SIGSEGV || WTERMSIG(status) == SIGBUS);
}
END_TEST

struct trace {
    uintptr_t caller; /* the address to which the async function returns */
    int frames_from_caller;
};

enum { MOST_LIBRARY_FRAMES = 5 };

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *frame, void *arg)
{
    struct trace *trace = arg;
    uintptr_t address = _Unwind_GetIP(frame);
    if (address && (trace->frames_from_caller || address == trace->caller))
        trace->frames_from_caller++;
    return trace->frames_from_caller > MOST_LIBRARY_FRAMES ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

static rota_value unwind_around_awaits(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    for (int i = 0; i < 3; i++) {
        struct trace trace = {(uintptr_t)__builtin_return_address(0), 0};
        ck_assert_int_eq(_Unwind_Backtrace(count_frame, &trace), _URC_END_OF_STACK);
        ck_assert_int_ge(trace.frames_from_caller, 1);
        ck_ok(rota_await(settled_with(0), NULL));
    }
    return rota_result(0);
}

START_TEST(unwinding_ends_where_the_stack_began)
{
    rota_promise first = rota_async(loop, unwind_around_awaits, NULL);
    ck_result(rota_async(loop, unwind_around_awaits, NULL), 0);
    ck_result(first, 0);
}
END_TEST

void add_tests(void)
{
    add_plain_test(an_array_larger_than_the_stack_and_its_guard_faults);
    add_plain_test(unwinding_ends_where_the_stack_began);
}
