/* Streams: connecting, addresses and socket options. */
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

static int start_connecting(int family)
{
    rota_address_text address;
    int listening = peer_listen(family, &address);
    rota_stream_options options = recording();
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    ck_assert_int_eq(near.count[ON_OPEN], 0);
    return listening;
}

START_TEST(output_written_before_the_connection_is_made_is_sent_in_order)
{
    int listening = start_connecting(_i);
    ck_ok(write_pattern(&near, 20 * KIB));
    ck_ok(rota_stream_flush(near.stream));
    ck_assert_int_ge(write_pattern_ref(&near, MIB), 0);
    ck_ok(rota_stream_shutdown(near.stream));
    far = peer_accept(listening);
    peer_expect_pattern(far, 0, near.written);
    peer_expect_end(far);
    ck_assert_int_eq(near.count[ON_OPEN], 1);
    close(far);
    EXPECT_CLOSE(near, 0);
    close(listening);
}
END_TEST

START_TEST(a_close_before_the_connection_is_made_still_sends_the_output)
{
    int listening = start_connecting(_i);
    ck_ok(write_text(&near, "parting"));
    ck_ok(rota_stream_close(near.stream));
    far = peer_accept(listening);
    peer_expect(far, "parting");
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
    ck_assert_int_eq(near.count[ON_OPEN], 0);
    close(listening);
}
END_TEST

START_TEST(an_abort_before_the_connection_is_made_opens_nothing)
{
    int listening = start_connecting(_i);
    ck_ok(rota_stream_abort(near.stream));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(near.status, -ECONNABORTED);
    ck_assert_int_eq(near.count[ON_OPEN], 0);
    close(listening);
}
END_TEST

START_TEST(a_pause_before_the_connection_is_made_holds)
{
    int listening = start_connecting(_i);
    ck_ok(rota_stream_pause(near.stream));
    far = peer_accept(listening);
    peer_send_text(far, "greeting");
    RUN_UNTIL(near.count[ON_OPEN]);
    settle();
    ck_assert_uint_eq(near.consumed, 0);
    ck_ok(rota_stream_resume(near.stream));
    RUN_UNTIL(near.consumed == 8);
    close(far);
    close(listening);
}
END_TEST

static void note_event(struct record *record, enum event event)
{
    (void)record;
    const char *const names[] = {"open", "data", "end", "drain", "release", "close"};
    note(names[event]);
}

START_TEST(on_open_comes_before_input_that_was_already_waiting)
{
    near.react = note_event;
    int listening = start_connecting(_i);
    rota_loop *held = loop;
    loop = NULL;
    far = peer_accept(listening);
    loop = held;
    peer_send_text(far, "greeting");
    close(far);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_str_eq(notes(), "open data end");
    close(listening);
}
END_TEST

START_TEST(a_refusal_arrives_at_on_close_every_time)
{
    rota_address_text address = refusing_address(_i);
    rota_stream_options options = recording();
    for (int attempt = 0; attempt < 2; attempt++) {
        near = (struct record){0};
        ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(near.status, -ECONNREFUSED);
        ck_assert_int_eq(near.count[ON_OPEN], 0);
    }
}
END_TEST

START_TEST(a_missing_path_arrives_at_on_close)
{
    rota_stream_options options = recording();
    ck_ok(rota_connect(loop, listening_address(OVER_UNIX).text, &options, &near, NULL));
    EXPECT_CLOSE(near, -ENOENT);
}
END_TEST

START_TEST(a_stream_needs_neither_options_nor_a_handle)
{
    ck_ok(rota_connect(loop, refusing_address(OVER_IPV4).text, NULL, NULL, NULL));
    ck_ok(rota_loop_run(loop));
}
END_TEST

START_TEST(bad_requests_are_refused_without_a_callback)
{
    rota_address_text address = refusing_address(OVER_IPV4);
    rota_stream_options options = recording();
    ck_assert_int_eq(rota_connect(NULL, address.text, &options, &near, NULL), -EINVAL);
    ck_assert_int_eq(rota_connect(loop, NULL, &options, &near, NULL), -EINVAL);
    ck_assert_int_eq(rota_connect(loop, "127.0.0.1:65536", &options, &near, NULL), -ROTA_EADDRESS);
    options.connect_timeout = rota_ms(-1);
    ck_assert_int_eq(rota_connect(loop, address.text, &options, &near, NULL), -EINVAL);
    options = recording();
    options.reserved[0] = 1;
    ck_assert_int_eq(rota_connect(loop, address.text, &options, &near, NULL), -ENOTSUP);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
}
END_TEST

START_TEST(bad_options_leave_the_old_ones_in_place)
{
    connect_stream(OVER_IPV4, recording());
    rota_stream_options negative = {.write_timeout = rota_ms(-1)};
    rota_stream_options unknown = {.reserved[3] = 1};
    ck_assert_int_eq(rota_stream_set_options(near.stream, &negative), -EINVAL);
    ck_assert_int_eq(rota_stream_set_options(near.stream, &unknown), -ENOTSUP);
    peer_send_text(far, "still");
    RUN_UNTIL(near.consumed == 5);
    close(far);
}
END_TEST

static void expect_same_address(int (*ours)(rota_stream, rota_address *), bool far_side_is_local)
{
    rota_address reported;
    rota_address actual = {.length = sizeof actual.storage};
    struct sockaddr *name = (struct sockaddr *)&actual.storage;
    ck_ok(far_side_is_local ? getsockname(far, name, &actual.length)
                            : getpeername(far, name, &actual.length));
    ck_ok(ours(near.stream, &reported));
    ck_assert_uint_eq(reported.length, actual.length);
    ck_assert_mem_eq(&reported.storage, &actual.storage, actual.length);
    ck_assert_int_eq(ours(near.stream, NULL), -EINVAL);
}

START_TEST(both_ends_agree_on_the_addresses)
{
    open_stream(_i, recording());
    expect_same_address(rota_stream_local_address, false);
    expect_same_address(rota_stream_peer_address, true);
    close(far);
}
END_TEST

static int socket_option(int level, int name)
{
    int value;
    socklen_t size = sizeof value;
    ck_ok(getsockopt(rota_stream_fd(near.stream), level, name, &value, &size));
    return value;
}

START_TEST(nodelay_is_on_until_it_is_turned_off)
{
    open_stream(_i, recording());
    ck_assert(fcntl(rota_stream_fd(near.stream), F_GETFD) & FD_CLOEXEC);
    if (_i % FAMILY_COUNT == OVER_UNIX) {
        ck_assert_int_lt(rota_stream_set_nodelay(near.stream, true), 0);
    } else {
        ck_assert(socket_option(IPPROTO_TCP, TCP_NODELAY));
        ck_ok(rota_stream_set_nodelay(near.stream, false));
        ck_assert(!socket_option(IPPROTO_TCP, TCP_NODELAY));
        ck_ok(rota_stream_set_nodelay(near.stream, true));
        ck_assert(socket_option(IPPROTO_TCP, TCP_NODELAY));
    }
    close(far);
}
END_TEST

START_TEST(keepalive_is_off_until_it_is_turned_on)
{
    connect_stream(_i, recording());
    ck_assert_int_eq(rota_stream_set_keepalive(near.stream, rota_ms(-1)), -EINVAL);
    ck_assert(!socket_option(SOL_SOCKET, SO_KEEPALIVE));
    ck_ok(rota_stream_set_keepalive(near.stream, rota_ms(1)));
    ck_ok(rota_stream_set_keepalive(near.stream, rota_seconds(45)));
    ck_assert(socket_option(SOL_SOCKET, SO_KEEPALIVE));
#ifdef TCP_KEEPIDLE
    ck_assert_int_eq(socket_option(IPPROTO_TCP, TCP_KEEPIDLE), 45);
#endif
    ck_ok(rota_stream_set_keepalive(near.stream, rota_forever()));
    ck_assert(!socket_option(SOL_SOCKET, SO_KEEPALIVE));
    close(far);
}
END_TEST

START_TEST(nodelay_is_on_for_a_connection_that_was_waiting_when_its_listener_was_adopted)
{
    rota_address_text address;
    int listening = peer_listen(_i, &address);
    far = peer_connect(address.text);
    rota_listener_options options = {.stream = recording()};
    ck_ok(rota_listener_adopt(loop, listening, &options, &near, NULL));
    RUN_UNTIL(near.count[ON_OPEN]);
    ck_assert(socket_option(IPPROTO_TCP, TCP_NODELAY));
    close(far);
}
END_TEST

START_TEST(a_connection_to_a_full_backlog_waits_for_room)
{
#ifndef __linux__
    skip_test("other kernels refuse a connection to a full backlog");
#endif
    rota_address_text address;
    int listening = peer_listen(OVER_UNIX, &address);
    ck_ok(listen(listening, 0));
    far = peer_connect(address.text);
    rota_stream_options options = recording();
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    settle();
    close(peer_accept(listening));
    RUN_UNTIL(near.count[ON_OPEN] || near.count[ON_CLOSE]);
    ck_ok(near.status);
    close(far);
    close(listening);
}
END_TEST

START_TEST(a_stream_that_will_be_refused_can_still_be_written_to_at_once)
{
    rota_stream_options options = recording();
    ck_ok(rota_connect(loop, refusing_address(_i).text, &options, &near, &near.stream));
    ck_ok(write_pattern_ref(&near, 5));
    EXPECT_CLOSE(near, -ECONNREFUSED);
    ck_assert_uint_eq(near.unsent, 5);
    ck_assert_int_eq(near.release_status, -ECONNREFUSED);
}
END_TEST

void add_tests(void)
{
    add_loop_test(output_written_before_the_connection_is_made_is_sent_in_order, FAMILY_COUNT);
    add_loop_test(a_close_before_the_connection_is_made_still_sends_the_output, FAMILY_COUNT);
    add_loop_test(an_abort_before_the_connection_is_made_opens_nothing, FAMILY_COUNT);
    add_loop_test(a_pause_before_the_connection_is_made_holds, FAMILY_COUNT);
    add_loop_test(on_open_comes_before_input_that_was_already_waiting, FAMILY_COUNT);
    add_loop_test(a_refusal_arrives_at_on_close_every_time, FAMILY_COUNT);
    add_test(a_missing_path_arrives_at_on_close);
    add_test(a_stream_needs_neither_options_nor_a_handle);
    add_test(bad_requests_are_refused_without_a_callback);
    add_test(bad_options_leave_the_old_ones_in_place);
    add_loop_test(both_ends_agree_on_the_addresses, KIND_COUNT);
    add_loop_test(nodelay_is_on_until_it_is_turned_off, KIND_COUNT);
    add_loop_test(keepalive_is_off_until_it_is_turned_on, TCP_FAMILY_COUNT);
    add_loop_test(nodelay_is_on_for_a_connection_that_was_waiting_when_its_listener_was_adopted,
                  TCP_FAMILY_COUNT);
    add_test(a_connection_to_a_full_backlog_waits_for_room);
    add_loop_test(a_stream_that_will_be_refused_can_still_be_written_to_at_once, FAMILY_COUNT);
}
