/* No peer can make the program hold memory or time without bound. */
#include "tests/support/core.h"
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

#include <stdlib.h>
#ifdef __linux__
#include <linux/net_tstamp.h>
#endif

enum { REQUEST = 16, REQUESTS = 3000 };

static void resume_near(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    rota_stream_resume(near.stream);
}

static void resume_after_stat(rota_loop *own, int status, const rota_file_info *info, void *arg)
{
    (void)status, (void)info;
    resume_near(own, arg);
}

enum { FROM_A_FILE_CALL, FROM_AN_IMMEDIATE, FROM_A_TICK, RESUMPTIONS };
static int resumption;

static size_t serve_one_request(struct record *record, const char *data, size_t size)
{
    if (size < REQUEST)
        return 0;
    check_pattern(data, record->consumed, REQUEST);
    rota_stream_pause(record->stream);
    if (resumption == FROM_A_FILE_CALL)
        REQUIRE(rota_file_stat(loop, "/", resume_after_stat, NULL, NULL) == 0);
    else if (resumption == FROM_AN_IMMEDIATE)
        REQUIRE(rota_immediate_start(loop, resume_near, NULL, NULL) == 0);
    else
        REQUIRE(rota_next_tick(loop, resume_near, NULL) == 0);
    return REQUEST;
}

static size_t send_more(size_t sent)
{
    char chunk[16 * KIB];
    fill_pattern(chunk, sent, sizeof chunk);
    return sent + peer_send_some(far, chunk, sizeof chunk);
}

START_TEST(nothing_more_is_received_while_a_backlog_waits)
{
    resumption = _i;
    near.consume = serve_one_request;
    accept_stream(OVER_UNIX, recording());
    for (size_t sent = 0; near.consumed < (size_t)REQUESTS * REQUEST;) {
        sent = send_more(sent);
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(5)), 0);
        REQUIRE(stats_now().input_bytes < 256 * KIB);
    }
    close(far);
}
END_TEST

START_TEST(nor_while_awaited_reads_work_through_one)
{
    accept_stream(OVER_UNIX, (rota_stream_options){.on_open = recording().on_open});
    size_t sent = 0;
    for (size_t offset = 0; offset < (size_t)REQUESTS * REQUEST; offset += REQUEST) {
        sent = send_more(sent);
        rota_value request = value_of(rota_stream_read_exactly(near.stream, REQUEST));
        check_pattern(request.data, offset, REQUEST);
        rota_value_free(&request);
        step_now();
        REQUIRE(stats_now().input_bytes < 256 * KIB);
    }
    close(far);
}
END_TEST

static size_t pause_at_once(struct record *record, const char *data, size_t size)
{
    (void)data, (void)size;
    rota_stream_pause(record->stream);
    return 0;
}

START_TEST(a_pause_leaves_a_full_socket_with_the_kernel)
{
    if (strcmp(rota_loop_backend(loop), "io_uring") == 0 && !kernel_is_at_least(7, 0))
        skip_test("this kernel may have no limit for a multishot receive");
    int fds[2], size = 4 * MIB;
    connected_pair(OVER_UNIX, fds);
    setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
#ifdef SO_SNDBUFFORCE
    setsockopt(fds[1], SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size);
#endif
    far = fds[1];
    size_t sent = 0;
    while (send_more(sent) > sent)
        sent += 16 * KIB;
    if (sent < 2 * MIB)
        skip_test("a socket cannot hold enough here");
    near.consume = pause_at_once;
    adopt_reader(fds[0]);
    RUN_UNTIL(near.count[ON_DATA]);
    settle();
    ck_assert_uint_lt(stats_now().input_bytes, MIB + 64 * KIB);
    close(far);
}
END_TEST

START_TEST(queued_descriptors_have_a_high_water_mark_of_their_own)
{
    adopt_stream(OVER_UNIX, recording());
    int passed = 1;
    for (; rota_stream_write_fd(near.stream, "x", 1, far) == 0; passed++)
        continue;
    ck_assert_int_eq(passed, 33);
    peer_receive(far, (char[33]){0}, 33);
    RUN_UNTIL(near.count[ON_DRAIN]);
    ck_ok(rota_stream_write_fd(near.stream, "x", 1, STDIN_FILENO));
    close(far);
}
END_TEST

START_TEST(reports_in_the_error_queue_do_not_make_the_loop_spin)
{
#ifdef __linux__
    connect_stream(OVER_IPV4, recording());
    int reports = SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_TX_ACK |
                  SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_TSONLY;
    if (setsockopt(rota_stream_fd(near.stream), SOL_SOCKET, SO_TIMESTAMPING, &reports,
                   sizeof reports) < 0)
        skip_test("this system has no SO_TIMESTAMPING");
    if (_i)
        ck_ok(rota_stream_pause(near.stream));
    ck_assert_int_ge(write_pattern(&near, _i ? 4 * MIB : 1), 0);
    peer_expect_pattern(far, 0, _i ? 256 * KIB : 1);
    expect_idle();
    close(far);
#else
    skip_test("only Linux has an error queue");
#endif
}
END_TEST

START_TEST(borrowed_output_counts_against_the_limit)
{
    const size_t message = _i ? 100 * KIB : 100;
    rota_stream_options options = recording();
    options.output_limit = MIB;
    accept_stream(OVER_IPV4, options);
    int writes = 0, result;
    for (; (result = write_pattern_ref(&near, message)) >= 0; writes++)
        REQUIRE(rota_stream_queued(near.stream) <= (int64_t)MIB);
    ck_assert_int_eq(result, -ENOBUFS);
    ck_assert_uint_gt(near.written, MIB - message);
    EXPECT_CLOSE(near, -ENOBUFS);
    ck_assert_int_eq(near.count[ON_RELEASE], writes);
    close(far);
}
END_TEST

START_TEST(a_program_that_heeds_backpressure_may_lend_any_amount)
{
    rota_stream_options options = recording();
    options.output_limit = 64 * KIB;
    accept_stream(OVER_IPV4, options);
    for (int drains = 1; drains <= 3; drains++) {
        size_t offset = near.written;
        ck_assert_int_eq(write_pattern_ref(&near, 2 * MIB), 1);
        peer_expect_pattern(far, offset, 2 * MIB);
        RUN_UNTIL(near.count[ON_DRAIN] == drains);
    }
    close(far);
}
END_TEST

/* The loop's budget. */

enum { HOLDERS = 64 };
static struct record holders[HOLDERS];
static int peers[HOLDERS];

static void open_holders(void)
{
    for (int i = 0; i < HOLDERS; i++) {
        int fds[2];
        connected_pair(OVER_UNIX, fds);
        peers[i] = fds[1];
        holders[i].consume = consume_nothing;
        rota_stream_options options = recording();
        ck_ok(rota_stream_adopt(loop, fds[0], &options, &holders[i], &holders[i].stream));
    }
    settle();
}

static int close_holders(void)
{
    int failed = 0;
    for (int i = 0; i < HOLDERS; i++) {
        ck_assert_int_eq(holders[i].status, holders[i].count[ON_CLOSE] ? -ENOBUFS : 0);
        failed += holders[i].count[ON_CLOSE];
        close(peers[i]);
    }
    return failed;
}

/* Makes a holder keep this much more, unless it fails first. */
static void feed(int holder, size_t size)
{
    static const char zeros[256 * KIB];
    const struct record *record = &holders[holder];
    size_t goal = record->offer_size + size;
    for (size_t sent = 0; record->offer_size < goal && !record->count[ON_CLOSE]; step_now()) {
        size_t piece = size - sent < sizeof zeros ? size - sent : sizeof zeros;
        ssize_t result = send(peers[holder], zeros, piece, MSG_NOSIGNAL);
        sent += result > 0 ? (size_t)result : 0;
    }
}

START_TEST(the_largest_holders_fail_first_when_the_budget_runs_out)
{
    remake_loop((rota_loop_options){.buffer_limit = 4 * MIB});
    open_holders();
    feed(0, 2 * MIB);
    ck_assert_int_ge(write_pattern(&holders[1], 3 * MIB / 2), 0);
    for (int i = 2; i < HOLDERS; i++) {
        feed(i, 50 * KIB);
        settle();
        rota_stats stats = stats_now();
        ck_assert_uint_le(stats.input_bytes + stats.output_bytes, 4 * MIB);
        ck_assert_int_le(holders[1].count[ON_CLOSE], holders[0].count[ON_CLOSE]);
    }
    ck_assert_int_eq(holders[1].status, -ENOBUFS);
    ck_assert_int_eq(peer_drain(peers[1], NULL), 0);
    ck_assert_int_eq(close_holders(), 2);
}
END_TEST

START_TEST(a_write_that_passes_the_budget_fails_its_own_stream_if_that_is_the_largest)
{
    remake_loop((rota_loop_options){.buffer_limit = MIB});
    open_holders();
    feed(0, 100 * KIB);
    ck_assert_int_eq(write_pattern(&holders[1], 2 * MIB), -ENOBUFS);
    settle();
    ck_assert_int_eq(holders[1].status, -ENOBUFS);
    ck_assert_int_eq(close_holders(), 1);
}
END_TEST

START_TEST(memory_that_has_been_given_up_no_longer_counts)
{
    remake_loop((rota_loop_options){.buffer_limit = MIB});
    near.consume = consume_by_echoing;
    accept_stream(OVER_UNIX, recording());
    for (size_t offset = 0; offset < 20 * MIB; offset += 200 * KIB) {
        peer_send_pattern(far, offset, 200 * KIB);
        peer_expect_pattern(far, offset, 200 * KIB);
    }
    close(far);
}
END_TEST

START_TEST(the_budget_is_on_by_default)
{
    open_holders();
    for (int i = 0; i < HOLDERS; i++) {
        /* Unread bytes count like any others, and are far quicker to come by. */
        static const char zeros[15 * MIB];
        rota_stream_unread(holders[i].stream, zeros, sizeof zeros);
        settle();
        ck_assert_uint_le(stats_now().input_bytes, 592 * MIB);
    }
    ck_assert_int_ge(close_holders(), HOLDERS - 592 / 15);
}
END_TEST

enum { CROWD = 400, CROWD_RATE = 20000000, STEP_MS = 10, STEPS = 100 };

START_TEST(a_crowd_under_one_write_limit_gets_equal_shares)
{
    static int readers[CROWD];
    static const char zeros[MIB];
    use_clock(ROTA_CLOCK_MANUAL);
    rota_rate_limit limit;
    ck_ok(rota_rate_limit_new(loop, &(rota_rate_limit_options){.write_rate = CROWD_RATE}, &limit));
    for (int i = 0; i < CROWD; i++) {
        int fds[2];
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
        readers[i] = fds[1];
        rota_stream stream;
        REQUIRE(rota_stream_adopt(loop, fds[0], NULL, NULL, &stream) == 0);
        REQUIRE(rota_stream_set_rate_limit(stream, limit) == 0);
        REQUIRE(rota_stream_write_ref(stream, zeros, sizeof zeros, NULL, NULL) == 1);
    }
    static size_t received[CROWD];
    for (int step = 0; step < STEPS; step++) {
        ck_ok(rota_advance_clock(loop, rota_ms(STEP_MS)));
        settle();
        for (int i = 0; i < CROWD; i++) {
            static char bytes[MIB];
            ssize_t size = recv(readers[i], bytes, sizeof bytes, MSG_DONTWAIT);
            received[i] += size > 0 ? (size_t)size : 0;
        }
    }
    /* A second's worth and the burst, which is a tenth of that. */
    const size_t share = (size_t)CROWD_RATE / CROWD * 11 / 10;
    for (int i = 0; i < CROWD; i++) {
        ck_assert_msg(received[i] > share * 95 / 100 && received[i] < share * 105 / 100,
                      "stream %d got %zu bytes, against %zu", i, received[i], share);
        close(readers[i]);
    }
}
END_TEST

static size_t bytes_searched;

/* Takes the place of the C library's, to count the work that searches do. */
void *memmem(const void *haystack, size_t size, const void *needle, size_t needle_size)
{
    bytes_searched += size;
    for (const char *at = haystack; size >= needle_size; at++, size--) {
        if (memcmp(at, needle, needle_size) == 0)
            return (void *)at;
    }
    return NULL;
}

START_TEST(a_search_that_times_out_and_is_retried_goes_on_from_where_it_was)
{
    enum { PIECE = 1000, PIECES = 200 };
    static const char zeros[PIECE];
    use_clock(ROTA_CLOCK_MANUAL);
    accept_stream(OVER_UNIX, (rota_stream_options){.on_open = recording().on_open});
    for (int i = 0; i < PIECES; i++) {
        rota_promise read =
            rota_timeout(rota_stream_read_until(near.stream, "\r\n", MIB), rota_ms(1));
        struct outcome outcome;
        watch_outcome(read, &outcome);
        peer_send(far, zeros, sizeof zeros);
        settle();
        ck_ok(rota_advance_clock(loop, rota_ms(5)));
        RUN_UNTIL(outcome.settled);
        ck_assert_int_eq(outcome.value.result, -ETIMEDOUT);
    }
    peer_send_text(far, "\r\n");
    ck_result(rota_stream_read_until(near.stream, "\r\n", MIB), PIECE * PIECES + 2);
    if (bytes_searched == 0)
        skip_test("the library's calls of memmem cannot be counted in this build");
    ck_assert_uint_lt(bytes_searched, 2 * (size_t)PIECE * PIECES);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(nothing_more_is_received_while_a_backlog_waits, RESUMPTIONS);
    add_test(nor_while_awaited_reads_work_through_one);
    add_test(a_pause_leaves_a_full_socket_with_the_kernel);
    add_test(queued_descriptors_have_a_high_water_mark_of_their_own);
    add_loop_test(reports_in_the_error_queue_do_not_make_the_loop_spin, 2);
    add_loop_test(borrowed_output_counts_against_the_limit, 2);
    add_test(a_program_that_heeds_backpressure_may_lend_any_amount);
    add_test(the_largest_holders_fail_first_when_the_budget_runs_out);
    add_test(a_write_that_passes_the_budget_fails_its_own_stream_if_that_is_the_largest);
    add_test(memory_that_has_been_given_up_no_longer_counts);
    add_test(the_budget_is_on_by_default);
    add_test(a_crowd_under_one_write_limit_gets_equal_shares);
    add_test(a_search_that_times_out_and_is_retried_goes_on_from_where_it_was);
}
