#include "stream/deadline.h"

#include "base/options.h"
#include "core/timer.h"
#include "os/system.h"
#include "stream/output.h"

#include <poll.h>

#define DEFAULT_WRITE_TIMEOUT (60 * SECOND)
/* After this, a peer that takes no output may be waiting for its own to be taken. */
#define STUCK_AFTER SECOND
/* For what no event announces: an acknowledgement, or room to pass a descriptor. */
#define SHORTEST_RETRY MILLISECOND
#define LONGEST_RETRY (100 * MILLISECOND)

/* A slow peer's progress shows only in the kernel's count, which is read this often per timeout. */
enum { LOOKS_PER_TIMEOUT = 8 };

/* Enough for any honest handshake. A peer that sends a byte at a time gets no more excuses. */
enum { MOST_HANDSHAKE_STEPS = 16 };

#define NOT_COUNTED SIZE_MAX

/* Whether the kernel has all the output of a stream that is ending. */
static bool is_lingering(const struct stream *stream)
{
    if (stream->life == LIFE_ABORTING)
        return output_queued(stream) == 0 && !output_is_ending(stream);
    return stream->life == LIFE_CLOSING && stream->output_state == OUTPUT_ENDED;
}

/* Whether it closes as soon as the peer has acknowledged its output. */
static bool awaits_delivery_only(const struct stream *stream)
{
    return is_lingering(stream) &&
           (stream->life == LIFE_ABORTING || stream->spares_socket || !stream_is_socket(stream));
}

static bool has_undelivered(const struct stream_deadlines *deadlines)
{
    return deadlines->undelivered != 0 && deadlines->undelivered != NOT_COUNTED;
}

/* Closing a pipe would tell its reader that the output was whole, so it has no default until the
 * stream has failed anyway. */
static int64_t write_timeout(const struct stream *stream)
{
    bool has_default = stream_is_socket(stream) || stream->life == LIFE_ABORTING;
    return OR_DEFAULT(stream->config->options.write_timeout.ns,
                      has_default ? DEFAULT_WRITE_TIMEOUT : NEVER);
}

static int64_t output_timeout(const struct stream *stream)
{
    /* After a failed send the wait is for the peer's last words, or for the program to take them.
     */
    if (stream->output_state == OUTPUT_FAILED && stream_may_offer(stream) &&
        !(stream->kept && stream->extras->reader_is_idle))
        return linger_timeout(stream);
    if (stream->output_state == OUTPUT_FAILED)
        return OR_DEFAULT(stream->config->options.write_timeout.ns, DEFAULT_WRITE_TIMEOUT);
    if (output_is_blocked(stream) || has_undelivered(deadlines_of(stream)))
        return write_timeout(stream);
    return is_lingering(stream) ? linger_timeout(stream) : NEVER;
}

static bool is_excusable(const struct stream *stream)
{
    return stream->transport == TRANSPORT_HANDSHAKING &&
           deadlines_of(stream)->excused_waits < MOST_HANDSHAKE_STEPS;
}

/* NEVER for a wait that is not in force. */
static int64_t timeout_of(const struct stream *stream, enum stream_wait wait)
{
    const rota_stream_options *options = &stream->config->options;
    if (wait == WAIT_OPEN) {
        bool is_paced = stream->holds & HOLD_ROTATION && is_excusable(stream);
        bool waiting =
            stream->transport == TRANSPORT_CONNECTING ||
            (stream_awaits_filter(stream) && !(stream->due & DUE_HANDSHAKE) && !is_paced);
        return waiting ? deadlines_of(stream)->open_timeout : NEVER;
    }
    if (!stream_is_established(stream))
        return NEVER;
    if (wait == WAIT_OUTPUT)
        return output_timeout(stream);
    if (!stream_is_live(stream) || (wait == WAIT_INPUT && stream->input_state != INPUT_FLOWING))
        return NEVER;
    return OR_DEFAULT((wait == WAIT_INPUT ? options->read_timeout : options->idle_timeout).ns,
                      NEVER);
}

static int64_t deadline_of(const struct stream *stream, enum stream_wait wait)
{
    const struct stream_deadlines *deadlines = deadlines_of(stream);
    int64_t timeout = timeout_of(stream, wait);
    int64_t deadline = time_after(deadlines->waits[wait].since, timeout);
    if (wait != WAIT_INPUT || !stream->extras->reader_is_idle)
        return deadline;
    /* It stands still, perhaps just short of its end, so it is looked at only now and then. */
    int64_t next_look = time_after(deadlines->reader_idle_since, timeout / LOOKS_PER_TIMEOUT + 1);
    return LARGER(deadline, next_look);
}

static int64_t first_deadline(const struct stream *stream)
{
    int64_t first = NEVER;
    for (enum stream_wait wait = 0; wait < WAITS; wait++) {
        int64_t deadline = deadline_of(stream, wait);
        first = SMALLER(first, deadline);
    }
    return first;
}

static bool follows_kernel_count(const struct stream *stream)
{
    return stream_is_established(stream) && stream->output_state != OUTPUT_FAILED &&
           (output_is_blocked(stream) || is_lingering(stream) ||
            has_undelivered(deadlines_of(stream)));
}

/* How soon to look again at what no event announces. */
static int64_t look_interval(const struct stream *stream, int64_t now)
{
    if (!follows_kernel_count(stream))
        return NEVER;
    if (awaits_delivery_only(stream) || (stream->output && stream->output->awaits_retry)) {
        int64_t waited = now - deadlines_of(stream)->waits[WAIT_OUTPUT].since;
        return SMALLER(LARGER(waited / 4, SHORTEST_RETRY), LONGEST_RETRY);
    }
    int64_t other =
        is_lingering(stream) ? linger_timeout(stream) : timeout_of(stream, WAIT_TRAFFIC);
    if (stream->spares_socket && !stream_is_live(stream))
        other = STUCK_AFTER;
    int64_t shortest = SMALLER(write_timeout(stream), other);
    return shortest == NEVER ? NEVER : shortest / LOOKS_PER_TIMEOUT + 1;
}

static void set_alarm(rota_loop *loop, const struct stream *stream)
{
    int64_t now = follows_kernel_count(stream) ? loop_now(loop) : 0;
    int64_t look = time_after(now, look_interval(stream, now));
    int64_t deadline = first_deadline(stream);
    rota__alarm_set(deadlines_of(stream)->alarm, SMALLER(look, deadline));
}

/* What the kernel has yet to deliver is still output, so a stream that has some is not idle. */
static void count_undelivered(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    /* At the writing end of a full pipe, the count of unread bytes shows the reader's progress. */
    bool is_full_pipe =
        !stream_is_socket(stream) && stream->socket_ended && output_is_blocked(stream);
    size_t undelivered =
        (is_full_pipe ? rota__unread_size : rota__socket_unsent)(stream->receive.fd);
    if (undelivered || has_undelivered(deadlines))
        deadlines_start_wait(loop, deadlines, WAIT_TRAFFIC);
    bool taken_at_once = undelivered == 0 && deadlines->undelivered == NOT_COUNTED;
    if (undelivered != deadlines->undelivered && !taken_at_once)
        deadlines_start_wait(loop, deadlines, WAIT_OUTPUT);
    deadlines->undelivered = undelivered;
}

/* Takes the time for which the reader has been idle off the read deadline. */
void rota__deadlines_note_reader(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    int64_t *since = &deadlines->waits[WAIT_INPUT].since;
    int64_t now = loop_now(loop);
    if (stream->extras->reader_is_idle)
        *since += now - LARGER(deadlines->reader_idle_since, *since);
    deadlines->reader_idle_since = now;
}

/* Starts afresh each wait in which the peer has made progress, or is not the one to blame. */
static void look_for_progress(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    bool receiving = operation_is_wanted(&stream->receive);
    if ((!receiving && stream->holds) || stream->holds & (HOLD_ROTATION | HOLD_PAUSED) ||
        stream->extras->writer_waits || output_queued(stream) > 0)
        deadlines_start_wait(loop, deadlines, WAIT_TRAFFIC);
    if (!receiving || stream->holds || (stream->output && stream->output->awaits_tokens))
        deadlines_start_wait(loop, deadlines, WAIT_INPUT);
    rota__deadlines_note_reader(loop, stream);
    if (stream->output_state == OUTPUT_FAILED) {
        /* A pipe or a rate limit will let input go on. The program may never. */
        if (stream->holds && !(stream->holds & HOLD_PAUSED) && !stream->extras->reader_is_idle)
            deadlines_start_wait(loop, deadlines, WAIT_OUTPUT);
    } else if (follows_kernel_count(stream) ||
               deadline_of(stream, WAIT_TRAFFIC) <= loop_now(loop)) {
        count_undelivered(loop, stream);
    }
}

/* A poll's batch is bounded, so under load the peer's answer may still be with the kernel. A
 * handshake may also be waiting for our own next message to be sent. */
static bool is_our_turn(const struct stream *stream, enum stream_wait wait)
{
    bool connecting = stream->transport == TRANSPORT_CONNECTING;
    bool awaits_input = wait != WAIT_OUTPUT || stream->output_state == OUTPUT_FAILED;
    if (!awaits_input || !(connecting || operation_is_wanted(&stream->receive)))
        return false;
    if (wait == WAIT_OPEN && deadlines_of(stream)->late_receives >= MOST_HANDSHAKE_STEPS)
        return false;
    if (wait == WAIT_OPEN && !connecting && stream->output && stream->output->wire.first &&
        !output_is_blocked(stream))
        return stream->output->dirty || operation_is_active(&stream->output->send.base);
    struct pollfd entry = {stream->receive.fd, connecting ? POLLOUT : POLLIN, 0};
    return poll(&entry, 1, 0) > 0;
}

/* Gives the peer back the time for which the loop was stalled. That is done once for each wait, so
 * that deadlines still pass on a loop that is always overloaded. */
static void excuse_stalls(rota_loop *loop, struct stream_deadlines *deadlines,
                          enum stream_wait wait)
{
    if (loop->clock != ROTA_CLOCK_REAL || deadlines->extended & 1U << wait)
        return;
    int64_t stalled = meter_stalled_now(&loop->meter);
    int64_t since =
        deadlines->waits[wait].since + LARGER(stalled - deadlines->waits[wait].stalled, 0);
    int64_t now = loop_now(loop);
    deadlines->waits[wait].since = SMALLER(since, now);
    deadlines->waits[wait].stalled = stalled;
    deadlines->extended |= (uint8_t)(1U << wait);
}

static bool has_expired(rota_loop *loop, struct stream *stream, enum stream_wait wait)
{
    int64_t now = loop_now(loop);
    if (deadline_of(stream, wait) > now || is_our_turn(stream, wait))
        return false;
    excuse_stalls(loop, deadlines_of(stream), wait);
    return deadline_of(stream, wait) <= now;
}

static bool has_delivered_all(const struct stream *stream)
{
    return is_lingering(stream) && deadlines_of(stream)->undelivered == 0;
}

/* Runs after a poll, so that what arrived while the loop was blocked has been seen. */
static void judge(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    if (stream->life != LIFE_CLOSED)
        look_for_progress(loop, stream);
    for (enum stream_wait wait = 0; wait < WAITS && stream->life != LIFE_CLOSED; wait++) {
        bool peer_is_blameless = has_delivered_all(stream) || output_error(stream);
        if (has_expired(loop, stream, wait))
            rota__stream_close_now(loop, stream, peer_is_blameless ? 0 : -ETIMEDOUT);
    }
    if (stream->life != LIFE_CLOSED)
        set_alarm(loop, stream);
    rota__handle_release(loop, &stream->handle);
}

static void notice_stuck_peer(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    if (!stream->spares_socket || stream_is_live(stream) || deadlines->is_stuck)
        return;
    int64_t patience = SMALLER(write_timeout(stream) / 4, STUCK_AFTER);
    deadlines->is_stuck = loop_now(loop) - deadlines->waits[WAIT_OUTPUT].since >= patience;
    if (deadlines->is_stuck)
        rota__handle_defer(loop, &stream->handle);
}

static void ring(rota_loop *loop, void *arg)
{
    struct stream *stream = arg;
    if (stream->life == LIFE_CLOSED)
        return;
    look_for_progress(loop, stream);
    notice_stuck_peer(loop, stream);
    if (stream->output && stream->output->awaits_retry)
        rota__output_schedule(loop, stream);
    if (awaits_delivery_only(stream) && has_delivered_all(stream))
        rota__stream_close_now(loop, stream, 0);
    else if (first_deadline(stream) > loop_now(loop))
        set_alarm(loop, stream);
    else if (rota_immediate_start(loop, judge, stream, NULL) == 0)
        handle_hold(&stream->handle);
    else
        rota__alarm_set(deadlines_of(stream)->alarm, loop_now(loop) + MILLISECOND);
}

static int make_deadlines(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines =
        rota__stream_extras(loop, stream) ? loop_alloc(loop, sizeof *deadlines) : NULL;
    if (!deadlines)
        return -ENOMEM;
    *deadlines = (struct stream_deadlines){.open_timeout = NEVER, .undelivered = NOT_COUNTED};
    int error = rota__alarm_new(loop, ring, stream, &deadlines->alarm);
    if (error) {
        loop_free(loop, deadlines);
        return error;
    }
    deadlines_start_wait(loop, deadlines, WAIT_OPEN);
    for (enum stream_wait wait = WAIT_OPEN + 1; wait < WAITS; wait++)
        deadlines->waits[wait] = deadlines->waits[WAIT_OPEN];
    stream->extras->deadlines = deadlines;
    return 0;
}

/* NULL if the stream is closed, perhaps for want of memory. */
static struct stream_deadlines *need_deadlines(rota_loop *loop, struct stream *stream)
{
    if (stream->life == LIFE_CLOSED)
        return NULL;
    int error = deadlines_of(stream) ? 0 : make_deadlines(loop, stream);
    if (error)
        rota__stream_close_now(loop, stream, error);
    return deadlines_of(stream);
}

void rota__deadlines_update(rota_loop *loop, struct stream *stream)
{
    const rota_stream_options *options = &stream->config->options;
    if ((deadlines_of(stream) || options->idle_timeout.ns || options->read_timeout.ns) &&
        need_deadlines(loop, stream))
        set_alarm(loop, stream);
}

void rota__deadlines_await_peer(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = need_deadlines(loop, stream);
    if (!deadlines)
        return;
    deadlines_start_wait(loop, deadlines, WAIT_OUTPUT);
    deadlines->undelivered = NOT_COUNTED;
    set_alarm(loop, stream);
}

void rota__deadlines_await_open(rota_loop *loop, struct stream *stream, int64_t timeout)
{
    struct stream_deadlines *deadlines = need_deadlines(loop, stream);
    if (!deadlines)
        return;
    deadlines_start_wait(loop, deadlines, WAIT_OPEN);
    deadlines->open_timeout = timeout;
    deadlines->late_receives = deadlines->excused_waits = 0;
    set_alarm(loop, stream);
}

void rota__deadlines_excuse_wait(rota_loop *loop, struct stream *stream, int64_t waited)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    if (!deadlines || !is_excusable(stream))
        return;
    deadlines->excused_waits++;
    deadlines->waits[WAIT_OPEN].since += waited;
    set_alarm(loop, stream);
}

void rota__deadlines_note_input(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    ASSERT(deadlines);
    deadline_restart(loop, stream, WAIT_INPUT);
    if (UNLIKELY(stream_awaits_filter(stream)) && deadlines->late_receives < MOST_HANDSHAKE_STEPS &&
        deadline_of(stream, WAIT_OPEN) <= loop_now(loop))
        deadlines->late_receives++;
    if (UNLIKELY(stream->output_state == OUTPUT_FAILED))
        rota__deadlines_await_peer(loop, stream);
}

void rota__deadlines_note_sent(rota_loop *loop, struct stream *stream)
{
    struct stream_deadlines *deadlines = deadlines_of(stream);
    deadlines->undelivered = NOT_COUNTED;
    deadline_restart(loop, stream, WAIT_TRAFFIC);
    deadlines->is_stuck = false;
    if (stream->output->awaits_tokens)
        deadline_restart(loop, stream, WAIT_INPUT);
    if (output_is_blocked(stream))
        deadlines_start_wait(loop, deadlines, WAIT_OUTPUT);
    /* The peer could not answer this part of a handshake before now. */
    if (stream->transport == TRANSPORT_HANDSHAKING)
        deadlines->extended &= (uint8_t) ~(1U << WAIT_OPEN);
}

void rota__deadlines_free(rota_loop *loop, struct stream_deadlines *deadlines)
{
    rota_timer_cancel(deadlines->alarm);
    loop_free(loop, deadlines);
}
