#include "stream/bulk.h"

#include "backends/attempt.h"
#include "os/system.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/splice.h"

enum { FULL_CREDIT = 15 };

/* Messages between these sizes get a block that is as large as the one before them needed. */
enum { SMALLEST_MESSAGE_SHIFT = 17, LARGEST_MESSAGE_SHIFT = 24 };

/* How much could be spliced now; 0 if nothing. */
static size_t splice_limit(rota_loop *loop, struct stream *stream)
{
    struct stream_hook *reader = stream_reader(stream);
    if (!reader || !reader->calls->splice_limit || !stream_is_live(stream) ||
        !rota__stream_can_splice(stream, READING))
        return 0;
    size_t limit = reader->calls->splice_limit(loop, reader);
    return limit && rota__splice_is_ready(loop) ? limit : 0;
}

/* After one large input, the next is taken to be large without asking. */
static bool has_large_input(rota_loop *loop, const struct stream *stream)
{
    if (stream->extras->bulk_credit == FULL_CREDIT)
        return true;
    loop->backend->system_calls++;
    return rota__unread_size(stream->receive.fd) >= SMALLEST_BULK;
}

/* The receive that follows a failure finds only an end, so the reason is stored. */
static size_t size_taken(rota_loop *loop, struct stream *stream, int result)
{
    if (result < 0 && result != -EAGAIN)
        stream->extras->socket_status = (int16_t)result;
    size_t size = (size_t)LARGER(result, 0);
    loop->meter.bytes_received += size;
    return size;
}

static size_t splice_input(rota_loop *loop, struct stream *stream)
{
    if (stream->kept || !has_large_input(loop, stream))
        return 0;
    size_t limit = splice_limit(loop, stream);
    if (!limit) {
        stream->extras->bulk_credit = 1; /* the receive that follows uses it up */
        return 0;
    }
    return size_taken(loop, stream, rota__splice_receive(loop, stream->receive.fd, limit));
}

static bool can_gather(const struct stream *stream)
{
    return stream->transport == TRANSPORT_PLAIN && stream_may_offer(stream) &&
           !(stream->receive.flags & (OPERATION_ANY_DESCRIPTOR | OPERATION_PASSES_FDS)) &&
           !stream_throttle(stream, READING);
}

/* The next message is taken to be as large as the one that is being kept. */
static void note_message_size(struct stream *stream)
{
    size_t size = kept_bytes(stream->kept).size;
    unsigned shift = SMALLEST_MESSAGE_SHIFT;
    while (shift < LARGEST_MESSAGE_SHIFT && size > (size_t)1 << shift)
        shift++;
    stream->extras->message_shift = shift & 0x1f;
}

static size_t gather_input(rota_loop *loop, struct stream *stream)
{
    if (!can_gather(stream))
        return 0;
    struct iovec room = rota__kept_lend_room(loop, stream, 1U << stream->extras->message_shift);
    if (!room.iov_base)
        return 0;
    loop->backend->system_calls++;
    int result = rota__attempt_receive_bytes(stream->receive.fd, room.iov_base,
                                             SMALLER(room.iov_len, MAX_BYTES_PER_RECEIVE));
    size_t size = size_taken(loop, stream, result);
    rota__kept_return_room(loop, stream, size);
    if (kept_bytes(stream->kept).size >= SMALLEST_BULK)
        note_message_size(stream);
    return size;
}

size_t rota__bulk_take_input(rota_loop *loop, struct stream *stream)
{
    if (!stream->extras->bulk_credit || !stream_may_offer(stream))
        return 0;
    return stream->extras->message_shift ? gather_input(loop, stream) : splice_input(loop, stream);
}

/* Returns whether large input is to be taken in bulk from now on. */
static bool begin_bulk(rota_loop *loop, struct stream *stream)
{
    bool has_refused_much =
        kept_bytes(stream->kept).size >= 2 * (size_t)SMALLEST_BULK && !(stream->due & DUE_OFFER);
    if (!has_refused_much || !can_gather(stream) || !rota__stream_extras(loop, stream))
        return splice_limit(loop, stream) > 0;
    note_message_size(stream);
    return true;
}

void rota__bulk_update_credit(rota_loop *loop, struct stream *stream, size_t size)
{
    unsigned credit = stream->extras ? stream->extras->bulk_credit : 0;
    if (size >= SMALLEST_BULK && (credit > 1 || begin_bulk(loop, stream)))
        stream->extras->bulk_credit = FULL_CREDIT;
    else if (credit == 0)
        return;
    else if (--stream->extras->bulk_credit == 0)
        bulk_forget(stream);
    if (!credit != !stream->extras->bulk_credit)
        rota__stream_update_receiving(loop, stream);
}
