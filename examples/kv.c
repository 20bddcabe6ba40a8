/* PING, GET, SET and DEL, for redis-cli and redis-benchmark: kv PORT */
#include "kv-table.h"
#include "serve.h"

#include <hiredis/hiredis.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_WORDS = 4096,
    MAX_DIGITS = 32,
    MAX_WORD_BYTES = 64 << 20,
    /* The reader moves its whole buffer as it goes, so it is fed a little at a time. */
    PIECE = 8192,
};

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
        const struct entry *entry = *table_find(words[1]);
        if (!entry)
            return say(client, "$-1\r\n");
        return say_text(client, (struct text){entry->bytes + entry->key_size, entry->value_size});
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
        return count == 2 ? say_text(client, words[1]) : say(client, "+PONG\r\n");
    if (is(words[0], "ECHO") && count == 2) /* with which redis-cli --pipe ends */
        return say_text(client, words[1]);
    return say(client, "-ERR unknown command, or wrong number of arguments\r\n");
}

static int refuse(rota_stream client)
{
    say(client, "-ERR Protocol error\r\n");
    rota_stream_close(client);
    return -1;
}

static int execute_array(rota_stream client, const redisReply *array)
{
    static struct text words[MAX_WORDS];
    if (array->type != REDIS_REPLY_ARRAY || array->elements > MAX_WORDS)
        return refuse(client);
    for (size_t i = 0; i < array->elements; i++) {
        if (array->element[i]->type != REDIS_REPLY_STRING)
            return refuse(client);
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

/* Goes on while arrays follow and the client keeps up. Returns how many bytes it took. */
static size_t execute_arrays(rota_stream client, redisReader *reader, const char *data, size_t size)
{
    redisReaderFeed(reader, data, size);
    int result;
    do {
        void *array = NULL;
        if (redisReaderGetReply(reader, &array) != REDIS_OK || reader->len > MAX_WORD_BYTES ||
            (!array && is_stuck_in_a_number(reader)))
            refuse(client);
        if (!array)
            return size;
        result = execute_array(client, array);
        freeReplyObject(array);
    } while (result == 0 && reader->buf[reader->pos] == '*');
    /* The rest goes back to rota, which offers it again when the client has room. */
    size_t rest = reader->len - reader->pos;
    reader->pos = reader->len;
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
        refuse(client);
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
    redisReader *reader = arg;
    size = size < PIECE ? size : PIECE;
    bool between_commands = reader->ridx < 0;
    if (between_commands && data[0] != '*')
        return execute_line(client, data, size);
    return execute_arrays(client, reader, data, size);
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

static void on_open(rota_stream client, void *arg)
{
    (void)arg;
    redisReader *reader = redisReaderCreate();
    if (!reader) {
        rota_stream_abort(client);
        return;
    }
    bounded = usual = *reader->fn;
    bounded.createArray = create_bounded_array;
    reader->fn = &bounded;
    rota_stream_set_arg(client, reader);
}

static void on_close(rota_stream client, int status, size_t unsent, void *reader)
{
    (void)client, (void)status, (void)unsent;
    if (reader)
        redisReaderFree(reader);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: kv PORT\n");
        return 2;
    }
    rota_listener_options options = {
        .stream = {.on_open = on_open, .on_data = on_data, .on_close = on_close}};
    return serve("kv", argv[1], &options, NULL);
}
