/* A connection to a loop group, from connect to reset, by each way of sharing a port. */
#include "micro.h"

enum { CONNECTIONS = 2000 };

struct caller {
    rota_address_text address;
    int64_t uncalled;
    int64_t answered;
};

static void greet(rota_stream stream, void *arg)
{
    (void)arg;
    MICRO_CHECK(rota_stream_write(stream, "!", 1) == 0);
}

static size_t ignore(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream;
    (void)data;
    (void)arg;
    return size;
}

static void call(rota_loop *loop, struct caller *caller);

static size_t hang_up(rota_stream stream, const char *data, size_t size, void *arg)
{
    struct caller *caller = arg;
    caller->answered += data[0] == '!';
    rota_stream_abort(stream);
    call(stream.loop, caller);
    return size;
}

static void call(rota_loop *loop, struct caller *caller)
{
    static const rota_stream_options options = {.on_data = hang_up};
    if (caller->uncalled-- > 0)
        MICRO_CHECK(rota_connect(loop, caller->address.text, &options, caller, NULL) == 0);
}

static void connections(struct micro *run, bool hand_off)
{
    const rota_group_options options = {.loops = 2, .hand_off = hand_off};
    const rota_listener_options port = {.stream = {.on_open = greet, .on_data = ignore}};
    struct caller caller = {.uncalled = run->iterations};
    rota_group group;
    rota_address bound;
    MICRO_CHECK(rota_group_start(run->loop, &options, NULL, &group) == 0);
    MICRO_CHECK(rota_group_listen(group, "127.0.0.1:0", &port, &bound) == 0);
    rota_group_unref(group);
    caller.address = rota_address_format(&bound);
    micro_start(run);
    for (int64_t i = 0; i < run->arg; i++)
        call(run->loop, &caller);
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    MICRO_CHECK(caller.answered == run->iterations);
}

static void spread_by_kernel(struct micro *run)
{
    connections(run, false);
}

static void handed_off(struct micro *run)
{
    connections(run, true);
}

MICRO_CASE(.workload = "group/connection", .run = spread_by_kernel, .args = {16},
           .iterations = CONNECTIONS, .every_backend = true);
MICRO_CASE(.workload = "group/connection", .variant = "hand-off", .run = handed_off, .args = {16},
           .iterations = CONNECTIONS, .every_backend = true);
