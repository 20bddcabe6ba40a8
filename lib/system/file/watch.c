/* File watchers. Each subscribes to the file that its path names, and to the links and directories
 * on the way there. When one of those changes, the path is followed again. A loop has one notifier
 * for them all. */
#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "core/timer.h"
#include "system/file/path_walk.h"
#include "system/file/watch_table.h"
#include "system/notifier.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* For an editor to write the file that it has moved away, or a script to make the link that it has
 * removed. */
#define TIME_TO_RETURN (100 * MILLISECOND)

struct file_watcher {
    struct handle handle;
    struct subscription *target; /* NULL once closed */
    struct lifo steps;           /* of subscriptions */
    rota_timer absence;          /* an alarm, while the path names nothing */
    struct fifo_node recipient_node;
    bool is_recipient; /* of the change that is being announced */
    void (*on_change)(rota_file_watcher watcher, int events, const char *name, void *arg);
    rota_status_fn *on_close;
    void *arg;
    char *path; /* absolute */
    int status;
};

struct notifier {
    struct handle handle;
    struct operation poll;
};

struct watchers {
    struct notifier *notifier; /* NULL until the first watch */
    struct watch_table table;
};

static struct kind watcher_kind;

static struct watch_table *table_of(const rota_loop *loop)
{
    return &((struct watchers *)part_state(loop, &watcher_kind))->table;
}

/* Subscribing */

struct walker {
    rota_loop *loop;
    struct file_watcher *watcher;
};

static int subscribe_to_step(const char *path, mode_t mode, void *arg)
{
    const struct walker *walker = arg;
    enum watch_role role = S_ISDIR(mode)   ? WATCH_DIRECTORY_STEP
                           : S_ISLNK(mode) ? WATCH_LINK_STEP
                                           : WATCH_FILE_STEP;
    struct subscription *step;
    int error = rota__watch_subscribe(walker->loop, table_of(walker->loop), path, role,
                                      walker->watcher, &step);
    if (!error)
        lifo_push(&walker->watcher->steps, &step->path_node);
    /* A step that may not be read, for one, is no reason to refuse the path. */
    return error == -ENOMEM || error == -ENOSPC || error == -EMFILE || error == -ENFILE ? error : 0;
}

static void unsubscribe_from_steps(rota_loop *loop, struct lifo *steps)
{
    for (struct lifo_node *node; (node = lifo_pop(steps)) != NULL;)
        rota__watch_unsubscribe(loop, table_of(loop),
                                CONTAINER_OF(node, struct subscription, path_node));
}

/* Moves the subscriptions to whatever the path names now, and returns 1 if that is another file.
 * The steps come first, so that a swap at any moment is either seen here or reported later. */
static int follow_path(rota_loop *loop, struct file_watcher *watcher)
{
    struct lifo old_steps = watcher->steps;
    watcher->steps = (struct lifo){0};
    int error = rota__path_walk(watcher->path, subscribe_to_step, &(struct walker){loop, watcher});
    unsubscribe_from_steps(loop, &old_steps);
    struct subscription *target, *old = watcher->target;
    if (!error)
        error = rota__watch_subscribe(loop, table_of(loop), watcher->path, WATCH_TARGET, watcher,
                                      &target);
    if (error)
        return error;
    bool is_same = old && rota__changes_same_file(old->watch->key, target->watch->key);
    watcher->target = is_same ? old : target;
    if (old)
        rota__watch_unsubscribe(loop, table_of(loop), is_same ? target : old);
    return !is_same;
}

/* Watchers */

static void end_absence(struct file_watcher *watcher)
{
    rota_timer_cancel(watcher->absence);
    watcher->absence = (rota_timer){0};
}

static void close_watcher(rota_loop *loop, struct file_watcher *watcher, int status)
{
    if (handle_is_closed(&watcher->handle))
        return;
    watcher->status = status;
    end_absence(watcher);
    unsubscribe_from_steps(loop, &watcher->steps);
    rota__watch_unsubscribe(loop, table_of(loop), watcher->target);
    watcher->target = NULL;
    rota__handle_close(loop, &watcher->handle);
}

static void close_watchers(rota_loop *loop, void *state)
{
    rota__watch_table_close(loop, &((struct watchers *)state)->table);
}

static void abort_watcher(rota_loop *loop, struct handle *handle)
{
    close_watcher(loop, (struct file_watcher *)handle, -ECANCELED);
}

static void finish_watcher(rota_loop *loop, struct handle *handle)
{
    const struct file_watcher *watcher = (struct file_watcher *)handle;
    loop_free(loop, watcher->path);
    CALL_BACK(loop, "file watcher close", watcher->on_close, loop, watcher->status, watcher->arg);
}

static void describe_watcher(struct handle *handle, struct listing *listing)
{
    const struct file_watcher *watcher = (struct file_watcher *)handle;
    rota__listing_add(listing, "file watcher", (any_fn *)watcher->on_change, "on %s",
                      watcher->path);
}

static struct kind watcher_kind = {
    .name = "file watcher",
    .handle_size = sizeof(struct file_watcher),
    .state_size = sizeof(struct watchers),
    .close = close_watchers,
    .abort = abort_watcher,
    .finish = finish_watcher,
    .describe = describe_watcher,
};

/* Announcing */

static void call_back(rota_loop *loop, struct file_watcher *watcher, int events, const char *name)
{
    rota_file_watcher handle = {loop, handle_id(&watcher->handle)};
    if (events)
        CALL_BACK(loop, "file watcher", watcher->on_change, handle, events, name, watcher->arg);
}

static bool names_nothing(int error)
{
    return error == -ENOENT || error == -ENOTDIR;
}

static bool is_absent(const struct file_watcher *watcher)
{
    return watcher->absence.loop != NULL;
}

/* Acts on the result of follow_path(), and returns `events` with what that adds. */
static int conclude(rota_loop *loop, struct file_watcher *watcher, int result, int events)
{
    if (result < 0) {
        close_watcher(loop, watcher, result);
        return names_nothing(result) ? ROTA_FILE_GONE : events;
    }
    bool changed = result || is_absent(watcher);
    end_absence(watcher);
    return changed ? events | ROTA_FILE_CHANGED : events;
}

static void look_for_return(rota_loop *loop, void *arg)
{
    struct file_watcher *watcher = arg;
    call_back(loop, watcher, conclude(loop, watcher, follow_path(loop, watcher), 0), NULL);
}

/* Returns false if it cannot wait. The time is real, so no other clock can measure it. */
static bool await_return(rota_loop *loop, struct file_watcher *watcher)
{
    if (is_absent(watcher))
        return true;
    if (loop->clock != ROTA_CLOCK_REAL ||
        rota__alarm_new(loop, look_for_return, watcher, &watcher->absence) < 0)
        return false;
    rota__alarm_set(watcher->absence, time_after(loop_now(loop), TIME_TO_RETURN));
    return true;
}

static void tell(rota_loop *loop, struct file_watcher *watcher, const struct change *change)
{
    if (handle_is_closed(&watcher->handle) || loop_is_forked(loop))
        return;
    bool is_of_target = change->key == EVERY_WATCH || change->key == watcher->target->watch->key;
    int events = is_of_target && !is_absent(watcher) ? change->events & ~CHANGE_IDENTITY : 0;
    if (change->events & CHANGE_IDENTITY) {
        int result = follow_path(loop, watcher);
        if (names_nothing(result) && await_return(loop, watcher))
            return;
        events = conclude(loop, watcher, result, events);
    }
    call_back(loop, watcher, events, change->name);
}

/* A path can lead through one file twice. */
static void add_recipients(struct fifo *recipients, const struct list *subscriptions)
{
    LIST_FOR_EACH (subscriptions, struct subscription, node, subscription) {
        struct file_watcher *watcher = subscription->owner;
        if (!watcher->is_recipient)
            fifo_append(recipients, &watcher->recipient_node);
        watcher->is_recipient = true;
    }
}

static void announce(rota_loop *loop, const struct change *change)
{
    if (change->key == EVERY_WATCH) {
        struct file_watcher *watcher;
        SLAB_FOR_EACH (&part_find(loop, &watcher_kind)->handles, index, watcher)
            tell(loop, watcher, change);
        return;
    }
    const struct kernel_watch *watch = rota__watch_find(table_of(loop), change->key);
    if (!watch)
        return;
    /* Listed first, since callbacks change the watch's lists, and may free the watch. */
    struct fifo recipients = {0};
    add_recipients(&recipients, &watch->targets);
    if (change->events & CHANGE_IDENTITY)
        add_recipients(&recipients, &watch->steps);
    LIST_FOR_EACH (&recipients, struct file_watcher, recipient_node, watcher) {
        watcher->is_recipient = false;
        tell(loop, watcher, change);
    }
}

/* The notifier */

static void abort_notifier(rota_loop *loop, struct handle *handle)
{
    rota__operation_stop(loop, &((struct notifier *)handle)->poll, handle);
}

static void finish_notifier(rota_loop *loop, struct handle *handle)
{
    rota__notifier_close(((struct notifier *)handle)->poll.fd, loop_is_forked(loop));
}

static struct kind notifier_kind = {
    .handle_size = sizeof(struct notifier),
    .abort = abort_notifier,
    .finish = finish_notifier,
};

/* The next watch gets a new notifier. */
static void fail_notifier(rota_loop *loop, struct notifier *notifier, int error)
{
    struct part *part = part_find(loop, &watcher_kind);
    struct file_watcher *watcher;
    SLAB_FOR_EACH (&part->handles, index, watcher)
        close_watcher(loop, watcher, error);
    struct watchers *watchers = part_state(loop, &watcher_kind);
    watchers->notifier = NULL;
    abort_notifier(loop, &notifier->handle);
    rota__handle_close(loop, &notifier->handle);
}

static void notified(rota_loop *loop, const struct completion *completion)
{
    struct notifier *notifier = CONTAINER_OF(completion->operation, struct notifier, poll);
    if (!handle_is_closed(&notifier->handle)) {
        struct change_batch batch;
        int count = completion->result < 0 ? completion->result
                                           : rota__changes_read(notifier->poll.fd, &batch);
        for (int i = 0; i < count; i++)
            announce(loop, &batch.changes[i]);
        if (count < 0)
            fail_notifier(loop, notifier, count);
    }
    operation_done(loop, completion, &notifier->handle);
}

static int open_notifier(rota_loop *loop, struct watchers *watchers)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &notifier_kind, &handle);
    if (error)
        return error;
    rota__handle_set_ref(loop, &notifier_kind, handle_id(handle), false);
    struct notifier *notifier = (struct notifier *)handle;
    error = notifier_poll(loop, &notifier->poll, handle, rota__changes_open(), notified);
    if (error) {
        rota__handle_discard(loop, handle);
        return error;
    }
    watchers->notifier = notifier;
    watchers->table.notifier = notifier->poll.fd;
    return 0;
}

/* The path is looked up again later, when the working directory may be another. */
static int copy_absolute(rota_loop *loop, const char *path, char **copy)
{
    char directory[PATH_MAX] = "";
    if (*path != '/' && !getcwd(directory, sizeof directory))
        return -errno;
    size_t size = strlen(directory) + strlen(path) + sizeof "/";
    if (!(*copy = loop_alloc(loop, size)))
        return -ENOMEM;
    snprintf(*copy, size, "%s%s%s", directory, *directory ? "/" : "", path);
    return 0;
}

static int start_watching(rota_loop *loop, struct file_watcher *watcher, const char *path)
{
    struct watchers *watchers = part_state(loop, &watcher_kind);
    int result = *path ? copy_absolute(loop, path, &watcher->path) : -ENOENT;
    if (!result && !watchers->notifier)
        result = open_notifier(loop, watchers);
    if (!result)
        result = follow_path(loop, watcher);
    if (result >= 0)
        return 0;
    unsubscribe_from_steps(loop, &watcher->steps);
    return result;
}

int rota_file_watch(rota_loop *loop, const char *path, const rota_file_watcher_options *options,
                    void *arg, rota_file_watcher *result)
{
    if (!path || !options || !options->on_change)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    int error = rota__handle_new(loop, &watcher_kind, &handle);
    if (error)
        return error;
    struct file_watcher *watcher = (struct file_watcher *)handle;
    watcher->on_change = options->on_change;
    watcher->on_close = options->on_close;
    watcher->arg = arg;
    error = start_watching(loop, watcher, path);
    if (error) {
        loop_free(loop, watcher->path);
        rota__handle_discard(loop, handle);
    } else if (result) {
        *result = (rota_file_watcher){loop, handle_id(handle)};
    }
    return error;
}

int rota_file_watcher_close(rota_file_watcher handle)
{
    struct file_watcher *watcher = handle_find(handle.loop, &watcher_kind, handle.id);
    if (!watcher)
        return stale_error(handle.loop);
    close_watcher(handle.loop, watcher, 0);
    return 0;
}

int rota_file_watcher_unref(rota_file_watcher watcher)
{
    return rota__handle_set_ref(watcher.loop, &watcher_kind, watcher.id, false);
}

int rota_file_watcher_ref(rota_file_watcher watcher)
{
    return rota__handle_set_ref(watcher.loop, &watcher_kind, watcher.id, true);
}
