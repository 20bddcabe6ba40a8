/* A stream's deadlines. Traffic only moves a timestamp; the stream's one alarm rings at the
 * earliest moment that a deadline could pass, and is set again if none has. */
#include "core/timer.h"
#include "os/system.h"
#include "stream/output.h"

#include <poll.h>

/* A slow peer's progress shows only in the kernel's count, which is read this often per timeout. */
enum { LOOKS_PER_TIMEOUT = 8 };

static bool is_lingering(const struct stream *stream)
{
    return stream->state & STREAM_CLOSING && stream->state & STREAM_OUTPUT_DONE;
}

/* How long the peer may take to make progress; NEVER if nothing waits on it. */
static int64_t patience(const struct stream *stream)
{
    if (is_lingering(stream))
        return stream->config->linger_timeout.ns;
    return output_is_blocked(stream) ? stream->config->write_timeout.ns : NEVER;
}

static int64_t deadline(const struct stream *stream)
{
    const struct stream_extras *extras = stream->extras;
    if (stream->state & STREAM_OPENING)
        return extras->open_deadline;
    if (is_lingering(stream) || output_is_blocked(stream))
        return time_after(extras->last_progress, patience(stream));
    return time_after(extras->last_traffic, stream->config->idle_timeout.ns);
}

static void set_alarm(rota_loop *loop, const struct stream *stream)
{
    int64_t next = deadline(stream);
    int64_t wait = SMALLER(patience(stream), stream->config->idle_timeout.ns);
    if (wait != NEVER && (is_lingering(stream) || output_is_blocked(stream)))
        next = SMALLER(next, time_after(loop_now(loop), wait / LOOKS_PER_TIMEOUT + 1));
    rota__alarm_set(stream->extras->alarm, next);
}

static void look_for_progress(rota_loop *loop, struct stream *stream)
{
    struct stream_extras *extras = stream->extras;
    bool held_back =
        !operation_is_wanted(&stream->receive) &&
        stream->state & (STREAM_PAUSED | STREAM_HELD | STREAM_PRESSED | STREAM_THROTTLED);
    if (held_back || output_queued(stream) > 0)
        extras->last_traffic = loop_now(loop);
    if (patience(stream) == NEVER)
        return;
    size_t unsent = rota__socket_unsent(stream->receive.fd);
    bool all_taken_already = is_lingering(stream) && unsent == 0 && extras->last_unsent == SIZE_MAX;
    if (unsent != extras->last_unsent && !all_taken_already)
        extras->last_progress = loop_now(loop);
    extras->last_unsent = unsent;
}

/* A poll's batch is bounded, so under load the stream's news may still be with the kernel. */
static bool has_news(const struct stream *stream)
{
    bool connecting = stream->state & STREAM_CONNECTING;
    if (is_lingering(stream) || output_is_blocked(stream) ||
        !(connecting || operation_is_wanted(&stream->receive)))
        return false;
    struct pollfd entry = {stream->receive.fd, connecting ? POLLOUT : POLLIN, 0};
    return poll(&entry, 1, 0) > 0;
}

/* Runs after a poll, so that a loop that was blocked does not blame its peers. */
static void judge(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    if (!(stream->state & STREAM_DEAD)) {
        look_for_progress(loop, stream);
        bool delivered = is_lingering(stream) && stream->extras->last_unsent == 0;
        if (deadline(stream) > loop_now(loop) || has_news(stream))
            set_alarm(loop, stream);
        else
            rota__stream_fail(loop, stream, delivered ? stream->status : -ETIMEDOUT);
    }
    rota__handle_release(loop, &stream->handle);
}

static void ring(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    look_for_progress(loop, stream);
    if (deadline(stream) > loop_now(loop))
        set_alarm(loop, stream);
    else if (rota_immediate_start(loop, judge, stream, NULL) == 0)
        handle_hold(&stream->handle);
    else
        rota__alarm_set(stream->extras->alarm, loop_now(loop) + MILLISECOND);
}

static bool has_alarm(rota_loop *loop, struct stream *stream)
{
    if (stream->state & STREAM_DEAD)
        return false;
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    int error = !extras              ? -ENOMEM
                : extras->alarm.loop ? 0
                                     : rota__alarm_new(loop, ring, stream, &extras->alarm);
    if (error)
        rota__stream_fail(loop, stream, error);
    return !error;
}

void rota__stream_watch_deadlines(rota_loop *loop, struct stream *stream)
{
    bool had_alarm = stream->extras && stream->extras->alarm.loop;
    if ((had_alarm || stream->config->idle_timeout.ns != NEVER) && has_alarm(loop, stream))
        set_alarm(loop, stream);
}

void rota__stream_await_peer(rota_loop *loop, struct stream *stream)
{
    if (!has_alarm(loop, stream))
        return;
    stream->extras->last_progress = loop_now(loop);
    stream->extras->last_unsent = SIZE_MAX;
    set_alarm(loop, stream);
}

void rota__stream_await_open(rota_loop *loop, struct stream *stream, int64_t timeout)
{
    if (!has_alarm(loop, stream))
        return;
    stream->extras->open_deadline = time_after(loop_now(loop), timeout);
    set_alarm(loop, stream);
}
