/* Running async functions on a group's loops. */
#include "tests/support/outcome.h"
#include "tests/support/sockets.h"
#include "tests/support/threads.h"

enum { LOOPS = 3, CALLS = 2000 };

struct shard {
    rota_loop *loop;
    int count;
};

static rota_group group;
static struct shard shards[LOOPS];
static atomic_int started, returned, shutdowns, loops_closed;

static int use_shard(rota_loop *own, unsigned index, void **arg)
{
    shards[index] = (struct shard){own};
    *arg = &shards[index];
    return 0;
}

static void count_shutdown(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    shutdowns++;
}

static void count_loop_close(rota_loop *parent, int status, void *arg)
{
    (void)parent, (void)status, (void)arg;
    loops_closed++;
}

static void start_group(rota_duration shutdown_timeout)
{
    rota_group_options options = {.on_start = use_shard,
                                  .on_shutdown = count_shutdown,
                                  .on_loop_close = count_loop_close,
                                  .loops = LOOPS,
                                  .shutdown_timeout = shutdown_timeout,
                                  .loop.allocator = counting_allocator};
    ck_ok(rota_group_start(loop, &options, NULL, &group));
}

static void drop(rota_promise promise)
{
    REQUIRE(rota_promise_drop(promise) == 0);
}

static rota_value tell_index(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)unused;
    REQUIRE(shard == &shards[index] && shards[index].loop == own);
    /* The last loop tends to answer first. */
    int64_t error = rota_await(rota_sleep(own, rota_ms(LOOPS - index)), NULL);
    return rota_result(error ? error : 10 + index);
}

static rota_value add_one(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)own, (void)index, (void)unused;
    return rota_result(++((struct shard *)shard)->count);
}

/* Waits until it is cancelled, takes a while to clean up, and only then writes to marks[index]. */
static rota_value mark_late(rota_loop *own, unsigned index, void *shard, void *marks)
{
    (void)shard;
    started++;
    int64_t error = rota_await(rota_sleep(own, rota_forever()), NULL);
    rota_await(rota_sleep(own, rota_ms(1)), NULL);
    sleep_ms(10);
    ((int *)marks)[index] = 1;
    returned++;
    return rota_result(error);
}

struct marking {
    unsigned index;
    int *marks;
};

static rota_value mark_as_child(rota_loop *own, void *arg)
{
    const struct marking *marking = arg;
    return mark_late(own, marking->index, NULL, marking->marks);
}

static rota_value mark_in_scope(rota_loop *own, unsigned index, void *shard, void *marks)
{
    (void)shard;
    struct marking marking = {index, marks};
    rota_scope scope;
    REQUIRE(rota_scope_open(own, rota_forever(), &scope) == 0);
    REQUIRE(rota_scope_start(scope, mark_as_child, &marking) == 0);
    return rota_result(rota_await(rota_scope_join(scope), NULL));
}

static int sum(const int marks[LOOPS])
{
    return marks[0] + marks[1] + marks[2];
}

START_TEST(one_loop_or_all_give_their_results)
{
    start_group(rota_forever());
    ck_ok(rota_group_unref(group));
    struct outcome one;
    watch_outcome(rota_group_run(group, 1, tell_index, NULL), &one);
    rota_culprit alive;
    ck_assert_int_eq(rota_loop_list_alive(loop, &alive, 1), 1);
    ck_assert(alive.function == (void (*)(void))tell_index);
    ck_ok(rota_loop_run(loop));
    ck_assert(one.settled && one.value.result == 11);

    rota_value all = value_of(rota_group_run_all(group, tell_index, NULL));
    ck_assert(all.result >= 0 && all.count == LOOPS);
    for (int i = 0; i < LOOPS; i++)
        ck_assert_int_eq(all.items[i].result, 10 + i);
    rota_value_free(&all);
}
END_TEST

static rota_value expect_turn(rota_loop *own, unsigned index, void *shard, void *turn)
{
    (void)own, (void)index;
    REQUIRE(((struct shard *)shard)->count++ == *(int *)turn);
    return rota_result(0);
}

START_TEST(calls_start_in_order_and_outlive_their_promises_and_a_shutdown)
{
    static int turns[CALLS];
    start_group(rota_forever());
    for (int i = 0; i < CALLS; i++) {
        turns[i] = i;
        drop(i % 2 ? rota_group_run(group, 0, expect_turn, &turns[i])
                   : rota_group_run(group, 0, add_one, NULL));
    }
    ck_ok(rota_group_shutdown(group));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(shards[0].count, CALLS);
}
END_TEST

static rota_value count_everywhere(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)shard, (void)unused;
    rota_group siblings = rota_group_of(own);
    REQUIRE(rota_group_size(siblings) == LOOPS && rota_group_shutdown(siblings) == -ESTALE);
    for (unsigned i = 0; i < 100 * LOOPS; i++)
        REQUIRE(rota_await(rota_group_run(siblings, (index + i) % LOOPS, add_one, NULL), NULL) > 0);
    REQUIRE(rota_await(rota_group_run_all(siblings, add_one, NULL), NULL) == LOOPS);
    return rota_result_of(rota_group_run(siblings, (index + 1) % LOOPS, tell_index, NULL));
}

START_TEST(the_loops_call_each_other_and_themselves)
{
    start_group(rota_forever());
    rota_value all = value_of(rota_group_run_all(group, count_everywhere, NULL));
    ck_assert(all.result >= 0 && all.items[0].result == 11 && all.items[2].result == 10);
    for (int i = 0; i < LOOPS; i++)
        ck_assert_int_eq(shards[i].count, 101 * LOOPS);
    ck_ok(rota_group_shutdown(group));
    ck_ok(rota_loop_run(loop));
    rota_value_free(&all);
}
END_TEST

START_TEST(cancelling_waits_for_the_functions_to_return)
{
    start_group(rota_forever());
    int marks[LOOPS] = {0};
    rota_promise call = rota_group_run_all(group, mark_late, marks);
    WAIT_UNTIL(started == LOOPS);
    if (_i)
        call = rota_timeout(call, rota_ms(1));
    else
        ck_ok(rota_promise_cancel(call));
    ck_result(call, _i ? -ETIMEDOUT : -ECANCELED);
    ck_assert_int_eq(sum(marks), LOOPS);
}
END_TEST

static rota_value leave_child_running(rota_loop *own, unsigned index, void *shard, void *marking)
{
    (void)index, (void)shard;
    rota_scope scope;
    REQUIRE(rota_scope_open(own, rota_forever(), &scope) == 0);
    return rota_result(rota_scope_start(scope, mark_as_child, marking));
}

START_TEST(a_call_waits_for_the_children_of_its_function)
{
    start_group(rota_forever());
    int marks[LOOPS] = {0};
    struct marking marking = {0, marks};
    ck_result(rota_group_run(group, 0, leave_child_running, &marking), 0);
    ck_assert_int_eq(marks[0], 1);
}
END_TEST

START_TEST(a_call_that_loses_a_race_is_cancelled)
{
    static int marks[LOOPS];
    start_group(rota_forever());
    rota_promise call = rota_group_run(group, 0, mark_late, marks);
    WAIT_UNTIL(started);
    ck_result(rota_race(loop, (rota_promise[]){call, settled_with(7)}, 2), 7);
    RUN_UNTIL(returned);
}
END_TEST

static rota_value block_until_set(rota_loop *own, unsigned index, void *shard, void *flag)
{
    (void)own, (void)index, (void)shard;
    started++;
    WAIT_UNTIL(*(atomic_bool *)flag);
    return rota_result(5);
}

START_TEST(a_cancelled_call_starts_nothing_and_loses_no_result)
{
    static atomic_bool may_return;
    start_group(rota_forever());
    rota_promise running = rota_group_run(group, 0, block_until_set, &may_return);
    WAIT_UNTIL(started);
    rota_promise queued = rota_group_run(group, 0, add_one, NULL);
    ck_ok(rota_promise_cancel(running));
    ck_ok(rota_promise_cancel(queued));
    may_return = true;
    ck_result(running, 5);
    ck_result(queued, -ECANCELED);
    ck_assert_int_eq(shards[0].count, 0);
}
END_TEST

static int destroyed;

static rota_value succeed_fail_or_wait(rota_loop *own, unsigned index, void *shard, void *marks)
{
    if (index == 0)
        return mark_late(own, index, shard, marks);
    if (index == 1) {
        started++;
        return counted_value(1, &destroyed);
    }
    WAIT_UNTIL(started == 2);
    return rota_result(-EIO);
}

START_TEST(the_first_failure_cancels_the_rest_and_frees_their_values)
{
    start_group(rota_forever());
    int marks[LOOPS] = {0};
    ck_result(rota_group_run_all(group, succeed_fail_or_wait, marks), -EIO);
    ck_assert(marks[0] == 1 && destroyed == 1);
}
END_TEST

static rota_value read_greeting(rota_loop *own, unsigned index, void *shard, void *address)
{
    (void)shard;
    rota_value connection, line;
    REQUIRE(rota_await(rota_connect_async(own, address, NULL, NULL), &connection) >= 0);
    if (index == 1)
        return connection;
    REQUIRE(rota_await(rota_stream_read_exactly(connection.stream, 5), &line) == 5);
    rota_value_free(&connection);
    return line;
}

START_TEST(bytes_outlive_their_loop_and_a_stream_cannot_leave_it)
{
    start_group(rota_forever());
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    rota_promise call = rota_group_run(group, 0, read_greeting, address.text);
    int peer = peer_accept(listening);
    peer_send_text(peer, "hello");
    rota_value line = value_of(call);
    close(peer);

    ck_result(rota_group_run(group, 1, read_greeting, address.text), -EXDEV);
    peer = peer_accept(listening);
    peer_expect_end(peer);
    close(peer);
    close(listening);
    ck_ok(rota_group_shutdown(group));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(line.data, "hello");
    rota_value_free(&line);
}
END_TEST

static rota_value lend_stack_to_all(rota_loop *own, void *unused)
{
    (void)own, (void)unused;
    int marks[LOOPS] = {0};
    REQUIRE(rota_await(rota_group_run_all(group, mark_late, marks), NULL) == -ECANCELED);
    REQUIRE(sum(marks) == LOOPS);
    note("resumed");
    return rota_result(0);
}

START_TEST(the_parents_stack_is_lent_through_an_abort_a_deadline_or_its_freeing)
{
    start_group(rota_ms(1));
    ck_ok(rota_async_start(loop, lend_stack_to_all, NULL));
    WAIT_UNTIL(started == LOOPS);
    if (_i < 2) {
        ck_ok(_i ? rota_group_abort(group) : rota_group_shutdown(group));
        ck_ok(rota_loop_run(loop));
    } else {
        free_loop();
    }
    ck_assert_str_eq(notes(), "resumed");
}
END_TEST

static atomic_int resumed;

static rota_value lend_stack_to_next(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)shard, (void)unused;
    int marks[LOOPS] = {0};
    rota_promise call =
        rota_group_run(rota_group_of(own), (index + 1) % LOOPS, mark_in_scope, marks);
    int64_t result = rota_await(call, NULL);
    REQUIRE(sum(marks) == 1);
    resumed++;
    return rota_result(result);
}

static rota_value stop_own_loop(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)index, (void)shard, (void)unused;
    rota_loop_stop(own);
    return rota_result(0);
}

/* Each loop waits for the next. Either all are freed at once, or one is while the others run. */
START_TEST(loops_that_wait_for_each_other_in_a_circle_can_be_freed)
{
    start_group(rota_forever());
    rota_promise call = rota_group_run_all(group, lend_stack_to_next, NULL);
    WAIT_UNTIL(started == LOOPS);
    if (_i)
        drop(rota_group_run(group, 0, stop_own_loop, NULL));
    else
        ck_ok(rota_group_abort(group));
    ck_result(call, -ECANCELED);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(resumed, LOOPS);
}
END_TEST

static rota_value call_during_shutdown(rota_loop *own, void *unused)
{
    (void)unused;
    rota_group siblings = rota_group_of(own);
    while (shutdowns < LOOPS)
        rota_await(rota_sleep(own, rota_ms(1)), NULL);
    rota_await(rota_sleep(own, rota_ms(20)), NULL);
    REQUIRE(rota_await(rota_group_run_all(siblings, add_one, NULL), NULL) >= 0);
    return rota_result(0);
}

static rota_value start_in_background(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)index, (void)shard, (void)unused;
    return rota_result(rota_async_start(own, call_during_shutdown, NULL));
}

START_TEST(idle_loops_stay_through_a_shutdown_for_one_that_still_calls_them)
{
    start_group(rota_forever());
    ck_result(rota_group_run(group, 0, start_in_background, NULL), 0);
    ck_ok(rota_group_shutdown(group));
    ck_ok(rota_loop_run(loop));
    for (int i = 0; i < LOOPS; i++)
        ck_assert_int_eq(shards[i].count, 1);
}
END_TEST

static rota_value stay_alive(rota_loop *own, unsigned index, void *shard, void *unused)
{
    (void)index, (void)shard, (void)unused;
    return rota_result(rota_timer_start(own, rota_forever(), must_not_run, NULL, NULL));
}

START_TEST(a_loop_that_has_ended_refuses_calls)
{
    start_group(rota_forever());
    ck_result(rota_group_run(group, 0, stay_alive, NULL), 0);
    ck_ok(rota_group_shutdown(group));
    RUN_UNTIL(loops_closed == LOOPS - 1);
    ck_result(rota_group_run(group, 1, add_one, NULL), -ESHUTDOWN);
    ck_result(rota_group_run_all(group, tell_index, NULL), -ESHUTDOWN);
    ck_result(rota_group_run(group, 0, add_one, NULL), 1);
    ck_ok(rota_group_abort(group));
    ck_result(rota_group_run(group, 0, add_one, NULL), -ESTALE);
}
END_TEST

/* Passes the call on at random, cancels some of those calls, and checks that none is left running.
 */
struct relay {
    uint64_t seed;
    int depth;
    atomic_int running;
};

static rota_value relay_call(rota_loop *own, unsigned index, void *shard, void *arg)
{
    (void)shard;
    struct relay *from = arg;
    struct relay to = {from->seed + index, from->depth - 1};
    uint64_t choice = next_random(&to.seed) >> 8;
    int64_t result = choice % 7 ? 0 : -EIO;
    from->running++;
    started++;
    if (to.depth > 0) {
        rota_group siblings = rota_group_of(own);
        rota_promise call =
            choice & 8 ? rota_group_run_all(siblings, relay_call, &to)
                       : rota_group_run(siblings, (unsigned)choice % LOOPS, relay_call, &to);
        if (choice % 5 == 0)
            call = rota_cancel_on(call, rota_yield(own, ROTA_USER_VISIBLE));
        result = rota_await(call, NULL);
        REQUIRE(to.running == 0);
    }
    from->running--;
    returned++;
    return rota_result(result);
}

START_TEST(no_function_outlives_its_call_whenever_the_end_comes)
{
    static struct relay relays[100];
    static struct outcome outcomes[COUNT_OF(relays)];
    start_group(rota_forever());
    for (int i = 0; i < COUNT_OF(relays); i++) {
        relays[i] = (struct relay){(uint64_t)(1000 * _i + 10 * i), 5};
        watch_outcome(rota_group_run_all(group, relay_call, &relays[i]), &outcomes[i]);
    }
    RUN_UNTIL(outcomes[10 * (_i / 3)].settled);
    if (_i % 3 < 2) {
        ck_ok(_i % 3 ? rota_group_abort(group) : rota_group_shutdown(group));
        ck_ok(rota_loop_run(loop));
    }
    free_loop();
    for (int i = 0; i < COUNT_OF(relays); i++) {
        REQUIRE(outcomes[i].settled && relays[i].running == 0);
        REQUIRE(_i % 3 || outcomes[i].value.result != -ESHUTDOWN);
    }
    ck_assert_int_eq(started, returned);
}
END_TEST

static bool free_in_child(void)
{
    free_loop();
    return true;
}

START_TEST(a_forked_child_does_not_wait_for_the_parents_calls)
{
    static int marks[LOOPS];
    skip_on_libkqueue("it does not survive a fork");
    start_group(rota_forever());
    struct outcome outcome;
    watch_outcome(rota_group_run_all(group, mark_late, marks), &outcome);
    WAIT_UNTIL(started == LOOPS);
    let_threads_rest();
    assert_in_child(free_in_child);
    free_loop();
    ck_assert(outcome.settled && sum(marks) == LOOPS);
}
END_TEST

START_TEST(mistakes_and_a_lack_of_memory_are_errors)
{
    start_group(rota_forever());
    ck_result(rota_group_run(group, LOOPS, add_one, NULL), -EINVAL);
    ck_result(rota_group_run_all(group, NULL, NULL), -EINVAL);
    ck_result(rota_group_run(rota_group_of(loop), 0, add_one, NULL), -ESTALE);
    ck_assert_int_eq(rota_group_size(rota_group_of(NULL)), -ESTALE);
    /* What succeeds stays allocated, so each attempt gets further. */
    int64_t result = -ENOMEM;
    for (size_t attempt = 0; result == -ENOMEM; attempt++) {
        fail_allocation(1 + attempt / 2);
        result = result_of(rota_group_run_all(group, add_one, NULL));
    }
    fail_allocation(0);
    ck_assert_int_ge(result, 0);
}
END_TEST

void add_tests(void)
{
    add_test(one_loop_or_all_give_their_results);
    add_test(calls_start_in_order_and_outlive_their_promises_and_a_shutdown);
    add_test(the_loops_call_each_other_and_themselves);
    add_loop_test(cancelling_waits_for_the_functions_to_return, 2);
    add_test(a_call_waits_for_the_children_of_its_function);
    add_test(a_call_that_loses_a_race_is_cancelled);
    add_test(a_cancelled_call_starts_nothing_and_loses_no_result);
    add_test(the_first_failure_cancels_the_rest_and_frees_their_values);
    add_test(bytes_outlive_their_loop_and_a_stream_cannot_leave_it);
    add_loop_test(the_parents_stack_is_lent_through_an_abort_a_deadline_or_its_freeing, 3);
    add_loop_test(loops_that_wait_for_each_other_in_a_circle_can_be_freed, 2);
    add_test(idle_loops_stay_through_a_shutdown_for_one_that_still_calls_them);
    add_test(a_loop_that_has_ended_refuses_calls);
    add_loop_test(no_function_outlives_its_call_whenever_the_end_comes, 12);
    add_test(a_forked_child_does_not_wait_for_the_parents_calls);
    add_test(mistakes_and_a_lack_of_memory_are_errors);
}
