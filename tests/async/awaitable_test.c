/* Awaitable accept, connect, read and write. */
#include "tests/support/outcome.h"
#include "tests/support/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static rota_listener listener;
static rota_stream stream;

static void listen_on(int family)
{
    ck_ok(rota_listen(loop, listening_address(family).text, NULL, NULL, &listener));
}

/* Sets `stream`, and returns its far end. */
static int accept_peer(int family)
{
    listen_on(family);
    int peer = peer_connect(address_of(listener).text);
    rota_value value = value_of(rota_accept(listener));
    ck_ok(value.result);
    stream = value.stream;
    return peer;
}

static void expect(rota_promise read, const char *text)
{
    rota_value value = value_of(read);
    ck_assert_int_eq(value.result, (int64_t)strlen(text));
    ck_assert_str_eq(value.data, text);
    rota_value_free(&value);
}

START_TEST(reads_split_input_as_asked)
{
    int peer = accept_peer(_i);
    peer_send_text(peer, "one\r\ntwo\r");
    expect(rota_stream_read_until(stream, "\r\n", 5), "one\r\n");
    rota_promise line = rota_stream_read_until(stream, "\r\n", 100);
    ck_result(rota_stream_read(stream, 1), -EBUSY);
    run_for_ms(5);
    peer_send_text(peer, "\n0123456789");
    expect(line, "two\r\n");
    ck_result(rota_stream_read_until(stream, "\n", 4), -EMSGSIZE);
    ck_result(rota_stream_read_exactly(stream, SIZE_MAX), -EMSGSIZE);
    expect(rota_stream_read_exactly(stream, 0), "");
    expect(rota_stream_read_exactly(stream, 4), "0123");
    expect(rota_stream_read(stream, 2), "45");
    ck_ok(shutdown(peer, SHUT_WR));
    ck_result(rota_stream_read_exactly(stream, 5), -ROTA_EEOF);
    expect(rota_stream_read(stream, 100), "6789");
    expect(rota_stream_read(stream, 100), "");
    expect(rota_stream_read_until(stream, "\n", 100), "");
    ck_result(rota_stream_write_async(stream, "bye", 3), 0);
    peer_expect(peer, "bye");
    close(peer);
}
END_TEST

START_TEST(cancelled_or_outrun_read_consumes_nothing)
{
    int peer = accept_peer(OVER_IPV4);
    peer_send_text(peer, "abc");
    ck_result(rota_timeout(rota_stream_read_exactly(stream, 4), rota_ms(5)), -ETIMEDOUT);
    rota_promise runners[] = {rota_stream_read_exactly(stream, 4), rota_sleep(loop, rota_ms(5))};
    ck_result(rota_race(loop, runners, 2), 0);
    peer_send_text(peer, "def");
    run_for_ms(5);
    expect(rota_stream_read_exactly(stream, 6), "abcdef");
    close(peer);
}
END_TEST

START_TEST(reset_and_close_reject_what_waits)
{
    int peer = accept_peer(OVER_IPV4);
    rota_promise read = rota_stream_read(stream, 10);
    peer_reset(peer);
    ck_result(read, -ECONNRESET);
    rota_promise accept = rota_accept(listener);
    ck_ok(rota_listener_close(listener));
    ck_result(accept, -ECANCELED);
    ck_result(rota_stream_read(stream, 10), -ESTALE);
}
END_TEST

START_TEST(outrun_accept_loses_no_connection)
{
    listen_on(OVER_IPV4);
    rota_promise runners[] = {rota_accept(listener), settled_with(1)};
    ck_result(rota_race(loop, runners, 2), 1);
    int peer = peer_connect(address_of(listener).text);
    run_for_ms(5);
    peer_send_text(peer, "x");
    rota_value client = value_of(rota_accept(listener));
    expect(rota_stream_read(client.stream, 1), "x");
    rota_value_free(&client);
    peer_expect_end(peer);
    close(peer);
}
END_TEST

START_TEST(connect_gives_a_stream_or_the_reason)
{
    ck_result(rota_connect_async(loop, refusing_address(_i).text, NULL, NULL), -ECONNREFUSED);
    rota_address_text address;
    int listening = peer_listen(_i, &address);
    ck_ok(rota_promise_drop(rota_connect_async(loop, address.text, NULL, NULL)));
    int peer = peer_accept(listening);
    peer_expect_end(peer); /* nobody received the stream */
    rota_promise cancelled = rota_connect_async(loop, address.text, NULL, NULL);
    ck_ok(rota_promise_cancel(cancelled));
    ck_result(cancelled, -ECANCELED);
    close(peer);
    close(listening);
}
END_TEST

START_TEST(writes_and_reads_wait_for_a_slow_peer)
{
    enum { SIZE = 4 << 20 };
    int peer = accept_peer(OVER_UNIX);
    char *pattern = new_pattern(0, SIZE);
    struct outcome written;
    struct outcome read;
    watch_outcome(rota_stream_write_async(stream, pattern, SIZE), &written);
    free(pattern);
    watch_outcome(rota_stream_read(stream, 10), &read);
    peer_send_text(peer, "x");
    run_for_ms(10);
    ck_assert(!written.settled && !read.settled);
    peer_expect_pattern(peer, 0, SIZE);
    RUN_UNTIL(written.settled && read.settled);
    ck_ok(written.value.result);
    ck_assert_str_eq(read.value.data, "x");
    rota_value_free(&read.value);
    close(peer);
}
END_TEST

enum { TOTAL = 1 << 20 };

static rota_value read_pattern(rota_loop *own, void *arg)
{
    (void)arg;
    unsigned seed = 1;
    size_t offset = 0;
    while (offset < TOTAL) {
        size_t size = 1 + (size_t)rand_r(&seed) % (size_t)(1 << rand_r(&seed) % 17);
        bool exact = size % 2 && size <= TOTAL - offset;
        rota_value chunk;
        rota_await((exact ? rota_stream_read_exactly : rota_stream_read)(stream, size), &chunk);
        ck_assert(exact ? chunk.size == size : chunk.result > 0 && chunk.size <= size);
        check_pattern(chunk.data, offset, chunk.size);
        offset += chunk.size;
        rota_value_free(&chunk);
        if (size % 5 == 0)
            rota_await(rota_yield(own, ROTA_USER_VISIBLE), NULL);
    }
    return rota_result(rota_await(rota_stream_read(stream, 1), NULL));
}

START_TEST(reads_of_random_sizes_keep_every_byte)
{
    int peer = accept_peer(_i);
    rota_promise done = rota_async(loop, read_pattern, NULL);
    peer_send_pattern(peer, 0, TOTAL);
    close(peer);
    ck_result(done, 0);
}
END_TEST

static size_t echo(rota_stream own, const char *data, size_t size, void *arg)
{
    (void)arg;
    rota_stream_write(own, data, size);
    return size;
}

START_TEST(released_input_returns_to_the_callbacks)
{
    int peer = accept_peer(OVER_IPV4);
    peer_send_text(peer, "head\nbody");
    expect(rota_stream_read_until(stream, "\n", 10), "head\n");
    ck_ok(rota_stream_release_reader(stream));
    ck_ok(rota_stream_set_options(stream, &(rota_stream_options){.on_data = echo}));
    peer_expect(peer, "body");
    close(peer);
}
END_TEST

static void check_and_free(rota_value *value, uint64_t offset)
{
    check_pattern(value->data, offset, value->size);
    ck_assert_int_eq(((char *)value->data)[value->size], '\0');
    rota_value_free(value);
}

START_TEST(large_reads_last_while_more_arrive)
{
    enum { SIZE = 24 * 1024, READS = 60, HELD = 5 };
    int peer = accept_peer(OVER_UNIX);
    rota_value held[HELD];
    uint64_t offsets[HELD];
    uint64_t sent = 0;
    uint64_t received = 0;
    for (int i = 0; i < READS + HELD; i++) {
        if (i >= HELD)
            check_and_free(&held[i % HELD], offsets[i % HELD]);
        if (i >= READS)
            continue;
        rota_promise read = rota_stream_read(stream, 1 << 20);
        if (sent == received) {
            peer_send_pattern(peer, sent, SIZE);
            sent += SIZE;
        }
        held[i % HELD] = value_of(read);
        ck_assert_int_gt(held[i % HELD].result, 0);
        offsets[i % HELD] = received;
        received += held[i % HELD].size;
    }
    close(peer);
}
END_TEST

START_TEST(freeing_the_loop_cancels_what_waits)
{
    int peer = accept_peer(OVER_IPV4);
    struct outcome outcomes[3];
    watch_outcome(rota_stream_read_until(stream, "\n", 10), &outcomes[0]);
    watch_outcome(rota_accept(listener), &outcomes[1]);
    watch_outcome(rota_connect_async(loop, address_of(listener).text, NULL, NULL), &outcomes[2]);
    free_loop();
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(outcomes[i].value.result, -ECANCELED);
    close(peer);
}
END_TEST

void add_tests(void)
{
    add_loop_test(reads_split_input_as_asked, FAMILY_COUNT);
    add_test(cancelled_or_outrun_read_consumes_nothing);
    add_test(reset_and_close_reject_what_waits);
    add_test(outrun_accept_loses_no_connection);
    add_loop_test(connect_gives_a_stream_or_the_reason, TCP_FAMILY_COUNT);
    add_test(writes_and_reads_wait_for_a_slow_peer);
    add_loop_test(reads_of_random_sizes_keep_every_byte, FAMILY_COUNT);
    add_test(large_reads_last_while_more_arrive);
    add_test(released_input_returns_to_the_callbacks);
    add_test(freeing_the_loop_cancels_what_waits);
}
