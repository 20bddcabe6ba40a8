/* Piping one stream into another. */
#include "core/callback.h"
#include "core/timer.h"
#include "os/system.h"
#include "stream/deadline.h"
#include "stream/ending.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/output.h"
#include "stream/splice.h"
#include "stream/write.h"

/* What the sink's socket does not take is held in memory. So a splice is no larger than a receive,
 * unless that socket has room for it. The largest is one stream's share of a turn. */
enum { USUAL_SPLICE = 256 * 1024, LARGEST_SPLICE = 1024 * 1024 };

struct pipe {
    struct stream_hook reading;
    struct stream_hook writing;
    struct stream *source; /* each is NULL once it has let go of its hook */
    struct stream *sink;
    rota_status_fn *done;
    void *arg;
    size_t recent_size; /* of the largest input, fading with each one since */
    /* For a pipe that awaits this one's answer: what has changed since it last looked. */
    bool has_moved;
    size_t was_queued;
    int sink_status; /* once the sink has closed with an error, and the pipe only discards */
    int64_t
        stalled; /* the loop's count when the wait began; NEVER once that has been allowed for */
    rota_timer patience; /* while it awaits an answer */
};

static const struct stream_hook_calls reading_calls, writing_calls;

static void finish(rota_loop *loop, struct pipe *pipe, int status)
{
    struct pipe ended = *pipe;
    if (pipe->source)
        rota__stream_remove_hook(loop, pipe->source, &pipe->reading);
    if (pipe->sink)
        rota__stream_remove_hook(loop, pipe->sink, &pipe->writing);
    rota_timer_cancel(pipe->patience);
    loop_free(loop, pipe);
    if (ended.done) {
        callback_begin(loop, "pipe", (any_fn *)ended.done);
        ended.done(loop, status, ended.arg);
        callback_end(loop);
    }
}

static int sink_error(const struct pipe *pipe)
{
    return pipe->sink ? output_error(pipe->sink) : pipe->sink_status;
}

static size_t forward(rota_loop *loop, struct stream_hook *hook, struct offer *offer)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    if (sink_error(pipe))
        return offer->size; /* see awaits_answer() */
    pipe->has_moved = true;
    pipe->recent_size = LARGER(offer->size, pipe->recent_size - pipe->recent_size / 8);
    int result = offer->data ? rota__stream_write(loop, pipe->sink, offer->data, offer->size)
                             : rota__stream_write_spliced(loop, pipe->sink, offer->size);
    if (result != 0)
        rota__stream_hold_input(loop, pipe->source, HOLD_READER, true);
    /* A sink that has closed will say so itself. One that was only shut down would not. */
    if (result < 0 && stream_is_live(pipe->sink))
        rota__stream_abort_after_output(loop, pipe->source, result);
    return result < 0 ? 0 : offer->size;
}

static size_t splice_limit(rota_loop *loop, struct stream_hook *hook)
{
    const struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    const struct stream *sink = pipe->sink;
    if (!sink || !stream_takes_writes(sink) || !rota__stream_can_splice(sink, WRITING))
        return 0;
    if (pipe->recent_size < USUAL_SPLICE || output_queued(sink) > 0)
        return USUAL_SPLICE;
    loop->backend->system_calls++;
    size_t room = rota__socket_room(sink->receive.fd);
    return SMALLER(LARGER(room, USUAL_SPLICE), LARGEST_SPLICE);
}

static void sink_drained(rota_loop *loop, struct stream_hook *hook)
{
    const struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    rota__stream_hold_input(loop, pipe->source, HOLD_READER, false);
}

static struct pipe *pipe_into(const struct stream *stream)
{
    struct stream_hook *hook = rota__stream_find_hook(stream, &writing_calls);
    return hook ? CONTAINER_OF(hook, struct pipe, writing) : NULL;
}

static void wait_for_answer(rota_loop *loop, struct pipe *pipe, int64_t stalled)
{
    pipe->stalled = stalled;
    rota__alarm_set(pipe->patience, time_after(loop_now(loop), linger_timeout(pipe->source)));
}

/* Whether it is moving, or is waiting for something that has a deadline or a pace of its own. */
static bool is_under_way(const struct pipe *answer)
{
    const struct stream *sink = answer->sink;
    return answer->has_moved || output_queued(sink) != answer->was_queued ||
           answer->source->holds & (RECEIVING_HOLDS | HOLD_ROTATION) ||
           (output_queued(sink) > 0 && (stream_is_socket(sink) || sink->output->awaits_tokens));
}

static void note_progress(struct pipe *answer)
{
    answer->has_moved = false;
    answer->was_queued = output_queued(answer->sink);
}

static void check_on_answer(rota_loop *loop, void *arg)
{
    struct pipe *pipe = arg;
    struct pipe *answer = pipe_into(pipe->source);
    int64_t stalled = meter_stalled_now(&loop->meter);
    if (answer && is_under_way(answer)) {
        note_progress(answer);
        wait_for_answer(loop, pipe, stalled);
        return;
    }
    /* The answer may have come while the loop was not looking. */
    if (answer && loop->clock == ROTA_CLOCK_REAL && stalled > pipe->stalled) {
        wait_for_answer(loop, pipe, NEVER);
        return;
    }
    rota__stream_abort_after_output(loop, pipe->source, -ECONNABORTED);
    if (!pipe->sink) {
        finish(loop, pipe, pipe->sink_status);
        after_callback(loop);
    }
}

/* Whoever refused the source's input may have said why. While another pipe is bringing the source
 * what may be that answer, the source stays open for it, and its input is discarded. */
static bool awaits_answer(rota_loop *loop, struct pipe *pipe)
{
    struct pipe *answer = pipe_into(pipe->source);
    if (!answer)
        return false;
    if (pipe->patience.loop)
        return true;
    if (rota__alarm_new(loop, check_on_answer, pipe, &pipe->patience) != 0)
        return false;
    note_progress(answer);
    wait_for_answer(loop, pipe, loop->meter.stalled);
    rota__stream_hold_input(loop, pipe->source, HOLD_READER, false);
    return true;
}

/* For a stream that a pipe has just stopped feeding. */
static void stop_awaiting_answer(rota_loop *loop, struct stream *stream)
{
    struct stream_hook *hook = rota__stream_find_hook(stream, &reading_calls);
    struct pipe *pipe = hook ? CONTAINER_OF(hook, struct pipe, reading) : NULL;
    if (!pipe || pipe->sink)
        return;
    rota__stream_abort_after_output(loop, stream, -ECONNABORTED);
    finish(loop, pipe, pipe->sink_status);
}

static void sink_failed(rota_loop *loop, struct stream_hook *hook)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    if (!awaits_answer(loop, pipe))
        rota__stream_abort_after_output(loop, pipe->source, -ECONNABORTED);
}

/* `status` is 0 if the source's input was whole. A reset, after all that did arrive, tells the
 * sink's peer not to take a part for the whole. */
static void pass_end_on(rota_loop *loop, struct pipe *pipe, int status)
{
    struct stream *sink = pipe->sink;
    int error = sink_error(pipe);
    /* The connection of a sink that is being detached is handed over as it is. */
    if (sink && !status && sink->life != LIFE_DETACHING) {
        sink->extras->output_is_partial = sink->life == LIFE_CLOSED;
        /* Standard output is like a pipe: its reader sees the end when the last copy closes. */
        rota__stream_end_output(
            loop, sink, !stream_has_consumer(sink) && rota__stream_is_standard_socket(sink));
    } else if (status && !error) {
        rota__stream_abort_after_output(loop, sink, -ECONNABORTED);
    }
    finish(loop, pipe, error ? error : status);
    if (sink)
        stop_awaiting_answer(loop, sink);
}

static void source_ended(rota_loop *loop, struct stream_hook *hook)
{
    pass_end_on(loop, CONTAINER_OF(hook, struct pipe, reading), 0);
}

static void source_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, reading);
    pipe->source = NULL;
    pass_end_on(loop, pipe, status);
}

static void sink_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct pipe *pipe = CONTAINER_OF(hook, struct pipe, writing);
    pipe->sink = NULL;
    pipe->sink_status = status;
    if (status && pipe->source->life != LIFE_CLOSED && awaits_answer(loop, pipe))
        return;
    if (status)
        rota__stream_abort_after_output(loop, pipe->source, -ECONNABORTED);
    else
        rota__stream_close(loop, pipe->source);
    finish(loop, pipe, status ? status : -EPIPE);
}

static const struct stream_hook_calls reading_calls = {
    .data = forward,
    .end = source_ended,
    .ignores_backpressure = true,
    .splice_limit = splice_limit,
    .closed = source_closed,
};

static const struct stream_hook_calls writing_calls = {
    .drained = sink_drained,
    .output_failed = sink_failed,
    .closed = sink_closed,
};

int rota_stream_pipe(rota_stream source, rota_stream sink, rota_status_fn *done, void *arg)
{
    rota_loop *loop = source.loop;
    struct pipe model = {
        {&reading_calls}, {&writing_calls}, stream_find(source), stream_find(sink), done, arg};
    if (!model.source || !model.sink)
        return stale_error(loop);
    if (sink.loop != loop)
        return -EXDEV;
    if (!stream_takes_writes(model.sink))
        return -EPIPE;
    if (pipe_into(model.sink))
        return -EBUSY;
    struct pipe *pipe = loop_alloc(loop, sizeof *pipe);
    if (!pipe)
        return -ENOMEM;
    *pipe = model;
    int error = rota__stream_add_hook(loop, pipe->sink, &pipe->writing);
    if (!error && (error = rota__stream_add_hook(loop, pipe->source, &pipe->reading)) != 0)
        rota__stream_remove_hook(loop, pipe->sink, &pipe->writing);
    if (error)
        loop_free(loop, pipe);
    else
        model.sink->extras->output_is_partial = true;
    return error;
}
