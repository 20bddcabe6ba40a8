/* Awaiting the peer's going. A stream that is receiving learns of that by itself, at no cost. One
 * that is not, while somebody waits, joins the loop's hang-up set and stays there until it closes.
 *
 * A stream may stop receiving anywhere, even where no drain follows. So it is only marked as due
 * there, and is examined in the pending phase. */
#include "async/waiters.h"
#include "base/options.h"
#include "core/callback.h"
#include "os/hangup.h"
#include "os/notify.h"
#include "stream/hook.h"

struct peer_watch {
    struct stream_hook hook;
    struct stream *stream;
    struct waiters waiters;
    struct list_node due_node;
    bool is_in_set;
    bool is_gone;
};

/* A loop has one, which lasts as long as it does. */
struct hangup_set {
    struct handle handle;
    struct operation poll;
};

struct peer_watches {
    struct hangup_set *set; /* NULL until the first wait */
    struct list due;
};

static struct kind set_kind;

static struct peer_watches *watches_of(const rota_loop *loop)
{
    return part_state(loop, &set_kind);
}

static bool needs_set(const struct peer_watch *watch)
{
    const struct stream *stream = watch->stream;
    return !watch->is_in_set && stream_is_live(stream) &&
           stream->transport != TRANSPORT_CONNECTING && !operation_is_wanted(&stream->receive);
}

static int join_set(rota_loop *loop, struct hangup_set *set, struct peer_watch *watch)
{
    if (!operation_is_wanted(&set->poll)) {
        int result = rota__operation_start(loop, &set->poll, &set->handle);
        if (result != OPERATION_STARTED)
            return result;
    }
    loop->backend->system_calls++;
    int error = rota__hangups_add(set->poll.fd, watch->stream->receive.fd, watch);
    watch->is_in_set = !error;
    return error;
}

static void examine(rota_loop *loop, struct peer_watch *watch)
{
    int error = 0;
    if (!watch->is_gone && anyone_waits(&watch->waiters) && needs_set(watch))
        error = join_set(loop, watches_of(loop)->set, watch);
    if (watch->is_gone || error)
        rota__waiters_finish_all(loop, &watch->waiters, error);
}

static void examine_soon(rota_loop *loop, struct peer_watch *watch)
{
    struct peer_watches *watches = watches_of(loop);
    if (!anyone_waits(&watch->waiters) || !(watch->is_gone || needs_set(watch)) ||
        list_contains(&watches->due, &watch->due_node))
        return;
    list_append(&watches->due, &watch->due_node);
    rota__handle_defer(loop, &watches->set->handle);
}

/* The set */

static void examine_due(rota_loop *loop, struct handle *set)
{
    (void)set;
    if (!loop_is_usable(loop))
        return;
    for (struct list_node *node; (node = list_take_first(&watches_of(loop)->due)) != NULL;)
        examine(loop, CONTAINER_OF(node, struct peer_watch, due_node));
    after_callback(loop);
}

static void read_set(rota_loop *loop, const struct completion *completion)
{
    struct hangup_set *set = CONTAINER_OF(completion->operation, struct hangup_set, poll);
    if (completion->result > 0 && loop_is_usable(loop)) {
        void *tags[HANGUP_BATCH];
        loop->backend->system_calls++;
        size_t count = rota__hangups_read(set->poll.fd, tags);
        for (size_t i = 0; i < count; i++) {
            struct peer_watch *watch = tags[i];
            watch->is_gone = true;
            examine(loop, watch);
        }
        after_callback(loop);
    }
    operation_done(loop, completion, &set->handle);
}

static void abort_set(rota_loop *loop, struct handle *handle)
{
    rota__operation_stop(loop, &((struct hangup_set *)handle)->poll, handle);
}

static void finish_set(rota_loop *loop, struct handle *handle)
{
    rota__notifier_close(((struct hangup_set *)handle)->poll.fd, loop_is_forked(loop));
    watches_of(loop)->set = NULL;
}

static struct kind set_kind = {
    .handle_size = sizeof(struct hangup_set),
    .state_size = sizeof(struct peer_watches),
    .pending = examine_due,
    .abort = abort_set,
    .finish = finish_set,
};

/* This does not wait until the set is needed, when a busy server may have no descriptor left. */
static int open_set(rota_loop *loop)
{
    if (part_find(loop, &set_kind) && watches_of(loop)->set)
        return 0;
    struct handle *handle;
    int error = rota__handle_new(loop, &set_kind, &handle);
    if (error)
        return error;
    int fd = rota__hangups_open();
    if (fd < 0) {
        rota__handle_discard(loop, handle);
        return fd;
    }
    rota__handle_unref(loop, handle);
    struct hangup_set *set = (struct hangup_set *)handle;
    set->poll = (struct operation){.complete = read_set,
                                   .fd = fd,
                                   .type = OPERATION_POLL,
                                   .flags = ROTA_READABLE | OPERATION_ANY_DESCRIPTOR};
    watches_of(loop)->set = set;
    return 0;
}

/* The stream's hook */

static void input_stopped(rota_loop *loop, struct stream_hook *hook)
{
    struct peer_watch *watch = CONTAINER_OF(hook, struct peer_watch, hook);
    const struct stream *stream = watch->stream;
    /* When the loop is being freed the whole set goes, and in a forked child it is the parent's. */
    if (!loop_is_usable(loop))
        return;
    if (stream_is_live(stream)) {
        watch->is_gone |= stream->input_state != INPUT_FLOWING;
        examine_soon(loop, watch);
    } else if (watch->is_in_set) {
        loop->backend->system_calls++;
        rota__hangups_remove(watches_of(loop)->set->poll.fd, stream->receive.fd);
        watch->is_in_set = false;
    }
}

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    struct peer_watch *watch = CONTAINER_OF(hook, struct peer_watch, hook);
    struct list *due = &watches_of(loop)->due;
    ASSERT(!watch->is_in_set || !loop_is_usable(loop));
    if (list_contains(due, &watch->due_node))
        list_remove(due, &watch->due_node);
    /* A send may have been the first to learn of it. */
    bool is_gone = watch->is_gone || status == -EPIPE || status == -ECONNRESET;
    rota__waiters_finish_all(loop, &watch->waiters, is_gone ? 0 : OR_DEFAULT(status, -ECANCELED));
    loop_free(loop, watch);
}

static const struct stream_hook_calls watch_calls = {
    .input_stopped = input_stopped,
    .closed = stream_closed,
};

static COLD int attach_watch(rota_loop *loop, struct stream *stream, struct stream_hook **hook)
{
    int error = stream_is_socket(stream) ? open_set(loop) : -ENOTSOCK;
    if (error)
        return error;
    struct peer_watch *watch = loop_alloc(loop, sizeof *watch);
    if (!watch)
        return -ENOMEM;
    *watch = (struct peer_watch){.hook.calls = &watch_calls,
                                 .stream = stream,
                                 .is_gone = stream->input_state != INPUT_FLOWING};
    error = rota__stream_add_hook(loop, stream, &watch->hook);
    if (error)
        loop_free(loop, watch);
    else
        *hook = &watch->hook;
    return error;
}

static const struct promised_calls gone_calls = {
    .name = "a peer's going",
    .cancel = rota__waiters_cancel,
    .withdrawn_if = UNHEARD_ANYHOW,
    .fails_quietly = true,
};

rota_promise rota_stream_peer_gone(rota_stream handle)
{
    rota_loop *loop = handle.loop;
    struct stream *stream = stream_find(handle);
    if (!stream)
        return rota__rejected_quietly(loop, stale_error(loop));
    struct stream_hook *hook = rota__stream_find_hook(stream, &watch_calls);
    int error = hook ? 0 : attach_watch(loop, stream, &hook);
    if (error)
        return rota__rejected(loop, error);
    struct peer_watch *watch = CONTAINER_OF(hook, struct peer_watch, hook);
    rota_promise promise = rota__waiters_join(loop, &watch->waiters, &gone_calls, 0);
    examine_soon(loop, watch);
    return promise;
}
