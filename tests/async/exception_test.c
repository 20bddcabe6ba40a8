/* Each async function has its own C++ exceptions. */
#include "tests/support/outcome.h"
#include "throwing.h"

static rota_promise start(rota_async_fn *fn, int number)
{
    return rota_async(loop, fn, &number);
}

static void check_two_handlers(rota_async_fn *fn)
{
    rota_promise first = start(fn, 1);
    rota_promise second = start(fn, 2);
    rota_promise bystander = start(count_exceptions_seen, 0);
    ck_assert(!thread_has_exception());
    ck_result(first, 1);
    ck_result(second, 2);
    ck_result(bystander, 0);
    ck_assert(!thread_has_exception());
}

START_TEST(functions_that_resume_each_other_rethrow_their_own)
{
    check_two_handlers(await_in_handler);
}
END_TEST

START_TEST(functions_that_the_loop_resumes_rethrow_their_own)
{
    check_two_handlers(sleep_in_handler);
}
END_TEST

START_TEST(functions_count_only_their_own_uncaught_exceptions)
{
    rota_promise first = start(await_while_unwinding, 1);
    rota_promise bystander = start(count_exceptions_seen, 0);
    ck_assert(!thread_has_exception());
    ck_result(start(await_while_unwinding, 2), 1);
    ck_result(first, 1);
    ck_result(bystander, 0);
}
END_TEST

static void start_and_run_functions(void)
{
    rota_promise bystander = start(count_exceptions_seen, 0);
    ck_result(start(await_in_handler, 2), 2);
    ck_result(bystander, 0);
}

START_TEST(a_handler_that_runs_functions_keeps_its_exception_from_them)
{
    ck_assert_int_eq(call_in_handler(1, start_and_run_functions), 1);
}
END_TEST

static void free_loop_in_handler(void)
{
    ck_assert_int_eq(call_in_handler(3, free_loop), 3);
    ck_assert(!thread_has_exception());
}

static rota_value store_rethrown(rota_loop *own, void *number)
{
    *(int *)number = -(int)sleep_in_handler(own, number).result;
    return rota_result(0);
}

START_TEST(exceptions_follow_a_function_to_another_thread)
{
    int numbers[] = {1, 2};
    ck_ok(rota_async_start(loop, store_rethrown, &numbers[0]));
    ck_ok(rota_async_start(loop, store_rethrown, &numbers[1]));
    run_on_thread(free_loop_in_handler);
    ck_assert_int_eq(numbers[0], -1);
    ck_assert_int_eq(numbers[1], -2);
    ck_assert(!thread_has_exception());
}
END_TEST

void add_tests(void)
{
    add_plain_test(functions_that_resume_each_other_rethrow_their_own);
    add_plain_test(functions_that_the_loop_resumes_rethrow_their_own);
    add_plain_test(functions_count_only_their_own_uncaught_exceptions);
    add_plain_test(a_handler_that_runs_functions_keeps_its_exception_from_them);
    add_plain_test(exceptions_follow_a_function_to_another_thread);
}
