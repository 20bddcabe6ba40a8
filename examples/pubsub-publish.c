#include "pubsub-publish.h"

#include "pubsub-channels.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BATCH = 64,
    MAX_COPIED_BYTES = 512,     /* up to here, a copy costs less than a reference */
    MAX_TOTAL_BYTES = 256 << 20 /* rota bounds what it copies, but messages are ours to bound */
};

/* One buffer for all the subscribers of all the loops. It is freed when all have been sent it. */
struct message {
    atomic_size_t references;
    atomic_size_t receivers;
    struct word channel;
    size_t size;
    char bytes[];
};

/* Messages that came together, and visit the loops together. */
struct batch {
    rota_stream publisher;
    size_t count;
    struct message *messages[MAX_BATCH];
};

static atomic_size_t total_bytes;

/* What subscribers get is the command itself, with "message" in place of "PUBLISH". */
static struct message *new_message(const char *data, const struct command *command)
{
    size_t size = command->size;
    /* No subscriber holds a small message, so slow ones cannot keep those from being published. */
    bool has_room = size <= MAX_COPIED_BYTES || total_bytes < MAX_TOTAL_BYTES;
    struct message *message = has_room ? malloc(sizeof *message + size) : NULL;
    if (!message)
        return NULL;
    total_bytes += size;
    struct word verb = command->words[0], channel = command->words[1];
    channel.bytes = message->bytes + (channel.bytes - data);
    *message = (struct message){.references = 1, .channel = channel, .size = size};
    memcpy(message->bytes, data, size);
    memcpy(message->bytes + (verb.bytes - data), "message", verb.size);
    return message;
}

static void release_message(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)status;
    struct message *message = arg;
    if (--message->references > 0)
        return;
    total_bytes -= message->size;
    free(message);
}

/* Nobody waits for a slow subscriber. Its queue grows until a write would pass its output_limit,
 * and then rota closes it and releases all that it had borrowed. */
static bool send_message(rota_stream subscriber, struct message *message)
{
    if (message->size <= MAX_COPIED_BYTES)
        return rota_stream_write(subscriber, message->bytes, message->size) >= 0;
    int result =
        rota_stream_write_ref(subscriber, message->bytes, message->size, release_message, message);
    if (result >= 0)
        message->references++; /* soon enough, since a write never runs a callback */
    return result >= 0;
}

/* Runs on every loop at once. */
static rota_value deliver(rota_loop *loop, unsigned index, void *loop_arg, void *arg)
{
    (void)loop, (void)index, (void)loop_arg;
    const struct batch *batch = arg;
    for (size_t i = 0; i < batch->count; i++) {
        struct message *message = batch->messages[i];
        const struct channel *channel = find_channel(message->channel);
        if (!channel)
            continue;
        size_t receivers = 0;
        for (const struct subscription *each = channel->subscriptions; each; each = each->next)
            receivers += send_message(each->stream, message);
        message->receivers += receivers;
    }
    return rota_result(0);
}

static void set_publishing(rota_stream stream, bool is_publishing)
{
    struct client *client = rota_stream_get_arg(stream);
    if (!client)
        return;
    client->is_publishing = is_publishing;
    if (is_publishing)
        rota_stream_pause(stream);
    else if (client->is_dismissed)
        rota_stream_close(stream);
    else
        rota_stream_resume(stream);
}

/* The publisher may leave during the await. Its handle is then stale, which does no harm. */
static rota_value deliver_and_answer(rota_loop *loop, void *arg)
{
    struct batch batch = *(struct batch *)arg;
    set_publishing(batch.publisher, true);
    if (rota_await(rota_group_run_all(rota_group_of(loop), deliver, &batch), NULL) < 0)
        rota_stream_close(batch.publisher);
    for (size_t i = 0; i < batch.count; i++) {
        rota_stream_printf(batch.publisher, ":%zu\r\n", (size_t)batch.messages[i]->receivers);
        release_message(loop, 0, batch.messages[i]);
    }
    set_publishing(batch.publisher, false);
    return rota_result(0);
}

bool is_publish(const struct command *command)
{
    return command->count == 3 && command_is(command, "PUBLISH");
}

size_t publish(rota_stream publisher, const char *data, size_t size)
{
    struct batch batch = {publisher};
    struct command command;
    size_t taken = 0;
    while (batch.count < MAX_BATCH &&
           parse_command(data + taken, size - taken, &command) == COMPLETE &&
           is_publish(&command)) {
        struct message *message = new_message(data + taken, &command);
        if (!message)
            break;
        batch.messages[batch.count++] = message;
        taken += command.size;
    }
    /* The function starts at once, so it has copied the batch by the time that this returns. */
    if (taken && rota_async_start(publisher.loop, deliver_and_answer, &batch) == 0)
        return taken;
    for (size_t i = 0; i < batch.count; i++)
        release_message(publisher.loop, 0, batch.messages[i]);
    return 0;
}
