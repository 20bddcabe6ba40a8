/* Shutting a one-loop server down. */
#include "tests/support/recorder.h"

enum { CLIENTS = 5 };

static rota_listener listener;
static int opened, closed, stream_status;
static int listener_closes, listener_status;

static void greet(rota_stream stream, void *arg)
{
    (void)arg;
    opened++;
    rota_stream_write(stream, "hi", 2);
}

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    rota_stream_write(stream, data, size);
    return size;
}

static void say_goodbye(rota_stream stream, void *arg)
{
    note_arg(stream.loop, arg);
    rota_stream_write(stream, "bye", 3);
    rota_stream_close(stream);
}

static void stream_closed(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)unsent, (void)arg;
    closed++;
    stream_status = status;
}

static void listener_closed(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    ck_assert_int_eq(closed, opened);
    listener_closes++;
    listener_status = status;
}

static rota_address_text serve(int family, rota_stream_fn *on_server_shutdown)
{
    rota_listener_options options = {.stream = {.on_open = greet,
                                                .on_data = echo,
                                                .on_server_shutdown = on_server_shutdown,
                                                .on_close = stream_closed},
                                     .on_close = listener_closed};
    ck_ok(rota_listen(loop, listening_address(family).text, &options, (void *)"told", &listener));
    return address_of(listener);
}

static int visit(rota_address_text address)
{
    int fd = peer_connect(address.text);
    peer_expect(fd, "hi");
    return fd;
}

static void expect_end(int status)
{
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(listener_closes, 1);
    ck_assert_int_eq(listener_status, status);
}

START_TEST(each_stream_is_told_and_the_listener_closes_last)
{
    rota_address_text address = serve(_i, say_goodbye);
    int fds[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        fds[i] = visit(address);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_str_eq(notes(), "");
    ck_assert_int_eq(rota_listener_shutdown(listener, rota_forever()), -ESTALE);
    for (int i = 0; i < CLIENTS; i++) {
        peer_expect(fds[i], "bye");
        peer_expect_end(fds[i]);
        close(fds[i]);
    }
    expect_end(0);
    ck_assert_str_eq(notes(), "told told told told told");
}
END_TEST

START_TEST(the_address_is_free_while_streams_finish)
{
    rota_address_text address = serve(_i, NULL);
    int fd = visit(address);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    rota_listener successor;
    RUN_UNTIL(rota_listen(loop, address.text, NULL, NULL, &successor) == 0);
    ck_ok(rota_listener_close(successor));
    peer_send_text(fd, "still here");
    peer_expect(fd, "still here");
    ck_assert_int_eq(listener_closes, 0);
    close(fd);
    expect_end(0);
}
END_TEST

START_TEST(another_listener_s_streams_are_left_alone)
{
    int fd = visit(serve(OVER_IPV4, say_goodbye));
    rota_listener_options options = {
        .stream = {.on_open = greet, .on_data = echo, .on_close = stream_closed}};
    rota_listener other;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &other));
    int other_fd = visit(address_of(other));
    ck_ok(rota_listener_shutdown(other, rota_ms(0)));
    ck_ok(peer_drain(other_fd, NULL));
    peer_send_text(fd, "still here");
    peer_expect(fd, "still here");
    ck_assert_str_eq(notes(), "");
    close(other_fd);
    close(fd);
    RUN_UNTIL(closed == 2);
}
END_TEST

START_TEST(streams_that_outstay_the_timeout_are_closed)
{
    int fd = visit(serve(OVER_IPV4, _i ? say_goodbye : NULL));
    int64_t start = monotonic_ns();
    ck_ok(rota_listener_shutdown(listener, rota_ms(20)));
    expect_end(-ETIMEDOUT);
    ck_assert_int_ge(monotonic_ns() - start, rota_ms(20).ns);
    ck_assert_int_eq(stream_status, -ETIMEDOUT);
    close(fd);
}
END_TEST

START_TEST(streams_are_told_even_with_no_time_to_spare)
{
    int fd = visit(serve(OVER_IPV4, say_goodbye));
    ck_ok(rota_listener_shutdown(listener, rota_ms(0)));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "told");
    close(fd);
}
END_TEST

START_TEST(with_no_streams_it_ends_at_once)
{
    serve(OVER_IPV4, say_goodbye);
    ck_assert_int_eq(rota_listener_shutdown(listener, rota_ms(-1)), -EINVAL);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    expect_end(0);
}
END_TEST

START_TEST(freeing_the_loop_cancels_a_shutdown)
{
    int fd = visit(serve(OVER_IPV4, NULL));
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    if (_i)
        settle();
    free_loop();
    ck_assert_int_eq(listener_closes, 1);
    ck_assert_int_eq(listener_status, -ECANCELED);
    close(fd);
}
END_TEST

static rota_value accept_two(rota_loop *unused, void *results)
{
    (void)unused;
    rota_value first;
    ((int64_t *)results)[0] = rota_await(rota_accept(listener), &first);
    ((int64_t *)results)[1] = rota_await(rota_accept(listener), NULL);
    rota_value_free(&first);
    return rota_result(0);
}

START_TEST(an_awaited_accept_is_rejected_while_streams_remain)
{
    int64_t results[] = {1, 1};
    ck_ok(rota_listen(loop, "127.0.0.1:0", NULL, NULL, &listener));
    ck_ok(rota_async_start(loop, accept_two, results));
    int fd = peer_connect(address_of(listener).text);
    RUN_UNTIL(results[0] == 0);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    peer_expect_end(fd);
    ck_assert_int_eq(results[1], -ECANCELED);
    close(fd);
    ck_ok(rota_loop_run(loop));
}
END_TEST

static void say_goodbye_and_stay(rota_stream stream, void *arg)
{
    (void)arg;
    rota_stream_write(stream, "bye", 3);
}

static int adopt_own_listener(rota_loop *member, unsigned index, void **fd)
{
    (void)index;
    rota_listener_options options = {
        .stream = {.on_open = greet, .on_data = echo, .on_server_shutdown = say_goodbye_and_stay}};
    return rota_listener_adopt(member, *(int *)*fd, &options, NULL, &listener);
}

static void shut_own_listener_down(rota_loop *member, void *arg)
{
    (void)member, (void)arg;
    rota_listener_shutdown(listener, rota_forever());
}

START_TEST(a_stream_is_told_once_when_its_group_and_its_listener_both_shut_down)
{
    rota_group group;
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    rota_group_options options = {
        .loops = 1, .on_start = adopt_own_listener, .on_shutdown = shut_own_listener_down};
    ck_ok(rota_group_start(loop, &options, &listening, &group));
    int fd = visit(address);
    ck_ok(rota_group_shutdown(group));
    peer_expect(fd, "bye");
    run_for_ms(20);
    shutdown(fd, SHUT_WR);
    peer_expect_end(fd);
    close(fd);
    ck_ok(rota_loop_run(loop));
}
END_TEST

void add_tests(void)
{
    add_test(a_stream_is_told_once_when_its_group_and_its_listener_both_shut_down);
    add_loop_test(each_stream_is_told_and_the_listener_closes_last, FAMILY_COUNT);
    add_loop_test(the_address_is_free_while_streams_finish, FAMILY_COUNT);
    add_test(another_listener_s_streams_are_left_alone);
    add_loop_test(streams_that_outstay_the_timeout_are_closed, 2);
    add_test(streams_are_told_even_with_no_time_to_spare);
    add_test(with_no_streams_it_ends_at_once);
    add_loop_test(freeing_the_loop_cancels_a_shutdown, 2);
    add_test(an_awaited_accept_is_rejected_while_streams_remain);
}
