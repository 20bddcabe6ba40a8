/* Descriptor watchers. */
#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/operation.h"
#include "os/system.h"

#include <fcntl.h>

/* A watcher finishes without waiting for the kernel, so its poll is an object of its own, which may
 * outlast it. */
struct watch_poll {
    struct handle handle;
    struct operation operation;
    struct watcher *watcher;
};

struct watcher {
    struct handle handle;
    struct watch_poll *poll;
    void (*on_ready)(rota_watcher watcher, int events, void *arg);
    rota_status_fn *on_close;
    void *arg;
    int status;
};

static void close_watcher(rota_loop *loop, struct watcher *watcher, int status)
{
    if (handle_is_closed(&watcher->handle))
        return;
    watcher->status = status;
    rota__handle_close(loop, &watcher->handle);
    rota__operation_stop(loop, &watcher->poll->operation, &watcher->poll->handle);
    rota__handle_close(loop, &watcher->poll->handle);
}

static void abort_watcher(rota_loop *loop, struct handle *handle)
{
    close_watcher(loop, (struct watcher *)handle, -ECANCELED);
}

static void finish_watcher(rota_loop *loop, struct handle *handle)
{
    const struct watcher *watcher = (struct watcher *)handle;
    CALL_BACK(loop, "watcher close", watcher->on_close, loop, watcher->status, watcher->arg);
}

static struct kind poll_kind = {.handle_size = sizeof(struct watch_poll)};

static void describe_watcher(struct handle *handle, struct listing *listing)
{
    const struct watcher *watcher = (struct watcher *)handle;
    rota__listing_add(listing, "watcher", (any_fn *)watcher->on_ready, "on fd %d",
                      watcher->poll->operation.fd);
}

static struct kind watcher_kind = {
    .name = "watcher",
    .handle_size = sizeof(struct watcher),
    .abort = abort_watcher,
    .finish = finish_watcher,
    .describe = describe_watcher,
};

static void polled(rota_loop *loop, const struct completion *completion)
{
    struct watch_poll *poll = CONTAINER_OF(completion->operation, struct watch_poll, operation);
    struct watcher *watcher = poll->watcher;
    /* An earlier callback of this batch may have changed what is wanted. */
    int events = completion->result & poll->operation.flags & OPERATION_EVENTS;
    if (completion->result >= 0 && events && operation_is_wanted(&poll->operation)) {
        events |= completion->result & ROTA_HANGUP;
        rota_watcher handle = {loop, handle_id(&watcher->handle)};
        CALL_BACK(loop, "watcher", watcher->on_ready, handle, events, watcher->arg);
    } else if (completion->result < 0 && completion->result != -ECANCELED &&
               !handle_is_closed(&poll->handle)) {
        close_watcher(loop, watcher, completion->result);
    }
    operation_done(loop, completion, &poll->handle);
}

static int set_events(rota_loop *loop, struct watch_poll *poll, int events)
{
    struct operation *operation = &poll->operation;
    int before = operation->flags & OPERATION_EVENTS;
    if (events & ~OPERATION_EVENTS)
        return -EINVAL;
    if (events == before)
        return 0;
    operation->flags ^= (uint8_t)(before ^ events);
    if (!events) {
        rota__operation_stop(loop, operation, &poll->handle);
        return 0;
    }
    int result = rota__operation_start(loop, operation, &poll->handle);
    if (result == OPERATION_STARTED)
        return 0;
    operation->flags ^= (uint8_t)(before ^ events);
    return result;
}

int rota_watch(rota_loop *loop, int fd, int events, const rota_watcher_options *options, void *arg,
               rota_watcher *result)
{
    if (!options || !options->on_ready)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle = NULL;
    int error = checked(fcntl(fd, F_GETFD));
    if (error >= 0)
        error = rota__handle_new(loop, &poll_kind, &handle);
    if (error)
        return error;
    struct watch_poll *poll = (struct watch_poll *)handle;
    poll->operation = (struct operation){
        .complete = polled, .fd = fd, .type = OPERATION_POLL, .flags = OPERATION_ANY_DESCRIPTOR};
    rota__handle_set_ref(loop, &poll_kind, handle_id(handle), false);

    error = rota__handle_new(loop, &watcher_kind, &handle);
    if (!error && (error = set_events(loop, poll, events)) != 0)
        rota__handle_discard(loop, handle);
    if (error) {
        rota__handle_discard(loop, &poll->handle);
        return error;
    }
    poll->watcher = (struct watcher *)handle;
    *poll->watcher = (struct watcher){*handle, poll, options->on_ready, options->on_close, arg, 0};
    if (result)
        *result = (rota_watcher){loop, handle_id(handle)};
    return 0;
}

int rota_watcher_set_events(rota_watcher handle, int events)
{
    struct watcher *watcher = handle_find(handle.loop, &watcher_kind, handle.id);
    return watcher ? set_events(handle.loop, watcher->poll, events) : stale_error(handle.loop);
}

int rota_watcher_close(rota_watcher handle)
{
    struct watcher *watcher = handle_find(handle.loop, &watcher_kind, handle.id);
    if (!watcher)
        return stale_error(handle.loop);
    close_watcher(handle.loop, watcher, 0);
    return 0;
}

int rota_watcher_unref(rota_watcher watcher)
{
    return rota__handle_set_ref(watcher.loop, &watcher_kind, watcher.id, false);
}

int rota_watcher_ref(rota_watcher watcher)
{
    return rota__handle_set_ref(watcher.loop, &watcher_kind, watcher.id, true);
}
