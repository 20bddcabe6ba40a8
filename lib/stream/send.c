#include "stream/send.h"

#include "backends/attempt.h"
#include "os/descriptor.h"
#include "os/system.h"
#include "stream/check.h"
#include "stream/deadline.h"
#include "stream/ending.h"
#include "stream/filtering.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/output.h"
#include "stream/splice.h"

enum {
    /* One stream's share of a turn. */
    SENDS_PER_TURN = 16,
    FILE_BYTES_PER_SEND = 2 * 1024 * 1024,
};

static void on_sent(rota_loop *loop, const struct completion *completion);
static void on_writable(rota_loop *loop, const struct completion *completion);

static uint8_t descriptor_flags(const struct stream *stream)
{
    return stream->receive.flags & (OPERATION_ANY_DESCRIPTOR | OPERATION_SHARED);
}

static void stop_waiting(rota_loop *loop, struct stream *stream)
{
    stream->output->awaits_retry = false;
    rota__operation_stop(loop, &stream->output->writable, &stream->handle);
}

/* The peer may have said why before it went, so input goes on. */
static void fail_output(rota_loop *loop, struct stream *stream, int error)
{
    struct output *output = stream->output;
    if (stream->life == LIFE_CLOSED || output->error)
        return;
    output->error = error;
    output->owes_error = true;
    output->awaits_filter = false;
    stop_waiting(loop, stream);
    rota__stream_set_output(stream, OUTPUT_FAILED);
    rota__handle_defer(loop, &stream->handle);
    if (stream->holds & HOLD_PAUSED) /* it may have yet to stop receiving */
        rota__stream_update_receiving(loop, stream);
    rota__stream_continue_ending(loop, stream);
    rota__deadlines_await_peer(loop, stream);
}

/* `polled` says that the kernel will report when there is room. */
static void wait_for_room(rota_loop *loop, struct stream *stream, bool polled)
{
    struct output *output = stream->output;
    if (polled ? operation_is_wanted(&output->writable) : output->awaits_retry)
        return;
    stop_waiting(loop, stream);
    output->awaits_retry = !polled;
    if (polled) {
        output->writable.complete = on_writable;
        output->writable.fd = stream->receive.fd;
        output->writable.flags |= ROTA_WRITABLE | descriptor_flags(stream);
        int result = rota__operation_start(loop, &output->writable, &stream->handle);
        if (result != OPERATION_STARTED)
            rota__stream_close_now(loop, stream, result);
    }
    rota__deadlines_await_peer(loop, stream);
    rota__stream_update_receiving(loop, stream);
}

static void count_sent(rota_loop *loop, struct stream *stream, size_t size)
{
    struct output *output = stream->output;
    loop->meter.bytes_sent += size;
    rota__segments_consume(loop, &output->wire, size, &output->sent);
    if (UNLIKELY(output->sent.first))
        rota__handle_defer(loop, &stream->handle);
    if (LIKELY(!stream->extras))
        return;
    if (deadlines_of(stream))
        rota__deadlines_note_sent(loop, stream);
    struct stream_throttle *throttle = stream_throttle(stream, WRITING);
    if (throttle)
        throttle->moved(throttle, size);
    output->awaits_tokens = false;
}

static bool may_send(const struct stream *stream)
{
    return stream->life != LIFE_CLOSED && !stream->output->error;
}

/* Takes the result of a send. Returns whether another might succeed now. */
static bool take_result(rota_loop *loop, struct stream *stream, int result)
{
    if (LIKELY(result >= 0))
        count_sent(loop, stream, (size_t)result);
    else if (result != -EAGAIN && result != -ETOOMANYREFS)
        fail_output(loop, stream, result);
    if (UNLIKELY(!may_send(stream)))
        return false;
    if (LIKELY(result >= 0 && (size_t)result >= stream->output->send.attempted))
        return true;
    wait_for_room(loop, stream, result != -ETOOMANYREFS);
    return false;
}

static int send_memory(rota_loop *loop, struct stream *stream, bool at_once)
{
    struct send_operation *send = &stream->output->send;
    send->spans = &stream->output->wire.first->span;
    /* A header's result is needed now, for its file to follow it closely. */
    send->at_once = at_once || (send->spans->next && !send->spans->next->data);
    send->base.complete = on_sent;
    send->base.fd = stream->receive.fd;
    send->base.flags = descriptor_flags(stream);
    return rota__operation_start(loop, &send->base, &stream->handle);
}

static int send_file(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    const struct borrowed_segment *range = as_borrowed(output->wire.first);
    int fd = stream->receive.fd;
    /* Only the descriptor's flag keeps the kernel's own transfer from waiting. */
    if (!(stream->receive.flags & OPERATION_SHARED) || !rota__descriptor_is_blocking(fd)) {
        size_t limit = SMALLER(output->send.limit, FILE_BYTES_PER_SEND);
        loop->backend->system_calls++;
        int result = rota__attempt_send_file(fd, range->fd, range->offset,
                                             SMALLER(range->segment.span.size, limit));
        if (result > 0 || result == -EAGAIN || result == -EPIPE || result == -ECONNRESET)
            return result;
    }
    /* Copying also tells a fault of the file's from one of the socket's. */
    int error = rota__segments_load_file(loop, &output->wire);
    if (!error)
        return send_memory(loop, stream, true);
    rota__stream_close_now(loop, stream, error);
    return error;
}

/* Sends from the front of the queue, whatever stands there. */
static int send_front(rota_loop *loop, struct stream *stream, bool at_once)
{
    struct segment *front = stream->output->wire.first;
    if (LIKELY(front->span.data))
        return send_memory(loop, stream, at_once);
    /* A short count from these need not mean that the socket is full. */
    stream->output->send.attempted = 0;
    if (front->span.size == 0)
        return 0;
    if (front->kind == SEGMENT_TRANSIENT)
        return rota__splice_send(loop, stream->receive.fd);
    if (front->kind == SEGMENT_FILE)
        return send_file(loop, stream);
    loop->backend->system_calls++;
    const struct borrowed_segment *passed = as_borrowed(front);
    return rota__attempt_send_fd(stream->receive.fd, &passed->byte, 1, passed->fd);
}

static void finish_sending(rota_loop *loop, struct stream *stream)
{
    struct output *output = stream->output;
    output->passed_fds = 0;
    if (UNLIKELY(output_is_blocked(stream)))
        stop_waiting(loop, stream);
    if (UNLIKELY(output->owes_drain) && !output->plain.first)
        rota__handle_defer(loop, &stream->handle);
    if (LIKELY(stream->output_state == OUTPUT_OPEN && stream_is_live(stream)))
        return;
    if (stream->output_state == (stream_has_filter(stream) ? OUTPUT_SEALED : OUTPUT_ENDING)) {
        /* If this fails the connection is broken, and reading will say how. */
        if (stream_is_socket(stream) && !stream->spares_socket)
            rota__socket_end_output(stream->receive.fd);
        rota__stream_set_output(stream, OUTPUT_ENDED);
    }
    rota__stream_continue_ending(loop, stream);
}

static bool fill_wire(rota_loop *loop, struct stream *stream)
{
    if (UNLIKELY(stream->transport == TRANSPORT_FILTERED))
        rota__filtering_fill_wire(loop, stream);
    return stream->output->wire.first && may_send(stream);
}

static void send_queued(rota_loop *loop, struct stream *stream, bool at_once)
{
    struct output *output = stream->output;
    if (stream->transport == TRANSPORT_CONNECTING || !may_send(stream) ||
        operation_is_active(&output->send.base))
        return;
    /* A throttled send must be counted before another stream asks what it may send. A handshake
     * has a deadline, so it runs into debt rather than wait. */
    struct stream_throttle *throttle = stream_throttle(stream, WRITING);
    at_once = at_once || throttle;
    if (stream->transport == TRANSPORT_HANDSHAKING)
        throttle = NULL;
    for (int sends = 0; fill_wire(loop, stream); sends++) {
        output->send.limit = LIKELY(!throttle) ? SIZE_MAX : throttle->allowance(loop, throttle);
        if (UNLIKELY(output->send.limit == 0)) {
            output->awaits_tokens = true;
            stop_waiting(loop, stream);
            return;
        }
        if (sends >= SENDS_PER_TURN) {
            wait_for_room(loop, stream, true);
            return;
        }
        int result = send_front(loop, stream, at_once || sends > 0);
        if (result == OPERATION_STARTED || !take_result(loop, stream, result))
            return;
        /* A large send counts as several. */
        sends += result / (FILE_BYTES_PER_SEND / SENDS_PER_TURN);
    }
    if (may_send(stream))
        finish_sending(loop, stream);
}

/* A batched send must be accounted for before another can follow it. */
static void collect_batched_send(rota_loop *loop, struct stream *stream)
{
    struct operation *send = &stream->output->send.base;
    if (!operation_is_active(send) || stream->life == LIFE_CLOSED)
        return;
    rota__output_schedule(loop, stream); /* the flush does what its completion would have */
    int result = rota__operation_start(loop, send, &stream->handle);
    if (!operation_is_active(send))
        take_result(loop, stream, result);
}

static void send_unless_full(rota_loop *loop, struct stream *stream, bool at_once)
{
    collect_batched_send(loop, stream);
    if (!operation_is_wanted(&stream->output->writable))
        send_queued(loop, stream, at_once);
}

void rota__stream_send_now(rota_loop *loop, struct stream *stream)
{
    if (stream->output)
        send_unless_full(loop, stream, true);
}

/* A batch of one would only cost a turn, to collect its result. */
static bool has_one_output(const struct fifo *outputs)
{
    return outputs->first && !outputs->first->next;
}

static struct output *take_output(struct fifo *outputs)
{
    return LIST_OBJECT(fifo_take_first(outputs), struct output, dirty_node);
}

static void flush_output(rota_loop *loop, struct output *output, bool at_once)
{
    struct stream *stream = output->stream;
    /* Still marked while it sends, so that what a filter adds does not list it again. */
    send_unless_full(loop, stream, at_once);
    output->dirty = false;
    rota__output_tidy(loop, stream);
    stream_check(stream);
    rota__handle_release(loop, &stream->handle);
}

void rota__streams_flush(rota_loop *loop, void *state)
{
    struct stream_part *part = state;
    while (UNLIKELY(part->sent_early.first))
        flush_output(loop, take_output(&part->sent_early), true);
    bool alone = has_one_output(&part->dirty);
    while (part->dirty.first)
        flush_output(loop, take_output(&part->dirty), alone);
}

/* It stays marked, so that what is written to it next waits for company. */
static void send_early(rota_loop *loop, struct output *output, bool at_once)
{
    fifo_append(&stream_part_of(loop)->sent_early, &output->dirty_node);
    send_unless_full(loop, output->stream, at_once);
}

void rota__streams_flush_early(rota_loop *loop, void *state, bool all)
{
    struct stream_part *part = state;
    struct fifo again = all ? fifo_take_all(&part->sent_early) : (struct fifo){0};
    for (struct output *output; (output = take_output(&again)) != NULL;) {
        bool has_more = output_queued(output->stream) > 0;
        loop->pace.held_sends += has_more;
        (has_more ? send_early : flush_output)(loop, output, true);
    }
    bool alone = has_one_output(&part->dirty);
    while (part->dirty.first) {
        loop->pace.held_sends += all;
        send_early(loop, take_output(&part->dirty), alone);
    }
}

static void on_sent(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct output, send.base)->stream;
    if (take_result(loop, stream, completion->result))
        send_queued(loop, stream, true);
    rota__output_tidy(loop, stream);
    stream_check(stream);
    operation_done(loop, completion, &stream->handle);
}

static void on_writable(rota_loop *loop, const struct completion *completion)
{
    struct stream *stream = CONTAINER_OF(completion->operation, struct output, writable)->stream;
    bool is_wanted = operation_is_wanted(completion->operation);
    if (UNLIKELY(is_wanted && completion->result > 0 && completion->result & ROTA_HANGUP))
        rota__discard_reports(stream->receive.fd);
    if (completion->result < 0 && completion->result != -ECANCELED)
        rota__stream_close_now(loop, stream, completion->result);
    else if (is_wanted && completion->socket_error && stream_is_socket(stream))
        fail_output(loop, stream, -completion->socket_error);
    else if (is_wanted)
        send_queued(loop, stream, true);
    rota__output_tidy(loop, stream);
    stream_check(stream);
    operation_done(loop, completion, &stream->handle);
}
