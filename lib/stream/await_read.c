/* Awaitable reads. Bytes stay in the stream until a read is complete, so one that fails or is
 * cancelled has consumed nothing. While no read can take them, the stream's input is held back. */
#include "async/promised.h"
#include "stream/bytes.h"
#include "stream/stream.h"

#include <string.h>

/* Complete once `least` bytes are there, or at the delimiter; never more than `most`. */
struct read {
    size_t least;
    size_t most;
    char *delimiter;
    size_t delimiter_size;
    size_t searched; /* the delimiter does not begin before this */
};

struct reader {
    struct stream_hook hook;
    struct stream *stream;
    struct promise *promise; /* NULL unless a read is waiting */
    struct read read;
    bool offered; /* until then, on_data may be running with the kept bytes in hand */
    bool ended;
};

static void finish(rota_loop *loop, struct reader *reader, rota_value value)
{
    struct promise *promise = reader->promise;
    reader->promise = NULL;
    if (reader->read.delimiter)
        loop_free(loop, reader->read.delimiter);
    rota__promised_finish(loop, promise, value);
}

/* Lets go of a read that has lost a race, and returns whether one is still waiting. */
static bool is_waiting(rota_loop *loop, struct reader *reader)
{
    if (reader->promise && UNLIKELY(!rota__promised_is_wanted(reader->promise)))
        finish(loop, reader, rota_result(0));
    return reader->promise != NULL;
}

/* Awaited reads keep the same backpressure as on_data. */
static bool is_backed_up(const struct stream *stream)
{
    return UNLIKELY(stream->state & STREAM_PRESSED) && stream->state & STREAM_ACCEPTED &&
           !stream->config->options.keep_reading;
}

static bool may_read(rota_loop *loop, struct reader *reader)
{
    const struct stream *stream = reader->stream;
    bool paused = stream->state & STREAM_PAUSED && !reader->ended;
    /* What is kept while a filter starts is the filter's input. */
    bool opening = stream->state & (STREAM_OPENING | STREAM_OPEN_DUE);
    return is_waiting(loop, reader) && !paused && !opening && !is_backed_up(stream);
}

/* How many of the bytes complete the read; 0 if it needs more, or -EMSGSIZE. */
static int64_t measure(struct read *read, const char *data, size_t size)
{
    size = SMALLER(size, read->most);
    if (size < read->least)
        return 0;
    if (!read->delimiter)
        return (int64_t)size;
    const char *found =
        memmem(data + read->searched, size - read->searched, read->delimiter, read->delimiter_size);
    if (found)
        return found + read->delimiter_size - data;
    read->searched = size - (read->delimiter_size - 1);
    return size == read->most ? -EMSGSIZE : 0;
}

/* Finishes the read if these bytes, or the lack of more, decide it. Returns how many it took. */
static size_t serve(rota_loop *loop, struct reader *reader, const char *data, size_t size)
{
    static char nothing[1];
    int64_t length = measure(&reader->read, data, size);
    if (length == 0 && reader->read.most > 0) {
        if (!reader->ended)
            return 0;
        length = size ? -ROTA_EEOF : 0;
    }
    rota_value value;
    if (length <= 0) /* only a read that took bytes has anything to free */
        value = (rota_value){length, {{length ? NULL : nothing, 0}}};
    else if ((size_t)length == size)
        value = rota__value_take_bytes(loop, data, size);
    else
        value = rota__value_copy(loop, data, (size_t)length);
    finish(loop, reader, value);
    return value.size;
}

/* Serves the read from what the stream has kept, and lets in more only if a read can take it. An
 * empty stream goes on receiving, since the next read is likely to come before the next bytes. */
static void catch_up(rota_loop *loop, struct reader *reader)
{
    struct stream *stream = reader->stream;
    if ((reader->offered || reader->read.most == 0) && may_read(loop, reader)) {
        struct span kept = stream_kept(stream);
        rota__stream_consume(loop, stream, serve(loop, reader, kept.data, kept.size));
    }
    bool hold = stream->input && (!reader->promise || is_backed_up(stream));
    rota__stream_hold_input(loop, stream, STREAM_HELD, hold);
}

static size_t on_data(rota_loop *loop, struct stream_hook *hook, const char *data, size_t size)
{
    struct reader *reader = CONTAINER_OF(hook, struct reader, hook);
    reader->offered = true;
    bool reading = may_read(loop, reader);
    size_t used = reading ? serve(loop, reader, data, size) : 0;
    if (UNLIKELY(!used) && (!reading || !reader->promise))
        rota__stream_hold_input(loop, reader->stream, STREAM_HELD, true);
    return used;
}

/* The stream stays open, so that later reads learn of the end too. */
static bool on_end(rota_loop *loop, struct stream_hook *hook)
{
    struct reader *reader = CONTAINER_OF(hook, struct reader, hook);
    reader->offered = reader->ended = true;
    catch_up(loop, reader);
    return false;
}

static void on_drained(rota_loop *loop, struct stream_hook *hook)
{
    catch_up(loop, CONTAINER_OF(hook, struct reader, hook));
}

/* A filter has taken the bytes that a waiting read had searched. */
static void on_opened(rota_loop *loop, struct stream_hook *hook)
{
    struct reader *reader = CONTAINER_OF(hook, struct reader, hook);
    reader->read.searched = 0;
    catch_up(loop, reader);
}

static void on_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct reader *reader = CONTAINER_OF(hook, struct reader, hook);
    if (is_waiting(loop, reader))
        finish(loop, reader, rota_result(status ? status : -ECANCELED));
    loop_free(loop, reader);
}

static const struct stream_hook_calls reader_calls = {
    .data = on_data,
    .end = on_end,
    .opened = on_opened,
    .drained = on_drained,
    .closed = on_closed,
};

/* NULL unless the stream's input goes to awaited reads. */
static struct reader *reader_of(const struct stream *stream)
{
    struct stream_hook *hook = stream->extras ? stream->extras->reader : NULL;
    return hook && hook->calls == &reader_calls ? CONTAINER_OF(hook, struct reader, hook) : NULL;
}

static COLD int attach_reader(rota_loop *loop, struct stream *stream)
{
    struct reader *reader = loop_alloc(loop, sizeof *reader);
    if (!reader)
        return -ENOMEM;
    *reader = (struct reader){{&reader_calls}, stream};
    int error = rota__stream_attach(loop, stream, &reader->hook);
    if (error)
        loop_free(loop, reader);
    return error;
}

static void cancel_read(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)promise;
    struct reader *reader = (struct reader *)(uintptr_t)id;
    finish(loop, reader, rota_result(-ECANCELED));
    catch_up(loop, reader);
}

static int prepare(rota_loop *loop, struct stream *stream, struct read read, const char *delimiter)
{
    size_t input_limit = stream->config->input_limit;
    if (read.least > input_limit)
        return -EMSGSIZE;
    if (read.least > 1 || delimiter)
        read.most = SMALLER(read.most, input_limit);
    int error = reader_of(stream) ? 0 : attach_reader(loop, stream);
    if (error)
        return error;
    struct reader *reader = reader_of(stream);
    if (is_waiting(loop, reader))
        return -EBUSY;
    if (delimiter) {
        if (!(read.delimiter = loop_alloc(loop, read.delimiter_size)))
            return -ENOMEM;
        memcpy(read.delimiter, delimiter, read.delimiter_size);
    }
    reader->read = read;
    return 0;
}

static inline rota_promise start_read(rota_stream handle, struct read read, const char *delimiter)
{
    rota_loop *loop = handle.loop;
    struct stream *stream = stream_find(handle);
    if (!stream)
        return rota__rejected(loop, stale_error(loop));
    struct promise *promise;
    int error = rota__promised_new(loop, &promise);
    if (!error)
        error = prepare(loop, stream, read, delimiter);
    struct reader *reader = reader_of(stream);
    if (!error) {
        reader->promise = promise;
        if (stream->input || stream->state & STREAM_HELD || reader->ended || read.most == 0)
            catch_up(loop, reader);
    }
    return rota__promised_start(loop, promise, error, cancel_read, (uintptr_t)reader);
}

rota_promise rota_stream_read(rota_stream stream, size_t limit)
{
    if (limit == 0)
        return rota__rejected(stream.loop, -EINVAL);
    return start_read(stream, (struct read){1, limit}, NULL);
}

rota_promise rota_stream_read_exactly(rota_stream stream, size_t size)
{
    return start_read(stream, (struct read){size, size}, NULL);
}

rota_promise rota_stream_read_until(rota_stream stream, const char *delimiter, size_t limit)
{
    size_t size = delimiter && *delimiter ? strlen(delimiter) : 1;
    if (!delimiter || limit < size)
        return rota__rejected(stream.loop, -EINVAL);
    return start_read(stream, (struct read){size, limit, .delimiter_size = size}, delimiter);
}

int rota_stream_release_reader(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    struct reader *reader = reader_of(stream);
    if (!reader)
        return 0;
    if (is_waiting(handle.loop, reader))
        return -EBUSY;
    stream->state &= ~STREAM_END_TOLD;
    rota__stream_detach(handle.loop, stream, &reader->hook);
    loop_free(handle.loop, reader);
    return 0;
}
