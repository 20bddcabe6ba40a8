/* Rate limits, on a clock that the test moves. */
#include "tests/support/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { RATE = 100000, BURST = RATE / 10, SIZE = 150000, CROWD = 3 };
enum { LIMIT_READS, LIMIT_WRITES, LIMIT_FILES, WAYS };

/* Two streams on one connection: one sends the pattern and closes. */
struct flow {
    rota_stream sender, receiver;
    size_t received;
    bool ended;
};

static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream;
    struct flow *flow = arg;
    check_pattern(data, flow->received, size);
    flow->received += size;
    return size;
}

static void on_close(rota_stream stream, int status, size_t unsent, void *flow)
{
    (void)stream, (void)unsent;
    ((struct flow *)flow)->ended = status == 0;
}

static void close_file(rota_loop *unused, int status, void *fd)
{
    (void)unused, (void)status;
    close((int)(intptr_t)fd);
}

static rota_rate_limit new_limit(int way)
{
    rota_rate_limit limit;
    rota_rate_limit_options options = {0};
    *(way == LIMIT_READS ? &options.read_rate : &options.write_rate) = RATE;
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    ck_ok(rota_rate_limit_new(loop, &options, &limit));
    return limit;
}

static void start_flow(struct flow *flow, rota_rate_limit limit, int way)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    *flow = (struct flow){0};
    rota_stream_options options = {.on_data = on_data, .on_close = on_close};
    ck_ok(rota_stream_adopt(loop, fds[0], NULL, NULL, &flow->sender));
    ck_ok(rota_stream_adopt(loop, fds[1], &options, flow, &flow->receiver));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1); /* so that it is already being read */
    ck_ok(rota_stream_set_rate_limit(way == LIMIT_READS ? flow->receiver : flow->sender, limit));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    if (way == LIMIT_FILES) {
        int fd = pattern_file(SIZE);
        ck_ok(rota_stream_write_file(flow->sender, fd, 0, SIZE, close_file, (void *)(intptr_t)fd));
    } else {
        char *bytes = new_pattern(0, SIZE);
        ck_ok(rota_stream_write(flow->sender, bytes, SIZE));
        free(bytes);
    }
    ck_ok(rota_stream_shutdown(flow->sender));
}

static void pass_ms(int ms)
{
    for (int passed = 0; passed <= ms; passed += 10) {
        ck_ok(rota_advance_clock(loop, rota_ms(passed ? 10 : 0)));
        for (int turn = 0; turn < 6; turn++)
            ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    }
}

static void assert_near(size_t actual, size_t most, size_t slack)
{
    ck_assert_uint_le(actual, most);
    ck_assert_uint_ge(actual, most - slack);
}

START_TEST(a_stream_gets_its_burst_then_its_rate_and_loses_nothing)
{
    struct flow flow;
    rota_rate_limit limit = new_limit(_i);
    start_flow(&flow, limit, _i);
    ck_ok(rota_rate_limit_close(limit));
    pass_ms(0);
    ck_assert_uint_eq(flow.received, BURST);
    pass_ms(1000);
    assert_near(flow.received, BURST + RATE, RATE / 40);
    pass_ms(500);
    ck_assert(flow.received == SIZE && flow.ended);
}

START_TEST(a_group_shares_one_rate_equally)
{
    struct flow flows[CROWD];
    rota_rate_limit limit = new_limit(_i);
    for (int i = 0; i < CROWD; i++)
        start_flow(&flows[i], limit, _i);
    pass_ms(3000);
    size_t total = 0;
    for (int i = 0; i < CROWD; i++) {
        assert_near(flows[i].received, RATE + BURST + RATE / 20, BURST + RATE / 10);
        total += flows[i].received;
    }
    assert_near(total, BURST + CROWD * RATE, RATE / 40);

    ck_ok(rota_stream_abort(_i == LIMIT_READS ? flows[0].receiver : flows[0].sender));
    pass_ms(1200);
    ck_assert(flows[1].ended && flows[2].ended);
    free_loop();
}

START_TEST(lifting_a_limit_lets_the_rest_through)
{
    struct flow flow;
    start_flow(&flow, new_limit(_i), _i);
    pass_ms(100);
    rota_stream limited = _i == LIMIT_READS ? flow.receiver : flow.sender;
    ck_ok(rota_stream_set_rate_limit(limited, (rota_rate_limit){0}));
    RUN_UNTIL(flow.ended);
    ck_assert_uint_eq(flow.received, SIZE);
}

START_TEST(a_waiting_stream_leaves_the_loop_asleep)
{
    struct flow flow;
    start_flow(&flow, new_limit(_i), _i);
    pass_ms(0);
    int64_t start = monotonic_ns();
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(20)), 1);
    ck_assert_int_ge(monotonic_ns() - start, rota_ms(20).ns);
    free_loop();
}

START_TEST(waiting_for_tokens_to_send_is_not_idleness)
{
    struct flow flow;
    start_flow(&flow, new_limit(LIMIT_WRITES), LIMIT_WRITES);
    rota_stream_options options = {.idle_timeout = rota_ms(1)};
    ck_ok(rota_stream_set_options(flow.sender, &options));
    for (int ms = 0; ms < 50; ms++) {
        ck_ok(rota_advance_clock(loop, rota_ms(1)));
        pass_ms(0);
    }
    ck_assert_int_gt(rota_stream_queued(flow.sender), 0);
    free_loop();
}

START_TEST(a_limit_keeps_no_loop_alive_and_goes_stale)
{
    rota_rate_limit limit = new_limit(LIMIT_READS);
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_rate_limit_close(limit));
    ck_assert_int_eq(rota_rate_limit_close(limit), -ESTALE);
    ck_assert_int_eq(rota_rate_limit_new(loop, NULL, &limit), -EINVAL);
    ck_ok(rota_loop_run(loop));
}

void add_tests(void)
{
    add_loop_test(a_stream_gets_its_burst_then_its_rate_and_loses_nothing, WAYS);
    add_loop_test(a_group_shares_one_rate_equally, WAYS);
    add_loop_test(lifting_a_limit_lets_the_rest_through, WAYS);
    add_loop_test(a_waiting_stream_leaves_the_loop_asleep, WAYS);
    add_test(waiting_for_tokens_to_send_is_not_idleness);
    add_test(a_limit_keeps_no_loop_alive_and_goes_stale);
}
