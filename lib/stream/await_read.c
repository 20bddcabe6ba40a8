/* Awaitable reads. Bytes stay in the stream until a read is complete, so one that fails or is
 * cancelled has consumed nothing, and those of one that nobody hears go back. While no read can
 * take them, the stream's input is held back. */
#include "async/promise.h"
#include "async/received_bytes.h"
#include "stream/deadline.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/offer.h"

#include <string.h>

/* Complete once `least` bytes are there, or at the delimiter; never more than `most`. */
struct read_request {
    size_t least;
    size_t most;
    const char *delimiter; /* of `least` bytes; may be NULL */
};

struct awaited_reader {
    struct stream_hook hook;
    struct stream *stream;
    struct promise *promise; /* NULL unless a read is waiting */
    struct read_request request;
    /* A copy of the latest delimiter, which is what the stream's search is for. */
    char *delimiter;
    size_t delimiter_size;
};

static struct promise *take_promise(rota_loop *loop, struct awaited_reader *reader)
{
    struct promise *promise = reader->promise;
    reader->promise = NULL;
    deadline_set_reader_idle(loop, reader->stream, true);
    return promise;
}

static void finish(rota_loop *loop, struct awaited_reader *reader, rota_value value)
{
    rota__promised_finish(loop, take_promise(loop, reader), value);
}

static bool put_back(rota_loop *loop, uint64_t id, rota_value *value)
{
    const struct stream *stream = stream_find((rota_stream){loop, id});
    if (stream && stream->offering)
        return false;
    if (rota_stream_unread((rota_stream){loop, id}, value->data, value->size) == -ENOMEM)
        rota__stream_close_now(loop, stream_find_any((rota_stream){loop, id}), -ENOMEM);
    value_destroy(value);
    return true;
}

/* Plain text must never be taken for what a filter has let through. */
static bool put_back_plain(rota_loop *loop, uint64_t id, rota_value *value)
{
    struct stream *stream = stream_find((rota_stream){loop, id});
    if (stream && stream_has_filter(stream))
        rota__stream_close_now(loop, stream, -EPROTO);
    return put_back(loop, id, value);
}

static inline struct lender lender_of(const struct stream *stream)
{
    static const struct lender_calls calls[] = {{put_back_plain}, {put_back}};
    return (struct lender){&calls[stream_has_filter(stream)], handle_id(&stream->handle)};
}

/* Only a value that has bytes has anything to free. */
static rota_value no_bytes(void)
{
    static char nothing[1];
    return (rota_value){0, {{nothing, 0}}};
}

/* How many of the bytes complete the read; 0 if it needs more, or -EMSGSIZE. */
static ALWAYS_INLINE int64_t measure(const struct read_request *request, struct offer *offer)
{
    size_t size = SMALLER(offer->size, request->most);
    if (size < request->least)
        return 0;
    if (!request->delimiter)
        return (int64_t)size;
    size_t from = SMALLER(offer->searched, size);
    const char *found =
        request->least == 1
            ? memchr(offer->data + from, *request->delimiter, size - from)
            : memmem(offer->data + from, size - from, request->delimiter, request->least);
    if (found)
        return found + request->least - offer->data;
    offer->searched = LARGER(offer->searched, size - (request->least - 1));
    return size == request->most ? -EMSGSIZE : 0;
}

static rota_value value_of_front(rota_loop *loop, struct stream *stream, const struct offer *offer,
                                 size_t size)
{
    struct kept_input *kept = stream->kept ? rota__kept_take_front(loop, stream, size) : NULL;
    if (kept)
        return rota__value_take_block(loop, kept, kept->bytes, size);
    return size == offer->size ? rota__value_take_bytes(loop, offer->data, size)
                               : rota__value_copy(loop, offer->data, size);
}

static size_t take_bytes(rota_loop *loop, struct stream_hook *hook, struct offer *offer)
{
    struct awaited_reader *reader = CONTAINER_OF(hook, struct awaited_reader, hook);
    size_t used = 0;
    if (LIKELY(reader->promise)) {
        int64_t length = measure(&reader->request, offer);
        if (length == 0)
            return 0;
        reader->stream->extras->read_arrived = offered_since(loop, reader->stream);
        rota_value value = length < 0 ? rota_result(length)
                                      : value_of_front(loop, reader->stream, offer, (size_t)length);
        used = value.size;
        reader->stream->extras->has_been_read = true;
        if (LIKELY(used))
            rota__promised_lend(loop, take_promise(loop, reader), &value,
                                lender_of(reader->stream));
        else
            finish(loop, reader, value);
    }
    if (UNLIKELY(used == 0))
        rota__stream_hold_input(loop, reader->stream, HOLD_READER, true);
    return used;
}

/* The stream stays open, so that later reads learn of the end too. */
static void take_end(rota_loop *loop, struct stream_hook *hook)
{
    struct awaited_reader *reader = CONTAINER_OF(hook, struct awaited_reader, hook);
    if (!reader->promise)
        return;
    reader->stream->extras->end_was_read = true;
    finish(loop, reader, reader->stream->kept ? rota_result(-ROTA_EEOF) : no_bytes());
}

static void free_reader(rota_loop *loop, struct awaited_reader *reader)
{
    loop_free(loop, reader->delimiter);
    loop_free(loop, reader);
}

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct awaited_reader *reader = CONTAINER_OF(hook, struct awaited_reader, hook);
    if (reader->promise)
        finish(loop, reader, rota_result(status ? status : -ECANCELED));
    free_reader(loop, reader);
}

static const struct stream_hook_calls reader_calls = {
    .data = take_bytes,
    .end = take_end,
    .closed = stream_closed,
    .pulls = true,
};

/* NULL unless the stream's input goes to awaited reads. */
static struct awaited_reader *reader_of(const struct stream *stream)
{
    struct stream_hook *hook = stream->extras ? stream->extras->reader : NULL;
    return hook && hook->calls == &reader_calls ? CONTAINER_OF(hook, struct awaited_reader, hook)
                                                : NULL;
}

static COLD int attach_reader(rota_loop *loop, struct stream *stream)
{
    struct awaited_reader *reader = loop_alloc(loop, sizeof *reader);
    if (!reader)
        return -ENOMEM;
    *reader = (struct awaited_reader){{&reader_calls}, stream};
    int error = rota__stream_add_hook(loop, stream, &reader->hook);
    if (error)
        loop_free(loop, reader);
    return error;
}

static inline bool has_delimiter(const struct awaited_reader *reader, const char *delimiter,
                                 size_t size)
{
    return size == reader->delimiter_size && *delimiter == *reader->delimiter &&
           (size == 1 || memcmp(delimiter, reader->delimiter, size) == 0);
}

/* A read that is tried again with the same delimiter goes on from where the last one got to. */
static int set_delimiter(rota_loop *loop, struct awaited_reader *reader, const char *delimiter,
                         size_t size)
{
    if (has_delimiter(reader, delimiter, size))
        return 0;
    char *copy = loop_alloc(loop, size);
    if (!copy)
        return -ENOMEM;
    loop_free(loop, reader->delimiter);
    reader->delimiter = memcpy(copy, delimiter, size);
    reader->delimiter_size = size;
    kept_forget_search(reader->stream);
    return 0;
}

static int prepare(rota_loop *loop, struct stream *stream, struct read_request request)
{
    size_t input_limit = stream->config->input_limit;
    if (request.least > input_limit)
        return -EMSGSIZE;
    if (request.least > 1 || request.delimiter)
        request.most = SMALLER(request.most, input_limit);
    int error = reader_of(stream) ? 0 : attach_reader(loop, stream);
    if (error)
        return error;
    struct awaited_reader *reader = reader_of(stream);
    if (reader->promise)
        return -EBUSY;
    if (request.delimiter) {
        if ((error = set_delimiter(loop, reader, request.delimiter, request.least)) != 0)
            return error;
        request.delimiter = reader->delimiter;
    }
    reader->request = request;
    return 0;
}

static void cancel_read(rota_loop *loop, struct promise *promise, uint64_t reader)
{
    (void)promise;
    finish(loop, (struct awaited_reader *)(uintptr_t)reader, rota_result(-ECANCELED));
}

static NEVER_INLINE rota_promise start_read(rota_stream handle, struct read_request request)
{
    static const struct promised_calls calls = {"input", cancel_read, UNHEARD_ANYHOW};
    rota_loop *loop = handle.loop;
    rota__loans_put_back(loop);
    struct stream *stream = stream_find(handle);
    if (!stream)
        return rota__rejected_quietly(loop, stale_error(loop));
    struct promise *promise;
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = prepare(loop, stream, request);
    struct awaited_reader *reader = reader_of(stream);
    if (!error) {
        reader->promise = promise;
        deadline_set_reader_idle(loop, stream, false);
        if (request.most == 0)
            finish(loop, reader, no_bytes());
        else if (stream->kept || stream->holds & HOLD_READER ||
                 stream->input_state != INPUT_FLOWING)
            rota__stream_pull(loop, stream);
    }
    return rota__promised_start(loop, promise, error, (uintptr_t)reader);
}

/* The length of the message, if that and more is waiting and taking it changes nothing else; or 0.
 */
static ALWAYS_INLINE size_t find_waiting(const rota_loop *loop, const struct stream *stream,
                                         const struct read_request *request)
{
    const struct awaited_reader *reader = reader_of(stream);
    if (!reader || reader->promise || !stream_pull_is_plain(loop, stream) ||
        (request->delimiter && !has_delimiter(reader, request->delimiter, request->least)))
        return 0;
    struct span bytes = kept_bytes(stream->kept);
    struct offer offer = {bytes.data, bytes.size, stream->kept->searched};
    int64_t length = measure(request, &offer);
    stream->kept->searched = offer.searched;
    return length > 0 && (size_t)length <= stream->config->input_limit &&
                   kept_stays_after(stream->kept, (size_t)length)
               ? (size_t)length
               : 0;
}

/* Takes a pipelined message on the spot. */
static ALWAYS_INLINE rota_promise read_message(rota_stream handle, struct read_request request)
{
    rota_loop *loop = handle.loop;
    struct promises *promises = usable_promises(loop);
    struct stream *stream = stream_find(handle);
    if (UNLIKELY(!stream || !promises || !promises->spares.first || promises->returned.first))
        return start_read(handle, request);
    size_t length = find_waiting(loop, stream, &request);
    if (!length)
        return start_read(handle, request);
    struct promise *promise = spare_take(promises, PROMISE_OWNED | PROMISE_OPERATION);
    value_copy_bytes(loop, &promise->value, kept_bytes(stream->kept).data, length);
    if (UNLIKELY(promise->value.result < 0))
        return rota__promised_start(loop, promise, -ENOMEM, 0);
    promise->lender = lender_of(stream);
    promise_settle_at_once(promise, PROMISE_LENT | PROMISE_HANDLED);
    stream->extras->read_arrived = stream->kept->arrived;
    stream_note_pull(loop, stream, length);
    return promise_handle(loop, promise);
}

rota_promise rota_stream_read(rota_stream stream, size_t limit)
{
    if (limit == 0)
        return rota__rejected(stream.loop, -EINVAL);
    return read_message(stream, (struct read_request){1, limit});
}

rota_promise rota_stream_read_exactly(rota_stream stream, size_t size)
{
    return read_message(stream, (struct read_request){size, size});
}

rota_promise rota_stream_read_until(rota_stream stream, const char *delimiter, size_t limit)
{
    size_t size = delimiter && *delimiter ? strlen(delimiter) : 1;
    if (!delimiter || limit < size)
        return rota__rejected(stream.loop, -EINVAL);
    return read_message(stream, (struct read_request){size, limit, delimiter});
}

int rota_stream_release_reader(rota_stream handle)
{
    rota__loans_put_back(handle.loop);
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    struct awaited_reader *reader = reader_of(stream);
    if (!reader)
        return 0;
    if (reader->promise)
        return -EBUSY;
    stream_repeat_end(stream);
    rota__stream_remove_hook(handle.loop, stream, &reader->hook);
    free_reader(handle.loop, reader);
    return 0;
}
