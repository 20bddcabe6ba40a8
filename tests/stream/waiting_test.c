/* How long input has waited, as a handler and the loop's statistics are told. */
#include "tests/support/recorder.h"

#include <sys/resource.h>

static rota_duration last_age;
static int served;

static rota_duration age_of(rota_stream stream)
{
    rota_duration age;
    ck_ok(rota_stream_input_age(stream, &age));
    return age;
}

static size_t take_line(struct record *record, const char *data, size_t size)
{
    const char *end = memchr(data, '\n', size);
    if (!end)
        return 0;
    last_age = age_of(record->stream);
    served++;
    return (size_t)(end - data) + 1;
}

static size_t work_on_line(struct record *record, const char *data, size_t size)
{
    size_t used = take_line(record, data, size);
    ck_ok(rota_advance_clock(loop, rota_ms(1)));
    return used;
}

static void use_manual_clock(void)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
}

START_TEST(a_pipelined_request_has_waited_for_those_before_it)
{
    use_manual_clock();
    near.consume = work_on_line;
    open_stream(_i, recording());
    peer_send_text(far, "1\n2\n3\n4\n5\n");
    RUN_UNTIL(served == 5);
    ck_assert_int_eq(last_age.ns, rota_ms(4).ns);
    peer_send_text(far, "6\n");
    RUN_UNTIL(served == 6);
    ck_assert_int_eq(last_age.ns, 0);
    close(far);
}
END_TEST

START_TEST(a_slow_client_does_not_age_its_own_request)
{
    use_manual_clock();
    near.consume = take_line;
    accept_stream(OVER_IPV4, recording());
    peer_send_text(far, "sl");
    RUN_UNTIL(near.count[ON_DATA]);
    ck_ok(rota_advance_clock(loop, rota_seconds(1)));
    peer_send_text(far, "ow\n");
    RUN_UNTIL(served);
    ck_assert_int_eq(last_age.ns, 0);
    close(far);
}
END_TEST

static void read_two_lines(rota_stream stream, void *arg)
{
    (void)arg;
    rota_duration age;
    ck_assert_int_eq(rota_stream_input_age(stream, &age), -ENOENT);
    for (int line = 0; line < 2; line++) {
        ck_assert_int_eq(rota_await(rota_stream_read_until(stream, "\n", 10), NULL), 2);
        ck_assert_int_eq(age_of(stream).ns, rota_ms(7).ns * line);
        ck_ok(rota_advance_clock(loop, rota_ms(7)));
        ck_assert_int_eq(age_of(stream).ns, rota_ms(7).ns * (line + 1));
        served++;
    }
}

START_TEST(an_awaited_read_has_an_age_that_goes_on_growing)
{
    use_manual_clock();
    rota_stream_options options = recording();
    options.on_data = NULL;
    options.on_open_async = read_two_lines;
    accept_stream(OVER_IPV4, options);
    peer_send_text(far, "1\n2\n");
    RUN_UNTIL(served == 2);
    close(far);
}
END_TEST

START_TEST(time_with_the_kernel_counts)
{
    near.consume = take_line;
    accept_stream(OVER_IPV4, recording());
    (void)tcp_figure(far, TCP_SILENCE_MS); /* or skips */
    sleep_ms(400);
    int64_t sent_at = monotonic_ns();
    peer_send_text(far, "late\n");
    sleep_ms(300);
    RUN_UNTIL(served);
    /* The kernel's ticks come late on a busy virtual machine. */
    ck_assert_int_ge(last_age.ns, rota_ms(100).ns);
    ck_assert_int_le(last_age.ns, monotonic_ns() - sent_at + rota_ms(200).ns);
    close(far);
}
END_TEST

START_TEST(asking_at_the_wrong_time_is_an_error)
{
    rota_duration age;
    accept_stream(OVER_IPV4, recording());
    ck_assert_int_eq(rota_stream_input_age(near.stream, &age), -ENOENT);
    ck_assert_int_eq(rota_stream_input_age(near.stream, NULL), -EINVAL);
    ck_ok(rota_stream_abort(near.stream));
    ck_assert_int_eq(rota_stream_input_age(near.stream, &age), -ESTALE);
    close(far);
}
END_TEST

enum { CROWD = 2000, ASKING_AGAIN = 100, WORK_NS = 50000 };

static int overstated;

/* A request is the time at which it was sent. */
static void send_time(int fd)
{
    int64_t now = monotonic_ns();
    ck_assert_uint_eq(peer_send_some(fd, (const char *)&now, sizeof now), sizeof now);
}

/* The first clients ask again at once, while the rest of the crowd is still waiting. */
static size_t work_for_real(rota_stream stream, const char *data, size_t size, void *peer)
{
    int64_t sent_at, age = age_of(stream).ns;
    memcpy(&sent_at, data, sizeof sent_at);
    overstated += age > monotonic_ns() - sent_at;
    if (served < ASKING_AGAIN)
        send_time(*(int *)peer);
    for (int64_t end = monotonic_ns() + WORK_NS; monotonic_ns() < end;)
        continue;
    served++;
    return size;
}

START_TEST(the_last_of_a_crowd_has_waited_for_all_the_rest)
{
    static int peers[CROWD];
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = 2 * CROWD + 100;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        skip_test("the limit on descriptors is too low");
    for (int i = 0; i < CROWD; i++) {
        int fds[2];
        ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
        peers[i] = fds[1];
        rota_stream_options options = {.on_data = work_for_real};
        ck_ok(rota_stream_adopt(loop, fds[0], &options, &peers[i], NULL));
    }
    settle();
    for (int i = 0; i < CROWD; i++)
        send_time(peers[i]);
    RUN_UNTIL(served == CROWD + ASKING_AGAIN);
    settle();
    const int64_t nearly_all = (int64_t)CROWD * WORK_NS * 9 / 10;
    rota_stats stats;
    ck_ok(rota_loop_stats(loop, &stats));
    ck_assert_int_ge(stats.longest_lag.ns, nearly_all);
    ck_assert_int_eq(overstated, 0);
    for (int i = 0; i < CROWD; i++)
        close(peers[i]);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_pipelined_request_has_waited_for_those_before_it, KIND_COUNT);
    add_test(a_slow_client_does_not_age_its_own_request);
    add_test(an_awaited_read_has_an_age_that_goes_on_growing);
    add_test(time_with_the_kernel_counts);
    add_test(asking_at_the_wrong_time_is_an_error);
    add_test(the_last_of_a_crowd_has_waited_for_all_the_rest);
}
