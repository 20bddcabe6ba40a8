/* Piping one stream into another. */
#include "tests/support/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { PENDING = 1 };

struct end {
    rota_stream stream;
    int peer;
    int status;
};

static void on_close(rota_stream stream, int status, size_t unsent, void *end)
{
    (void)stream, (void)unsent;
    ((struct end *)end)->status = status;
}

static void on_done(rota_loop *unused, int status, void *result)
{
    (void)unused;
    ck_assert_int_eq(*(int *)result, PENDING);
    *(int *)result = status;
}

static struct end a, b;
static int forward, backward;

static void open_end(struct end *end, int family, rota_stream_options options)
{
    int fds[2];
    connected_pair(family, fds);
    *end = (struct end){.peer = fds[1], .status = PENDING};
    options.on_close = on_close;
    ck_ok(rota_stream_adopt(loop, fds[0], &options, end, &end->stream));
}

static void join_both_ways(int family)
{
    open_end(&a, family, (rota_stream_options){0});
    open_end(&b, family, (rota_stream_options){0});
    forward = backward = PENDING;
    ck_ok(rota_stream_pipe(a.stream, b.stream, on_done, &forward));
    ck_ok(rota_stream_pipe(b.stream, a.stream, on_done, &backward));
}

START_TEST(a_half_close_passes_through_and_both_streams_then_close)
{
    join_both_ways(_i);
    peer_send_text(a.peer, "request");
    shutdown(a.peer, SHUT_WR);
    peer_expect(b.peer, "request");
    peer_expect_end(b.peer);
    ck_assert(forward == 0 && backward == PENDING);
    peer_send_text(b.peer, "reply");
    close(b.peer);
    peer_expect(a.peer, "reply");
    peer_expect_end(a.peer);
    ck_ok(rota_loop_run(loop));
    ck_assert(a.status == 0 && b.status == 0 && backward == 0);
    close(a.peer);
}

START_TEST(a_sink_that_is_not_read_holds_the_source_back)
{
    enum { SIZE = 48 << 20 };
    join_both_ways(_i);
    char *bytes = new_pattern(0, SIZE);
    size_t sent = 0;
    for (int stalls = 0; stalls < 10;) {
        size_t taken = peer_send_some(a.peer, bytes + sent, SIZE - sent);
        sent += taken;
        stalls = taken ? 0 : stalls + 1;
        rota_loop_step(loop, rota_ms(2));
        ck_assert_int_lt(rota_stream_queued(b.stream), 600000);
    }
    ck_assert_uint_lt(sent, SIZE);
    peer_expect_pattern(b.peer, 0, sent);
    free(bytes);
    close(a.peer);
    close(b.peer);
}

START_TEST(a_reset_passes_through_after_the_last_bytes)
{
    skip_on_libkqueue("libkqueue takes a socket's error, and reports it only in one event");
    join_both_ways(OVER_IPV4);
    peer_send_text(b.peer, "sorry");
    peer_reset(b.peer);
    peer_expect(a.peer, "sorry");
    ck_assert_int_eq(peer_drain(a.peer, NULL), -ECONNRESET);
    ck_ok(rota_loop_run(loop));
    ck_assert(b.status == -ECONNRESET && a.status == -ECONNABORTED);
    ck_assert(forward == -ECONNRESET && backward == -ECONNRESET);
    close(a.peer);
}

START_TEST(closing_a_sink_closes_its_source)
{
    join_both_ways(OVER_UNIX);
    ck_ok(rota_stream_close(b.stream));
    peer_expect_end(b.peer);
    close(b.peer);
    peer_expect_end(a.peer);
    close(a.peer);
    ck_ok(rota_loop_run(loop));
    ck_assert(forward == -EPIPE && a.status == 0 && b.status == 0);
}

START_TEST(a_file_pipes_into_a_socket)
{
    rota_stream file;
    open_end(&a, OVER_IPV4, (rota_stream_options){0});
    int fd = pattern_file(3000000);
    lseek(fd, 0, SEEK_SET);
    ck_ok(rota_stream_adopt(loop, fd, NULL, NULL, &file));
    ck_ok(rota_stream_pipe(file, a.stream, NULL, NULL));
    peer_expect_pattern(a.peer, 0, 3000000);
    peer_expect_end(a.peer);
    close(a.peer);
}

START_TEST(a_stream_has_one_pipe_each_way_and_freeing_cancels_them)
{
    struct end c;
    join_both_ways(OVER_UNIX);
    open_end(&c, OVER_UNIX, (rota_stream_options){0});
    ck_assert_int_eq(rota_stream_pipe(a.stream, c.stream, NULL, NULL), -EBUSY);
    ck_assert_int_eq(rota_stream_pipe(c.stream, a.stream, NULL, NULL), -EBUSY);
    ck_assert_int_eq(rota_stream_pipe(c.stream, (rota_stream){0}, NULL, NULL), -ESTALE);
    ck_ok(rota_stream_pipe(c.stream, c.stream, NULL, NULL));
    peer_send_text(c.peer, "echo");
    peer_expect(c.peer, "echo");
    free_loop();
    ck_assert(forward == -ECANCELED && backward == -ECANCELED);
    close(a.peer);
    close(b.peer);
    close(c.peer);
}

void add_tests(void)
{
    add_loop_test(a_half_close_passes_through_and_both_streams_then_close, FAMILY_COUNT);
    add_loop_test(a_sink_that_is_not_read_holds_the_source_back, FAMILY_COUNT);
    add_test(a_reset_passes_through_after_the_last_bytes);
    add_test(closing_a_sink_closes_its_source);
    add_test(a_file_pipes_into_a_socket);
    add_test(a_stream_has_one_pipe_each_way_and_freeing_cancels_them);
}
