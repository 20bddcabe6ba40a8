/* Awaiting a watcher. An event stays registered after its wait has ended, since another wait for it
 * is likely. It is dropped when it is reported and nobody is waiting, so the loop does not spin. */
#include "async/promised.h"
#include "base/options.h"
#include "core/callback.h"
#include "os/poll.h"
#include "system/watcher.h"

struct ready_wait {
    struct list_node node;
    struct watcher *watcher;
    struct promise *promise;
    int events;
};

static struct ready_wait *wait_at(struct list_node *node)
{
    return LIST_OBJECT(node, struct ready_wait, node);
}

static void finish(rota_loop *loop, struct ready_wait *wait, int result)
{
    struct watcher *watcher = wait->watcher;
    struct promise *promise = wait->promise;
    list_remove(&watcher->waits, &wait->node);
    loop_free(loop, wait);
    if (!watcher->waits.first)
        rota__watcher_update_ref(loop, watcher);
    rota__promised_status(loop, result, promise);
}

static int events_awaited(const struct watcher *watcher)
{
    int events = 0;
    LIST_FOR_EACH (&watcher->waits, struct ready_wait, node, wait)
        events |= wait->events;
    return events;
}

/* Returns the events that the fulfilled waits had asked for. */
static int fulfil(rota_loop *loop, struct watcher *watcher, int ready)
{
    int heard = 0;
    for (struct ready_wait *next, *wait = wait_at(watcher->waits.first); wait; wait = next) {
        next = wait_at(wait->node.next);
        if (!(wait->events & ready))
            continue;
        heard |= wait->events;
        finish(loop, wait, ready & (wait->events | ROTA_HANGUP));
    }
    return heard;
}

static void change_or_close(rota_loop *loop, struct watcher *watcher, int events)
{
    int error = rota__watcher_change(loop, watcher, events);
    if (error)
        rota__watcher_close(loop, watcher, error);
}

static void take_events(rota_loop *loop, struct watcher *watcher, int ready)
{
    int unheard = ready & watcher->events & ~fulfil(loop, watcher, ready);
    if (unheard)
        change_or_close(loop, watcher, watcher->events & ~unheard);
}

/* An event that holds already is not registered. A client that waits for room before each request
 * would otherwise add that event and drop it again every time. The drain comes first, because an
 * event that is awaited again straight away is worth registering. */
static void register_awaited(rota_loop *loop, struct watcher *watcher)
{
    int awaited = events_awaited(watcher);
    if (!(awaited & ~watcher->events))
        return;
    loop->backend->system_calls++;
    fulfil(loop, watcher, rota__poll_now(rota__watcher_fd(watcher), awaited));
    if (drain_is_due(loop))
        after_callback(loop);
    if (!handle_is_closed(&watcher->handle) && loop_is_usable(loop))
        change_or_close(loop, watcher, watcher->events | (events_awaited(watcher) & awaited));
}

static void reject_all(rota_loop *loop, struct watcher *watcher)
{
    while (watcher->waits.first)
        finish(loop, wait_at(watcher->waits.first), OR_DEFAULT(watcher->status, -ECANCELED));
}

static const struct watcher_hook awaited_hook = {
    .ready = take_events,
    .pending = register_awaited,
    .closed = reject_all,
};

static void cancel_wait(rota_loop *loop, struct promise *promise, uint64_t wait)
{
    (void)promise;
    finish(loop, (struct ready_wait *)(uintptr_t)wait, -ECANCELED);
}

static const struct promised_calls ready_calls = {
    .name = "a descriptor's readiness",
    .cancel = cancel_wait,
    .withdrawn_if = UNHEARD_ANYHOW,
};

rota_promise rota_watcher_ready(rota_watcher handle, int events)
{
    rota_loop *loop = handle.loop;
    struct watcher *watcher = watcher_find(handle);
    if (!watcher)
        return rota__rejected(loop, stale_error(loop));
    if (watcher->on_ready || !events || events & ~OPERATION_EVENTS)
        return rota__rejected(loop, -EINVAL);
    struct promise *promise;
    int error = rota__promised_new(loop, &ready_calls, &promise);
    struct ready_wait *wait = error ? NULL : loop_alloc(loop, sizeof *wait);
    if (!wait)
        return rota__promised_start(loop, promise, OR_DEFAULT(error, -ENOMEM), 0);

    *wait = (struct ready_wait){.watcher = watcher, .promise = promise, .events = events};
    list_append(&watcher->waits, &wait->node);
    watcher->hook = &awaited_hook;
    rota__watcher_update_ref(loop, watcher);
    /* Not at once, or a function that waits for what is always ready would keep the loop. */
    if (events & ~watcher->events)
        rota__handle_defer(loop, &watcher->handle);
    return rota__promised_start(loop, promise, 0, (uintptr_t)wait);
}
