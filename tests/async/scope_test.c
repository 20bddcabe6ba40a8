/* Scopes. */
#include "tests/support/outcome.h"
#include "tests/support/sockets.h"

struct task {
    int ms;
    int result;
    int cleanup_ms;
    bool was_cancelled;
    bool has_ended;
};

static rota_value run_task(rota_loop *own, void *arg)
{
    struct task *task = arg;
    task->was_cancelled = rota_await(rota_sleep(own, rota_ms(task->ms)), NULL) == -ECANCELED;
    if (task->was_cancelled)
        rota_await(rota_sleep(own, rota_ms(task->cleanup_ms)), NULL);
    task->has_ended = true;
    return rota_result(task->was_cancelled ? -ECANCELED : task->result);
}

static rota_scope open_with(rota_duration limit, struct task *tasks, int count)
{
    rota_scope scope;
    ck_ok(rota_scope_open(loop, limit, &scope));
    for (int i = 0; i < count; i++)
        ck_ok(rota_scope_start(scope, run_task, &tasks[i]));
    return scope;
}

static int elapsed_ms(void)
{
    return (int)(rota_now(loop).ns / MS);
}

START_TEST(join_waits_for_every_child)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    struct task tasks[] = {{30}, {10, 5}, {20}};
    rota_scope scope = open_with(rota_seconds(9), tasks, 3);
    ck_ok(rota_scope_add(scope, rota_sleep(loop, rota_ms(40))));
    rota_promise joined = rota_scope_join(scope);
    ck_result(rota_scope_join(scope), -EALREADY);
    struct task late = {50};
    ck_ok(rota_scope_start(scope, run_task, &late));
    ck_result(joined, 0);
    ck_assert(tasks[0].has_ended && late.has_ended && !late.was_cancelled);
    ck_assert_int_eq(rota_scope_start(scope, run_task, &late), -ESTALE);
    ck_assert_int_eq(rota_scope_cancel(scope), -ESTALE);
    ck_result(rota_scope_join(open_with(rota_forever(), NULL, 0)), 0);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(elapsed_ms(), 50);
}
END_TEST

START_TEST(stopped_scope_waits_for_work_that_is_added_to_it)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    struct task late = {1000, .cleanup_ms = 7};
    rota_scope scope = open_with(rota_forever(), NULL, 0);
    ck_ok(rota_scope_cancel(scope));
    if (_i)
        step_now();
    ck_assert_int_eq(rota_scope_add(scope, rota_async(loop, run_task, &late)), -ECANCELED);
    ck_result(rota_scope_join(scope), -ECANCELED);
    ck_assert(late.was_cancelled && late.has_ended);
    ck_assert_int_eq(elapsed_ms(), 7);
}
END_TEST

enum stop { BY_FAILURE, BY_DEADLINE, BY_CANCEL, BY_TIMEOUT, STOPS };
static const int reasons[] = {-EIO, -ETIMEDOUT, -ECANCELED, -ETIMEDOUT};

static void cancel_scope(rota_loop *own, void *scope)
{
    (void)own;
    ck_ok(rota_scope_cancel(*(rota_scope *)scope));
}

/* Each way stops it after 10 ms, and the slowest child then takes 20 more. */
static void open_doomed(enum stop how, struct task tasks[3], rota_scope *scope)
{
    tasks[0] = (struct task){1000, 0, 20};
    tasks[1] = (struct task){how == BY_FAILURE ? 10 : 1000, -EIO, 1};
    tasks[2] = (struct task){1};
    *scope = open_with(how == BY_DEADLINE ? rota_ms(10) : rota_forever(), tasks, 3);
    if (how == BY_CANCEL)
        ck_ok(rota_timer_start(loop, rota_ms(10), cancel_scope, scope, NULL));
}

START_TEST(stopping_cancels_the_rest_and_waits_for_them)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    struct task tasks[3];
    rota_scope scope;
    open_doomed(_i, tasks, &scope);
    ck_result(rota_timeout(rota_scope_join(scope), rota_ms(_i == BY_TIMEOUT ? 10 : 999)),
              reasons[_i]);
    ck_assert(tasks[0].was_cancelled && tasks[0].has_ended && !tasks[2].was_cancelled);
    ck_assert_int_eq(elapsed_ms(), 30);
}
END_TEST

static rota_value wait_inside_scope(rota_loop *own, void *how)
{
    struct task tasks[3], outer_task = {40};
    rota_scope scope, outer = open_with(rota_forever(), &outer_task, 1);
    open_doomed(*(int *)how, tasks, &scope);
    ck_assert_int_eq(rota_await(rota_sleep(own, rota_seconds(1)), NULL), -ECANCELED);
    ck_assert_int_eq(rota_scope_start(scope, run_task, tasks), -ECANCELED);
    int64_t result = rota_await(rota_scope_join(scope), NULL);
    ck_assert(tasks[0].has_ended);
    ck_assert_int_eq(rota_await(rota_scope_join(outer), NULL),
                     *(int *)how == BY_TIMEOUT ? -ECANCELED : 0);
    ck_ok(rota_await(rota_sleep(own, rota_ms(1)), NULL));
    return rota_result(result);
}

START_TEST(owner_is_interrupted_once_and_join_gives_the_reason)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    rota_promise owner = rota_async(loop, wait_inside_scope, &_i);
    ck_result(rota_timeout(owner, rota_ms(_i == BY_TIMEOUT ? 10 : 999)), reasons[_i]);
}
END_TEST

static rota_value fail_at_once(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    return rota_result(-EIO);
}

static rota_value join_after_steps(rota_loop *own, void *steps)
{
    struct task task = {1000, 0, 1};
    rota_scope scope = open_with(rota_forever(), &task, 1);
    ck_ok(rota_scope_start(scope, fail_at_once, NULL));
    for (int i = 0; i < *(int *)steps; i++)
        rota_await(settled_with(0), NULL);
    ck_assert_int_eq(rota_await(rota_scope_join(scope), NULL), -EIO);
    return rota_result(rota_await(rota_sleep(own, rota_ms(1)), NULL));
}

START_TEST(failure_at_any_step_leaves_no_cancellation_behind_the_join)
{
    ck_result(rota_async(loop, join_after_steps, &_i), 0);
}
END_TEST

static rota_value supervise(rota_loop *own, void *attempts)
{
    int64_t result = 0;
    while (result != -ECANCELED && ++*(int *)attempts < 9) {
        rota_scope scope = open_with(rota_ms(10), NULL, 0);
        struct task slow = {1000, 0, 20};
        ck_assert_int_eq(rota_await(rota_async(own, run_task, &slow), NULL), -ECANCELED);
        result = rota_await(rota_scope_join(scope), NULL);
    }
    return rota_result(result);
}

START_TEST(cancellation_from_outside_outranks_the_reason_of_a_stopped_scope)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    int attempts = 0;
    ck_result(rota_timeout(rota_async(loop, supervise, &attempts), rota_ms(45)), -ETIMEDOUT);
    ck_assert_int_eq(attempts, 2);
    ck_assert_int_eq(elapsed_ms(), 60);
}
END_TEST

static struct task left_behind[2];

static rota_value return_without_joining(rota_loop *own, void *result)
{
    left_behind[0] = (struct task){1000, 0, 20};
    left_behind[1] = (struct task){1, *(int *)result};
    open_with(rota_seconds(9), left_behind, 2);
    rota_await(rota_sleep(own, rota_ms(5)), NULL);
    return rota_result(7);
}

START_TEST(returning_cancels_the_children_and_waits_for_them)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    int result = _i ? -EIO : 0;
    ck_result(rota_async(loop, return_without_joining, &result), _i ? -EIO : 7);
    ck_assert(left_behind[0].was_cancelled && left_behind[0].has_ended);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(elapsed_ms(), _i ? 21 : 25);
}
END_TEST

static rota_value return_the_join(rota_loop *own, void *task)
{
    (void)own;
    return rota_result_of(rota_scope_join(open_with(rota_forever(), task, 1)));
}

START_TEST(owner_may_return_its_join)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    struct task task = {10, 0, 1};
    ck_result(rota_timeout(rota_async(loop, return_the_join, &task), rota_ms(_i ? 5 : 50)),
              _i ? -ETIMEDOUT : 0);
    ck_assert(task.has_ended && task.was_cancelled == _i);
}
END_TEST

static rota_value race_the_join(rota_loop *own, void *task)
{
    rota_promise join = rota_scope_join(open_with(rota_forever(), task, 1));
    rota_promise race = rota_race(own, (rota_promise[]){join, rota_sleep(own, rota_ms(5))}, 2);
    return rota_result(rota_await(race, NULL));
}

START_TEST(owner_whose_join_lost_a_race_still_ends_the_children)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    struct task task = {1000, 0, 1};
    ck_result(rota_async(loop, race_the_join, &task), 0);
    ck_assert(task.has_ended && task.was_cancelled);
}
END_TEST

static rota_stream served;

static rota_value say_goodbye(rota_loop *own, void *arg)
{
    (void)arg;
    rota_await(rota_sleep(own, rota_seconds(100)), NULL);
    rota_await(rota_sleep(own, rota_ms(2)), NULL);
    return rota_result(rota_stream_write(served, "bye", 3));
}

static void serve_and_leave(rota_stream client, void *arg)
{
    rota_scope scope = open_with(rota_forever(), NULL, 0);
    served = client;
    ck_ok(rota_scope_start(scope, say_goodbye, arg));
}

START_TEST(stream_of_on_open_async_outlives_the_children)
{
    rota_listener listener;
    rota_listener_options options = {.stream.on_open_async = serve_and_leave};
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    int peer = peer_connect(address_of(listener).text);
    peer_expect(peer, "bye");
    peer_expect_end(peer);
    close(peer);
}
END_TEST

static rota_value wait_while_lending(rota_loop *own, void *how)
{
    struct task tasks[] = {{1000}, {1000}};
    rota_promise wait = rota_sleep(own, rota_seconds(1));
    rota_scope scope = open_with(rota_seconds(9), tasks, 2);
    if (*(int *)how)
        wait = rota_all(own, (rota_promise[]){wait, rota_scope_join(scope)}, 2);
    ck_assert_int_eq(rota_await(wait, NULL), -ECANCELED);
    note(tasks[0].has_ended && tasks[1].has_ended ? "last" : "too soon");
    return rota_result(0);
}

START_TEST(freeing_the_loop_ends_children_before_their_owner_goes_on)
{
    struct task orphan = {1000};
    open_with(rota_forever(), &orphan, 1);
    ck_ok(rota_async_start(loop, wait_while_lending, &_i));
    step_now();
    free_loop();
    ck_assert_str_eq(notes(), "last");
    ck_assert(orphan.has_ended);
}
END_TEST

static int levels_left = 5000;

static rota_value nest(rota_loop *own, void *arg)
{
    rota_scope scope;
    rota_await(rota_promise_of(own, rota_result(0)), NULL);
    REQUIRE(rota_scope_open(own, rota_forever(), &scope) == 0);
    if (--levels_left > 0)
        REQUIRE(rota_scope_start(scope, nest, arg) == 0);
    else
        REQUIRE(rota_scope_add(scope, rota_sleep(own, rota_seconds(100))) == 0);
    int64_t result = rota_await(rota_scope_join(scope), NULL);
    levels_left++;
    return rota_result(result);
}

static rota_value cancel_promise(rota_loop *own, void *promise)
{
    (void)own;
    return rota_result(rota_promise_cancel(*(rota_promise *)promise));
}

START_TEST(deeply_nested_scopes_are_cancelled_on_a_small_stack)
{
    ck_ok(rota_async_set_stack_size(loop, 64 << 10));
    rota_promise outermost = rota_async(loop, nest, NULL);
    RUN_UNTIL(levels_left == 0);
    ck_result(rota_async(loop, cancel_promise, &outermost), 0);
    ck_result(outermost, -ECANCELED);
    ck_assert_int_eq(levels_left, 5000);
}
END_TEST

static rota_value end_at_once(rota_loop *own, void *freed)
{
    (void)own;
    return counted_value(0, freed);
}

START_TEST(long_lived_scope_keeps_nothing_of_ended_children)
{
    int freed = 0;
    size_t before = 0;
    rota_scope scope = open_with(rota_forever(), NULL, 0);
    for (int i = 0; i < 20000; i++) {
        REQUIRE(rota_scope_start(scope, end_at_once, &freed) == 0);
        if (i % 10 == 0)
            REQUIRE(rota_loop_step(loop, rota_ms(0)) >= 0);
        if (i == 100)
            before = bytes_allocated();
    }
    ck_result(rota_scope_join(scope), 0);
    ck_assert_int_eq(freed, 20000);
    ck_assert_uint_le(bytes_allocated(), before);
}
END_TEST

void add_tests(void)
{
    add_test(join_waits_for_every_child);
    add_loop_test(stopped_scope_waits_for_work_that_is_added_to_it, 2);
    add_loop_test(stopping_cancels_the_rest_and_waits_for_them, STOPS);
    add_loop_test(owner_is_interrupted_once_and_join_gives_the_reason, STOPS);
    add_loop_test(failure_at_any_step_leaves_no_cancellation_behind_the_join, 6);
    add_test(cancellation_from_outside_outranks_the_reason_of_a_stopped_scope);
    add_loop_test(returning_cancels_the_children_and_waits_for_them, 2);
    add_loop_test(owner_may_return_its_join, 2);
    add_test(owner_whose_join_lost_a_race_still_ends_the_children);
    add_test(stream_of_on_open_async_outlives_the_children);
    add_loop_test(freeing_the_loop_ends_children_before_their_owner_goes_on, 2);
    add_plain_test(deeply_nested_scopes_are_cancelled_on_a_small_stack);
    add_plain_test(long_lived_scope_keeps_nothing_of_ended_children);
}
