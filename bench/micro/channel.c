/* Numbered messages through a bounded channel, from one async function to another. */
#include "countdown.h"

#include <pthread.h>

struct end {
    rota_channel channel;
    int64_t messages; /* to send, or received so far */
};

static rota_value send_all(rota_loop *loop, void *arg)
{
    (void)loop;
    const struct end *end = arg;
    for (int64_t i = 0; i < end->messages; i++)
        MICRO_CHECK(rota_await(rota_channel_send(end->channel, rota_result(i)), NULL) >= 0);
    MICRO_CHECK(rota_channel_close(end->channel) == 0);
    return (rota_value){0};
}

static rota_value receive_all(rota_loop *loop, void *arg)
{
    (void)loop;
    struct end *end = arg;
    int64_t message;
    while ((message = rota_await(rota_channel_receive(end->channel), NULL)) == end->messages)
        end->messages++;
    MICRO_CHECK(message == -ROTA_EEOF);
    return (rota_value){0};
}

/* Frees the channel. */
static void receive_to_end(struct micro *run, rota_channel channel)
{
    struct end receiver = {channel};
    MICRO_CHECK(rota_async_start(run->loop, receive_all, &receiver) == 0);
    micro_run_to_end(run);
    MICRO_CHECK(receiver.messages == run->iterations);
    rota_channel_free(channel);
}

static void on_one_loop(struct micro *run)
{
    struct end sender = {.messages = run->iterations};
    MICRO_CHECK(rota_channel_new(run->loop, (size_t)run->arg, &sender.channel) == 0);
    micro_start(run);
    MICRO_CHECK(rota_async_start(run->loop, send_all, &sender) == 0);
    receive_to_end(run, sender.channel);
    micro_stop(run);
}

struct sending_thread {
    rota_shared_channel *shared;
    int64_t messages;
};

static void *send_from_own_loop(void *arg)
{
    struct sending_thread *thread = arg;
    struct end sender = {.messages = thread->messages};
    rota_loop *loop;
    MICRO_CHECK(rota_loop_new(NULL, &loop) == 0);
    MICRO_CHECK(rota_channel_attach(loop, thread->shared, &sender.channel) == 0);
    MICRO_CHECK(rota_async_start(loop, send_all, &sender) == 0);
    MICRO_CHECK(rota_loop_run(loop) == 0);
    rota_channel_free(sender.channel);
    rota_loop_free(loop);
    return NULL;
}

/* The time includes starting the other thread and its loop, as the rivals' does. */
static void between_loops(struct micro *run)
{
    rota_channel channel;
    struct sending_thread sender = {.messages = run->iterations};
    pthread_t thread;
    MICRO_CHECK(rota_shared_channel_new((size_t)run->arg, &sender.shared) == 0);
    MICRO_CHECK(rota_channel_attach(run->loop, sender.shared, &channel) == 0);
    micro_start(run);
    MICRO_CHECK(pthread_create(&thread, NULL, send_from_own_loop, &sender) == 0);
    receive_to_end(run, channel);
    micro_stop(run);
    MICRO_CHECK(pthread_join(thread, NULL) == 0);
    rota_shared_channel_release(sender.shared);
}

MICRO_CASE(.workload = "channel/unbuffered", .run = on_one_loop);
MICRO_CASE(.workload = "channel/buffered", .run = on_one_loop, .args = {1, 64, 1024});
MICRO_CASE(.workload = "channel/threads", .run = between_loops, .args = {1, 64, 1024},
           .every_backend = true);
