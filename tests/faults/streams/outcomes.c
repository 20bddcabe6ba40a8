/* How a stream may end, and what its peer must have had by then. */
#include "ends.h"

/* Whether something in this run accounts for the status. */
static bool is_explained(const struct end *end, int status)
{
    switch (-status) {
    case 0:
        return true;
    case ENOMEM:
        return run.starved;
    case ENOBUFS:
        return run.has_limits || run.buffer_limit;
    case EMSGSIZE:
        return run.has_limits;
    case ETIMEDOUT:
        return end->now.had_other_deadline || (end->now.had_deadline && !end->now.paused) ||
               (end->now.was_shared && (end->closing || end->piped || end->source)) ||
               (rough && end->over_tcp && !end->now.opened); /* a look-up's */
    case ECANCELED:
        return run.cut_short || run.starved;
    case ECONNABORTED:
        return end->closing || (rough && (end->piped || end->source));
    case ROTA_ETLS:
        return end->injected || end->peer->injected || run.starved;
    default:
        return rough;
    }
}

/* Whether nothing but the stream itself can have kept its output from being sent. */
static bool could_have_sent(const struct end *end)
{
    return is_live(end->peer) && end->peer->now.opened && !end->closing && !end->now.was_shared &&
           !run.starved && !run.broke_send && !run.broke_receive && !run.has_deadlines &&
           !run.buffer_limit;
}

void check_status(const struct end *end, int status, size_t unsent)
{
    EXPECT(status <= 0 && (status || !unsent));
    EXPECT(is_explained(end, status));
    EXPECT(!end->now.overflowed || status == -EMSGSIZE);
    if (status == -ECONNABORTED && could_have_sent(end))
        EXPECT(unsent == 0 && "a pipe that fails loses nothing that was queued");
}

/* Whether the peer can tell when the end's output was cut short. */
static bool tells_of_loss(const struct end *end)
{
    return end->over_tcp || end->peer->filter;
}

/* Whether nothing says that any of the end's output was lost. */
static bool sent_all(const struct end *end)
{
    if (end->unreliable || (end->status != 0 && !tells_of_loss(end)))
        return false;
    const struct end *source = end->source;
    return !source || (!end->shut && !end->closing && end->status == 0 && source->status == 0 &&
                       !source->closing && source->pipe_status == 0 && sent_all(source->peer));
}

/* An end that finds its peer gone must first be offered what the peer had sent. A reset may destroy
 * that on TCP, and TLS may leave part of a record. */
static void check_last_words(const struct end *end)
{
    const struct end *peer = end->peer;
    if (end->over_tcp || peer->source || peer->unreliable || run.broke_receive || run.starved ||
        end->now.had_deadline || run.on_libkqueue ||
        (peer->filter && (peer->unsent || !end->filter)))
        return;
    EXPECT(end->offered + peer->unsent >= peer->written && "a failed send loses no input");
}

void check_outcome(const struct end *end)
{
    const struct end *peer = end->peer;
    EXPECT(end->closed == end->now.exists && !end->reading && !end->waits_for_room);
    EXPECT(rough || (end->closed && (end->ended || end->piped)));
    if (end->owed_all)
        check_last_words(end);
    if (!end->ended || end->piped || end->status != 0)
        return;
    /* On libkqueue a reset that comes behind unread input can look like a clean end. */
    if (run.on_libkqueue && peer->status != 0)
        return;
    /* The rest was behind a handshake that this end never began. */
    if (end->later_filter && (peer->filter || peer->injected))
        return;
    if (sent_all(peer))
        EXPECT(end->consumed == output_size(peer));
    else if (!peer->unreliable && !peer->source)
        EXPECT(end->consumed + peer->unsent == peer->written);
}
