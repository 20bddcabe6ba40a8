/* Bytes that arrived are delivered, and bytes that were accepted are sent, or the failure is plain.
 */
#include "tests/support/core.h"
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

static const char answer[] = "too large\n";

/* Linux would reset the connection anyway, for its unread input. FreeBSD would not. */
static void answer_and_leave(int fd)
{
    ck_assert_uint_eq(peer_send_some(fd, answer, strlen(answer)), strlen(answer));
    peer_reset(fd);
    await_loopback();
    sleep_ms(5);
}

/* A send meets the reset before the loop has polled for the answer. */
static void write_after_the_peer_has_left(void)
{
    ck_ok(write_pattern(&near, 100));
    ck_ok(rota_stream_flush(near.stream));
    answer_and_leave(far);
    /* A busy kernel delivers the reset late. */
    poll(&(struct pollfd){.fd = rota_stream_fd(near.stream)}, 1, 2000);
    ck_ok(write_pattern(&near, MIB));
    ck_assert_int_eq(write_text(&near, "more"), -EPIPE);
}

START_TEST(the_answer_of_a_peer_that_has_left_comes_before_the_error)
{
    open_stream(_i, recording());
    write_after_the_peer_has_left();
    expect_broken(&near);
    ck_assert_uint_eq(near.consumed, strlen(answer));
    ck_assert_uint_eq(near.unsent, MIB);
}
END_TEST

START_TEST(so_it_does_when_output_was_blocked)
{
    connect_stream(_i, recording());
    ck_assert_int_eq(write_pattern_ref(&near, 4 * MIB), 1);
    settle();
    answer_and_leave(far);
    expect_broken(&near);
    ck_assert_uint_eq(near.consumed, strlen(answer));
    ck_assert_int_lt(near.release_status, 0);
    ck_assert_uint_gt(near.unsent, 3 * MIB);
}
END_TEST

START_TEST(and_when_backpressure_was_holding_input_back)
{
    accept_stream(_i, recording());
    ck_assert_int_eq(write_pattern(&near, 4 * MIB), 1);
    settle();
    answer_and_leave(far);
    expect_broken(&near);
    ck_assert_uint_eq(near.consumed, strlen(answer));
}
END_TEST

START_TEST(a_paused_stream_keeps_that_answer_until_it_is_resumed)
{
    connect_stream(_i, recording());
    ck_ok(rota_stream_pause(near.stream));
    settle();
    write_after_the_peer_has_left();
    expect_idle();
    ck_assert_int_eq(near.count[ON_DATA] + near.count[ON_CLOSE], 0);
    ck_ok(rota_stream_resume(near.stream));
    expect_broken(&near);
    ck_assert_uint_eq(near.consumed, strlen(answer));
}
END_TEST

enum { BY_CALLBACKS, BY_AWAITING, BY_A_PIPE, WAYS_TO_READ };

START_TEST(but_not_for_ever)
{
    use_clock(ROTA_CLOCK_MANUAL);
    connect_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_pause(near.stream));
    struct outcome read;
    rota_stream file;
    ck_ok(rota_stream_adopt(loop, pattern_file(0), NULL, NULL, &file));
    if (_i == BY_AWAITING)
        watch_outcome(rota_stream_read(near.stream, 100), &read);
    if (_i == BY_A_PIPE)
        ck_ok(rota_stream_pipe(near.stream, file, NULL, NULL));
    settle();
    write_after_the_peer_has_left();
    settle();
    ck_ok(rota_advance_clock(loop, rota_seconds(61)));
    expect_broken(&near);
}
END_TEST

static void leave_input_to_awaited_reads(rota_stream stream)
{
    rota_stream_options options;
    ck_ok(rota_stream_get_options(stream, &options));
    options.on_data = NULL;
    options.on_end = NULL;
    ck_ok(rota_stream_set_options(stream, &options));
}

START_TEST(an_awaited_read_gets_the_answer_after_an_awaited_write_has_failed)
{
    rota_address_text address;
    int listening = peer_listen(_i, &address);
    rota_value connected = value_of(rota_connect_async(loop, address.text, NULL, NULL));
    rota_stream stream = connected.stream;
    far = peer_accept(listening);
    close(listening);
    ck_result(rota_stream_write_async(stream, "request", 7), 0);
    settle();
    answer_and_leave(far);
    char *body = new_pattern(0, MIB);
    int64_t result = result_of(rota_stream_write_async(stream, body, MIB));
    free(body);
    ck_assert(result == -ECONNRESET || result == -EPIPE);
    settle();
    rota_value line = value_of(rota_stream_read_until(stream, "\n", 100));
    ck_assert_str_eq(line.data, answer);
    rota_value_free(&line);
    rota_value_free(&connected);
}
END_TEST

START_TEST(and_then_the_end_however_the_stream_was_opened)
{
    adopt_stream(OVER_UNIX, (rota_stream_options){.on_open = recording().on_open});
    answer_and_leave(far);
    ck_result(rota_stream_write_async(near.stream, "request", 7), 0);
    settle();
    ck_result(rota_stream_read_until(near.stream, "\n", 100), strlen(answer));
    settle();
    ck_result(rota_stream_read(near.stream, 100), 0);
}
END_TEST

START_TEST(a_stream_that_nobody_reads_closes_as_soon_as_a_send_fails)
{
    connect_stream(_i, recording());
    leave_input_to_awaited_reads(near.stream);
    write_after_the_peer_has_left();
    expect_broken(&near);
}
END_TEST

static void *read_a_while_and_leave(void *arg)
{
    int fd = *(int *)arg;
    char chunk[16 * KIB];
    for (int reads = 0; reads < 4; reads++)
        REQUIRE(read(fd, chunk, sizeof chunk) > 0);
    close(fd);
    return NULL;
}

START_TEST(a_peer_that_leaves_during_a_send_has_broken_the_connection)
{
    enum { ROUNDS = 300 };
    static const char zeros[MIB];
    for (int round = 0; round < ROUNDS; round++) {
        int fds[2];
        pthread_t peer;
        ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
        near = (struct record){0};
        adopt_writer(fds[0]);
        ck_ok(pthread_create(&peer, NULL, read_a_while_and_leave, &fds[1]));
        ck_assert_int_ge(rota_stream_write_ref(near.stream, zeros, sizeof zeros, NULL, NULL), 0);
        expect_broken(&near);
        ck_ok(pthread_join(peer, NULL));
    }
}
END_TEST

/* Pipes. `near` is the sink. */

static struct record source;

/* Returns the socket at the source's other end. */
static int open_source(int family)
{
    int fds[2];
    connected_pair(family, fds);
    rota_stream_options options = {.on_close = recording().on_close};
    ck_ok(rota_stream_adopt(loop, fds[0], &options, &source, &source.stream));
    return fds[1];
}

START_TEST(a_pipe_from_a_source_that_fails_delivers_all_that_came_and_then_resets)
{
    rota_stream_options options = recording();
    options.high_water = 2 * MIB;
    connect_stream(_i, options);
    int sender = open_source(OVER_IPV4);
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    peer_send_pattern(sender, 0, MIB);
    rota_stats stats;
    RUN_UNTIL(rota_loop_stats(loop, &stats) == 0 && stats.bytes_received == MIB);
    peer_reset(sender);
    EXPECT_CLOSE(source, -ECONNRESET);
    peer_expect_pattern(far, 0, MIB);
    ck_assert_int_eq(peer_drain(far, NULL), -ECONNRESET);
    EXPECT_CLOSE(near, -ECONNABORTED);
    ck_assert_uint_eq(near.unsent, 0);
    close(far);
}
END_TEST

START_TEST(a_proxy_passes_on_the_answer_of_an_upstream_that_leaves_in_mid_request)
{
    connect_stream(OVER_IPV4, recording());
    leave_input_to_awaited_reads(near.stream);
    int client = open_source(OVER_IPV4);
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    ck_ok(rota_stream_pipe(near.stream, source.stream, NULL, NULL));
    char chunk[4 * KIB] = {0};
    for (int i = 0; i <= 10 * _i; i++) {
        peer_send_some(client, chunk, sizeof chunk);
        settle();
    }
    /* So that the proxy's next send and the answer are in one turn, in either order. */
    peer_send_some(client, chunk, sizeof chunk);
    answer_and_leave(far);
    peer_expect(client, answer);
    ck_assert_int_eq(peer_drain(client, NULL), -ECONNRESET);
    expect_broken(&near);
    close(client);
}
END_TEST

/* Returns the master, and leaves a stream of the slave to write the pattern and close. */
static int terminal_that_says(size_t size)
{
    static struct record slave;
    ck_ok(rota_stream_adopt(loop, open_terminal(), NULL, NULL, &slave.stream));
    ck_assert_int_ge(write_pattern(&slave, size), 0);
    ck_ok(rota_stream_close(slave.stream));
    return far;
}

START_TEST(a_terminals_master_gives_every_byte_and_then_the_end)
{
    near.consume = consume_pattern;
    adopt_reader(terminal_that_says(64 * KIB));
    RUN_UNTIL(near.count[ON_END] || near.count[ON_CLOSE]);
    ck_assert_int_eq(near.count[ON_END], 1);
    ck_assert_uint_eq(near.consumed, 64 * KIB);
}
END_TEST

START_TEST(so_it_does_through_a_pipe)
{
    ck_ok(rota_stream_adopt(loop, terminal_that_says(64 * KIB), NULL, NULL, &source.stream));
    connect_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    peer_expect_pattern(far, 0, 64 * KIB);
    peer_expect_end(far);
    close(far);
}
END_TEST

START_TEST(a_master_whose_slave_has_gone_fails_its_output_rather_than_spin)
{
    ck_ok(close(open_terminal()));
    adopt_writer(far);
    ck_assert_int_ge(write_pattern(&near, MIB), 0);
    RUN_UNTIL(near.count[ON_CLOSE] || rota_stream_queued(near.stream) == 0);
    expect_idle();
#ifdef __FreeBSD__
    /* Its kernel takes everything, and discards it. */
    ck_assert_int_eq(rota_stream_queued(near.stream), 0);
#else
    ck_assert(near.status == -EPIPE || near.status == -EIO);
#endif
}
END_TEST

START_TEST(a_child_that_refuses_its_input_is_still_heard)
{
    /* It answers only once its standard error has had a line. */
    const char *argv[] = {"sh", "-c", "exec <&-; read -r go <&2; echo too large", NULL};
    int control[2];
    connected_pair(OVER_UNIX, control);
    ck_ok(fcntl(control[1], F_SETFL, 0));
    rota_stream_options input = {.on_close = recording().on_close};
    rota_stream output;
    rota_process_options options = {.input = {ROTA_STDIO_PIPE, 0, &input, &near, &near.stream},
                                    .output = {ROTA_STDIO_PIPE, .stream = &output},
                                    .errors = {ROTA_STDIO_FD, control[1]}};
    ck_ok(rota_process_spawn(loop, argv, &options, NULL, NULL, NULL));
    close(control[1]);
    int client = open_source(OVER_IPV4);
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    ck_ok(rota_stream_pipe(output, source.stream, NULL, NULL));
    peer_send_pattern(client, 0, MIB);
    EXPECT_CLOSE(near, -EPIPE);
    peer_send_text(control[0], "go\n");
    peer_expect(client, answer);
    EXPECT_CLOSE(source, -ECONNABORTED);
    close(client);
    close(control[0]);
}
END_TEST

START_TEST(a_sink_that_is_cut_off_in_mid_pipe_is_reset)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_stream_options options = recording();
    options.idle_timeout = rota_seconds(1);
    connect_stream(OVER_IPV4, options);
    int sender = open_source(OVER_IPV4);
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    peer_send_text(sender, "half");
    peer_expect(far, "half");
    run_for_ms(50);
    if (_i)
        free_loop();
    else
        ck_ok(rota_advance_clock(loop, rota_seconds(2)));
    ck_assert_int_eq(peer_drain(far, NULL), -ECONNRESET);
    close(sender);
    close(far);
}
END_TEST

static void pass_seconds(int seconds)
{
    for (int i = 0; i < 2 * seconds; i++) {
        ck_ok(rota_advance_clock(loop, rota_ms(500)));
        settle();
    }
}

/* Sends fail from now on, while input goes on. Only on Linux would the peer's SHUT_RD do that. */
static void refuse_output(void)
{
    ck_ok(shutdown(rota_stream_fd(near.stream), SHUT_WR));
}

START_TEST(a_peer_that_stops_reading_and_falls_silent_is_given_up_on)
{
    use_clock(ROTA_CLOCK_MANUAL);
    connect_stream(OVER_UNIX, recording());
    refuse_output();
    ck_ok(write_text(&near, "request"));
    for (int i = 0; i < 3; i++) {
        pass_seconds(4);
        peer_send_text(far, "x");
        settle();
    }
    ck_assert_uint_eq(near.consumed, 3);
    pass_seconds(6);
    ck_assert_int_eq(near.status, -EPIPE);
    close(far);
}
END_TEST

static void record_status(rota_loop *unused, int status, void *result)
{
    (void)unused;
    *(int *)result = status;
}

/* As in `nc host | head`. */
START_TEST(a_pipe_does_not_wait_for_ever_for_an_answer)
{
    use_clock(ROTA_CLOCK_MANUAL);
    int server = open_source(OVER_UNIX), keyboard[2], status = 0;
    rota_stream input;
    ck_ok(pipe(keyboard));
    ck_ok(rota_stream_adopt(loop, keyboard[0], NULL, NULL, &input));
    adopt_writer(pipe_end(1));
    ck_ok(rota_stream_pipe(input, source.stream, NULL, NULL));
    ck_ok(rota_stream_pipe(source.stream, near.stream, record_status, &status));
    close(far);
    peer_send_text(server, "download");
    EXPECT_CLOSE(near, -EPIPE);
    for (int i = 0; i < 3; i++) {
        pass_seconds(4);
        peer_send_text(keyboard[1], "x");
        peer_expect(server, "x");
    }
    pass_seconds(11);
    ck_assert_int_eq(status, -EPIPE);
    ck_assert_int_eq(source.status, -ECONNABORTED);
    close(server);
    close(keyboard[1]);
}
END_TEST

/* A Unix socket holds about this much by default on Linux, and 8 KiB on FreeBSD. */
enum { ANSWER_ROOM = 200 * KIB };

/* Returns the client's socket. `near` is the upstream, whose peer has refused the upload. */
static int proxy_to_an_upstream_that_refuses(rota_stream_options options)
{
    int upstream[2], client[2];
    connected_pair(OVER_UNIX, upstream);
    connected_pair(OVER_UNIX, client);
    ck_ok(rota_stream_adopt(loop, upstream[0], NULL, NULL, &near.stream));
    ck_ok(rota_stream_adopt(loop, client[0], &options, NULL, &source.stream));
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    ck_ok(rota_stream_pipe(near.stream, source.stream, NULL, NULL));
    far = upstream[1];
    enlarge_send_buffer(far, ANSWER_ROOM);
    enlarge_send_buffer(client[0], ANSWER_ROOM);
    refuse_output();
    peer_send_text(client[1], "upload");
    settle();
    return client[1];
}

START_TEST(an_answer_that_waits_for_a_rate_limit_is_not_cut_off)
{
    use_clock(ROTA_CLOCK_MANUAL);
    int client = proxy_to_an_upstream_that_refuses((rota_stream_options){.high_water = 1000});
    rota_rate_limit limit;
    ck_ok(rota_rate_limit_new(
        loop, &(rota_rate_limit_options){.write_rate = 1000, .write_burst = 1000}, &limit));
    ck_ok(rota_stream_set_rate_limit(source.stream, limit));
    peer_send_pattern(far, 0, 20000);
    settle();
    peer_send_pattern(far, 20000, 1000);
    close(far);
    pass_seconds(40);
    peer_expect_pattern(client, 0, 21000);
    close(client);
}
END_TEST

START_TEST(nor_is_one_that_a_slow_terminal_is_taking)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_stream_options options = {.high_water = 1000};
    ck_ok(rota_stream_adopt(loop, open_terminal(), &options, NULL, &near.stream));
    int server = open_source(OVER_UNIX);
    enlarge_send_buffer(server, ANSWER_ROOM);
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    ck_ok(rota_stream_pipe(near.stream, source.stream, NULL, NULL));
    peer_send_pattern(server, 0, 150000);
    settle();
    peer_send_pattern(server, 150000, 1000);
    close(server);
    peer_send_text(far, "keys\n");
    run_for_ms(20);
    for (size_t offset = 0; offset < 150000; offset += 30000) {
        peer_expect_pattern(far, offset, 30000);
        run_for_ms(5);
        pass_seconds(4);
    }
    peer_expect_pattern(far, 150000, 1000);
    close(far);
}
END_TEST

static void answer_and_block_the_loop(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    ck_assert_uint_eq(peer_send_some(far, answer, strlen(answer)), strlen(answer));
    sleep_ms(600);
}

START_TEST(nor_is_one_that_came_while_the_loop_was_blocked)
{
    int client =
        proxy_to_an_upstream_that_refuses((rota_stream_options){.linger_timeout = rota_ms(400)});
    ck_ok(rota_immediate_start(loop, answer_and_block_the_loop, NULL, NULL));
    peer_expect(client, answer);
    close(client);
    close(far);
}
END_TEST

START_TEST(a_terminal_that_does_not_read_does_not_keep_a_dead_client_for_ever)
{
    use_clock(ROTA_CLOCK_MANUAL);
    int slave = open_terminal(), client = open_source(OVER_UNIX);
    set_nonblocking(slave);
    adopt_writer(far);
    ck_ok(rota_stream_pipe(source.stream, near.stream, NULL, NULL));
    ck_ok(rota_stream_pipe(near.stream, source.stream, NULL, NULL));
    char lines[4 * KIB];
    memset(lines, '\n', sizeof lines);
    while (peer_send_some(client, lines, sizeof lines) ||
           rota_stream_queued(near.stream) < 256 * 1024)
        settle();
    close(client);
    peer_send_text(slave, "output");
    /* A kernel thread passes it on, perhaps only after the manual clock has been moved. */
    ck_assert_int_eq(poll(&(struct pollfd){far, POLLIN, 0}, 1, 10000), 1);
    run_for_ms(20);
    pass_seconds(90);
    ck_assert(near.count[ON_CLOSE] && source.count[ON_CLOSE]);
    close(slave);
}
END_TEST

START_TEST(input_that_awaited_reads_have_left_waits_for_as_long_as_they_go_on)
{
    use_clock(ROTA_CLOCK_MANUAL);
    connect_stream(OVER_UNIX, recording());
    leave_input_to_awaited_reads(near.stream);
    peer_send_text(far, "no line end");
    close(far);
    ck_result(rota_stream_read_until(near.stream, "\n", 100), -ROTA_EEOF);
    ck_ok(write_text(&near, "too late"));
    pass_seconds(20);
    for (int i = 0; i < 3; i++) {
        ck_result(rota_stream_read(near.stream, 1), 1);
        pass_seconds(50);
    }
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    pass_seconds(20);
    ck_assert_int_eq(near.status, -EPIPE);
}
END_TEST

/* Gives the kernel more than the peer has room for, and leaves nothing in the stream's queue.
 * Returns how much the peer has read. */
static size_t fill_the_kernel(void)
{
    int size = 128 * KIB;
    ck_ok(setsockopt(rota_stream_fd(near.stream), SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
    size_t offset = 0;
    for (; rota_stream_queued(near.stream) > 0; offset += 4 * KIB) {
        peer_expect_pattern(far, offset, 4 * KIB);
        settle();
    }
    run_for_ms(60);
    int arrived;
    ck_ok(ioctl(far, FIONREAD, &arrived));
    ck_assert_uint_lt(offset + (size_t)arrived, MIB);
    return offset;
}

START_TEST(a_close_waits_for_what_the_kernel_has_yet_to_deliver)
{
    use_clock(ROTA_CLOCK_MANUAL);
    accept_stream(_i, recording());
    size_t offset = fill_the_kernel();
    ck_ok(rota_stream_close(near.stream));
    pass_seconds(7);
    peer_send_text(far, "x");
    peer_expect_pattern(far, offset, near.written - offset);
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
}
END_TEST

/* As under inetd, where the process exits, and so closes the copy, once the stream has closed. */
START_TEST(so_does_the_close_of_a_socket_that_has_a_copy)
{
    adopt_stream(_i, recording());
    int copy = dup(rota_stream_fd(near.stream));
    size_t offset = fill_the_kernel();
    ck_ok(rota_stream_close(near.stream));
    run_for_ms(20);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    peer_expect_pattern(far, offset, near.written - offset);
    EXPECT_CLOSE(near, 0);
    close(copy);
    close(far);
}
END_TEST

START_TEST(it_discards_input_once_that_is_what_the_peer_is_stuck_on)
{
    rota_stream_options options = {.on_open = recording().on_open,
                                   .on_close = recording().on_close};
    options.write_timeout = rota_seconds(2);
    adopt_stream(_i, options);
    int copy = dup(rota_stream_fd(near.stream));
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
    ck_ok(rota_stream_close(near.stream));
    peer_send_pattern(far, 0, MIB);
    peer_expect_pattern(far, 0, MIB);
    EXPECT_CLOSE(near, 0);
    close(copy);
    close(far);
}
END_TEST

START_TEST(and_if_its_output_is_lost_the_last_copy_resets)
{
    adopt_stream(_i, recording());
    int copy = dup(rota_stream_fd(near.stream));
    ck_assert_int_eq(write_pattern(&near, 4 * MIB), 1);
    free_loop();
    close(copy);
    ck_assert_int_eq(peer_drain(far, NULL), -ECONNRESET);
    close(far);
}
END_TEST

START_TEST(a_stream_is_not_idle_while_the_kernel_has_output_to_deliver)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_stream_options options = recording();
    options.idle_timeout = rota_seconds(1);
    accept_stream(_i, options);
    fill_the_kernel();
    pass_seconds(50);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    /* The kernel may deliver a little more in real time, which starts the wait again. */
    for (int waits = 0; waits < 8 && !near.count[ON_CLOSE]; waits++)
        pass_seconds(30);
    ck_assert_int_eq(near.status, -ETIMEDOUT);
    close(far);
}
END_TEST

START_TEST(a_child_that_is_slow_to_start_reading_gets_all_its_input)
{
    use_clock(ROTA_CLOCK_MANUAL);
    /* It waits for a line on its standard error, and then counts its input. */
    const char *argv[] = {"sh", "-c", "read -r go <&2; echo $(($(wc -c))) >&2", NULL};
    int control[2];
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, control));
    set_nonblocking(control[0]);
    rota_stream_options input = {.on_close = recording().on_close};
    rota_process_options options = {.input = {ROTA_STDIO_PIPE, 0, &input, &near, &near.stream},
                                    .errors = {ROTA_STDIO_FD, control[1]}};
    ck_ok(rota_process_spawn(loop, argv, &options, NULL, NULL, NULL));
    close(control[1]);
    ck_assert_int_eq(write_pattern(&near, 1000000), 1);
    ck_ok(rota_stream_close(near.stream));
    pass_seconds(70);
    peer_send_text(control[0], "go\n");
    peer_expect(control[0], "1000000\n");
    EXPECT_CLOSE(near, 0);
    close(control[0]);
}
END_TEST

START_TEST(a_pipe_still_has_the_write_deadline_that_it_is_given)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_stream_options options = recording();
    options.write_timeout = rota_seconds(2);
    ck_ok(rota_stream_adopt(loop, pipe_end(1), &options, &near, &near.stream));
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
#ifdef __linux__
    const size_t sip = 100;
#else
    const size_t sip = PIPE_BUF; /* the writer cannot see less progress than makes room for it */
#endif
    for (size_t offset = 0; offset < 10 * sip; offset += sip) {
        pass_seconds(1);
        peer_expect_pattern(far, offset, sip);
    }
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    pass_seconds(4);
    ck_assert_int_eq(near.status, -ETIMEDOUT);
    close(far);
}
END_TEST

enum { WRITE_ONLY, TOO_SHORT, NOT_SEEKABLE, FILE_FAULTS };

START_TEST(a_range_that_cannot_be_read_fails_the_stream_and_leaves_no_hole)
{
    const size_t sizes[] = {1, 9000, MIB};
    const int errors[] = {-EBADF, -ROTA_EEOF, -ESPIPE};
    int fault = _i % FILE_FAULTS;
    accept_stream(OVER_IPV4, recording());
    int file = fault == WRITE_ONLY  ? open("/dev/null", O_WRONLY)
               : fault == TOO_SHORT ? pattern_file(0)
                                    : dup(far);
    ck_ok(write_text(&near, "before"));
    ck_assert_int_ge(write_pattern_file(&near, file, sizes[_i / FILE_FAULTS]), 0);
    write_text(&near, "after");
    EXPECT_CLOSE(near, errors[fault]);
    ck_assert_int_eq(near.release_status, errors[fault]);
    size_t received;
    ck_assert_int_eq(peer_drain(far, &received), -ECONNRESET);
    ck_assert_uint_le(received, strlen("before"));
    close(file);
    close(far);
}
END_TEST

enum { WORKERS = 8, DESCRIPTOR_LIMIT = 128, PASSED_TO_EACH = 40 };

static size_t take_descriptors(struct record *record, const char *data, size_t size)
{
    (void)data;
    for (size_t i = 0; i < size; i++)
        REQUIRE(close(rota_stream_take_fd(record->stream)) == 0);
    return size;
}

/* Linux lets a user have only as many descriptors in flight as the sender may have open. */
static void pass_more_descriptors_than_may_be_in_flight(void)
{
    static struct record senders[WORKERS], workers[WORKERS];
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT}) == 0);
    remake_loop((rota_loop_options){0});
    REQUIRE(geteuid() != 0 || setuid(65534) == 0);
    rota_stream_options options = recording();
    options.receive_fds = true;
    for (int i = 0; i < WORKERS; i++) {
        int fds[2];
        ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
        workers[i].consume = take_descriptors;
        ck_ok(rota_stream_adopt(loop, fds[0], &options, &senders[i], &senders[i].stream));
        ck_ok(rota_stream_adopt(loop, fds[1], &options, &workers[i], &workers[i].stream));
        ck_ok(rota_stream_pause(workers[i].stream));
    }
    int passed[2];
    ck_ok(pipe(passed));
    int rounds = 0;
    for (int64_t waiting = 0; waiting == 0; rounds++) {
        ck_assert_msg(rounds < PASSED_TO_EACH, "the kernel never refused a descriptor");
        for (int i = 0; i < WORKERS; i++)
            ck_ok(rota_stream_write_fd(senders[i].stream, "x", 1, passed[0]));
        settle();
        waiting = rota_stream_queued(senders[WORKERS - 1].stream);
        ck_assert_int_ge(waiting, 0);
    }
    run_for_ms(400); /* each sender tries again often at first */
    expect_idle();
    for (int i = 0; i < WORKERS; i++)
        ck_ok(rota_stream_resume(workers[i].stream));
    for (int i = 0; i < WORKERS; i++) {
        RUN_UNTIL(workers[i].consumed == (size_t)rounds || senders[i].count[ON_CLOSE]);
        ck_assert_int_eq(senders[i].count[ON_CLOSE], 0);
    }
}

START_TEST(passing_descriptors_waits_while_too_many_are_in_flight)
{
#ifndef __linux__
    skip_test("only Linux counts the descriptors that a user has in flight");
#endif
    run_in_child(pass_more_descriptors_than_may_be_in_flight);
}
END_TEST

void add_tests(void)
{
    add_loop_test(the_answer_of_a_peer_that_has_left_comes_before_the_error, KIND_COUNT);
    add_loop_test(so_it_does_when_output_was_blocked, FAMILY_COUNT);
    add_loop_test(and_when_backpressure_was_holding_input_back, FAMILY_COUNT);
    add_loop_test(a_paused_stream_keeps_that_answer_until_it_is_resumed, FAMILY_COUNT);
    add_loop_test(but_not_for_ever, WAYS_TO_READ);
    add_loop_test(an_awaited_read_gets_the_answer_after_an_awaited_write_has_failed, FAMILY_COUNT);
    add_loop_test(a_stream_that_nobody_reads_closes_as_soon_as_a_send_fails, FAMILY_COUNT);
    add_test(a_peer_that_leaves_during_a_send_has_broken_the_connection);
    add_loop_test(a_pipe_from_a_source_that_fails_delivers_all_that_came_and_then_resets,
                  TCP_FAMILY_COUNT);
    add_loop_test(a_proxy_passes_on_the_answer_of_an_upstream_that_leaves_in_mid_request, 10);
    add_test(a_terminals_master_gives_every_byte_and_then_the_end);
    add_test(so_it_does_through_a_pipe);
    add_test(a_master_whose_slave_has_gone_fails_its_output_rather_than_spin);
    add_test(a_child_that_refuses_its_input_is_still_heard);
    add_loop_test(a_sink_that_is_cut_off_in_mid_pipe_is_reset, 2);
    add_test(a_peer_that_stops_reading_and_falls_silent_is_given_up_on);
    add_loop_test(so_does_the_close_of_a_socket_that_has_a_copy, TCP_FAMILY_COUNT);
    add_test(a_pipe_does_not_wait_for_ever_for_an_answer);
    add_test(an_answer_that_waits_for_a_rate_limit_is_not_cut_off);
    add_test(nor_is_one_that_a_slow_terminal_is_taking);
    add_test(and_then_the_end_however_the_stream_was_opened);
    add_test(nor_is_one_that_came_while_the_loop_was_blocked);
    add_test(a_terminal_that_does_not_read_does_not_keep_a_dead_client_for_ever);
    add_test(input_that_awaited_reads_have_left_waits_for_as_long_as_they_go_on);
    add_loop_test(it_discards_input_once_that_is_what_the_peer_is_stuck_on, FAMILY_COUNT);
    add_loop_test(and_if_its_output_is_lost_the_last_copy_resets, TCP_FAMILY_COUNT);
    add_loop_test(a_close_waits_for_what_the_kernel_has_yet_to_deliver, TCP_FAMILY_COUNT);
    add_loop_test(a_stream_is_not_idle_while_the_kernel_has_output_to_deliver, TCP_FAMILY_COUNT);
    add_test(a_child_that_is_slow_to_start_reading_gets_all_its_input);
    add_test(a_pipe_still_has_the_write_deadline_that_it_is_given);
    add_loop_test(a_range_that_cannot_be_read_fails_the_stream_and_leaves_no_hole, 3 * FILE_FAULTS);
    add_test(passing_descriptors_waits_while_too_many_are_in_flight);
}
