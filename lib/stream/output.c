#include "stream/output.h"

#include "backends/attempt.h"
#include "core/callback.h"
#include "stream/filter.h"
#include "stream/rate.h"

enum {
    /* One stream's share of a turn. */
    SENDS_PER_TURN = 16,
    FILE_BYTES_PER_SEND = 2 * 1024 * 1024,
};

static void on_sent(rota_loop *loop, const struct completion *completion);
static void on_writable(rota_loop *loop, const struct completion *completion);

static void mark_dirty(rota_loop *loop, struct output *output)
{
    if (output->dirty)
        return;
    struct stream_part *part = part_state(loop, &rota__stream_kind);
    output->dirty = true;
    output->next_dirty = NULL;
    *(part->first_dirty ? part->end_of_dirty : &part->first_dirty) = output;
    part->end_of_dirty = &output->next_dirty;
    handle_hold(&output->stream->handle);
    rota__part_want_flush(loop, &rota__stream_kind);
}

struct output *rota__output_prepare(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    if (!output) {
        output = stream->output = loop_alloc(loop, sizeof *output);
        if (!output)
            return NULL;
        output->wire = output->plain = output->sent = (struct segments){0};
        output->allowance = 0;
        output->stream = stream;
        output->dirty = false;
        output->send.base = (struct operation){.complete = on_sent, .type = OPERATION_SEND};
        output->writable = (struct operation){.complete = on_writable, .type = OPERATION_POLL};
    }
    mark_dirty(loop, output);
    return output;
}

void rota__output_resume(rota_loop *loop, struct stream *stream)
{
    if (stream->output && !(stream->state & STREAM_DEAD))
        mark_dirty(loop, stream->output);
}

static void free_if_unused(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    /* It also stands for a shutdown that is still to be made. */
    bool shutting = (stream->state & (STREAM_SHUTTING | STREAM_OUTPUT_DONE)) == STREAM_SHUTTING;
    /* A dead stream's holds the count of what went unsent. */
    if (output->wire.first || output->plain.first || output->sent.first || output->dirty ||
        shutting || stream->state & STREAM_DEAD || operation_is_active(&output->send.base) ||
        operation_is_active(&output->writable))
        return;
    loop_free(loop, output);
    stream->output = NULL;
}

static uint8_t descriptor_flag(const struct stream *stream)
{
    return stream->receive.flags & OPERATION_ANY_DESCRIPTOR;
}

static void wait_for_room(rota_loop *loop, struct stream *stream)
{
    struct operation *writable = &stream->output->writable;
    if (operation_is_wanted(writable))
        return;
    writable->fd = stream->receive.fd;
    writable->flags |= ROTA_WRITABLE | descriptor_flag(stream);
    int result = rota__operation_start(loop, writable, &stream->handle);
    if (result != OPERATION_STARTED) {
        rota__stream_fail(loop, stream, result);
        return;
    }
    rota__stream_await_peer(loop, stream);
    rota__stream_update_reading(loop, stream);
}

/* Takes the result of a send. Returns whether another might succeed now. */
static bool account(rota_loop *loop, struct stream *stream, int result)
{
    struct output *output = stream->output;
    if (LIKELY(result >= 0)) {
        loop->meter.bytes_sent += (size_t)result;
        size_t from_queue = SMALLER((size_t)result, output->wire.size);
        rota__segments_consume(loop, &output->wire, from_queue, &output->sent);
        if (UNLIKELY(stream->extras)) {
            stream->extras->last_unsent = SIZE_MAX;
            stream_note_traffic(loop, stream);
            if (stream->state & STREAM_METERED_OUT)
                rota__rate_spend(stream, WRITING, (size_t)result);
        }
    }
    if (UNLIKELY(output->sent.first))
        rota__handle_defer(loop, &stream->handle);
    if (UNLIKELY(result < 0 && result != -EAGAIN))
        rota__stream_fail(loop, stream, result);
    if (UNLIKELY(stream->state & STREAM_DEAD))
        return false;
    if (LIKELY(result >= 0 && (size_t)result >= output->send.attempted))
        return true;
    wait_for_room(loop, stream);
    return false;
}

static int send_spans(rota_loop *loop, struct stream *stream, const struct span *spans,
                      bool at_once)
{
    struct send_operation *send = &stream->output->send;
    send->spans = spans;
    send->base.fd = stream->receive.fd;
    send->base.flags = descriptor_flag(stream) | (at_once ? OPERATION_AT_ONCE : 0);
    return rota__operation_start(loop, &send->base, &stream->handle);
}

/* Sends from the front of the queue, whatever stands there. */
static int send_front(rota_loop *loop, struct stream *stream, bool at_once)
{
    struct output *output = stream->output;
    struct segment *front = output->wire.first;
    int fd = stream->receive.fd;
    if (UNLIKELY(!front->span.data)) {
        const struct loan *loan = loan_of(front);
        /* A short count from these need not mean that the socket is full. */
        output->send.attempted = 0;
        if (front->span.size == 0)
            return 0;
        loop->backend->system_calls++;
        if (front->kind == SEGMENT_DESCRIPTOR)
            return rota__attempt_send_fd(fd, &loan->byte, 1, loan->fd);
        size_t size = SMALLER(front->span.size, SMALLER(output->send.limit, FILE_BYTES_PER_SEND));
        int result = rota__attempt_send_file(fd, loan->fd, loan->offset, size);
        if (result != -ENOTSUP)
            return result ? result : -ROTA_EEOF;
        if ((result = rota__segments_load_file(loop, &output->wire)) != 0)
            return result;
        at_once = true;
    }
    /* A header's result is needed now, for its file to follow it closely. */
    at_once = at_once || (front->span.next && !front->span.next->data);
    return send_spans(loop, stream, &output->wire.first->span, at_once);
}

/* Everything has been sent. */
static void emptied(rota_loop *loop, struct stream *stream)
{
    rota__operation_stop(loop, &stream->output->writable, &stream->handle);
    if (LIKELY(!(stream->state & (STREAM_PRESSED | STREAM_SHUTTING))) ||
        stream->state & STREAM_HANDSHAKING)
        return;
    if (stream->state & STREAM_PRESSED)
        rota__handle_defer(loop, &stream->handle);
    if ((stream->state & (STREAM_SHUTTING | STREAM_OUTPUT_DONE)) == STREAM_SHUTTING) {
        /* If this fails the connection is broken, and reading will say how. */
        shutdown(stream->receive.fd, SHUT_WR);
        stream->state |= STREAM_OUTPUT_DONE;
        rota__stream_check_done(loop, stream);
    }
}

/* A batched send must be accounted for before another can follow it. */
static void settle_send(rota_loop *loop, struct stream *stream)
{
    struct operation *send = &stream->output->send.base;
    if (!operation_is_active(send) || stream->state & STREAM_DEAD)
        return;
    mark_dirty(loop, stream->output); /* the flush does what its completion would have */
    int result = rota__operation_start(loop, send, &stream->handle);
    if (!operation_is_active(send))
        account(loop, stream, result);
}

static bool can_send(const struct stream *stream)
{
    return !(stream->state & (STREAM_CONNECTING | STREAM_DEAD)) &&
           !operation_is_active(&stream->output->send.base);
}

static bool has_wire(rota_loop *loop, struct stream *stream)
{
    if (UNLIKELY(stream->state & STREAM_FILTERED))
        rota__stream_filter_output(loop, stream);
    return stream->output->wire.first;
}

/* False if the stream's rate limit makes it wait. */
static bool set_send_limit(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    /* A handshake has a deadline, so it runs into debt rather than wait. */
    bool metered =
        (stream->state & (STREAM_METERED_OUT | STREAM_HANDSHAKING)) == STREAM_METERED_OUT;
    output->send.limit = LIKELY(!metered) ? SIZE_MAX : rota__rate_allowance(loop, stream, WRITING);
    if (UNLIKELY(output->send.limit == 0))
        rota__operation_stop(loop, &output->writable, &stream->handle);
    return output->send.limit > 0;
}

static void pump(rota_loop *loop, struct stream *stream, bool at_once)
{
    if (!can_send(stream))
        return;
    /* A metered send must be charged before another stream asks for tokens. */
    at_once = at_once || stream->state & STREAM_METERED_OUT;
    for (int sends = 0; has_wire(loop, stream); sends++) {
        if (stream->state & STREAM_DEAD || !set_send_limit(loop, stream))
            return;
        if (sends >= SENDS_PER_TURN) {
            wait_for_room(loop, stream);
            return;
        }
        int result = send_front(loop, stream, at_once || sends > 0);
        if (result == OPERATION_STARTED || !account(loop, stream, result))
            return;
        /* A large send counts as several. */
        sends += result / (FILE_BYTES_PER_SEND / SENDS_PER_TURN);
    }
    if (!(stream->state & STREAM_DEAD))
        emptied(loop, stream);
}

static void send_unless_blocked(rota_loop *loop, struct stream *stream, bool at_once)
{
    settle_send(loop, stream);
    if (!output_is_blocked(stream))
        pump(loop, stream, at_once);
}

void rota__output_flush_all(rota_loop *loop, void *state)
{
    struct stream_part *part = state;
    /* A batch of one would only cost a turn, to collect its result. */
    bool alone = part->first_dirty && !part->first_dirty->next_dirty;
    for (struct output *output; (output = part->first_dirty) != NULL;) {
        struct stream *stream = output->stream;
        part->first_dirty = output->next_dirty;
        /* Still marked while it is pumped, so that what a filter adds does not list it again. */
        send_unless_blocked(loop, stream, alone);
        output->dirty = false;
        free_if_unused(loop, stream);
        rota__handle_release(loop, &stream->handle);
    }
}

static void on_sent(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct output, send.base)->stream;
    if (account(loop, stream, completion->result))
        pump(loop, stream, true);
    free_if_unused(loop, stream);
    operation_done(loop, completion, &stream->handle);
}

static void on_writable(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct output, writable)->stream;
    int socket_error = stream_is_socket(stream) ? completion->socket_error : 0;
    int error = completion->result < 0 ? completion->result : -socket_error;
    if (error && error != -ECANCELED)
        rota__stream_fail(loop, stream, error);
    else if (output_is_blocked(stream))
        pump(loop, stream, true);
    free_if_unused(loop, stream);
    operation_done(loop, completion, &stream->handle);
}

void rota__output_send_now(rota_loop *loop, struct stream *stream)
{
    send_unless_blocked(loop, stream, true);
}

size_t rota__output_send_with(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    struct segments *wire = &stream->output->wire;
    settle_send(loop, stream);
    if (wire->loaned || stream->state & STREAM_FILTERED)
        rota__output_send_now(loop, stream);
    if (!can_send(stream) || output_is_blocked(stream) || wire->loaned ||
        stream->state & STREAM_METERED_OUT)
        return 0;
    if (stream->state & STREAM_FILTERED)
        return rota__stream_filter_through(loop, stream, data, size);

    struct span extra = {NULL, data, size};
    stream->output->send.limit = SIZE_MAX;
    size_t before = wire->size;
    if (wire->first)
        wire->last->span.next = &extra;
    int result = send_spans(loop, stream, wire->first ? &wire->first->span : &extra, true);
    if (wire->first)
        wire->last->span.next = NULL;
    account(loop, stream, result);
    return result > 0 && (size_t)result > before ? (size_t)result - before : 0;
}

static void release_all(rota_loop *loop, struct segments *queue, int status)
{
    /* Only those here now: a callback that writes again may add more. */
    struct segments taken = *queue;
    *queue = (struct segments){0};
    for (struct segment *segment; (segment = rota__segments_pop(&taken)) != NULL;) {
        struct loan loan = segment->kind == SEGMENT_COPY ? (struct loan){0} : *loan_of(segment);
        rota__segment_free(loop, segment);
        CALL_BACK(loop, "stream release", loan.release, loop, status, loan.arg);
    }
}

void rota__output_release_sent(rota_loop *loop, struct stream *stream)
{
    release_all(loop, &stream->output->sent, 0);
    free_if_unused(loop, stream);
}

void rota__output_destroy(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    int status = stream->status ? stream->status : -ECANCELED;
    release_all(loop, &output->sent, 0);
    release_all(loop, &output->wire, status);
    release_all(loop, &output->plain, status);
    loop_free(loop, output);
    stream->output = NULL;
}
