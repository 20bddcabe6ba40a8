/* File watchers. A loop has one notifier for them all, and a hash table of the kernel's watches.
 * Each watch lists the watchers that share it. */
#include "base/list.h"
#include "base/options.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "system/notifier.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_BUCKET_COUNT = 16 };

struct kernel_watch {
    struct fifo_node node; /* in its bucket */
    struct list watchers;  /* never empty */
    int key;
};

struct file_watcher {
    struct handle handle;
    struct kernel_watch *watch; /* NULL once closed */
    struct list_node node;
    struct fifo_node recipient_node; /* while a change is being announced */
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

struct watch_table {
    struct notifier *notifier; /* NULL until the first watch */
    struct fifo *buckets;
    size_t bucket_count; /* a power of two, or 0 */
    size_t count;
};

static struct kind watcher_kind;

/* The table */

static struct fifo *bucket_of(const struct watch_table *table, int key)
{
    return &table->buckets[(size_t)key & (table->bucket_count - 1)];
}

static struct kernel_watch *find_watch(const struct watch_table *table, int key)
{
    LIST_FOR_EACH (bucket_of(table, key), struct kernel_watch, node, watch) {
        if (watch->key == key)
            return watch;
    }
    return NULL;
}

static int make_room(rota_loop *loop, struct watch_table *table)
{
    if (table->count < table->bucket_count)
        return 0;
    struct watch_table grown = *table;
    grown.bucket_count = LARGER(2 * table->bucket_count, FIRST_BUCKET_COUNT);
    grown.buckets = rota__memory_zeroed(&loop->memory, grown.bucket_count * sizeof *grown.buckets);
    if (!grown.buckets)
        return -ENOMEM;
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct fifo_node *node; (node = fifo_take_first(&table->buckets[i])) != NULL;)
            fifo_append(bucket_of(&grown, CONTAINER_OF(node, struct kernel_watch, node)->key),
                        node);
    }
    rota__memory_free(&loop->memory, table->buckets);
    *table = grown;
    return 0;
}

/* Finds or makes the watch of whatever the path names now. A new one needs a watcher next. */
static int watch_path(rota_loop *loop, struct watch_table *table, const char *path,
                      struct kernel_watch **result)
{
    int error = make_room(loop, table);
    int key = error ? error : rota__changes_add(table->notifier->poll.fd, path);
    if (key < 0)
        return key;
    if ((*result = find_watch(table, key)) != NULL)
        return 0;
    struct kernel_watch *watch = *result = loop_alloc(loop, sizeof *watch);
    if (!watch) {
        rota__changes_remove(table->notifier->poll.fd, key, false);
        return -ENOMEM;
    }
    *watch = (struct kernel_watch){.key = key};
    fifo_append(bucket_of(table, key), &watch->node);
    table->count++;
    return 0;
}

static void join_watch(struct file_watcher *watcher, struct kernel_watch *watch)
{
    ASSERT(!watcher->watch);
    watcher->watch = watch;
    list_append(&watch->watchers, &watcher->node);
}

/* The kernel's watch goes with the last watcher that shares it. */
static void leave_watch(rota_loop *loop, struct watch_table *table, struct file_watcher *watcher)
{
    struct kernel_watch *watch = watcher->watch;
    watcher->watch = NULL;
    list_remove(&watch->watchers, &watcher->node);
    if (watch->watchers.first)
        return;
    rota__changes_remove(table->notifier->poll.fd, watch->key, loop_is_forked(loop));
    fifo_remove(bucket_of(table, watch->key), &watch->node);
    table->count--;
    loop_free(loop, watch);
}

static void close_table(rota_loop *loop, void *state)
{
    struct watch_table *table = state;
    ASSERT(table->count == 0);
    rota__memory_free(&loop->memory, table->buckets);
}

/* Watchers */

static void close_watcher(rota_loop *loop, struct file_watcher *watcher, int status)
{
    if (handle_is_closed(&watcher->handle))
        return;
    watcher->status = status;
    leave_watch(loop, part_state(loop, &watcher_kind), watcher);
    rota__handle_close(loop, &watcher->handle);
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
    .state_size = sizeof(struct watch_table),
    .close = close_table,
    .abort = abort_watcher,
    .finish = finish_watcher,
    .describe = describe_watcher,
};

/* Moves the watch to whatever the path names now. Returns `events`, updated if the path
 * names another file or none. */
static int follow_path(rota_loop *loop, struct file_watcher *watcher, int events)
{
    struct watch_table *table = part_state(loop, &watcher_kind);
    struct kernel_watch *watch;
    int error = watch_path(loop, table, watcher->path, &watch);
    if (error) {
        close_watcher(loop, watcher, error);
        return error == -ENOENT || error == -ENOTDIR ? ROTA_FILE_GONE : events;
    }
    if (watch == watcher->watch)
        return events;
    leave_watch(loop, table, watcher);
    join_watch(watcher, watch);
    return events | ROTA_FILE_CHANGED;
}

static void tell(rota_loop *loop, struct file_watcher *watcher, const struct change *change)
{
    if (handle_is_closed(&watcher->handle) || loop_is_forked(loop))
        return;
    int events = change->events & ~CHANGE_IDENTITY;
    if (change->events & CHANGE_IDENTITY)
        events = follow_path(loop, watcher, events);
    rota_file_watcher handle = {loop, handle_id(&watcher->handle)};
    if (events)
        CALL_BACK(loop, "file watcher", watcher->on_change, handle, events, change->name,
                  watcher->arg);
}

static void announce(rota_loop *loop, const struct change *change)
{
    if (change->key == EVERY_WATCH) {
        struct file_watcher *watcher;
        SLAB_FOR_EACH (&part_find(loop, &watcher_kind)->handles, index, watcher)
            tell(loop, watcher, change);
        return;
    }
    const struct kernel_watch *watch = find_watch(part_state(loop, &watcher_kind), change->key);
    if (!watch)
        return;
    /* Listed first, since callbacks change the watch's list, and may free the watch. */
    struct fifo recipients = {0};
    LIST_FOR_EACH (&watch->watchers, struct file_watcher, node, watcher)
        fifo_append(&recipients, &watcher->recipient_node);
    LIST_FOR_EACH (&recipients, struct file_watcher, recipient_node, watcher)
        tell(loop, watcher, change);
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
    struct watch_table *table = part_state(loop, &watcher_kind);
    table->notifier = NULL;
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

static int open_notifier(rota_loop *loop, struct watch_table *table)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &notifier_kind, &handle);
    if (error)
        return error;
    rota__handle_set_ref(loop, &notifier_kind, handle_id(handle), false);
    struct notifier *notifier = (struct notifier *)handle;
    error = notifier_poll(loop, &notifier->poll, handle, rota__changes_open(), notified);
    if (error)
        rota__handle_discard(loop, handle);
    else
        table->notifier = notifier;
    return error;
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
    struct watch_table *table = part_state(loop, &watcher_kind);
    struct kernel_watch *watch = NULL;
    int error = *path ? copy_absolute(loop, path, &watcher->path) : -ENOENT;
    if (!error && !table->notifier)
        error = open_notifier(loop, table);
    if (!error)
        error = watch_path(loop, table, watcher->path, &watch);
    if (!error)
        join_watch(watcher, watch);
    return error;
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
