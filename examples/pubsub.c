/* SUBSCRIBE, UNSUBSCRIBE, PUBLISH, PING, ECHO and QUIT on every core, for Redis's clients:
 *     pubsub PORT [THREADS]
 *
 * Each publisher's messages arrive in order. Those of two publishers may reach the subscribers of
 * different loops in different orders. A subscriber that falls too far behind is evicted.
 *
 * Until then, stalled subscribers can cost the others. The messages that they are owed count
 * towards one bound of 256 MiB. While that is reached, a PUBLISH of more than 512 bytes fails on
 * every channel. A stalled subscriber can also put off the exit after SIGTERM by 30 seconds.
 *
 * A command must be an array of strings, with at most 128 arguments and 1 MiB in all. Inline
 * commands, as typed into telnet, are not supported. */
#include "pubsub-channels.h"
#include "pubsub-publish.h"
#include "serve-group.h"

#include <stdio.h>
#include <stdlib.h>

static void refuse(rota_stream stream, const char *reason)
{
    rota_stream_printf(stream, "-ERR %s\r\n", reason);
}

static void send_word(rota_stream stream, struct word word)
{
    rota_stream_printf(stream, "$%zu\r\n", word.size);
    rota_stream_write(stream, word.bytes, word.size);
    rota_stream_printf(stream, "\r\n");
}

static void confirm(const struct client *client, const char *verb, struct word name, size_t count)
{
    rota_stream_printf(client->stream, "*3\r\n%s\r\n", verb);
    send_word(client->stream, name);
    rota_stream_printf(client->stream, ":%zu\r\n", count);
}

static void subscribe_to(struct client *client, const struct word *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (subscribe(client, names[i]))
            confirm(client, "$9\r\nsubscribe", names[i], client->subscription_count);
        else
            refuse(client->stream, "too many subscriptions, or too long a name");
    }
}

static void unsubscribe_from(struct client *client, const struct word *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsubscribe(client, names[i]);
        confirm(client, "$11\r\nunsubscribe", names[i], client->subscription_count);
    }
}

static void unsubscribe_from_all(struct client *client)
{
    if (!client->subscriptions)
        rota_stream_printf(client->stream, "*3\r\n$11\r\nunsubscribe\r\n$-1\r\n:0\r\n");
    while (client->subscriptions) {
        struct word name = client->subscriptions->channel->name; /* which may go with the channel */
        confirm(client, "$11\r\nunsubscribe", name, client->subscription_count - 1);
        unsubscribe(client, name);
    }
}

/* `text` is NULL if the command had none. A subscriber's reply is always an array. */
static void pong(const struct client *client, const struct word *text)
{
    if (client->subscriptions)
        rota_stream_printf(client->stream, "*2\r\n$4\r\npong\r\n");
    if (text)
        send_word(client->stream, *text);
    else
        rota_stream_printf(client->stream, client->subscriptions ? "$0\r\n\r\n" : "+PONG\r\n");
}

static void quit(rota_stream stream)
{
    rota_stream_printf(stream, "+OK\r\n");
    rota_stream_close(stream);
}

static void execute(struct client *client, const struct command *command)
{
    if (command_is(command, "SUBSCRIBE") && command->count > 1)
        subscribe_to(client, command->words + 1, command->count - 1);
    else if (command_is(command, "UNSUBSCRIBE") && command->count > 1)
        unsubscribe_from(client, command->words + 1, command->count - 1);
    else if (command_is(command, "UNSUBSCRIBE"))
        unsubscribe_from_all(client);
    else if (command_is(command, "PING") && command->count <= 2)
        pong(client, command->count == 2 ? &command->words[1] : NULL);
    else if (command_is(command, "ECHO") && command->count == 2)
        send_word(client->stream, command->words[1]);
    else if (command_is(command, "QUIT"))
        quit(client->stream);
    else
        refuse(client->stream, "unknown command, or wrong number of arguments");
}

/* rota keeps a command that is incomplete, and offers it again when more has come. */
static size_t on_data(rota_stream stream, const char *data, size_t size, void *client)
{
    if (*data == '\r' || *data == '\n') /* an empty line, such as redis-cli --pipe sends */
        return 1;
    struct command command;
    enum parsed parsed = parse_command(data, size, &command);
    if (parsed == MALFORMED) {
        refuse(stream, "Protocol error");
        rota_stream_close(stream);
    }
    if (parsed != COMPLETE)
        return 0;
    if (is_publish(&command)) {
        size_t published = publish(stream, data, size);
        if (published)
            return published;
        refuse(stream, "out of memory");
    } else {
        execute(client, &command);
    }
    return command.size;
}

static void on_open(rota_stream stream, void *arg)
{
    (void)arg;
    struct client *client = malloc(sizeof *client);
    if (!client) {
        rota_stream_abort(stream);
        return;
    }
    *client = (struct client){stream};
    rota_stream_set_arg(stream, client);
    /* A subscriber may be silent for ever, so only TCP can tell that it has vanished. */
    rota_stream_set_keepalive(stream, rota_seconds(300));
}

static void on_server_shutdown(rota_stream stream, void *arg)
{
    struct client *client = arg;
    client->is_dismissed = true;
    if (!client->is_publishing)
        rota_stream_close(stream); /* which first sends what is queued */
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent;
    struct client *client = arg;
    while (client && client->subscriptions)
        unsubscribe(client, client->subscriptions->channel->name);
    free(client);
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: pubsub PORT [THREADS]\n");
        return 2;
    }
    rota_stream_options client = {
        .on_open = on_open,
        .on_data = on_data,
        .on_server_shutdown = on_server_shutdown,
        .on_close = on_close,
        .input_limit = MAX_COMMAND_BYTES,
        .output_limit = 8 << 20,           /* a subscriber is evicted when it is this far behind, */
        .write_timeout = rota_seconds(30), /* or has taken nothing for this long */
        .linger_timeout = rota_seconds(1),
    };
    return serve_on_group((struct service){
        .name = "pubsub",
        .port = argv[1],
        .threads = argv[2],
        .group = {.loop.buffer_limit = 256 << 20},
        .listener = {.stream = client, .max_connections = 16384},
    });
}
