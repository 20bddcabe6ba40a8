/* Keeps the connections up, with churn, stalls and resets, and checks every byte that comes back.
 */
#include "soak.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    TICK_MS = 10,
    /* For each tick. */
    CONNECTS = 100,
    MESSAGES = 30,
    SPIKE_CONNECTS = 10,
    TICKS_PER_STALL = 100,

    LARGEST_MESSAGE = 8 * 1024,
    STALL_BYTES = 8 << 20, /* more than the kernel will buffer */
    STALL_MS = 1500,
    LARGEST_HOARD = 400 * 1024,
    HOARD_MS = 3000,
    PERIOD = 1000003, /* of the pattern */
};

struct connection {
    enum { UNUSED, OPEN, STALLED, ENDING, RESET } state;
    rota_stream stream;
    size_t start;
    size_t sent;
    size_t received;
};

static struct connection connections[CONNECTIONS + SPIKE_CONNECTIONS];
static char pattern[2 * PERIOD];
static const struct plan *plan;
static rota_timer ticker;
static int spike_connects_left;
static struct {
    uint64_t ticks, bytes, closes, resets, stalls;
} totals;

static const char *pattern_at(const struct connection *connection, size_t offset)
{
    return pattern + (connection->start + offset) % PERIOD;
}

static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream;
    struct connection *connection = arg;
    size = size < PERIOD ? size : PERIOD;
    EXPECT(connection->state != STALLED && size <= connection->sent - connection->received);
    EXPECT(memcmp(data, pattern_at(connection, connection->received), size) == 0);
    connection->received += size;
    totals.bytes += size;
    return size;
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream;
    struct connection *connection = arg;
    if (connection->state == RESET) {
        EXPECT(status == -ECONNABORTED);
        totals.resets++;
    } else {
        EXPECT(connection->state == ENDING && status == 0 && unsent == 0);
        EXPECT(connection->received == connection->sent);
        totals.closes++;
    }
    connection->state = UNUSED;
}

static void dial(rota_loop *loop, struct connection *connection, const char *address)
{
    static const rota_stream_options options = {.on_data = on_data, .on_close = on_close};
    *connection = (struct connection){OPEN, .start = choose(PERIOD)};
    EXPECT(rota_connect(loop, address, &options, connection, &connection->stream) == 0);
}

static void send_pattern(struct connection *connection, size_t size)
{
    for (size_t piece; size > 0; size -= piece, connection->sent += piece) {
        piece = size < PERIOD ? size : PERIOD;
        const char *data = pattern_at(connection, connection->sent);
        EXPECT(rota_stream_write_ref(connection->stream, data, piece, NULL, NULL) >= 0);
    }
}

static void end_cleanly(struct connection *connection)
{
    connection->state = ENDING;
    EXPECT(rota_stream_resume(connection->stream) == 0);
    EXPECT(rota_stream_shutdown(connection->stream) == 0);
}

static void reset(struct connection *connection)
{
    connection->state = RESET;
    EXPECT(rota_stream_abort(connection->stream) == 0);
}

static void end_stall(rota_loop *loop, void *arg)
{
    (void)loop;
    (one_in(4) ? reset : end_cleanly)(arg);
}

static void end_hoard(rota_loop *loop, void *arg)
{
    (void)loop;
    end_cleanly(arg);
}

static void stall(rota_loop *loop, struct connection *connection, size_t size, int ms, rota_fn *end)
{
    connection->state = STALLED;
    EXPECT(rota_stream_pause(connection->stream) == 0);
    send_pattern(connection, size);
    EXPECT(rota_timer_start(loop, rota_ms(ms), end, connection, NULL) == 0);
    totals.stalls++;
}

static void tick(rota_loop *loop, void *arg)
{
    (void)arg;
    for (int i = 0, dialled = 0; i < CONNECTIONS && dialled < CONNECTS; i++) {
        if (connections[i].state == UNUSED) {
            dial(loop, &connections[i], plan->echo.text);
            dialled++;
        }
    }
    for (int i = 0; i < SPIKE_CONNECTS && spike_connects_left > 0; i++) {
        struct connection *connection = &connections[CONNECTIONS + --spike_connects_left];
        dial(loop, connection, plan->hoard.text);
        stall(loop, connection, 1 + choose(LARGEST_HOARD), HOARD_MS, end_hoard);
    }
    totals.ticks++;
    for (int i = 0; i < MESSAGES; i++) {
        struct connection *connection = &connections[choose(CONNECTIONS)];
        if (connection->state != OPEN)
            continue;
        send_pattern(connection, choose_size(LARGEST_MESSAGE));
        if (i == 0)
            end_cleanly(connection);
        else if (i == 1)
            reset(connection);
        else if (i == 2 && totals.ticks % TICKS_PER_STALL == 0)
            stall(loop, connection, STALL_BYTES, STALL_MS, end_stall);
    }
}

static void start_spike(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    spike_connects_left = SPIKE_CONNECTIONS;
}

static void finish(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    EXPECT(rota_timer_cancel(ticker) == 0);
    for (int i = 0; i < CONNECTIONS; i++) {
        if (connections[i].state == OPEN)
            end_cleanly(&connections[i]);
    }
}

void run_client(const struct plan *given)
{
    plan = given;
    for (size_t i = 0; i < PERIOD; i++)
        pattern[i] = pattern[PERIOD + i] = (char)choose(256);
    rota_loop *loop;
    EXPECT(rota_loop_new(&plan->loop, &loop) == 0);
    EXPECT(rota_timer_repeat(loop, rota_ms(TICK_MS), tick, NULL, &ticker) == 0);
    EXPECT(rota_timer_start(loop, after_percent(plan, 50), start_spike, NULL, NULL) == 0);
    EXPECT(rota_timer_start(loop, after_percent(plan, 100), finish, NULL, NULL) == 0);
    EXPECT(rota_loop_run(loop) == 0);
    rota_loop_free(loop);
    printf("%s: %" PRIu64 " MiB checked; %" PRIu64 " clean closes, %" PRIu64 " resets, %" PRIu64
           " stalls\n",
           plan->loop.backend, totals.bytes >> 20, totals.closes, totals.resets, totals.stalls);
}
