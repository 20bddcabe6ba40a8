/* What can be put between a write and its reader: pipes, rate limits and descriptors. */
#include "stream.h"

#include <unistd.h>

static char payload[65536];
static int64_t unread;

struct micro_pair micro_pair_new(rota_loop *loop, const rota_stream_options *near,
                                 const rota_stream_options *far, void *arg)
{
    struct micro_pair pair;
    int fds[2];
    MICRO_CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    MICRO_CHECK(rota_stream_adopt(loop, fds[0], near, arg, &pair.near) == 0);
    MICRO_CHECK(rota_stream_adopt(loop, fds[1], far, arg, &pair.far) == 0);
    return pair;
}

static size_t count_bytes(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    unread -= (int64_t)size;
    return size;
}

static const rota_stream_options counting = {.on_data = count_bytes};

static void read_everything(rota_loop *loop)
{
    while (unread > 0)
        MICRO_CHECK(rota_loop_step(loop, rota_forever()) == 1);
}

static void write_until_pressed(const struct micro *run, rota_stream stream, int64_t *writes)
{
    for (int pressed = 0; !pressed && *writes > 0; --*writes) {
        pressed = rota_stream_write(stream, payload, (size_t)run->arg);
        MICRO_CHECK(pressed >= 0);
        unread += run->arg;
    }
}

/* A first write sees to any handshake, and touches the buffers. */
static void time_writes(struct micro *run, rota_stream stream)
{
    write_until_pressed(run, stream, &(int64_t){1});
    read_everything(run->loop);
    micro_start(run);
    for (int64_t writes = run->iterations; writes > 0;) {
        write_until_pressed(run, stream, &writes);
        read_everything(run->loop);
    }
    micro_stop(run);
    MICRO_CHECK(unread == 0);
}

void micro_transfer(struct micro *run, rota_filter *writer, rota_filter *reader)
{
    const rota_stream_options near = {.on_data = count_bytes, .filter = writer};
    const rota_stream_options far = {.on_data = count_bytes, .filter = reader};
    time_writes(run, micro_pair_new(run->loop, &near, &far, NULL).near);
}

static void directly(struct micro *run)
{
    micro_transfer(run, NULL, NULL);
}

static void through_a_pipe(struct micro *run)
{
    struct micro_pair in = micro_pair_new(run->loop, NULL, NULL, NULL);
    struct micro_pair out = micro_pair_new(run->loop, NULL, &counting, NULL);
    MICRO_CHECK(rota_stream_pipe(in.far, out.near, NULL, NULL) == 0);
    time_writes(run, in.near);
}

/* The limit is never reached, which leaves the cost of metering. */
static void under_a_limit(struct micro *run)
{
    const uint64_t rate = UINT64_C(100) << 30;
    const rota_rate_limit_options options = {.read_rate = rate, .write_rate = rate};
    rota_rate_limit limit;
    struct micro_pair pair = micro_pair_new(run->loop, NULL, &counting, NULL);
    MICRO_CHECK(rota_rate_limit_new(run->loop, &options, &limit) == 0);
    MICRO_CHECK(rota_stream_set_rate_limit(pair.near, limit) == 0);
    MICRO_CHECK(rota_stream_set_rate_limit(pair.far, limit) == 0);
    time_writes(run, pair.near);
    MICRO_CHECK(rota_rate_limit_close(limit) == 0);
}

static size_t take_descriptor(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)size;
    MICRO_CHECK(close(rota_stream_take_fd(stream)) == 0);
    return count_bytes(stream, data, 1, arg);
}

static void pass_descriptors(struct micro *run)
{
    const rota_stream_options far = {.on_data = take_descriptor, .receive_fds = true};
    rota_stream stream = micro_pair_new(run->loop, NULL, &far, NULL).near;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        MICRO_CHECK(rota_stream_write_fd(stream, payload, 1, STDERR_FILENO) == 0);
        unread++;
        read_everything(run->loop);
    }
    micro_stop(run);
}

#define TRANSFER_CASE(...)                                                                     \
    MICRO_CASE(.workload = "stream/write", .args = {MICRO_WRITE_SIZES}, .every_backend = true, \
               __VA_ARGS__)

TRANSFER_CASE(.run = directly);
TRANSFER_CASE(.variant = "pipe", .run = through_a_pipe);
TRANSFER_CASE(.variant = "limit", .run = under_a_limit);
MICRO_CASE(.workload = "stream/descriptor", .run = pass_descriptors, .every_backend = true);
