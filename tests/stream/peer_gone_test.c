/* Awaiting the peer's going. */
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

enum { CLOSES, HALF_CLOSES, RESETS, WAYS_TO_GO };
enum { WARM_UP = 100, REQUESTS = 300 };

static struct outcome gone;

static void await_going(void)
{
    watch_outcome(rota_stream_peer_gone(near.stream), &gone);
}

static void go(int way)
{
    if (way == HALF_CLOSES)
        ck_ok(shutdown(far, SHUT_WR));
    else if (way == RESETS)
        peer_reset(far);
    else
        close(far);
    far = way == HALF_CLOSES ? far : -1;
}

static void expect_outcome(int result)
{
    RUN_UNTIL(gone.settled);
    ck_assert_int_eq(gone.value.result, result);
}

static void close_far(void)
{
    if (far >= 0)
        close(far);
}

static size_t kept_bytes(void)
{
    rota_stats stats;
    ck_ok(rota_loop_stats(loop, &stats));
    return stats.input_bytes;
}

START_TEST(a_stream_that_is_reading_sees_it)
{
    open_stream(_i / WAYS_TO_GO, recording());
    await_going();
    peer_send_text(far, "hello");
    RUN_UNTIL(near.consumed == 5);
    settle();
    ck_assert(!gone.settled);
    go(_i % WAYS_TO_GO);
    expect_outcome(0);
    close_far();
}
END_TEST

START_TEST(a_paused_stream_sees_it_and_loses_nothing)
{
    int family = _i % FAMILY_COUNT, way = _i / FAMILY_COUNT % WAYS_TO_GO;
    bool waits_first = _i / FAMILY_COUNT / WAYS_TO_GO;
    accept_stream(family, recording());
    near.consume = consume_pattern;
    if (waits_first)
        await_going();
    settle();
    ck_ok(rota_stream_pause(near.stream));
    settle();
    if (!waits_first)
        await_going();
    peer_send_pattern(far, 0, 1000);
    expect_idle();
    ck_assert(!gone.settled);
    go(way);
    expect_outcome(0);
    expect_idle();
    ck_assert(near.consumed == 0 && kept_bytes() == 0 && !near.count[ON_CLOSE]);
    ck_result(rota_stream_peer_gone(near.stream), 0);

    ck_ok(rota_stream_resume(near.stream));
    if (way == RESETS && family != OVER_UNIX) {
        EXPECT_CLOSE(near, -ECONNRESET);
    } else {
        RUN_UNTIL(near.count[ON_END]);
        ck_assert_uint_eq(near.consumed, 1000);
    }
    close_far();
}
END_TEST

START_TEST(a_peer_that_went_before_the_wait_is_seen)
{
    accept_stream(OVER_IPV4, recording());
    if (_i)
        ck_ok(rota_stream_pause(near.stream));
    settle();
    go(HALF_CLOSES);
    RUN_UNTIL(_i || near.count[ON_END]);
    ck_result(rota_stream_peer_gone(near.stream), 0);
    close_far();
}
END_TEST

START_TEST(a_flood_is_held_back_and_its_reset_is_seen)
{
    accept_stream(_i, recording());
    peer_send_text(far, "?");
    ck_result(rota_stream_read(near.stream, 1), 1);
    await_going();
    send_until_blocked(0);
    expect_idle();
    ck_assert(!gone.settled);
    go(RESETS);
    expect_outcome(0);
}
END_TEST

static int handlers_started;
static int64_t handler_result = 1;

static rota_value never_answer(rota_loop *own, void *unused)
{
    (void)unused;
    handlers_started++;
    return rota_result(rota_await(rota_sleep(own, rota_forever()), NULL));
}

static void serve_one_request(rota_stream stream, void *unused)
{
    (void)unused;
    ck_assert_int_eq(rota_await(rota_stream_read_until(stream, "\n", 100), NULL), 4);
    rota_promise handler = rota_async(loop, never_answer, NULL);
    handler_result = rota_await(rota_cancel_on(handler, rota_stream_peer_gone(stream)), NULL);
    rota_value rest;
    ck_assert_int_eq(rota_await(rota_stream_read_exactly(stream, 10), &rest), 10);
    note(rest.data);
    rota_value_free(&rest);
}

START_TEST(a_handler_is_cancelled_behind_pipelined_requests)
{
    rota_stream_options options = recording();
    options.on_open_async = serve_one_request;
    accept_stream(_i, options);
    peer_send_text(far, "one\ntwo,");
    RUN_UNTIL(handlers_started);
    peer_send_text(far, "three.");
    expect_idle();
    ck_assert_int_eq(handler_result, 1);
    go(CLOSES);
    RUN_UNTIL(near.count[ON_CLOSE]);
    ck_assert_int_eq(handler_result, -ECANCELED);
    ck_assert_str_eq(notes(), "two,three.");
}
END_TEST

START_TEST(a_send_may_be_the_first_to_learn_of_it)
{
    accept_stream(OVER_UNIX, (rota_stream_options){.on_open = recording().on_open});
    go(CLOSES);
    await_going();
    write_text(&near, "hello");
    rota_stream_flush(near.stream);
    expect_outcome(0);
}
END_TEST

START_TEST(a_wait_may_begin_while_the_stream_connects)
{
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    ck_ok(rota_connect(loop, address.text, NULL, NULL, &near.stream));
    await_going();
    far = peer_accept(listening);
    expect_idle();
    ck_assert(!gone.settled);
    go(CLOSES);
    expect_outcome(0);
    close(listening);

    ck_ok(rota_connect(loop, refusing_address(OVER_IPV4).text, NULL, NULL, &near.stream));
    await_going();
    expect_outcome(-ECONNREFUSED);
}
END_TEST

START_TEST(ending_our_own_side_is_not_the_peers_going)
{
    accept_stream(_i % FAMILY_COUNT, recording());
    ck_ok(rota_stream_pause(near.stream));
    await_going();
    ck_ok(rota_stream_shutdown(near.stream));
    peer_expect_end(far);
    expect_idle();
    ck_assert(!gone.settled);
    switch (_i / FAMILY_COUNT) {
    case 0:
        ck_ok(rota_stream_close(near.stream));
        go(CLOSES);
        expect_outcome(-ECANCELED);
        break;
    case 1:
        ck_ok(rota_stream_abort(near.stream));
        expect_outcome(-ECONNABORTED);
        break;
    default:
        free_loop();
        ck_assert(gone.settled && gone.value.result == -ECANCELED);
    }
    close_far();
}
END_TEST

START_TEST(a_detached_socket_is_forgotten_and_can_be_awaited_again)
{
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_pause(near.stream));
    await_going();
    settle();
    int fd = (int)value_of(rota_stream_detach_async(near.stream)).result;
    expect_outcome(-ECANCELED);
    ck_ok(rota_stream_adopt(loop, fd, NULL, NULL, &near.stream));
    await_going();
    expect_idle();
    ck_assert(!gone.settled);
    go(CLOSES);
    expect_outcome(0);
}
END_TEST

static rota_value note_word(rota_loop *unused, rota_value value, void *word)
{
    (void)unused, (void)value;
    note(word);
    return rota_result(0);
}

START_TEST(waits_keep_their_order_and_can_be_cancelled)
{
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_pause(near.stream));
    ck_ok(rota_promise_drop(
        rota_then(rota_stream_peer_gone(near.stream), note_word, WORD("a"), NULL)));
    rota_promise cancelled = rota_stream_peer_gone(near.stream);
    ck_ok(rota_promise_drop(
        rota_then(rota_stream_peer_gone(near.stream), note_word, WORD("b"), NULL)));
    ck_ok(rota_promise_cancel(cancelled));
    ck_result(cancelled, -ECANCELED);
    go(CLOSES);
    RUN_UNTIL(*notes());
    ck_assert_str_eq(notes(), "a b");
}
END_TEST

/* Returns how many system calls the steady part took. Each request lasts for a turn. */
static rota_value serve_requests(rota_loop *own, void *is_watching)
{
    size_t allocations = 0;
    uint64_t calls = 0;
    for (int i = -WARM_UP; i < REQUESTS; i++) {
        if (i == 0) {
            allocations = allocations_made();
            calls = stats_now().system_calls;
        }
        REQUIRE(write(far, "?", 1) == 1);
        REQUIRE(rota_await(rota_stream_read(near.stream, 1), NULL) == 1);
        rota_promise work = rota_yield(own, ROTA_USER_VISIBLE);
        if (is_watching)
            work = rota_cancel_on(work, rota_stream_peer_gone(near.stream));
        REQUIRE(rota_await(work, NULL) == 0);
    }
    ck_assert_uint_eq(allocations_made(), allocations);
    return rota_result((int64_t)(stats_now().system_calls - calls));
}

START_TEST(a_wait_around_each_request_allocates_nothing_and_makes_no_system_call)
{
    accept_stream(OVER_UNIX, recording());
    int64_t without = result_of(rota_async(loop, serve_requests, NULL));
    int64_t with = result_of(rota_async(loop, serve_requests, &near));
    ck_assert_int_ge(without, REQUESTS);
    ck_assert_int_le(with, without + REQUESTS / 10);
    close_far();
}
END_TEST

/* The first wait registers the stream, and the rest must not do that again. */
START_TEST(a_stream_that_is_held_back_is_registered_once)
{
    accept_stream(OVER_UNIX, recording());
    ck_ok(rota_stream_pause(near.stream));
    uint64_t calls[2];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < REQUESTS; i++) {
            calls[round] = i ? calls[round] : stats_now().system_calls;
            rota_promise wait = round ? settled_with(0) : rota_stream_peer_gone(near.stream);
            step_now();
            REQUIRE(rota_promise_drop(wait) == 0);
        }
        calls[round] = stats_now().system_calls - calls[round];
    }
    ck_assert_uint_le(calls[0], calls[1] + REQUESTS / 10);
    rota_stats stats;
    ck_ok(rota_loop_stats(loop, &stats));
    for (size_t i = 0; i < stats.kind_count; i++)
        ck_assert_str_ne(stats.kinds[i].name, "promise");
    close_far();
}
END_TEST

static void free_in_child(void)
{
    free_loop();
}

START_TEST(a_forked_child_leaves_the_parents_wait_alone)
{
    skip_on_libkqueue("it does not survive a fork");
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_pause(near.stream));
    await_going();
    settle();
    run_in_child(free_in_child);
    go(CLOSES);
    expect_outcome(0);
}
END_TEST

START_TEST(mistakes_and_a_lack_of_memory_are_errors)
{
    adopt_reader(pipe_end(0));
    for (int i = 0; i < 2; i++) {
        ck_result(rota_stream_peer_gone(near.stream), i ? -ESTALE : -ENOTSOCK);
        rota_stream_close(near.stream);
    }
    EXPECT_CLOSE(near, 0);
    close_far();

    near = (struct record){0};
    accept_stream(OVER_UNIX, recording());
    go(HALF_CLOSES);
    for (size_t n = 1;; n++) {
        fail_allocation(n);
        rota_promise wait = rota_stream_peer_gone(near.stream);
        bool has_failed = allocation_failed();
        fail_allocation(0);
        ck_result(wait, has_failed ? -ENOMEM : 0);
        if (!has_failed)
            break;
    }
    close_far();
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_stream_that_is_reading_sees_it, KIND_COUNT * WAYS_TO_GO);
    add_loop_test(a_paused_stream_sees_it_and_loses_nothing, 2 * FAMILY_COUNT * WAYS_TO_GO);
    add_loop_test(a_peer_that_went_before_the_wait_is_seen, 2);
    add_loop_test(a_flood_is_held_back_and_its_reset_is_seen, FAMILY_COUNT);
    add_loop_test(a_handler_is_cancelled_behind_pipelined_requests, FAMILY_COUNT);
    add_test(a_send_may_be_the_first_to_learn_of_it);
    add_test(a_wait_may_begin_while_the_stream_connects);
    add_loop_test(ending_our_own_side_is_not_the_peers_going, 3 * FAMILY_COUNT);
    add_test(a_detached_socket_is_forgotten_and_can_be_awaited_again);
    add_test(waits_keep_their_order_and_can_be_cancelled);
    add_test(a_wait_around_each_request_allocates_nothing_and_makes_no_system_call);
    add_test(a_stream_that_is_held_back_is_registered_once);
    add_test(a_forked_child_leaves_the_parents_wait_alone);
    add_test(mistakes_and_a_lack_of_memory_are_errors);
}
