/* Awaitable accepting. */
#include "async/loan.h"
#include "async/waiters.h"
#include "net/listener/listener.h"
#include "stream/await_value.h"

/* A connection that was accepted, and that nobody heard of. */
struct returned_stream {
    struct lifo_node node;
    rota_value value;
};

struct acceptor {
    struct listener_hook hook;
    struct listener *listener;
    struct waiters line;
    struct lifo returned;
};

static bool has_room(rota_loop *loop, struct listener_hook *hook)
{
    (void)loop;
    return anyone_waits(&CONTAINER_OF(hook, struct acceptor, hook)->line);
}

/* NULL if the listener has no more to give. */
static struct acceptor *find_acceptor(rota_loop *loop, uint64_t id)
{
    const struct listener *listener = listener_find_any((rota_listener){loop, id});
    return listener && listener->hook ? CONTAINER_OF(listener->hook, struct acceptor, hook) : NULL;
}

static rota_value take_returned(rota_loop *loop, struct acceptor *acceptor)
{
    struct returned_stream *returned =
        CONTAINER_OF(lifo_pop(&acceptor->returned), struct returned_stream, node);
    rota_value value = returned->value;
    loop_free(loop, returned);
    return value;
}

static bool put_back(rota_loop *loop, uint64_t id, rota_value *value)
{
    struct acceptor *acceptor = find_acceptor(loop, id);
    struct returned_stream *returned = acceptor ? loop_alloc(loop, sizeof *returned) : NULL;
    if (returned) {
        returned->value = *value;
        lifo_push(&acceptor->returned, &returned->node);
    } else {
        value_destroy(value);
    }
    return true;
}

static void offer_again(rota_loop *loop, uint64_t id);

static void lend_to_first(rota_loop *loop, struct acceptor *acceptor, rota_value value)
{
    static const struct lender_calls calls = {put_back, offer_again};
    struct promise *first = rota__waiters_take_first(&acceptor->line);
    struct lender lender = {&calls, handle_id(&acceptor->listener->handle)};
    if (value.result < 0)
        rota__promised_finish(loop, first, value);
    else
        rota__promised_lend(loop, first, &value, lender);
}

static void offer_again(rota_loop *loop, uint64_t id)
{
    struct acceptor *acceptor = find_acceptor(loop, id);
    while (acceptor && acceptor->returned.first && anyone_waits(&acceptor->line))
        lend_to_first(loop, acceptor, take_returned(loop, acceptor));
}

static void give_to_first(rota_loop *loop, struct listener_hook *hook, int fd)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    struct stream *stream = NULL;
    int error = rota__listener_admit(loop, acceptor->listener, fd, &stream);
    lend_to_first(loop, acceptor, error ? rota_result(error) : rota__stream_value(loop, stream));
    if (!error)
        rota__stream_run_due(loop, stream);
}

static void listener_closed(rota_loop *loop, struct listener_hook *hook, int status)
{
    struct acceptor *acceptor = CONTAINER_OF(hook, struct acceptor, hook);
    rota__waiters_finish_all(loop, &acceptor->line, status ? status : -ECANCELED);
    while (acceptor->returned.first) {
        rota_value value = take_returned(loop, acceptor);
        value_destroy(&value);
    }
    loop_free(loop, acceptor);
}

static int attach_acceptor(rota_loop *loop, struct listener *listener)
{
    if (listener->hook)
        return listener->hook->accepted == give_to_first ? 0 : -EBUSY;
    struct acceptor *acceptor = loop_alloc(loop, sizeof *acceptor);
    if (!acceptor)
        return -ENOMEM;
    *acceptor =
        (struct acceptor){{has_room, give_to_first, listener_closed, .is_fickle = true}, listener};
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
    static const struct promised_calls calls = {"a client", rota__waiters_cancel, UNHEARD_ANYHOW};
    rota_loop *loop = handle.loop;
    rota__loans_put_back(loop);
    struct listener *listener = listener_find_any(handle);
    int error = listener && has_more_to_give(listener) ? attach_acceptor(loop, listener)
                                                       : stale_error(loop);
    if (error)
        return rota__rejected(loop, error);
    rota_promise promise =
        rota__waiters_join(loop, &find_acceptor(loop, handle.id)->line, &calls, 0);
    offer_again(loop, handle.id);
    rota__listener_update(loop, listener);
    return promise;
}
