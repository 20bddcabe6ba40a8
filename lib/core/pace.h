/* How the loop's time is shared: what callbacks cost, and when output has waited long enough.
 *
 * All of it is reckoned on the loop's own clock, so under a virtual or manual one nothing here
 * depends on real time. A step is one event, or one message of a stream's. Reading the clock costs
 * as much as a cheap step does, so it is read less often the cheaper they have lately been.
 */
#ifndef ROTA_CORE_PACE_H
#define ROTA_CORE_PACE_H

#include "core/loop.h"

/* How long one client's work may keep the loop from polling. A slice ends in a send and a poll,
 * which at this length cost a flood 3% of its throughput. */
#define SLICE (600 * MICROSECOND)
/* About what a send takes. */
#define SEND_COST (4 * MICROSECOND)
/* The debt that a stream is forgiven by a poll that finds it without input. */
#define REST (32 * MICROSECOND)

/* Reads the clock, and returns the time that the steps since the last reading took. */
int64_t rota__pace_measure(rota_loop *loop);
/* Sends the output that `flush_due` asks for. This may free any stream's output. */
void rota__pace_flush(rota_loop *loop);
/* Hands the kernel all output that is waiting for the next poll. */
void rota__loop_flush(rota_loop *loop);
/* The same, but a backend that batches sends may leave them for its next wait. */
void rota__flush_parts(rota_loop *loop);

/* Leaves the time until `now` out of the next step's cost, and has that step measured. */
static inline void pace_restart(struct pace *pace, int64_t now)
{
    pace->read_at = now;
    pace->countdown = pace->stride = 1;
    pace->runner = NULL;
    pace->must_give_way = false;
}

static inline bool pace_steps_are_dear(const struct pace *pace)
{
    return pace->typical >= SEND_COST;
}

/* Ends a step. Returns what rota__pace_measure() does, or 0 if the clock was not read. */
static inline int64_t pace_step(rota_loop *loop)
{
    return LIKELY(--loop->pace.countdown > 0) ? 0 : rota__pace_measure(loop);
}

/* For a caller that cannot flush, and has sent its own output in answer to `flush_due`. */
static inline void pace_note_send(rota_loop *loop)
{
    struct pace *pace = &loop->pace;
    if (pace->held_sends == 1) {
        pace->held = pace->first_sends = 0;
        pace->flush_due = FLUSH_NOTHING;
    }
    pace->read_at = loop_now(loop);
}

/* Only for between callbacks, where no caller has a pointer to any output. */
static inline void pace_flush_if_due(rota_loop *loop)
{
    if (UNLIKELY(loop->pace.flush_due))
        rota__pace_flush(loop);
}

/* Ends a step that has to be timed, and returns its cost. The same restriction holds. */
static inline int64_t pace_end_step_now(rota_loop *loop)
{
    loop->pace.countdown--;
    int64_t cost = rota__pace_measure(loop);
    pace_flush_if_due(loop);
    return cost;
}

/* Ends an event that is charged to no stream. The same restriction holds. */
static inline void pace_end_event(rota_loop *loop)
{
    if (!loop->pace.has_stepped)
        pace_step(loop);
    loop->pace.has_stepped = false;
    pace_flush_if_due(loop);
}

/* The same, for callbacks so cheap that they should be timed only while output is waiting. */
static inline void pace_end_callback(rota_loop *loop)
{
    if (UNLIKELY(loop->flush_wanted))
        pace_end_event(loop);
}

#endif
