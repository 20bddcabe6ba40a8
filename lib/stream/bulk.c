#include "stream/bulk.h"

#include "os/system.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/splice.h"

enum { FULL_CREDIT = 15 };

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
    return rota__unread_size(stream->receive.fd) >= SMALLEST_SPLICE;
}

size_t rota__bulk_splice_input(rota_loop *loop, struct stream *stream)
{
    struct stream_extras *extras = stream->extras;
    if (!extras->bulk_credit || stream->kept || !stream_may_offer(stream) ||
        !has_large_input(loop, stream))
        return 0;
    size_t limit = splice_limit(loop, stream);
    if (!limit) {
        extras->bulk_credit = 1; /* the receive that follows uses it up */
        return 0;
    }
    int result = rota__splice_receive(loop, stream->receive.fd, limit);
    if (result < 0 && result != -EAGAIN)
        extras->socket_status = (int16_t)result;
    size_t size = (size_t)LARGER(result, 0);
    loop->meter.bytes_received += size;
    return size;
}

void rota__bulk_update_credit(rota_loop *loop, struct stream *stream, size_t size)
{
    struct stream_extras *extras = stream->extras;
    unsigned credit = extras->bulk_credit;
    if (size >= SMALLEST_SPLICE && (credit > 1 || splice_limit(loop, stream)))
        extras->bulk_credit = FULL_CREDIT;
    else if (credit)
        extras->bulk_credit--;
    if (!credit != !extras->bulk_credit)
        rota__stream_update_receiving(loop, stream);
}
