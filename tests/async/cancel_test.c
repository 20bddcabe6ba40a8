/* Cancelling stops the work, and loses nothing. */
#include "tests/support/outcome.h"
#include "tests/support/sockets.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static rota_promise nap(int ms)
{
    return rota_sleep(loop, rota_ms(ms));
}

static rota_promise limit_to_5_ms(rota_promise work)
{
    return rota_timeout(work, rota_ms(5));
}

static rota_promise race_two(rota_promise first, rota_promise second)
{
    return rota_race(loop, (rota_promise[]){first, second}, 2);
}

static rota_value recover(rota_loop *own, rota_value reason, void *arg)
{
    (void)own, (void)reason, (void)arg;
    return rota_result(0);
}

static rota_value hide_cancellation(rota_loop *own, void *arg)
{
    (void)own;
    rota_await(nap(1000), NULL);
    return rota_result((intptr_t)arg);
}

enum { HIDERS = 6 };

static rota_promise hider(int which)
{
    rota_promise two[] = {nap(1000), which == 1 ? settled_with(-EIO) : nap(1000)};
    if (which < 2)
        return (which ? rota_any : rota_all_settled)(loop, (rota_promise[]){two[1], two[0]}, 2);
    rota_promise both = rota_all(loop, two, 2);
    if (which == 2)
        return rota_catch(both, recover, NULL, NULL);
    rota_promise_cancel(both);
    rota_promise_drop(both);
    rota_promise callee = rota_async(loop, hide_cancellation, which == 3 ? NULL : (void *)-EIO);
    return which == 5 ? rota_timeout(callee, rota_seconds(100)) : callee;
}

static rota_value commit_if_done(rota_loop *own, void *which)
{
    (void)own;
    int64_t result = rota_await(hider(*(int *)which), NULL);
    note(result == -ECANCELED ? "cancelled" : "commit");
    note(rota_await(nap(1), NULL) == 0 ? "cleaned" : "disturbed");
    return rota_result(0);
}

START_TEST(cancelled_await_says_so_whatever_it_awaited)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_result(limit_to_5_ms(rota_async(loop, commit_if_done, &_i)), -ETIMEDOUT);
    ck_assert_str_eq(notes(), "cancelled cleaned");
}
END_TEST

/* It takes as many milliseconds to clean up as its int says, and then zeroes that. */
static rota_value clean_up_slowly(rota_loop *own, void *arg)
{
    (void)own;
    int64_t result = rota_await(nap(1000), NULL);
    rota_await(nap(*(int *)arg), NULL);
    *(int *)arg = 0;
    return rota_result(result);
}

static rota_value call_another(rota_loop *own, void *arg)
{
    return rota_result(rota_await(rota_async(own, clean_up_slowly, arg), NULL));
}

static rota_value lend_locals(rota_loop *own, void *arg)
{
    int how = *(int *)arg, quick = 2, slow = 50;
    rota_promise calls[] = {rota_async(own, clean_up_slowly, &quick),
                            rota_async(own, call_another, &slow)};
    rota_promise both = (how % 2 ? rota_race : rota_all)(own, calls, 2);
    int64_t result = rota_await(how < 2 ? limit_to_5_ms(both) : rota_cancel_on(both, nap(5)), NULL);
    ck_assert_int_eq(result, how < 2 ? -ETIMEDOUT : -ECANCELED);
    return rota_result(quick + slow);
}

START_TEST(caller_resumes_once_cancelled_functions_have_returned)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_result(rota_async(loop, lend_locals, &_i), 0);
    ck_assert_int_eq(rota_now(loop).ns, 55 * MS);
}
END_TEST

START_TEST(function_under_several_limits_is_cancelled_once)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    int cleaning = 50;
    rota_promise work =
        rota_timeout(rota_async(loop, call_another, &cleaning), rota_ms(_i ? 5 : 9));
    work = rota_cancel_on(work, nap(_i ? 9 : 5));
    if (_i == 2)
        ck_ok(rota_promise_cancel(work));
    ck_result(work, -ECANCELED);
    ck_assert_int_eq(rota_now(loop).ns, (_i == 2 ? 50 : 55) * MS);
}
END_TEST

static rota_value hand_over(rota_loop *own, void *cleaning)
{
    return rota_result_of(rota_async(own, clean_up_slowly, cleaning));
}

START_TEST(trigger_waits_for_a_function_that_is_still_being_adopted)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    int cleaning = 5;
    rota_resolver resolver;
    rota_promise work = rota_cancel_on(rota_promise_new(loop, &resolver), settled_with(0));
    ck_ok(rota_promise_resolve(resolver, hand_over(loop, &cleaning)));
    ck_result(work, -ECANCELED);
    ck_assert_int_eq(cleaning, 0);
}
END_TEST

static rota_value return_after_a_step(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    return rota_result(rota_await(settled_with(7), NULL));
}

static rota_value cancel_too_late(rota_loop *own, void *arg)
{
    rota_promise child = rota_async(own, return_after_a_step, arg);
    ck_ok(rota_promise_cancel(child));
    ck_assert_int_eq(rota_await(child, NULL), 7);
    ck_assert(!rota_async_is_cancelled(own));
    return rota_result(rota_await(nap(1), NULL));
}

START_TEST(cancelling_a_child_too_late_leaves_its_parent_alone)
{
    ck_result(rota_async(loop, cancel_too_late, NULL), 0);
}
END_TEST

static int work_until_stopped(void *started)
{
    *(_Atomic bool *)started = true;
    while (!rota_job_should_stop())
        sleep_ms(1);
    return 7;
}

static rota_value await_job(rota_loop *own, void *started)
{
    return rota_result(rota_await(rota_job_start_async(own, work_until_stopped, started), NULL));
}

START_TEST(function_that_could_not_be_stopped_gives_its_own_outcome)
{
    _Atomic bool started = false;
    rota_promise work = rota_async(loop, await_job, (void *)&started);
    RUN_UNTIL(started);
    ck_result(limit_to_5_ms(work), 7);
}
END_TEST

START_TEST(trigger_that_came_too_late_gives_its_message_back)
{
    _Atomic bool started = false;
    rota_channel stop;
    rota_value message = rota_result(1);
    ck_ok(rota_channel_new(loop, 2, &stop));
    rota_promise work = rota_async(loop, await_job, (void *)&started);
    RUN_UNTIL(started);
    ck_ok(rota_channel_try_send(stop, &message));
    ck_result(rota_cancel_on(work, rota_channel_receive(stop)), 7);
    ck_result(rota_cancel_on(nap(9000), rota_channel_receive(stop)), -ECANCELED);
    ck_assert_int_eq(rota_channel_try_receive(stop, &message), -EAGAIN);
}
END_TEST

START_TEST(and_so_does_one_that_comes_while_the_work_cleans_up)
{
    use_clock(ROTA_CLOCK_MANUAL);
    int cleaning = 50;
    rota_channel stop;
    rota_value message = rota_result(1);
    struct outcome outcome;
    ck_ok(rota_channel_new(loop, 1, &stop));
    rota_promise work = rota_async(loop, clean_up_slowly, &cleaning);
    watch_outcome(limit_to_5_ms(rota_cancel_on(work, rota_channel_receive(stop))), &outcome);
    for (int ms = 0; !outcome.settled; ms++) {
        if (ms == 20)
            ck_ok(rota_channel_try_send(stop, &message));
        ck_ok(rota_advance_clock(loop, rota_ms(1)));
        step_now();
    }
    ck_assert_int_eq(outcome.value.result, -ETIMEDOUT);
    ck_ok(rota_channel_try_receive(stop, &message));
}
END_TEST

static rota_value await_two_in_turn(rota_loop *own, void *limited)
{
    int first = 1, second = 1;
    rota_resolver resolver;
    rota_promise gate = rota_promise_new(own, &resolver);
    rota_promise calls[] = {rota_async(own, clean_up_slowly, &first),
                            rota_async(own, call_another, &second)};
    rota_await(gate, NULL);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(rota_await(limited ? limit_to_5_ms(calls[i]) : calls[i], NULL),
                         -ECANCELED);
    note(first || second ? "too soon" : "last");
    return rota_result(0);
}

START_TEST(await_outlasts_its_function_while_the_loop_is_freed)
{
    ck_ok(rota_async_start(loop, await_two_in_turn, _i ? &_i : NULL));
    free_loop();
    ck_assert_str_eq(notes(), "last");
}
END_TEST

static rota_value give_promise(rota_loop *own, void *promise)
{
    (void)own;
    return rota_result_of(*(rota_promise *)promise);
}

static rota_value give_promise_instead(rota_loop *own, rota_value reason, void *promise)
{
    (void)reason;
    return give_promise(own, promise);
}

static rota_value give_promise_later(rota_loop *own, void *promise)
{
    rota_await(nap(1000), NULL);
    return give_promise(own, promise);
}

enum use { THEN, FINALLY, ALL, RACE, DUPLICATE, ADD, RETURNED, BY_CATCH, BY_FINALLY, USES };

/* The function has several callers, each of which must end before the next can. */
static rota_value call_deeply(rota_loop *own, void *depth)
{
    int deeper = *(int *)depth - 1;
    rota_await(deeper ? rota_async(own, call_deeply, &deeper) : nap(1000), NULL);
    *(int *)depth = 0;
    return rota_result(0);
}

static rota_value use_calls_late(rota_loop *own, void *arg)
{
    enum use use = *(int *)arg;
    int depths[] = {10, use == ALL || use == RACE ? 20 : 1};
    rota_promise calls[2], wait = nap(1000), late = {0};
    rota_scope scope;
    ck_ok(rota_scope_open(own, rota_forever(), &scope));
    if (use == RETURNED)
        late = rota_async(own, give_promise_later, calls);
    else if (use == BY_CATCH)
        late = rota_catch(nap(1000), give_promise_instead, calls, NULL);
    else if (use == BY_FINALLY)
        late = rota_finally(nap(1000), give_promise, calls, NULL);
    for (int i = 0; i < 2; i++)
        calls[i] = rota_async(own, call_deeply, &depths[i]);
    if (use == DUPLICATE)
        late = rota_promise_dup(calls[0]);

    ck_assert_int_eq(rota_await(wait, NULL), -ECANCELED);
    ck_assert_int_ne(depths[0], 0);
    if (use == THEN)
        late = rota_then(rota_catch(calls[0], recover, NULL, NULL), recover, NULL, NULL);
    else if (use == FINALLY)
        late = rota_finally(calls[0], give_promise, calls, NULL);
    else if (use == ALL || use == RACE)
        late = limit_to_5_ms((use == ALL ? rota_all : rota_race)(own, calls, 2));
    else if (use == ADD)
        ck_assert_int_lt(rota_scope_add(scope, calls[0]), 0);
    ck_assert_int_eq(rota_await(use == ADD ? rota_scope_join(scope) : late, NULL), -ECANCELED);
    note(depths[0] || depths[1] ? "too soon" : "last");
    return rota_result(0);
}

START_TEST(so_does_one_whose_promise_is_chained_or_combined_only_then)
{
    ck_ok(rota_async_start(loop, use_calls_late, &_i));
    free_loop();
    ck_assert_str_eq(notes(), "last");
}
END_TEST

START_TEST(loser_is_withdrawn_whatever_is_beside_it)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    rota_resolver resolver;
    rota_promise both[2];
    both[_i] = rota_catch(rota_promise_new(loop, &resolver), recover, NULL, NULL);
    both[!_i] = nap(9000);
    ck_result(race_two(settled_with(7), rota_all(loop, both, 2)), 7);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_now(loop).ns, 0);
}
END_TEST

START_TEST(duplicated_promise_is_spared_by_a_limit_and_not_by_a_cancel)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    int cleaning = 1;
    rota_promise work = rota_async(loop, clean_up_slowly, &cleaning);
    ck_result(limit_to_5_ms(rota_promise_dup(work)), -ETIMEDOUT);
    ck_assert_int_eq(cleaning, 1);
    rota_promise twin = rota_promise_dup(work);
    ck_ok(rota_promise_cancel(twin));
    ck_ok(rota_promise_drop(twin));
    ck_result(work, -ECANCELED);
    ck_assert_int_eq(cleaning, 0);
}
END_TEST

START_TEST(trigger_gives_its_error_or_is_withdrawn)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_result(rota_cancel_on(nap(1000), settled_with(-EIO)), -EIO);
    ck_result(rota_cancel_on(nap(1000), (rota_promise){0}), -ESTALE);
    ck_result(rota_cancel_on(settled_with(3), settled_with(-EIO)), 3);
    ck_result(rota_cancel_on(nap(1), nap(1000)), 0);
    ck_result(race_two(nap(1), rota_timeout(nap(1000), rota_seconds(2))), 0);
    ck_result(race_two(nap(1), rota_signal_next(loop, SIGUSR1)), 0);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_now(loop).ns, 3 * MS);
}
END_TEST

static rota_stream streams[2];
static int peers[2];
static int close_status = 1;

static void record_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)unsent, (void)arg;
    close_status = status;
}

static void open_streams(int count)
{
    for (int i = 0; i < count; i++) {
        int fds[2];
        connected_pair(OVER_IPV4, fds);
        peers[i] = fds[1];
        ck_ok(rota_stream_adopt(loop, fds[0], &(rota_stream_options){.on_close = record_close},
                                NULL, &streams[i]));
    }
}

static rota_promise read_line(int which)
{
    return rota_stream_read_until(streams[which], "\n", 100);
}

static rota_value do_nothing(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    return rota_result(0);
}

static rota_value fail_again(rota_loop *own, rota_value reason, void *arg)
{
    (void)own, (void)arg;
    return reason;
}

enum { WRAPPINGS = 6 };

static rota_promise wrapped(rota_promise read, int depth)
{
    if (depth == 5)
        return rota_finally(read, do_nothing, NULL, NULL);
    if (depth == 4)
        return rota_catch(read, fail_again, NULL, NULL);
    while (depth--)
        read = depth % 2 ? rota_race(loop, &read, 1) : rota_timeout(read, rota_seconds(100));
    return read;
}

enum { LINES = 100 };

/* The digits of `depths` are how each stream's read is wrapped. */
static rota_value race_the_streams(rota_loop *own, void *depths)
{
    (void)own;
    int next[2] = {0}, depth = *(int *)depths;
    while (next[0] + next[1] < 2 * LINES) {
        rota_value line;
        rota_promise first = wrapped(read_line(0), depth % WRAPPINGS);
        ck_assert_int_gt(
            rota_await(race_two(first, wrapped(read_line(1), depth / WRAPPINGS)), &line), 0);
        const char *text = line.data;
        ck_assert_int_eq(strtol(text + 1, NULL, 10), next[*text - 'a']++);
        rota_value_free(&line);
    }
    return rota_result(0);
}

START_TEST(racing_reads_of_two_streams_loses_no_line)
{
    open_streams(2);
    for (int i = 0; i < 2 * LINES; i++) {
        char line[16];
        snprintf(line, sizeof line, "%c%d\n", 'a' + i % 2, i / 2);
        peer_send_text(peers[i % 2], line);
    }
    ck_result(rota_async(loop, race_the_streams, &_i), 0);
    close(peers[0]);
    close(peers[1]);
}
END_TEST

static void expect_line(const char *text)
{
    rota_value line = value_of(read_line(0));
    ck_assert_str_eq(line.data, text);
    rota_value_free(&line);
}

START_TEST(reads_that_nobody_hears_go_back_in_order)
{
    /* A stream that had spent its slice would leave the first read waiting, and refuse the rest. */
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL});
    open_streams(2);
    peer_send_text(peers[0], "0\n1\n2\n3\n");
    expect_line("0\n");
    rota_promise reads[] = {read_line(0), read_line(0), read_line(0)};
    if (_i < 3) {
        for (int i = 0; i < 3; i++)
            ck_ok(rota_promise_drop(reads[(i + _i) % 3]));
    } else if (_i == 3) {
        rota_promise some[] = {rota_all(loop, reads, 3), read_line(1)};
        ck_result(limit_to_5_ms(rota_all_settled(loop, some, 2)), -ETIMEDOUT);
    } else {
        rota_promise winner = wrapped(settled_with(9), 1);
        ck_result(race_two(winner, rota_all(loop, reads, 3)), 9);
    }
    expect_line("1\n");
    expect_line("2\n");
    expect_line("3\n");
    close(peers[0]);
    close(peers[1]);
}
END_TEST

START_TEST(returned_bytes_go_with_a_detached_descriptor)
{
    open_streams(1);
    peer_send_text(peers[0], "0\n1\n2");
    expect_line("0\n");
    ck_ok(rota_promise_drop(read_line(0)));
    rota_value detached = value_of(rota_stream_detach_async(streams[0]));
    ck_assert_str_eq(detached.data, "1\n2");
    rota_value_free(&detached);
    close(peers[0]);
}
END_TEST

START_TEST(accepted_client_that_nobody_hears_of_goes_to_the_next_accept)
{
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", NULL, NULL, &listener));
    int peer = peer_connect(address_of(listener).text);
    rota_promise accepts[] = {rota_accept(listener), rota_accept(listener)};
    ck_result(rota_timeout(rota_all(loop, accepts, 2), rota_ms(50)), -ETIMEDOUT);
    rota_value client = value_of(rota_accept(listener));
    ck_ok(rota_stream_write(client.stream, "hello", 5));
    peer_expect(peer, "hello");
    close(peer);
}
END_TEST

static void *discard_input(void *fd)
{
    char buffer[1 << 16];
    for (struct pollfd wait = {*(int *)fd, POLLIN}; poll(&wait, 1, -1) >= 0;) {
        if (read(wait.fd, buffer, sizeof buffer) == 0)
            break;
    }
    return NULL;
}

static rota_value write_for_ever(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    int64_t result;
    while ((result = rota_await(rota_stream_write_async(streams[0], "data", 4), NULL)) == 0)
        continue;
    return rota_result(result);
}

START_TEST(writer_whose_peer_keeps_up_can_be_timed_out)
{
    pthread_t reader;
    open_streams(1);
    ck_ok(pthread_create(&reader, NULL, discard_input, &peers[0]));
    ck_result(limit_to_5_ms(rota_async(loop, write_for_ever, NULL)), -ETIMEDOUT);
    ck_ok(rota_stream_shutdown(streams[0]));
    run_for_ms(5);
    ck_ok(shutdown(peers[0], SHUT_RD));
    ck_ok(pthread_join(reader, NULL));
    close(peers[0]);
}
END_TEST

START_TEST(dropped_write_leaves_a_reset_to_on_close)
{
    enum { SIZE = 8 << 20 };
    open_streams(1);
    shrink_buffers(peers[0]);
    char *data = new_pattern(0, SIZE);
    ck_ok(rota_promise_drop(rota_stream_write_async(streams[0], data, SIZE)));
    free(data);
    run_for_ms(5);
    peer_reset(peers[0]);
    while (close_status == 1) {
        ck_ok(rota_promise_drop(rota_stream_write_async(streams[0], "more", 4)));
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(5)), 0);
    }
    ck_assert(close_status == -ECONNRESET || close_status == -EPIPE);
    ck_ok(rota_promise_drop(rota_stream_write_async(streams[0], "late", 4)));
    ck_ok(rota_loop_run(loop));
}
END_TEST

static rota_value fail_later(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    rota_await(nap(1), NULL);
    return rota_result(-ENOSPC);
}

START_TEST(unhandled_failure_names_its_function)
{
    rota_culprit culprit;
    ck_ok(rota_unhandled_culprit(&culprit));
    ck_ok(rota_async_start(loop, fail_later, NULL));
    ck_assert_int_eq(rota_loop_run(loop), -ROTA_EUNHANDLED);
    free_loop();
    ck_assert_int_eq(rota_unhandled_culprit(&culprit), -ENOSPC);
    ck_assert(culprit.function == (void (*)(void))fail_later);
    ck_assert_ptr_nonnull(strstr(culprit.text, rota_strerror(-ENOSPC)));
}
END_TEST

static rota_value free_value(rota_loop *own, void *value)
{
    (void)own;
    rota_value_free(value);
    return rota_result(0);
}

START_TEST(deep_list_of_shared_lists_is_freed_on_a_small_stack)
{
    enum { DEPTH = 30000 };
    int freed = 0;
    rota_promise done = settled_with(0);
    for (int i = 0; i < DEPTH; i++) {
        rota_promise step = rota_promise_of(loop, counted_value(0, &freed));
        done = rota_all(loop, (rota_promise[]){done, step}, 2);
        rota_promise_drop(rota_then(rota_promise_dup(done), NULL, NULL, NULL));
    }
    rota_value list = value_of(done);
    step_now();
    ck_assert_int_eq(freed, 0);
    ck_ok(rota_async_set_stack_size(loop, 64 << 10));
    ck_ok(rota_async_start(loop, free_value, &list));
    ck_assert_int_eq(freed, DEPTH);
}
END_TEST

static rota_value await_promise(rota_loop *own, void *promise)
{
    (void)own;
    return rota_result(rota_await(*(rota_promise *)promise, NULL));
}

/* There must be exactly one such entry. */
static void expect_listed(rota_async_fn *function, const char *text)
{
    rota_culprit list[16];
    int64_t count = rota_loop_list_alive(loop, list, COUNT_OF(list));
    int found = 0;
    for (int i = 0; i < count; i++)
        found += list[i].function == (void (*)(void))function && strstr(list[i].text, text);
    ck_assert_msg(found == 1, "%d entries have \"%s\"", found, text);
}

START_TEST(suspended_functions_are_listed_with_what_they_await)
{
    int cleaning = 1;
    rota_channel channel;
    open_streams(1);
    ck_ok(rota_channel_new(loop, 0, &channel));
    rota_promise waits[] = {rota_timeout(read_line(0), rota_seconds(9)),
                            race_two(rota_channel_receive(channel), nap(9000))};
    ck_ok(rota_async_start(loop, await_promise, &waits[0]));
    ck_ok(rota_async_start(loop, await_promise, &waits[1]));
    ck_ok(rota_async_start(loop, call_another, &cleaning));
    expect_listed(await_promise, "async function awaiting input, calling ");
    expect_listed(await_promise, "awaiting a message and 1 more");
    expect_listed(clean_up_slowly, "awaiting a timer");
    expect_listed(call_another, "awaiting ");
    free_loop();
    close(peers[0]);
}
END_TEST

static void cancel_wait(rota_loop *unused, void *wait)
{
    (void)unused;
    ck_ok(rota_promise_cancel(*(rota_promise *)wait));
}

/* The wait is given up once its signal has been caught, or once that has been reported. The next
 * may be given up as well. */
START_TEST(a_signal_whose_wait_loses_is_kept_for_the_next_wait_alone)
{
    rota_promise wait = rota_signal_next(loop, SIGUSR1);
    ck_ok(raise(SIGUSR1));
    if (_i == 2) {
        ck_ok(rota_promise_cancel(wait));
        rota_promise_drop(rota_all_settled(loop, &wait, 1));
        wait = rota_signal_next(loop, SIGUSR1);
    }
    if (_i > 0) {
        ck_ok(rota_immediate_start(loop, cancel_wait, &wait, NULL));
        step_now();
    }
    rota_promise racers[] = {settled_with(0), wait};
    ck_result(rota_race(loop, racers, 2), 0);
    ck_result(rota_timeout(rota_signal_next(loop, SIGUSR1), rota_seconds(2)), SIGUSR1);
    ck_result(rota_timeout(rota_signal_next(loop, SIGUSR1), rota_ms(2)), -ETIMEDOUT);
}
END_TEST

START_TEST(a_signal_that_has_fulfilled_a_dropped_wait_is_not_kept)
{
    rota_promise_drop(rota_signal_next(loop, SIGUSR1));
    ck_ok(raise(SIGUSR1));
    ck_ok(rota_loop_run(loop));
    ck_result(rota_timeout(rota_signal_next(loop, SIGUSR1), rota_ms(2)), -ETIMEDOUT);
}
END_TEST

START_TEST(a_signal_that_another_wait_has_heard_is_not_kept)
{
    rota_promise heard = rota_signal_next(loop, SIGUSR1);
    rota_promise racers[] = {settled_with(0), rota_signal_next(loop, SIGUSR1)};
    ck_ok(raise(SIGUSR1));
    if (_i)
        run_for_ms(2);
    ck_result(rota_race(loop, racers, 2), 0);
    ck_result(heard, SIGUSR1);
    ck_result(rota_timeout(rota_signal_next(loop, SIGUSR1), rota_ms(2)), -ETIMEDOUT);
}
END_TEST

void add_tests(void)
{
    add_test(a_signal_that_has_fulfilled_a_dropped_wait_is_not_kept);
    add_loop_test(a_signal_whose_wait_loses_is_kept_for_the_next_wait_alone, 3);
    add_loop_test(a_signal_that_another_wait_has_heard_is_not_kept, 2);
    add_loop_test(cancelled_await_says_so_whatever_it_awaited, HIDERS);
    add_loop_test(caller_resumes_once_cancelled_functions_have_returned, 4);
    add_loop_test(function_under_several_limits_is_cancelled_once, 3);
    add_test(trigger_waits_for_a_function_that_is_still_being_adopted);
    add_test(cancelling_a_child_too_late_leaves_its_parent_alone);
    add_test(function_that_could_not_be_stopped_gives_its_own_outcome);
    add_test(trigger_that_came_too_late_gives_its_message_back);
    add_test(and_so_does_one_that_comes_while_the_work_cleans_up);
    add_loop_test(await_outlasts_its_function_while_the_loop_is_freed, 2);
    add_loop_test(so_does_one_whose_promise_is_chained_or_combined_only_then, USES);
    add_loop_test(loser_is_withdrawn_whatever_is_beside_it, 2);
    add_test(duplicated_promise_is_spared_by_a_limit_and_not_by_a_cancel);
    add_test(trigger_gives_its_error_or_is_withdrawn);
    add_loop_test(racing_reads_of_two_streams_loses_no_line, WRAPPINGS * WRAPPINGS);
    add_loop_test(reads_that_nobody_hears_go_back_in_order, 5);
    add_test(returned_bytes_go_with_a_detached_descriptor);
    add_test(accepted_client_that_nobody_hears_of_goes_to_the_next_accept);
    add_test(writer_whose_peer_keeps_up_can_be_timed_out);
    add_test(dropped_write_leaves_a_reset_to_on_close);
    add_test(unhandled_failure_names_its_function);
    add_plain_test(deep_list_of_shared_lists_is_freed_on_a_small_stack);
    add_test(suspended_functions_are_listed_with_what_they_await);
}
