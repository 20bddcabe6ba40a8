/* Signal watchers. */
#include "async/promised.h"
#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "system/signal/handler.h"

struct signal_watcher {
    struct handle handle;
    void (*on_signal)(rota_signal watcher, int number, void *arg);
    rota_status_fn *on_close;
    void *arg;
    int number;
    unsigned seen; /* the signal's count when it was last reported */
    int status;
};

static struct kind signal_kind;

static void close_watcher(rota_loop *loop, struct signal_watcher *watcher, int status)
{
    if (handle_is_closed(&watcher->handle))
        return;
    watcher->status = status;
    if (!loop_is_forked(loop))
        rota__signal_release(watcher->number);
    rota__handle_close(loop, &watcher->handle);
}

static void abort_watcher(rota_loop *loop, struct handle *handle)
{
    close_watcher(loop, (struct signal_watcher *)handle, -ECANCELED);
}

static void finish_watcher(rota_loop *loop, struct handle *handle)
{
    const struct signal_watcher *watcher = (struct signal_watcher *)handle;
    CALL_BACK(loop, "signal close", watcher->on_close, loop, watcher->status, watcher->arg);
}

static void report_signals(rota_loop *loop, void *state)
{
    struct signal_audience *audience = state;
    if (!audience->raised || !atomic_exchange(&audience->raised, false))
        return;
    struct signal_watcher *watcher;
    SLAB_FOR_EACH (&part_find(loop, &signal_kind)->handles, index, watcher) {
        unsigned count = rota__signal_count(watcher->number);
        if (count == watcher->seen || handle_is_closed(&watcher->handle) || loop_is_forked(loop))
            continue;
        watcher->seen = count;
        rota_signal handle = {loop, handle_id(&watcher->handle)};
        CALL_BACK(loop, "signal", watcher->on_signal, handle, watcher->number, watcher->arg);
    }
}

static int join(rota_loop *loop, void *state)
{
    struct signal_audience *audience = state;
    audience->loop = loop;
    return rota__signal_join(audience);
}

static void leave(rota_loop *loop, void *state)
{
    (void)loop;
    rota__signal_leave(state);
}

static void describe_watcher(struct handle *handle, struct listing *listing)
{
    const struct signal_watcher *watcher = (struct signal_watcher *)handle;
    rota__listing_add(listing, "signal", (any_fn *)watcher->on_signal, "%d", watcher->number);
}

static struct kind signal_kind = {
    .name = "signal",
    .handle_size = sizeof(struct signal_watcher),
    .state_size = sizeof(struct signal_audience),
    .open = join,
    .cancel = leave,
    .woken = report_signals,
    .abort = abort_watcher,
    .finish = finish_watcher,
    .describe = describe_watcher,
};

int rota_signal_watch(rota_loop *loop, int number, const rota_signal_options *options, void *arg,
                      rota_signal *result)
{
    if (!options || !options->on_signal)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    unsigned count = 0;
    int error = rota__handle_new(loop, &signal_kind, &handle);
    if (!error && (error = rota__signal_catch(number, &count)) != 0)
        rota__handle_discard(loop, handle);
    if (error)
        return error;
    *(struct signal_watcher *)handle =
        (struct signal_watcher){*handle, options->on_signal, options->on_close, arg, number, count};
    if (result)
        *result = (rota_signal){loop, handle_id(handle)};
    return 0;
}

int rota_signal_close(rota_signal handle)
{
    struct signal_watcher *watcher = handle_find(handle.loop, &signal_kind, handle.id);
    if (!watcher)
        return stale_error(handle.loop);
    close_watcher(handle.loop, watcher, 0);
    return 0;
}

int rota_signal_unref(rota_signal watcher)
{
    return rota__handle_set_ref(watcher.loop, &signal_kind, watcher.id, false);
}

int rota_signal_ref(rota_signal watcher)
{
    return rota__handle_set_ref(watcher.loop, &signal_kind, watcher.id, true);
}

/* The watcher's closing status is what settles the promise. */
static void close_with(rota_signal handle, int status, void *promise)
{
    (void)promise;
    struct signal_watcher *watcher = handle_find(handle.loop, &signal_kind, handle.id);
    if (watcher)
        close_watcher(handle.loop, watcher, status);
}

static void cancel_next(rota_loop *loop, struct promise *promise, uint64_t id)
{
    close_with((rota_signal){loop, id}, -ECANCELED, promise);
}

rota_promise rota_signal_next(rota_loop *loop, int number)
{
    static const rota_signal_options options = {close_with, rota__promised_status};
    struct promise *promise;
    rota_signal watcher = {0};
    int error = rota__promised_new(loop, &promise);
    if (!error)
        error = rota_signal_watch(loop, number, &options, promise, &watcher);
    return rota__promised_start(loop, promise, error, cancel_next, watcher.id);
}
