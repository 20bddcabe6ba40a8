/* Awaitable accepting. */
#include "async/waiters.h"
#include "net/listener/listener.h"
#include "stream/await_value.h"

struct acceptor {
    struct listener_hook hook;
    struct listener *listener;
    struct waiters line;
};

/* Lets go of the accepts at the front that have lost a race, and returns whether any is left. */
static bool anyone_waits(rota_loop *loop, struct listener_hook *hook)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    struct promise *first;
    while ((first = waiters_first(&acceptor->line)) && !rota__promised_is_wanted(first))
        rota__waiters_finish_first(loop, &acceptor->line, rota_result(0));
    return first != NULL;
}

static void give_to_first(rota_loop *loop, struct listener_hook *hook, int fd)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    struct stream *stream = NULL;
    int error = rota__listener_admit(loop, acceptor->listener, fd, &stream);
    rota__waiters_finish_first(loop, &acceptor->line,
                               error ? rota_result(error) : rota__stream_value(loop, stream));
    if (!error)
        rota__stream_run_due(loop, stream);
}

static void listener_closed(rota_loop *loop, struct listener_hook *hook, int status)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    anyone_waits(loop, hook);
    rota__waiters_finish_all(loop, &acceptor->line, status ? status : -ECANCELED);
    loop_free(loop, acceptor);
}

static int attach_acceptor(rota_loop *loop, struct listener *listener)
{
    if (listener->hook)
        return listener->hook->accepted == give_to_first ? 0 : -EBUSY;
    struct acceptor *acceptor = loop_alloc(loop, sizeof *acceptor);
    if (!acceptor)
        return -ENOMEM;
    *acceptor = (struct acceptor){{anyone_waits, give_to_first, listener_closed, .is_fickle = true},
                                  listener};
    waiters_init(&acceptor->line);
    return rota__listener_attach(loop, listener, &acceptor->hook);
}

/* Through a shutdown, an accepting loop goes on to serve the clients that had connected. */
static bool has_more_to_give(const struct listener *listener)
{
    return listener->stage == LISTENER_OPEN ||
           (listener->stage != LISTENER_CLOSED && listener->hook);
}

rota_promise rota_accept(rota_listener handle)
{
    rota_loop *loop = handle.loop;
    struct listener *listener = listener_find_any(handle);
    int error = listener && has_more_to_give(listener) ? attach_acceptor(loop, listener)
                                                       : stale_error(loop);
    if (error)
        return rota__rejected(loop, error);
    anyone_waits(loop, listener->hook);
    rota_promise promise =
        rota__waiters_join(loop, &CONTAINER_OF(listener->hook, struct acceptor, hook)->line);
    rota__listener_update(loop, listener);
    return promise;
}
