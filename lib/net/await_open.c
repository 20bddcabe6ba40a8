/* Awaitable accept and connect. */
#include "async/waiters.h"
#include "net/listener/listener.h"

#include <unistd.h>

struct acceptor {
    struct listener_hook hook;
    struct listener *listener;
    struct waiter line;
    int spare; /* a connection that arrived when nobody was waiting any more, or -1 */
};

struct connector {
    struct stream_hook hook;
    struct stream *stream;
    struct promise *promise;
};

static void close_stream(rota_value *value)
{
    rota_stream_close(value->stream);
}

static rota_value stream_value(rota_loop *loop, const struct stream *stream)
{
    return (rota_value){.stream = stream_handle(loop, stream), .destroy = close_stream};
}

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
                               error ? rota_result(error) : stream_value(loop, stream));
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
        rota__stream_tell(loop, stream);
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
    struct listener *listener = listener_find(handle);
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

static void finish_connecting(rota_loop *loop, struct connector *connector, rota_value value)
{
    struct promise *promise = connector->promise;
    loop_free(loop, connector);
    rota__promised_finish(loop, promise, value);
}

static void connected(rota_loop *loop, struct stream_hook *hook)
{
    struct connector *connector = CONTAINER_OF(hook, struct connector, hook);
    rota__stream_detach(loop, connector->stream, hook);
    finish_connecting(loop, connector, stream_value(loop, connector->stream));
}

static void never_connected(rota_loop *loop, struct stream_hook *hook, int status)
{
    finish_connecting(loop, CONTAINER_OF(hook, struct connector, hook),
                      rota_result(status ? status : -ECANCELED));
}

static const struct stream_hook_calls connector_calls = {
    .opened = connected,
    .closed = never_connected,
};

static void cancel_connecting(rota_loop *loop, struct promise *promise, uint64_t connector)
{
    (void)promise;
    rota__stream_fail(loop, ((struct connector *)(uintptr_t)connector)->stream, -ECANCELED);
}

static int start_connecting(rota_loop *loop, struct connector *connector, const char *address,
                            const rota_stream_options *options, void *arg)
{
    rota_stream handle;
    int error = rota_connect(loop, address, options, arg, &handle);
    if (error)
        return error;
    /* It may have been refused already. */
    connector->stream = (struct stream *)handle_find_any(loop, &rota__stream_kind, handle.id);
    if ((error = rota__stream_attach(loop, connector->stream, &connector->hook)) != 0)
        rota__stream_fail(loop, connector->stream, error);
    return error;
}

rota_promise rota_connect_async(rota_loop *loop, const char *address,
                                const rota_stream_options *options, void *arg)
{
    struct promise *promise;
    int error = rota__promised_new(loop, &promise);
    struct connector *connector = error ? NULL : loop_alloc(loop, sizeof *connector);
    if (!connector)
        return rota__promised_start(loop, promise, error ? error : -ENOMEM, NULL, 0);
    *connector = (struct connector){{&connector_calls}, .promise = promise};
    if ((error = start_connecting(loop, connector, address, options, arg)) != 0)
        loop_free(loop, connector);
    return rota__promised_start(loop, promise, error, cancel_connecting, (uintptr_t)connector);
}
