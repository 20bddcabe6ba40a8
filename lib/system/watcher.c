/* Descriptor watchers. Those of one descriptor share one poll, so the backend sees one operation
 * however many there are. */
#include "system/watcher.h"

#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/operation.h"
#include "os/system.h"

#include <fcntl.h>
#include <string.h>

/* A watcher finishes without waiting for the kernel, so the poll is a handle of its own, which may
 * outlast its last watcher. */
struct shared_poll {
    struct handle handle;
    struct operation operation;
    struct list watchers[OPERATION_EVENTS + 1]; /* by the events that they want */
    uint64_t reports;                           /* how many times it has completed with events */
};

struct poll_table {
    struct shared_poll **polls; /* by descriptor; each has at least one watcher */
    size_t size;
};

static void close_table(rota_loop *loop, void *state)
{
    rota__memory_free(&loop->memory, ((struct poll_table *)state)->polls);
}

static struct kind poll_kind = {
    .handle_size = sizeof(struct shared_poll),
    .state_size = sizeof(struct poll_table),
    .close = close_table,
};

/* A poll's watchers */

static struct watcher *first_watcher(const struct shared_poll *poll, int events)
{
    return LIST_OBJECT(poll->watchers[events].first, struct watcher, node);
}

static void enlist(struct watcher *watcher, int events)
{
    watcher->events = (uint8_t)events;
    watcher->last_report = watcher->poll->reports;
    list_append(&watcher->poll->watchers[events], &watcher->node);
}

static void delist(struct watcher *watcher)
{
    list_remove(&watcher->poll->watchers[watcher->events], &watcher->node);
}

static int events_wanted(const struct shared_poll *poll)
{
    int wanted = 0;
    for (int events = 1; events <= OPERATION_EVENTS; events++)
        wanted |= first_watcher(poll, events) ? events : 0;
    return wanted;
}

/* Submits the poll with the events that its watchers want. On failure it is unchanged. */
static int submit(rota_loop *loop, struct shared_poll *poll)
{
    struct operation *operation = &poll->operation;
    int wanted = events_wanted(poll);
    uint8_t difference = (uint8_t)((operation->flags & OPERATION_EVENTS) ^ wanted);
    operation->flags ^= difference;
    if (!wanted) {
        rota__operation_stop(loop, operation, &poll->handle);
        return 0;
    }
    int result = rota__operation_start(loop, operation, &poll->handle);
    if (result == OPERATION_STARTED)
        return 0;
    operation->flags ^= difference;
    return result;
}

static int submit_if_changed(rota_loop *loop, struct shared_poll *poll)
{
    bool changed = events_wanted(poll) != (poll->operation.flags & OPERATION_EVENTS);
    return changed ? submit(loop, poll) : 0;
}

static void close_poll_if_unused(rota_loop *loop, struct shared_poll *poll)
{
    if (first_watcher(poll, 0) || events_wanted(poll))
        return;
    struct poll_table *table = part_state(loop, &poll_kind);
    ASSERT(table->polls[poll->operation.fd] == poll && !operation_is_wanted(&poll->operation));
    table->polls[poll->operation.fd] = NULL;
    rota__handle_close(loop, &poll->handle);
}

/* Closing */

static void detach(rota_loop *loop, struct watcher *watcher, int status)
{
    watcher->status = status;
    delist(watcher);
    rota__handle_close(loop, &watcher->handle);
}

/* Closes the watchers that want events, which the backend cannot give. */
static void fail_poll(rota_loop *loop, struct shared_poll *poll, int error)
{
    for (int events = 1; events <= OPERATION_EVENTS; events++) {
        while (first_watcher(poll, events))
            detach(loop, first_watcher(poll, events), error);
    }
    submit(loop, poll);
    close_poll_if_unused(loop, poll);
}

void rota__watcher_close(rota_loop *loop, struct watcher *watcher, int status)
{
    detach(loop, watcher, status);
    int error = submit_if_changed(loop, watcher->poll);
    if (error)
        fail_poll(loop, watcher->poll, loop_is_usable(loop) ? error : -ECANCELED);
    else
        close_poll_if_unused(loop, watcher->poll);
}

static void abort_watcher(rota_loop *loop, struct handle *handle)
{
    if (!handle_is_closed(handle))
        rota__watcher_close(loop, (struct watcher *)handle, -ECANCELED);
}

static void finish_watcher(rota_loop *loop, struct handle *handle)
{
    struct watcher *watcher = (struct watcher *)handle;
    if (watcher->waits.first) {
        watcher->hook->closed(loop, watcher);
        after_callback(loop);
    }
    CALL_BACK(loop, "watcher close", watcher->on_close, loop, watcher->status, watcher->arg);
}

static void run_pending(rota_loop *loop, struct handle *handle)
{
    struct watcher *watcher = (struct watcher *)handle;
    if (!handle_is_closed(handle) && loop_is_usable(loop))
        watcher->hook->pending(loop, watcher);
}

int rota__watcher_fd(const struct watcher *watcher)
{
    return watcher->poll->operation.fd;
}

static void describe_watcher(struct handle *handle, struct listing *listing)
{
    const struct watcher *watcher = (struct watcher *)handle;
    rota__listing_add(listing, "watcher", (any_fn *)watcher->on_ready, "on fd %d",
                      rota__watcher_fd(watcher));
}

struct kind rota__watcher_kind = {
    .name = "watcher",
    .handle_size = sizeof(struct watcher),
    .pending = run_pending,
    .abort = abort_watcher,
    .finish = finish_watcher,
    .describe = describe_watcher,
};

/* Reporting */

static void tell(rota_loop *loop, struct watcher *watcher, int events)
{
    if (watcher->on_ready) {
        rota_watcher handle = {loop, handle_id(&watcher->handle)};
        CALL_BACK(loop, "watcher", watcher->on_ready, handle, events, watcher->arg);
    } else {
        watcher->hook->ready(loop, watcher, events);
        after_callback(loop);
    }
}

/* A callback may change any list. So each watcher moves to the back before it is called, and the
 * first one that has moved during this report ends the list. */
static void report(rota_loop *loop, struct shared_poll *poll, int ready)
{
    poll->reports++;
    for (int events = 1; events <= OPERATION_EVENTS; events++) {
        while (ready & events && !loop_is_forked(loop)) {
            struct watcher *watcher = first_watcher(poll, events);
            if (!watcher || watcher->last_report == poll->reports)
                break;
            watcher->last_report = poll->reports;
            if (UNLIKELY(watcher->node.next)) {
                delist(watcher);
                enlist(watcher, events);
            }
            tell(loop, watcher, ready & (events | ROTA_HANGUP));
        }
    }
}

static void polled(rota_loop *loop, const struct completion *completion)
{
    struct shared_poll *poll = CONTAINER_OF(completion->operation, struct shared_poll, operation);
    int result = completion->result;
    if (result >= 0)
        report(loop, poll, result);
    else if (result != -ECANCELED && !handle_is_closed(&poll->handle))
        fail_poll(loop, poll, result);
    operation_done(loop, completion, &poll->handle);
}

/* Opening and changing */

static COLD int grow_table(rota_loop *loop, struct poll_table *table, int fd)
{
    size_t size = LARGER(2 * table->size, (size_t)fd + 1);
    struct shared_poll **polls =
        rota__memory_resize(&loop->memory, table->polls, size * sizeof(void *));
    if (!polls)
        return -ENOMEM;
    memset(polls + table->size, 0, (size - table->size) * sizeof(void *));
    *table = (struct poll_table){polls, size};
    return 0;
}

/* Gives the watcher its descriptor's poll, which may be new. */
static int attach(rota_loop *loop, struct watcher *watcher, int fd, int events)
{
    void *state;
    int error = rota__part_open(loop, &poll_kind, &state);
    if (error)
        return error;
    struct poll_table *table = state;
    if ((size_t)fd >= table->size && (error = grow_table(loop, table, fd)) != 0)
        return error;
    struct shared_poll *poll = table->polls[fd];
    if (!poll) {
        struct handle *handle;
        if ((error = rota__handle_new(loop, &poll_kind, &handle)) != 0)
            return error;
        rota__handle_unref(loop, handle);
        poll = (struct shared_poll *)handle;
        poll->operation = (struct operation){.complete = polled,
                                             .fd = fd,
                                             .type = OPERATION_POLL,
                                             .flags = OPERATION_ANY_DESCRIPTOR};
    }
    watcher->poll = poll;
    enlist(watcher, events);
    /* Even with the same events: the number may name another file than when it was last polled. */
    error = events ? submit(loop, poll) : 0;
    if (!error)
        table->polls[fd] = poll;
    else if (table->polls[fd])
        delist(watcher);
    else
        rota__handle_discard(loop, &poll->handle);
    return error;
}

void rota__watcher_update_ref(rota_loop *loop, struct watcher *watcher)
{
    bool ref = !watcher->is_unref && (watcher->on_ready || watcher->waits.first);
    rota__handle_set_ref(loop, &rota__watcher_kind, handle_id(&watcher->handle), ref);
}

int rota_watch(rota_loop *loop, int fd, int events, const rota_watcher_options *options, void *arg,
               rota_watcher *result)
{
    static const rota_watcher_options defaults;
    options = options ? options : &defaults;
    if (events & ~OPERATION_EVENTS || (events && !options->on_ready))
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle = NULL;
    int error = checked(fcntl(fd, F_GETFD));
    if (error >= 0)
        error = rota__handle_new(loop, &rota__watcher_kind, &handle);
    if (error)
        return error;
    struct watcher *watcher = (struct watcher *)handle;
    watcher->on_ready = options->on_ready;
    watcher->on_close = options->on_close;
    watcher->arg = arg;
    rota__watcher_update_ref(loop, watcher);
    error = attach(loop, watcher, fd, events);
    if (error)
        rota__handle_discard(loop, handle);
    else if (result)
        *result = (rota_watcher){loop, handle_id(handle)};
    return error;
}

int rota__watcher_change(rota_loop *loop, struct watcher *watcher, int events)
{
    int before = watcher->events;
    if (events == before)
        return 0;
    delist(watcher);
    enlist(watcher, events);
    int error = submit_if_changed(loop, watcher->poll);
    if (error) {
        delist(watcher);
        enlist(watcher, before);
    }
    return error;
}

int rota_watcher_set_events(rota_watcher handle, int events)
{
    struct watcher *watcher = watcher_find(handle);
    if (!watcher)
        return stale_error(handle.loop);
    if (!watcher->on_ready || events & ~OPERATION_EVENTS)
        return -EINVAL;
    return rota__watcher_change(handle.loop, watcher, events);
}

int rota_watcher_close(rota_watcher handle)
{
    struct watcher *watcher = watcher_find(handle);
    if (!watcher)
        return stale_error(handle.loop);
    rota__watcher_close(handle.loop, watcher, 0);
    return 0;
}

static int set_ref(rota_watcher handle, bool ref)
{
    struct watcher *watcher = watcher_find(handle);
    if (!watcher)
        return stale_error(handle.loop);
    watcher->is_unref = !ref;
    rota__watcher_update_ref(handle.loop, watcher);
    return 0;
}

int rota_watcher_unref(rota_watcher watcher)
{
    return set_ref(watcher, false);
}

int rota_watcher_ref(rota_watcher watcher)
{
    return set_ref(watcher, true);
}
