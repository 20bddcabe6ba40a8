/* PING, GET, SET and DEL, for redis-cli and redis-benchmark: kv PORT
 *
 * rota bounds the bytes that it holds for a client. What the program takes over from rota, here
 * into hiredis's reader and the store, the program must bound itself. */
#include "kv-table.h"
#include "serve.h"

#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_CLIENTS = 1024,
    MAX_WORDS = 1024,
    MAX_DIGITS = 32,
    MAX_COMMAND_BYTES = 32 << 20,
    MAX_UNFINISHED_BYTES = 64 << 20, /* of all the clients' large commands together */
    MAX_COPIED_BYTES = 16 << 10,     /* into one reply */
    /* The reader moves its whole buffer as it goes, so it is fed a little at a time. */
    PIECE = 8192,
};

struct parser {
    redisReader *reader;  /* NULL until an array comes */
    size_t command_bytes; /* fed to it for a command that is unfinished */
};

static size_t unfinished_bytes; /* the sum of every parser's command_bytes */

static int say(rota_stream client, const char *text)
{
    return rota_stream_write(client, text, strlen(text));
}

static int say_text(rota_stream client, struct text text)
{
    rota_stream_printf(client, "$%zu\r\n", text.size);
    rota_stream_write(client, text.bytes, text.size);
    return say(client, "\r\n");
}

static void release_entry(rota_loop *loop, int status, void *entry)
{
    (void)loop, (void)status;
    entry_release(entry);
}

/* A large value is lent rather than copied, so any number of slow readers share it. */
static int say_value(rota_stream client, struct entry *entry)
{
    struct text value = entry_value(entry);
    if (value.size <= MAX_COPIED_BYTES)
        return say_text(client, value);
    rota_stream_printf(client, "$%zu\r\n", value.size);
    entry_hold(entry);
    if (rota_stream_write_ref(client, value.bytes, value.size, release_entry, entry) < 0)
        entry_release(entry);
    return say(client, "\r\n");
}

static int echo(rota_stream client, struct text text)
{
    return text.size <= MAX_COPIED_BYTES ? say_text(client, text)
                                         : say(client, "-ERR message too long\r\n");
}

static bool is(struct text word, const char *name)
{
    return word.size == strlen(name) && strncasecmp(word.bytes, name, word.size) == 0;
}

/* Like a write, returns 0 while the client can take more. */
static int execute(rota_stream client, const struct text *words, size_t count)
{
    if (count == 0)
        return 0;
    if (is(words[0], "GET") && count == 2) {
        struct entry *entry = table_get(words[1]);
        return entry ? say_value(client, entry) : say(client, "$-1\r\n");
    }
    if (is(words[0], "SET") && count == 3)
        return say(client, table_set(words[1], words[2]) ? "+OK\r\n" : "-ERR out of memory\r\n");
    if (is(words[0], "DEL") && count >= 2) {
        size_t deleted = 0;
        for (size_t i = 1; i < count; i++)
            deleted += table_delete(words[i]);
        return rota_stream_printf(client, ":%zu\r\n", deleted);
    }
    if (is(words[0], "PING") && count <= 2)
        return count == 2 ? echo(client, words[1]) : say(client, "+PONG\r\n");
    if (is(words[0], "ECHO") && count == 2) /* with which redis-cli --pipe ends */
        return echo(client, words[1]);
    return say(client, "-ERR unknown command, or wrong number of arguments\r\n");
}

static int refuse(rota_stream client, const char *reason)
{
    rota_stream_printf(client, "-ERR %s\r\n", reason);
    rota_stream_close(client);
    return -1;
}

static int execute_array(rota_stream client, const redisReply *array)
{
    static struct text words[MAX_WORDS];
    if (array->type != REDIS_REPLY_ARRAY || array->elements > MAX_WORDS)
        return refuse(client, "Protocol error");
    for (size_t i = 0; i < array->elements; i++) {
        if (array->element[i]->type != REDIS_REPLY_STRING)
            return refuse(client, "Protocol error");
        words[i] = (struct text){array->element[i]->str, array->element[i]->len};
    }
    return execute(client, words, array->elements);
}

/* The reader would search the whole of an endless count or length again at every feed. */
static bool is_stuck_in_a_number(const redisReader *reader)
{
    if (reader->len - reader->pos <= MAX_DIGITS)
        return false;
    const char *end = memchr(reader->buf + reader->pos, '\r', MAX_DIGITS);
    return !end || end[1] != '\n';
}

#if HIREDIS_MAJOR >= 1
typedef size_t element_count;
#else
typedef int element_count;
#endif

static redisReplyObjectFunctions usual, bounded;

/* The reader trusts its peer, and would allocate for whatever count a client claimed. */
static void *create_bounded_array(const redisReadTask *task, element_count count)
{
    return count > MAX_WORDS || task->parent ? NULL : usual.createArray(task, count);
}

static redisReader *new_reader(void)
{
    redisReader *reader = redisReaderCreate();
    if (reader) {
        bounded = usual = *reader->fn;
        bounded.createArray = create_bounded_array;
        reader->fn = &bounded;
    }
    return reader;
}

static void set_command_bytes(struct parser *parser, size_t size)
{
    unfinished_bytes += size - parser->command_bytes;
    parser->command_bytes = size;
}

static void drop_reader(struct parser *parser)
{
    if (parser->reader)
        redisReaderFree(parser->reader);
    parser->reader = NULL;
    set_command_bytes(parser, 0);
}

/* A small command always has room, so no client can lock the others out. */
static bool is_large(const struct parser *parser)
{
    return parser->command_bytes > 2 * (size_t)PIECE;
}

/* Counts `size` more bytes of a command that has yet to end, and refuses one that will not fit. */
static void await_rest(rota_stream client, struct parser *parser, size_t size)
{
    set_command_bytes(parser, parser->command_bytes + size);
    if (parser->reader->err || is_stuck_in_a_number(parser->reader))
        refuse(client, "Protocol error");
    else if (parser->command_bytes > MAX_COMMAND_BYTES)
        refuse(client, "command too long");
    else if (is_large(parser) && unfinished_bytes > MAX_UNFINISHED_BYTES)
        refuse(client, "too many large commands at once");
    else
        return;
    drop_reader(parser);
}

/* Goes on while arrays follow and the client keeps up. Returns how many bytes it took. */
static size_t execute_arrays(rota_stream client, struct parser *parser, const char *data,
                             size_t size)
{
    redisReader *reader = parser->reader;
    bool was_large = is_large(parser);
    redisReaderFeed(reader, data, size);
    int result;
    do {
        void *array = NULL;
        if (redisReaderGetReply(reader, &array) != REDIS_OK || !array) {
            await_rest(client, parser, size);
            return size;
        }
        set_command_bytes(parser, 0);
        result = execute_array(client, array);
        freeReplyObject(array);
    } while (result == 0 && !was_large && reader->buf[reader->pos] == '*');
    /* The rest goes back to rota, which offers it again when the client has room. */
    size_t rest = reader->len - reader->pos;
    reader->pos = reader->len;
    if (was_large) /* the reader would keep its grown buffer */
        drop_reader(parser);
    return size - rest;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

/* A command may also be a line of words, as a person would type it, but with no quoting. */
static size_t execute_line(rota_stream client, const char *data, size_t size)
{
    static struct text words[PIECE / 2];
    const char *end = memchr(data, '\n', size);
    if (!end && size == PIECE)
        refuse(client, "Protocol error");
    size_t count = 0;
    for (const char *next = data; end && (next += strspn(next, " \t\r")) < end;) {
        words[count] = (struct text){next, 1};
        while (!is_blank(next[words[count].size]))
            words[count].size++;
        next += words[count++].size;
    }
    execute(client, words, count);
    return end ? (size_t)(end + 1 - data) : 0;
}

static size_t on_data(rota_stream client, const char *data, size_t size, void *arg)
{
    struct parser *parser = arg;
    size = size < PIECE ? size : PIECE;
    if (!parser->command_bytes && data[0] != '*')
        return execute_line(client, data, size);
    if (!parser->reader && !(parser->reader = new_reader())) {
        rota_stream_abort(client);
        return size;
    }
    return execute_arrays(client, parser, data, size);
}

static void on_open(rota_stream client, void *arg)
{
    (void)arg;
    struct parser *parser = calloc(1, sizeof *parser);
    if (parser)
        rota_stream_set_arg(client, parser);
    else
        rota_stream_abort(client);
}

static void on_close(rota_stream client, int status, size_t unsent, void *parser)
{
    (void)client, (void)status, (void)unsent;
    if (parser)
        drop_reader(parser);
    free(parser);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: kv PORT\n");
        return 2;
    }
    if (!table_open()) {
        fprintf(stderr, "kv: cannot read /dev/urandom\n");
        return 1;
    }
    rota_listener_options options = {
        .stream = {.on_open = on_open,
                   .on_data = on_data,
                   .on_close = on_close,
                   .high_water = 64 << 10,
                   .idle_timeout = rota_seconds(600)},
        .max_connections = MAX_CLIENTS,
    };
    return serve("kv", argv[1], &options, NULL);
}
