/* Sharing the loop among streams.
 *
 * A stream runs into debt by the time that its steps take. Debt is forgiven at each poll that finds
 * it without input, while the loop sleeps, and at half the rate at which one waiting stream is
 * served. So a stream stays out of debt if it pauses between requests, or if it asks for much less
 * than the others do. One that is ready at every poll does not, however little it asks each time.
 *
 * Input is offered as soon as it comes, unless the loop is crowded and the stream is busy, or the
 * stream owes a whole slice. Then it waits in a rotation, which slices.c serves between polls.
 *
 * A stream that has more input than one slice will take is deep, and waits in a second rotation.
 * The two get equal time. So a client that is a little over its share is not lost among floods, and
 * one busy connection can keep up beside many that each ask less.
 *
 * Handshakes are dear from their first step, so they always wait. They have rotations of their own,
 * or a storm of them would make the others' wait last for seconds.
 */
#ifndef ROTA_STREAM_ROTATION_H
#define ROTA_STREAM_ROTATION_H

#include "core/pace.h"
#include "stream/budget.h"

/* A stream that owes this much is busy. */
#define SHORT_RUN (100 * MICROSECOND)

/* Keeping more than this would cost about as much as it takes to offer it once. */
enum { MOST_KEPT_UNOFFERED = 32 * 1024 };

/* A handle's `usage` has the low bits of the value of pace.forgiven at which its debt is cleared,
 * in ticks, so one addition forgives every stream. Those bits come round again, and an old debt
 * then seems new. WAS_BUSY keeps that from making a stream busy that never was. */
enum { TICK_SHIFT = 11, TICK = 1 << TICK_SHIFT, WAS_BUSY = 0x8000, TICK_MASK = WAS_BUSY - 1 };

/* It does not hold its stream, whose close must not wait for a slice. */
struct rotation_entry {
    struct fifo_node node;
    uint64_t id;
    int64_t since;
    uint64_t first_turn; /* in which it may have its slice */
    int64_t fair_share;  /* the part's, when it joined */
    bool is_writer;      /* it stands for a function that writes to the stream, not for its input */
};

/* Sets HOLD_ROTATION, and leaves receiving to stop when more input comes. Returns false if memory
 * has run out; the caller then does its work at once. */
bool rota__stream_join_rotation(rota_loop *loop, struct stream *stream);
/* The same for an awaited write, which holds no input back. The slice runs the `slice_begun` hooks.
 */
bool rota__stream_queue_writer(rota_loop *loop, struct stream *stream);
/* The kind's `close`. */
void rota__streams_drop_rotations(rota_loop *loop, void *part);

static inline int ticks_in(int64_t time)
{
    return (int)(time >> TICK_SHIFT & TICK_MASK);
}

/* In ticks, as it stood when pace.forgiven was `forgiven`. */
static inline int stream_debt(const struct stream *stream, int64_t forgiven)
{
    int debt = (stream->handle.usage - ticks_in(forgiven)) & TICK_MASK;
    int most = stream->handle.usage & WAS_BUSY ? ticks_in(SLICE) : ticks_in(SHORT_RUN) - 1;
    return debt <= most ? debt : 0;
}

static inline void stream_set_debt(const struct pace *pace, struct stream *stream, int debt)
{
    debt = LARGER(0, SMALLER(debt, ticks_in(SLICE)));
    stream->handle.usage = (uint16_t)(((ticks_in(pace->forgiven) + debt) & TICK_MASK) |
                                      (debt >= ticks_in(SHORT_RUN) ? WAS_BUSY : 0));
}

/* How long the present poll's events have taken; 0 during a slice. */
static inline int64_t batch_length(const struct pace *pace)
{
    return pace->served ? 0 : pace->read_at - pace->input_since;
}

/* Waiting means keeping input, which must not be what takes the loop past its budget. */
static inline bool stream_must_give_way(const rota_loop *loop, const struct stream *stream)
{
    return UNLIKELY(loop->pace.must_give_way) && loop->pace.runner == stream &&
           !budget_is_tight(loop);
}

/* For a stream that has had input, and still owes so many ticks from before. */
void rota__stream_note_debt(rota_loop *loop, struct stream *stream, int debt);

/* The latest poll has brought the stream input, and so forgives it nothing. Work that costs less
 * than a send is free, since making it wait would cost as much as doing it. */
static inline void stream_note_arrival(rota_loop *loop, struct stream *stream)
{
    struct pace *pace = &loop->pace;
    pace->arrivals++;
    int debt = stream_debt(stream, pace->forgiven - pace->rest) - ticks_in(SEND_COST + TICK / 2);
    if (UNLIKELY(debt > 0))
        rota__stream_note_debt(loop, stream, debt);
    else
        stream_set_debt(pace, stream, 0);
}

/* Ends a step of the stream's, and returns whether the clock was read. That reading may cover other
 * streams' steps too, but only cheap ones, and they are charged for this one's just as often. */
static inline bool stream_end_step(rota_loop *loop, struct stream *stream)
{
    struct pace *pace = &loop->pace;
    pace->has_stepped = true;
    int64_t cost = pace_step(loop);
    if (LIKELY(cost == 0))
        return false;
    /* Counting the ticks that began during the step leaves no error of rounding to add up. */
    int ticks = ticks_in(((pace->read_at - cost) & (TICK - 1)) + SMALLER(cost, SLICE));
    int debt = stream_debt(stream, pace->forgiven) + ticks;
    stream_set_debt(pace, stream, debt);
    pace->must_give_way = stream_must_give_way(loop, stream) ||
                          debt >= ticks_in(batch_length(pace) >= SLICE ? SHORT_RUN : SLICE);
    pace->runner = stream;
    return true;
}

#endif
