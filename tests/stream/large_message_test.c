/* Messages that are larger than one receive, which the stream gathers where it keeps them. */
#include "tests/support/core.h"
#include "tests/support/sockets.h"

#include <stdlib.h>

enum { KIB = 1024, MIB = 1024 * 1024, MESSAGES = 24, PENDING = 1 };

/* The input is the pattern, cut into messages of these sizes. */
static size_t sizes[MESSAGES];
static size_t total;
static int taken;
static uint64_t offset;
static int status;
static rota_stream stream;
static int peer;

/* Large and small ones are mixed, and some are at the edges of a block's capacity. */
static void choose_sizes(uint64_t seed)
{
    static const size_t edges[] = {4, 128 * KIB, MIB, MIB + 7, MIB + 8, MIB + 9, 257 * KIB};
    total = 0;
    for (int i = 0; i < MESSAGES; i++) {
        size_t random = (size_t)next_random(&seed);
        sizes[i] = random % 2 ? edges[random / 2 % COUNT_OF(edges)] : 1 + random / 2 % (700 * KIB);
        total += sizes[i];
    }
}

static void on_close(rota_stream closed, int result, size_t unsent, void *arg)
{
    (void)closed, (void)unsent, (void)arg;
    status = result;
}

static void open_stream(int family, rota_stream_options options)
{
    int fds[2];
    connected_pair(family, fds);
    options.on_close = on_close;
    ck_ok(rota_stream_adopt(loop, fds[0], &options, NULL, &stream));
    peer = fds[1];
    status = PENDING;
}

static size_t take_message(rota_stream from, const char *data, size_t size, void *arg)
{
    (void)from, (void)arg;
    size_t wanted = sizes[taken % MESSAGES];
    if (size < wanted)
        return 0;
    check_pattern(data, offset, wanted);
    offset += wanted;
    taken++;
    return wanted;
}

/* Two messages of 1 MiB, and then half of a third. */
static void stop_in_a_message(rota_stream_options options)
{
    for (int i = 0; i < MESSAGES; i++)
        sizes[i] = MIB;
    options.on_data = take_message;
    open_stream(OVER_IPV4, options);
    peer_send_pattern(peer, 0, 5 * MIB / 2);
    RUN_UNTIL(taken == 2);
    run_for_ms(5);
}

START_TEST(callbacks_get_each_message_whole)
{
    choose_sizes(_i);
    open_stream(_i % 2 ? OVER_UNIX : OVER_IPV4, (rota_stream_options){.on_data = take_message});
    peer_send_pattern(peer, 0, total);
    close(peer);
    RUN_UNTIL(status != PENDING);
    ck_assert_int_eq(taken, MESSAGES);
    ck_ok(status);
}
END_TEST

/* It holds every message until the last has come, and drops the first read of every third. */
static rota_value await_messages(rota_loop *running, void *arg)
{
    (void)arg;
    rota_value messages[MESSAGES] = {0};
    for (; taken < MESSAGES; taken++) {
        if (taken % 3 == 1) {
            rota_promise dropped = rota_stream_read_exactly(stream, sizes[taken]);
            rota_await(rota_sleep(running, rota_ms(1)), NULL);
            rota_promise_drop(dropped);
            rota_await(rota_sleep(running, rota_ms(1)), NULL);
        }
        rota_promise read = rota_stream_read_exactly(stream, sizes[taken]);
        ck_assert_int_eq(rota_await(read, &messages[taken]), sizes[taken]);
    }
    for (int i = 0; i < MESSAGES; i++) {
        check_pattern(messages[i].data, offset, sizes[i]);
        ck_assert_int_eq(((char *)messages[i].data)[sizes[i]], '\0');
        offset += sizes[i];
        rota_value_free(&messages[i]);
    }
    return rota_result(0);
}

START_TEST(awaited_messages_outlive_later_reads)
{
    choose_sizes(_i);
    open_stream(_i % 2 ? OVER_UNIX : OVER_IPV4, (rota_stream_options){0});
    ck_ok(rota_async_start(loop, await_messages, NULL));
    peer_send_pattern(peer, 0, total);
    RUN_UNTIL(offset == total);
    close(peer);
}
END_TEST

static void take_rest(rota_stream from, const char *data, size_t size, void *arg)
{
    (void)arg;
    check_pattern(data, offset, size);
    offset += size;
    rota_stream_close(from);
}

START_TEST(an_end_within_a_message_brings_its_start)
{
    stop_in_a_message((rota_stream_options){.on_end = take_rest});
    close(peer);
    RUN_UNTIL(status != PENDING);
    ck_assert_uint_eq(offset, 5 * MIB / 2);
    ck_ok(status);
}
END_TEST

START_TEST(a_reset_within_a_message_is_no_clean_end)
{
    stop_in_a_message((rota_stream_options){0});
    peer_reset(peer);
    RUN_UNTIL(status != PENDING);
    ck_assert_int_eq(status, -ECONNRESET);
}
END_TEST

START_TEST(a_pipe_carries_on_from_within_a_message)
{
    stop_in_a_message((rota_stream_options){0});
    int fds[2];
    rota_stream sink;
    connected_pair(OVER_IPV4, fds);
    ck_ok(rota_stream_adopt(loop, fds[0], NULL, NULL, &sink));
    ck_ok(rota_stream_pipe(stream, sink, NULL, NULL));
    peer_expect_pattern(fds[1], offset, MIB / 2);
    for (offset += MIB / 2; offset < 4 * (uint64_t)MIB; offset += 64 * (uint64_t)KIB) {
        peer_send_pattern(peer, offset, 64 * KIB);
        peer_expect_pattern(fds[1], offset, 64 * KIB);
    }
    close(peer);
    close(fds[1]);
}
END_TEST

START_TEST(a_message_past_the_input_limit_is_refused)
{
    sizes[0] = 8 * (size_t)MIB;
    open_stream(OVER_IPV4, (rota_stream_options){.on_data = take_message, .input_limit = MIB});
    char *bytes = new_pattern(0, sizes[0]);
    for (size_t sent = 0; status == PENDING;) {
        ssize_t result = send(peer, bytes + sent, sizes[0] - 1 - sent, MSG_NOSIGNAL);
        sent += result > 0 ? (size_t)result : 0;
        rota_loop_step(loop, rota_ms(1));
    }
    ck_assert_int_eq(status, -EMSGSIZE);
    free(bytes);
    close(peer);
}
END_TEST

/* Each would otherwise hold a block as large as its last large message. In the second round, a
 * smaller message comes along with the few bytes. */
START_TEST(a_few_bytes_after_a_large_message_take_little_memory)
{
    enum { STREAMS = 12 };
    int peers[STREAMS];
    size_t after_first = 0;
    for (int i = 0; i < MESSAGES; i++)
        sizes[i] = _i && i % 2 ? 40 * KIB : 2 * MIB;
    for (int i = 0; i < STREAMS; i++) {
        open_stream(OVER_IPV4, (rota_stream_options){.on_data = take_message});
        peers[i] = peer;
        peer_send_pattern(peer, offset, sizes[0]);
        RUN_UNTIL(taken == (_i + 1) * i + 1);
        peer_send_pattern(peer, offset, _i * sizes[1] + 3);
        RUN_UNTIL(taken == (_i + 1) * (i + 1));
        run_for_ms(1);
        after_first = i == 0 ? bytes_allocated() : after_first;
    }
    ck_assert_uint_lt(bytes_allocated(), after_first + STREAMS * sizes[0] / 2);
    for (int i = 0; i < STREAMS; i++)
        close(peers[i]);
}
END_TEST

/* Each stream sends a large message, and then stops in a smaller one. */
START_TEST(room_for_messages_to_come_is_bounded_and_closes_no_stream)
{
    enum { STREAMS = 16, LIMIT = 16 * MIB, START = 60 * KIB };
    remake_loop((rota_loop_options){.buffer_limit = LIMIT});
    int peers[STREAMS];
    for (int i = 0; i < MESSAGES; i++)
        sizes[i] = 4 * (size_t)MIB;
    size_t after_first = 0;
    for (int i = 0; i < STREAMS; i++) {
        open_stream(OVER_IPV4, (rota_stream_options){.on_data = take_message});
        peers[i] = peer;
        peer_send_pattern(peer, offset, sizes[0]);
        RUN_UNTIL(taken == i + 1 || status != PENDING);
        peer_send_pattern(peer, 0, START);
        run_for_ms(2);
        ck_assert_int_eq(status, PENDING);
        after_first = i == 0 ? bytes_allocated() : after_first;
    }
    ck_assert_uint_lt(bytes_allocated(), after_first + LIMIT);
    for (int i = 0; i < STREAMS; i++)
        close(peers[i]);
}
END_TEST

void add_tests(void)
{
    add_loop_test(callbacks_get_each_message_whole, 6);
    add_loop_test(awaited_messages_outlive_later_reads, 6);
    add_test(an_end_within_a_message_brings_its_start);
    add_test(a_reset_within_a_message_is_no_clean_end);
    add_test(a_pipe_carries_on_from_within_a_message);
    add_test(a_message_past_the_input_limit_is_refused);
    add_loop_test(a_few_bytes_after_a_large_message_take_little_memory, 2);
    add_test(room_for_messages_to_come_is_bounded_and_closes_no_stream);
}
