/* Signal watchers. */
#include "async/promised.h"
#include "base/list.h"
#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/handle.h"
#include "system/signal/handler.h"

struct signal_watcher {
    struct handle handle;
    struct list_node node; /* until it is finished, so that no callback can unlink it */
    void (*on_signal)(rota_signal watcher, int number, void *arg);
    rota_status_fn *on_close;
    void *arg;
    int number;
    unsigned seen; /* the signal's count when it was last reported */
    int status;
};

struct signal_state {
    struct signal_subscriber subscriber;
    struct list watchers[SIGNAL_LIMIT];
    unsigned seen[SIGNAL_LIMIT]; /* each signal's count when its watchers were last visited */
    /* How many were given each signal's latest arrival. A wait that is cancelled gives it back. */
    int holders[SIGNAL_LIMIT];
    bool is_unheard[SIGNAL_LIMIT]; /* an arrival is kept for the next rota_signal_next() */
};

static struct kind signal_kind;

static struct signal_state *signals_of(const rota_loop *loop)
{
    return part_state(loop, &signal_kind);
}

static struct list *watchers_of(const rota_loop *loop, int number)
{
    return &signals_of(loop)->watchers[number];
}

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
    struct signal_watcher *watcher = (struct signal_watcher *)handle;
    list_remove(watchers_of(loop, watcher->number), &watcher->node);
    CALL_BACK(loop, "signal close", watcher->on_close, loop, watcher->status, watcher->arg);
}

static void note_holder(rota_loop *loop, int number, bool is_first)
{
    struct signal_state *signals = signals_of(loop);
    signals->holders[number] = is_first ? 1 : signals->holders[number] + 1;
    signals->is_unheard[number] = false;
}

static void report_signal(rota_loop *loop, int number)
{
    bool is_first = true;
    LIST_FOR_EACH (watchers_of(loop, number), struct signal_watcher, node, watcher) {
        unsigned count = rota__signal_count(number);
        if (count == watcher->seen || handle_is_closed(&watcher->handle) || loop_is_forked(loop))
            continue;
        watcher->seen = count;
        note_holder(loop, number, is_first);
        is_first = false;
        rota_signal handle = {loop, handle_id(&watcher->handle)};
        CALL_BACK(loop, "signal", watcher->on_signal, handle, number, watcher->arg);
    }
}

static void report_signals(rota_loop *loop, void *state)
{
    struct signal_state *self = state;
    if (!self->subscriber.raised || !atomic_exchange(&self->subscriber.raised, false))
        return;
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        unsigned count = rota__signal_count(number);
        if (count != self->seen[number]) {
            self->seen[number] = count;
            report_signal(loop, number);
        }
    }
}

static int join(rota_loop *loop, void *state)
{
    struct signal_state *self = state;
    self->subscriber.loop = loop;
    return rota__signal_join(&self->subscriber);
}

static void leave(rota_loop *loop, void *state)
{
    (void)loop;
    rota__signal_leave(&((struct signal_state *)state)->subscriber);
}

static void describe_watcher(struct handle *handle, struct listing *listing)
{
    const struct signal_watcher *watcher = (struct signal_watcher *)handle;
    rota__listing_add(listing, "signal", (any_fn *)watcher->on_signal, "%d", watcher->number);
}

static struct kind signal_kind = {
    .name = "signal",
    .handle_size = sizeof(struct signal_watcher),
    .state_size = sizeof(struct signal_state),
    .is_aborted_first = true, /* or a signal that nobody will hear could not end the process */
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
    struct signal_watcher *watcher = (struct signal_watcher *)handle;
    *watcher = (struct signal_watcher){*handle, {0},  options->on_signal, options->on_close, arg,
                                       number,  count};
    list_append(watchers_of(loop, number), &watcher->node);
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

static void offer_unheard(rota_loop *loop, int number)
{
    const bool *is_unheard = &signals_of(loop)->is_unheard[number];
    if (!*is_unheard)
        return;
    LIST_FOR_EACH (watchers_of(loop, number), struct signal_watcher, node, watcher) {
        if (watcher->on_signal != close_with || handle_is_closed(&watcher->handle))
            continue;
        note_holder(loop, number, *is_unheard);
        close_watcher(loop, watcher, number);
    }
}

/* The signal may have been caught already, and is then kept for the next wait. */
static void cancel_next(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)promise;
    struct signal_watcher *watcher = (void *)handle_find_any(loop, &signal_kind, id);
    if (!watcher)
        return;
    int number = watcher->number;
    close_watcher(loop, watcher, -ECANCELED);
    if (watcher->status > 0) {
        watcher->status = -ECANCELED;
        if (--signals_of(loop)->holders[number] == 0)
            signals_of(loop)->is_unheard[number] = true;
        offer_unheard(loop, number);
    } else if (rota__signal_count(number) != watcher->seen) {
        signals_of(loop)->is_unheard[number] = true;
    }
}

rota_promise rota_signal_next(rota_loop *loop, int number)
{
    static const rota_signal_options options = {close_with, rota__promised_status};
    static const struct promised_calls calls = {"a signal", cancel_next, UNHEARD_LOST};
    struct promise *promise;
    rota_signal watcher = {0};
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = rota_signal_watch(loop, number, &options, promise, &watcher);
    if (!error)
        offer_unheard(loop, number);
    return rota__promised_start(loop, promise, error, watcher.id);
}
