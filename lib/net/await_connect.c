/* Awaitable connecting. */
#include "async/promised.h"
#include "stream/await_value.h"
#include "stream/hook.h"

struct connector {
    struct stream_hook hook;
    struct stream *stream;
    struct promise *promise;
};

static void finish_connecting(rota_loop *loop, struct connector *connector, rota_value value)
{
    struct promise *promise = connector->promise;
    loop_free(loop, connector);
    rota__promised_finish(loop, promise, value);
}

static void connected(rota_loop *loop, struct stream_hook *hook)
{
    struct connector *connector = CONTAINER_OF(hook, struct connector, hook);
    rota__stream_remove_hook(loop, connector->stream, hook);
    finish_connecting(loop, connector, rota__stream_value(loop, connector->stream));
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
    rota__stream_close_now(loop, ((struct connector *)(uintptr_t)connector)->stream, -ECANCELED);
}

static int start_connecting(rota_loop *loop, struct connector *connector, const char *address,
                            const rota_stream_options *options, void *arg)
{
    rota_stream handle;
    int error = rota_connect(loop, address, options, arg, &handle);
    if (error)
        return error;
    /* It may have been refused already. */
    connector->stream = stream_find_any(handle);
    if ((error = rota__stream_add_hook(loop, connector->stream, &connector->hook)) != 0)
        rota__stream_close_now(loop, connector->stream, error);
    return error;
}

rota_promise rota_connect_async(rota_loop *loop, const char *address,
                                const rota_stream_options *options, void *arg)
{
    static const struct promised_calls calls = {"a connection to open", cancel_connecting};
    struct promise *promise;
    int error = rota__promised_new(loop, &calls, &promise);
    struct connector *connector = error ? NULL : loop_alloc(loop, sizeof *connector);
    if (!connector)
        return rota__promised_start(loop, promise, error ? error : -ENOMEM, 0);
    *connector = (struct connector){{&connector_calls}, .promise = promise};
    if ((error = start_connecting(loop, connector, address, options, arg)) != 0)
        loop_free(loop, connector);
    return rota__promised_start(loop, promise, error, (uintptr_t)connector);
}
