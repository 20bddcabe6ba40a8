/* Pipes that carry enough to be spliced. Only Linux splices, but the promises hold everywhere. */
#include "tests/support/kernel.h"
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define BURST (64 * KIB)

#ifdef __linux__
enum { PIPE_FDS = 2 };
#else
enum { PIPE_FDS = 0 };
#endif

enum { PENDING = 1 };

/* The pattern goes from `producer` through `source` and `sink` to `consumer`. */
struct relay {
    struct record source, sink;
    int producer, consumer;
    int source_fd, sink_fd;
    size_t produced, consumed;
    int status;
};

static struct relay relay;

static void on_done(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    ((struct relay *)arg)->status = status;
}

static int open_side(struct record *side, int family, rota_stream_options options, int *peer)
{
    int fds[2];
    connected_pair(family, fds);
    for (int i = 0; i < 2 && family == OVER_UNIX; i++) {
        setsockopt(fds[i], SOL_SOCKET, SO_SNDBUF, &(int){2 * BURST}, sizeof(int));
        setsockopt(fds[i], SOL_SOCKET, SO_RCVBUF, &(int){2 * BURST}, sizeof(int));
    }
    ck_ok(rota_stream_adopt(loop, fds[0], &options, side, &side->stream));
    *peer = fds[1];
    return fds[0];
}

static void open_relay(struct relay *self, int family, rota_stream_options source_options)
{
    *self = (struct relay){.status = PENDING};
    self->source_fd = open_side(&self->source, family, source_options, &self->producer);
    self->sink_fd = open_side(&self->sink, family, recording(), &self->consumer);
    ck_ok(rota_stream_pipe(self->source.stream, self->sink.stream, on_done, self));
    RUN_UNTIL(self->source.count[ON_OPEN] && self->sink.count[ON_OPEN]);
}

static void close_relay(struct relay *self)
{
    rota_stream_abort(self->source.stream);
    rota_stream_abort(self->sink.stream);
    close(self->producer);
    close(self->consumer);
}

/* It does not step the loop. Returns how much the socket took. */
static size_t produce(struct relay *self, size_t size)
{
    char *bytes = new_pattern(self->produced, size);
    size_t taken = peer_send_some(self->producer, bytes, size);
    free(bytes);
    self->produced += taken;
    return taken;
}

static void consume(struct relay *self)
{
    peer_expect_pattern(self->consumer, self->consumed, self->produced - self->consumed);
    self->consumed = self->produced;
}

/* Without stepping the loop, so that it finds one large input and not several small ones. */
static void await_half_a_burst(const struct relay *self)
{
    for (int unread = 0; ioctl(self->source_fd, FIONREAD, &unread) == 0 && unread < (int)BURST / 2;)
        sleep_ms(1);
}

/* What follows this is spliced, if it can be. */
static void pass_bursts(struct relay *self)
{
    for (int i = 0; i < 6; i++) {
        produce(self, BURST);
        await_half_a_burst(self);
        consume(self);
    }
}

static void start_relay(int family)
{
    open_relay(&relay, family, recording());
    pass_bursts(&relay);
}

static void produce_until_blocked(void)
{
    for (int stalls = 0; stalls < 10 || rota_stream_queued(relay.sink.stream) == 0;) {
        stalls = produce(&relay, MIB) ? 0 : stalls + 1;
        rota_loop_step(loop, rota_ms(stalls ? 2 : 0));
    }
}

START_TEST(bulk_data_passes_without_a_send_or_a_receive)
{
    char bytes[BURST / 2];
    start_relay(_i);
    deny_system_call("recvfrom", EIO);
    deny_system_call("sendto", EIO);
    deny_system_call("sendmsg", EIO);
    for (int i = 0; i < 20; i++) {
        fill_pattern(bytes, relay.produced, sizeof bytes);
        ck_assert_int_eq(write(relay.producer, bytes, sizeof bytes), sizeof bytes);
        relay.produced += sizeof bytes;
        await_half_a_burst(&relay);
        consume(&relay);
    }
    ck_assert_int_eq(relay.status, PENDING);
    close_relay(&relay);
}

START_TEST(any_mix_of_sizes_arrives_in_order_and_is_counted)
{
    const size_t sizes[] = {1, 300 * KIB, 100, 33 * KIB, 2 * MIB, 31 * KIB, 900 * KIB};
    start_relay(_i);
    for (size_t round = 0; round < 21; round++) {
        produce(&relay, sizes[round % 7]);
        consume(&relay);
        /* A long run of small messages ends the splicing. */
        for (size_t i = 0; i < round; i++) {
            produce(&relay, 10);
            consume(&relay);
        }
    }
    settle();
    ck_assert_uint_eq(stats_now().bytes_received, relay.produced);
    ck_assert_uint_eq(stats_now().bytes_sent, relay.produced);
    close_relay(&relay);
}

START_TEST(all_pipes_share_two_descriptors_and_an_idle_loop_has_none)
{
    skip_on_libkqueue("libkqueue has descriptors of its own");
    enum { COUNT = 8 };
    static struct relay relays[COUNT];
    for (int i = 0; i < COUNT; i++)
        open_relay(&relays[i], OVER_IPV4, recording());
    run_for_ms(5);
    int before = open_descriptors();
    while (open_descriptors() < before + PIPE_FDS) {
        for (int i = 0; i < COUNT; i++)
            pass_bursts(&relays[i]);
    }
    ck_assert_int_eq(open_descriptors(), before + PIPE_FDS);
    RUN_UNTIL(open_descriptors() == before);
    for (int i = 0; i < COUNT; i++) {
        pass_bursts(&relays[i]);
        close_relay(&relays[i]);
    }
}

START_TEST(a_stalled_sink_holds_little_and_delays_no_other_pipe)
{
    static struct relay other;
    start_relay(_i);
    open_relay(&other, _i, recording());
    produce_until_blocked();
    ck_assert_int_lt(rota_stream_queued(relay.sink.stream), 600000);
    pass_bursts(&other);
    consume(&relay);
    close_relay(&relay);
    close_relay(&other);
}

START_TEST(the_programs_own_writes_and_file_ranges_keep_their_place)
{
    enum { RANGE = 3 << 20 };
    start_relay(_i);
    int file = pattern_file(RANGE);
    for (int with_file = 0; with_file < 2; with_file++) {
        ck_ok(write_text(&relay.sink, "before"));
        if (with_file)
            ck_assert_int_ge(rota_stream_write_file(relay.sink.stream, file, 0, RANGE, NULL, NULL),
                             0);
        produce(&relay, BURST / 2);
        RUN_UNTIL(stats_now().bytes_received > relay.consumed);
        peer_expect(relay.consumer, "before");
        peer_expect_pattern(relay.consumer, 0, with_file ? RANGE : 0);
        consume(&relay);
        ck_ok(write_text(&relay.sink, "after"));
        peer_expect(relay.consumer, "after");
    }
    close(file);
    close_relay(&relay);
}

START_TEST(a_half_close_follows_the_last_byte)
{
    start_relay(_i);
    produce_until_blocked();
    shutdown(relay.producer, SHUT_WR);
    consume(&relay);
    peer_expect_end(relay.consumer);
    ck_ok(relay.status);
    ck_ok(write_text(&relay.source, "thanks"));
    peer_expect(relay.producer, "thanks");
    close_relay(&relay);
}

static void send_urgent_byte(void)
{
    ck_assert_int_eq(send(relay.producer, "!", 1, MSG_OOB), 1);
}

/* With _i, some urgent data comes first. */
START_TEST(a_reset_of_the_source_follows_the_last_byte)
{
    skip_on_libkqueue("libkqueue takes a socket's error, and reports it only in one event");
    start_relay(OVER_IPV4);
    if (_i)
        send_urgent_byte();
    produce(&relay, KIB);
    peer_reset(relay.producer);
    consume(&relay);
    ck_assert_int_eq(peer_drain(relay.consumer, NULL), -ECONNRESET);
    ck_assert_int_eq(relay.status, -ECONNRESET);
    close(relay.consumer);
}

START_TEST(urgent_data_is_passed_over_and_is_not_taken_for_the_end)
{
    start_relay(OVER_IPV4);
    for (int is_last = 0; is_last < 2; is_last++) {
        produce(&relay, BURST / 2);
        send_urgent_byte();
        produce(&relay, BURST / 2);
        if (is_last)
            shutdown(relay.producer, SHUT_WR);
        consume(&relay);
    }
    peer_expect_end(relay.consumer);
    close_relay(&relay);
}

START_TEST(a_sink_whose_peer_has_gone_fails_without_a_signal)
{
    sigset_t signals;
    signal(SIGPIPE, SIG_DFL);
    start_relay(_i);
    ck_ok(rota_stream_pause(relay.sink.stream));
    close(relay.consumer);
    while (rota_stream_queued(relay.source.stream) >= 0) {
        produce(&relay, BURST / 2);
        RUN_UNTIL(stats_now().bytes_received == relay.produced || relay.status != PENDING);
        settle();
    }
    expect_broken(&relay.sink);
    ck_assert_uint_gt(relay.sink.unsent, 0);
    EXPECT_CLOSE(relay.source, -ECONNABORTED);
    ck_ok(sigprocmask(SIG_BLOCK, NULL, &signals));
    ck_assert(!sigismember(&signals, SIGPIPE));
    close(relay.producer);
    /* What that sink left behind must not reach the next. */
    start_relay(_i);
    close_relay(&relay);
}

/* The peer vanishes without a word, so the reset is its answer to the first part of a splice. */
START_TEST(a_reset_in_the_middle_of_a_splice_is_not_taken_for_a_clean_end)
{
#ifdef TCP_REPAIR
    skip_on_libkqueue("libkqueue takes a socket's error, and reports it only in one event");
    start_relay(OVER_IPV4);
    for (int i = 0; i < 8; i++) {
        produce(&relay, 4 * MIB);
        consume(&relay);
    }
    pass_bursts(&relay);
    if (setsockopt(relay.consumer, IPPROTO_TCP, TCP_REPAIR, &(int){1}, sizeof(int)) < 0)
        skip_test("a socket cannot be closed in silence without CAP_NET_ADMIN");
    close(relay.consumer);
    produce(&relay, MIB);
    EXPECT_CLOSE(relay.sink, -ECONNRESET);
    close(relay.producer);
#else
    skip_test("only Linux can close a socket in silence");
#endif
}

START_TEST(a_paused_source_passes_nothing_on)
{
    start_relay(_i);
    ck_ok(rota_stream_pause(relay.source.stream));
    produce(&relay, BURST);
    expect_idle();
    ck_assert(!peer_can_read(relay.consumer));
    ck_ok(rota_stream_resume(relay.source.stream));
    consume(&relay);
    close_relay(&relay);
}

START_TEST(input_that_is_put_back_goes_first)
{
    start_relay(_i);
    produce(&relay, BURST);
    ck_ok(rota_stream_unread(relay.source.stream, "first", 5));
    peer_expect(relay.consumer, "first");
    consume(&relay);
    close_relay(&relay);
}

static void take_descriptor(rota_loop *unused, int fd, const char *input, size_t size, void *arg)
{
    (void)unused;
    ck_assert_int_ge(fd, 0);
    check_pattern(input, relay.consumed, size);
    relay.consumed += size;
    *(int *)arg = fd;
}

START_TEST(a_detached_source_has_all_that_was_not_passed_on)
{
    int fd = -1;
    start_relay(_i);
    produce_until_blocked();
    size_t expected = relay.consumed;
    size_t passed_on = relay.consumed =
        (size_t)stats_now().bytes_sent + (size_t)rota_stream_queued(relay.sink.stream);
    ck_ok(rota_stream_detach(relay.source.stream, take_descriptor, &fd));
    RUN_UNTIL(fd >= 0);
    peer_expect_pattern(fd, relay.consumed, relay.produced - relay.consumed);
    peer_expect_pattern(relay.consumer, expected, passed_on - expected);
    peer_expect_end(relay.consumer);
    close(fd);
    close_relay(&relay);
}

/* _i chooses the stream. */
START_TEST(a_rate_limit_applies_from_when_it_is_set)
{
    rota_rate_limit limit;
    rota_rate_limit_options options = {1, 1, KIB, KIB};
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    start_relay(OVER_IPV4);
    rota_stream limited = _i ? relay.sink.stream : relay.source.stream;
    ck_ok(rota_rate_limit_new(loop, &options, &limit));
    ck_ok(rota_stream_set_rate_limit(limited, limit));
    produce(&relay, BURST);
    RUN_UNTIL(peer_can_read(relay.consumer));
    settle();
    ck_assert_uint_le(stats_now().bytes_sent, relay.consumed + KIB);
    ck_ok(rota_stream_set_rate_limit(limited, (rota_rate_limit){0}));
    consume(&relay);
    pass_bursts(&relay);
    close_relay(&relay);
}

START_TEST(spliced_input_puts_off_the_deadlines)
{
    rota_stream_options options = recording();
    *(_i ? &options.read_timeout : &options.idle_timeout) = rota_seconds(10);
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    open_relay(&relay, OVER_UNIX, options);
    for (int i = 0; i < 5; i++) {
        pass_bursts(&relay);
        ck_ok(rota_advance_clock(loop, rota_seconds(9)));
        settle();
        ck_assert_int_eq(relay.status, PENDING);
    }
    ck_ok(rota_advance_clock(loop, rota_seconds(2)));
    EXPECT_CLOSE(relay.source, -ETIMEDOUT);
    close_relay(&relay);
}

START_TEST(a_turn_splices_a_bounded_amount)
{
    start_relay(OVER_IPV4);
    for (int i = 0; i < 8; i++) {
        while (produce(&relay, MIB) == MIB)
            continue;
        uint64_t before = stats_now().bytes_received;
        rota_loop_step(loop, rota_ms(0));
        ck_assert_uint_le(stats_now().bytes_received - before, MIB);
        consume(&relay);
    }
    close_relay(&relay);
}

/* _i chooses the socket. */
START_TEST(a_socket_that_is_made_blocking_does_not_block_the_loop)
{
    start_relay(OVER_IPV4);
    int fd = _i ? relay.sink_fd : relay.source_fd;
    ck_ok(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK));
    send_urgent_byte();
    produce_until_blocked();
    consume(&relay);
    close_relay(&relay);
}

START_TEST(bytes_are_copied_when_there_are_no_descriptors)
{
    skip_on_libkqueue("libkqueue needs descriptors of its own");
    struct rlimit limit;
    open_relay(&relay, OVER_IPV4, recording());
    run_for_ms(5);
    int lowest_free = dup(relay.producer);
    close(lowest_free);
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, limit.rlim_max}));
    pass_bursts(&relay);
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    int before = open_descriptors();
    while (open_descriptors() < before + PIPE_FDS)
        pass_bursts(&relay);
    close_relay(&relay);
}

START_TEST(bytes_are_copied_when_splicing_is_forbidden)
{
    const int errors[] = {ENOSYS, EPERM, EACCES};
    start_relay(OVER_IPV4);
    deny_system_call("splice", errors[_i]);
    pass_bursts(&relay);
    shutdown(relay.producer, SHUT_WR);
    peer_expect_end(relay.consumer);
    ck_ok(relay.status);
    close_relay(&relay);
}

START_TEST(a_child_that_frees_the_loop_leaves_the_parents_pipe_alone)
{
    int status;
    start_relay(OVER_IPV4);
    produce(&relay, BURST);
    pid_t child = fork();
    if (child == 0) {
        rota_loop_free(loop);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_ok(status);
    pass_bursts(&relay);
    close_relay(&relay);
}

START_TEST(a_stream_can_be_spliced_into_itself)
{
    relay = (struct relay){0};
    relay.source_fd = open_side(&relay.source, _i, recording(), &relay.producer);
    relay.consumer = relay.producer;
    relay.sink.stream = relay.source.stream;
    ck_ok(rota_stream_pipe(relay.source.stream, relay.source.stream, NULL, NULL));
    pass_bursts(&relay);
    produce_until_blocked();
    consume(&relay);
    close(relay.producer);
}

void add_tests(void)
{
    add_loop_test(bulk_data_passes_without_a_send_or_a_receive, FAMILY_COUNT);
    add_loop_test(any_mix_of_sizes_arrives_in_order_and_is_counted, FAMILY_COUNT);
    add_test(all_pipes_share_two_descriptors_and_an_idle_loop_has_none);
    add_loop_test(a_stalled_sink_holds_little_and_delays_no_other_pipe, FAMILY_COUNT);
    add_loop_test(the_programs_own_writes_and_file_ranges_keep_their_place, FAMILY_COUNT);
    add_loop_test(a_half_close_follows_the_last_byte, FAMILY_COUNT);
    add_loop_test(a_reset_of_the_source_follows_the_last_byte, 2);
    add_test(urgent_data_is_passed_over_and_is_not_taken_for_the_end);
    add_loop_test(a_sink_whose_peer_has_gone_fails_without_a_signal, FAMILY_COUNT);
    add_test(a_reset_in_the_middle_of_a_splice_is_not_taken_for_a_clean_end);
    add_loop_test(a_paused_source_passes_nothing_on, FAMILY_COUNT);
    add_loop_test(input_that_is_put_back_goes_first, FAMILY_COUNT);
    add_loop_test(a_detached_source_has_all_that_was_not_passed_on, FAMILY_COUNT);
    add_loop_test(a_rate_limit_applies_from_when_it_is_set, 2);
    add_loop_test(spliced_input_puts_off_the_deadlines, 2);
    add_test(a_turn_splices_a_bounded_amount);
    add_loop_test(a_socket_that_is_made_blocking_does_not_block_the_loop, 2);
    add_test(bytes_are_copied_when_there_are_no_descriptors);
    add_loop_test(bytes_are_copied_when_splicing_is_forbidden, 3);
    add_test(a_child_that_frees_the_loop_leaves_the_parents_pipe_alone);
    add_loop_test(a_stream_can_be_spliced_into_itself, FAMILY_COUNT);
}
