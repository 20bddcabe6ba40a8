/* Awaitable accepting. */
#include "async/waiters.h"
#include "net/listener/listener.h"
#include "stream/await_value.h"

#include <unistd.h>

struct acceptor {
    struct listener_hook hook;
    struct listener *listener;
    struct waiters line;
    int spare; /* a connection that arrived when nobody was waiting any more, or -1 */
};

/* Lets go of the accepts at the front that have lost a race, and returns whether any is left. */
static bool anyone_waits(rota_loop *loop, struct acceptor *acceptor)
{
    struct promise *first;
    while ((first = waiters_first(&acceptor->line)) && !rota__promised_is_wanted(first))
        rota__waiters_finish_first(loop, &acceptor->line, rota_result(0));
    return first != NULL;
}

/* Gives the connection to the first in line. NULL if that failed. */
static struct stream *hand_over(rota_loop *loop, struct acceptor *acceptor, int fd)
{
    struct stream *stream = NULL;
    int error = rota__listener_admit(loop, acceptor->listener, fd, &stream);
    rota__waiters_finish_first(loop, &acceptor->line,
                               error ? rota_result(error) : rota__stream_value(loop, stream));
    rota__listener_hold(loop, acceptor->listener, !waiters_first(&acceptor->line));
    return error ? NULL : stream;
}

static void accepted(rota_loop *loop, struct listener_hook *hook, int fd)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    if (!anyone_waits(loop, acceptor)) {
        acceptor->spare = fd;
        rota__listener_hold(loop, acceptor->listener, true);
        return;
    }
    struct stream *stream = hand_over(loop, acceptor, fd);
    if (stream)
        rota__stream_run_due(loop, stream);
}

static void listener_closed(rota_loop *loop, struct listener_hook *hook, int status)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    if (acceptor->spare >= 0)
        close(acceptor->spare);
    anyone_waits(loop, acceptor);
    rota__waiters_finish_all(loop, &acceptor->line, status ? status : -ECANCELED);
    loop_free(loop, acceptor);
}

static int attach_acceptor(rota_loop *loop, struct listener *listener)
{
    if (listener->hook)
        return listener->hook->accepted == accepted ? 0 : -EBUSY;
    struct acceptor *acceptor = loop_alloc(loop, sizeof *acceptor);
    if (!acceptor)
        return -ENOMEM;
    *acceptor = (struct acceptor){{accepted, listener_closed}, listener, .spare = -1};
    waiters_init(&acceptor->line);
    return rota__listener_attach(loop, listener, &acceptor->hook);
}

rota_promise rota_accept(rota_listener handle)
{
    rota_loop *loop = handle.loop;
    /* Through a shutdown, an accepting loop goes on to serve the clients that had connected. */
    struct listener *listener = listener_find_any(handle);
    if (listener && listener->stage != LISTENER_OPEN &&
        !(listener->stage == LISTENER_DRAINING && listener->hook))
        listener = NULL;
    int error = listener ? attach_acceptor(loop, listener) : stale_error(loop);
    if (error)
        return rota__rejected(loop, error);
    struct acceptor *acceptor = CONTAINER_OF(listener->hook, struct acceptor, hook);
    anyone_waits(loop, acceptor);
    rota_promise promise = rota__waiters_join(loop, &acceptor->line);
    if (acceptor->spare < 0) {
        rota__listener_hold(loop, listener, false);
    } else if (waiters_first(&acceptor->line)) {
        int fd = acceptor->spare;
        acceptor->spare = -1;
        struct stream *stream = hand_over(loop, acceptor, fd);
        if (stream)
            rota__handle_defer(loop, &stream->handle);
    }
    return promise;
}
