/* Senders fill one array while the loop runs through another, and the two are swapped under a lock.
 * A post is thus one atomic exchange, and a batch is one notice in the loop's inbox.
 *
 * The lock is a flag because releasing a mutex would cost a second atomic operation. It is held for
 * a few instructions, except to grow the array. Should its holder lose the core, whoever waits for
 * it soon yields, and then sleeps.
 */
#include "thread/channel.h"

#include "core/callback.h"
#include "core/handle.h"
#include "os/cpu.h"
#include "thread/inbox.h"

#include <sched.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 16, KEPT_CAPACITY = 1024, FAR_AHEAD = 65536, COURTESIES = 4 };
enum { WORTHWHILE_BATCH = 256, HEAD_START = 64 /* about a microsecond */ };

/* A call without a function is a message. */
struct batch {
    struct call *calls;
    size_t count;
    size_t capacity;
};

struct rota_sender {
    /* The loop's. */
    struct notice notice;
    rota_loop *loop; /* NULL once it has let go */
    uint64_t receiver_id;
    const struct channel_reader *reader;
    void *arg;
    struct batch running;
    size_t next;
    bool had_burst; /* since the last trim */

    char apart[CACHE_LINE];
    atomic_bool locked; /* guards the next four */
    bool noticed;       /* the loop is sure to look again */
    int refusal;        /* what a post gets, once none is taken */
    struct inbox *inbox;
    struct batch incoming;
    unsigned epoch;
    atomic_size_t senders;
    atomic_uint owners;
    char apart_from_next[CACHE_LINE];
};

/* The loop's hold on a channel. */
struct receiver {
    struct handle handle;
    rota_sender *channel;
};

static struct kind receiver_kind;

static bool is_inherited(const rota_sender *channel)
{
    return UNLIKELY(channel->epoch != rota__epoch);
}

static bool try_lock(rota_sender *channel)
{
    return !atomic_exchange_explicit(&channel->locked, true, memory_order_acquire);
}

static void lock(rota_sender *channel)
{
    for (unsigned attempt = 0; !try_lock(channel);) {
        do
            rota__back_off(attempt++);
        while (atomic_load_explicit(&channel->locked, memory_order_relaxed));
    }
}

static void unlock(rota_sender *channel)
{
    atomic_store_explicit(&channel->locked, false, memory_order_release);
}

/* Returns the inbox, which lasts until the visit is counted off; or NULL if the loop is gone. */
static struct inbox *unlock_and_visit(rota_sender *channel)
{
    struct inbox *inbox = channel->inbox;
    if (inbox)
        inbox->visitors++;
    unlock(channel);
    return inbox;
}

static void unlock_and_notify(rota_sender *channel)
{
    if (channel->noticed) {
        unlock(channel);
        return;
    }
    channel->noticed = true;
    struct inbox *inbox = unlock_and_visit(channel);
    if (inbox) {
        rota__inbox_leave(inbox, &channel->notice);
        inbox->visitors--;
    }
}

static void disown(rota_sender *channel)
{
    if (--channel->owners == 0)
        free(channel);
}

static void release_batch(struct batch *batch)
{
    free(batch->calls);
    *batch = (struct batch){0};
}

static bool make_room(struct batch *batch)
{
    if (batch->count < batch->capacity)
        return true;
    size_t capacity = batch->capacity ? 2 * batch->capacity : FIRST_CAPACITY;
    struct call *calls = realloc(batch->calls, capacity * sizeof *calls);
    if (calls)
        *batch = (struct batch){calls, batch->count, capacity};
    return calls != NULL;
}

/* Needs the lock. Once posts are refused, the batch is the loop's to release without it. */
static bool is_far_ahead(const rota_sender *channel)
{
    const struct batch *batch = &channel->incoming;
    return !channel->refusal && batch->count >= LARGER(batch->capacity, FAR_AHEAD);
}

/* A loop that is far behind may be waiting for this very core. Letting it catch up costs less than
 * the memory to run further ahead. Needs the lock. */
static void give_way_before_growing(rota_sender *channel)
{
    for (int i = 0; i < COURTESIES && is_far_ahead(channel); i++) {
        unlock(channel);
        sched_yield();
        lock(channel);
    }
}

static NEVER_INLINE int push_slowly(rota_sender *channel, struct call call, bool held)
{
    if (!held)
        lock(channel);
    give_way_before_growing(channel);
    int error = channel->refusal;
    if (!error && !make_room(&channel->incoming))
        error = -ENOMEM;
    if (error) {
        unlock(channel);
        return error;
    }
    channel->incoming.calls[channel->incoming.count++] = call;
    unlock_and_notify(channel);
    return 0;
}

static inline int push(rota_sender *channel, struct call call)
{
    if (is_inherited(channel))
        return -ECHILD;
    struct batch *batch = &channel->incoming;
    bool held = try_lock(channel);
    if (UNLIKELY(!held || !channel->noticed || channel->refusal || batch->count == batch->capacity))
        return push_slowly(channel, call, held);
    struct call *slot = &batch->calls[batch->count++];
    *slot = call;
    unlock(channel);
    /* The loop read this array last, and the next exchange waits for every store before it. */
    cpu_prefetch_to_write((uintptr_t)slot + 8 * CACHE_LINE);
    return 0;
}

static void swap_batches(rota_loop *loop, rota_sender *channel)
{
    struct batch spent = {channel->running.calls, 0, channel->running.capacity};
    lock(channel);
    channel->running = channel->incoming;
    channel->incoming = spent;
    unlock(channel);
    channel->next = 0;
    if (channel->running.count > KEPT_CAPACITY)
        channel->had_burst = loop->memory.surplus = true;
}

static bool may_deliver(const rota_loop *loop)
{
    return LIKELY(loop->epoch == rota__epoch && !loop->free_requested);
}

static size_t deliver(rota_loop *loop, rota_sender *channel)
{
    const struct call *calls = channel->running.calls;
    size_t first = channel->next;
    size_t end = SMALLER(channel->running.count, first + INBOX_BUDGET);
    size_t next = first;
    for (; next < end && may_deliver(loop); next++) {
        struct call call = calls[next];
        if (call.fn)
            CALL_BACK(loop, "post", call.fn, loop, call.arg);
        else
            channel->reader->message(loop, call.arg, channel->arg);
    }
    channel->next = next;
    return next - first;
}

/* A loop that is quicker than a busy sender would take the lock from it every few posts, and both
 * would spend their time passing one cache line back and forth. */
static void let_sender_run_ahead(const rota_sender *channel)
{
    if (channel->running.count < 2 || channel->running.count >= WORTHWHILE_BATCH)
        return;
    for (int i = 0; i < HEAD_START; i++)
        cpu_relax();
}

/* Decides what follows a batch that has been run to its end. */
static void conclude(rota_loop *loop, rota_sender *channel)
{
    lock(channel);
    bool more = channel->incoming.count != 0;
    bool ended = channel->refusal != 0;
    channel->noticed = more || ended;
    unlock(channel);
    if (more) {
        let_sender_run_ahead(channel);
        rota__inbox_leave(channel->inbox, &channel->notice);
    } else if (ended && channel->reader) {
        channel->reader->end(loop, channel->arg);
    } else if (ended) {
        rota__channel_let_go(channel);
    }
}

static size_t read_channel(rota_loop *loop, struct notice *notice)
{
    rota_sender *channel = (rota_sender *)notice;
    if (!may_deliver(loop))
        return 0;
    if (channel->next == channel->running.count)
        swap_batches(loop, channel);
    size_t delivered = deliver(loop, channel);
    if (!may_deliver(loop))
        return delivered;
    if (channel->next < channel->running.count)
        rota__inbox_leave(channel->inbox, notice);
    else
        conclude(loop, channel);
    return LARGER(delivered, 1);
}

static void discard_batch(const rota_sender *channel, struct batch *batch, size_t first)
{
    for (size_t i = first; i < batch->count; i++) {
        if (!batch->calls[i].fn)
            channel->reader->discard(batch->calls[i].arg, channel->arg);
    }
    release_batch(batch);
}

/* Afterwards no sender touches the loop or the batches. */
static void detach(rota_sender *channel)
{
    if (!channel->loop)
        return;
    channel->loop = NULL;
    if (!is_inherited(channel)) {
        lock(channel);
    } else if (!try_lock(channel)) {
        /* The fork caught a thread in the middle of a post, so this cannot be trusted. */
        channel->incoming = (struct batch){0};
    }
    channel->inbox = NULL;
    channel->refusal = -ESTALE;
    unlock(channel);
    discard_batch(channel, &channel->running, channel->next);
    discard_batch(channel, &channel->incoming, 0);
}

static int open_receivers(rota_loop *loop, void *state)
{
    return rota__inbox_open(loop, state);
}

static void cancel_receivers(rota_loop *loop, void *state)
{
    (void)state;
    struct receiver *receiver;
    SLAB_FOR_EACH (&part_find(loop, &receiver_kind)->handles, index, receiver)
        detach(receiver->channel);
}

static void trim_channel(rota_loop *loop, rota_sender *channel)
{
    if (channel->had_burst || channel->next < channel->running.count) {
        channel->had_burst = false;
        loop->memory.surplus = true;
        return;
    }
    if (channel->running.capacity > KEPT_CAPACITY) {
        release_batch(&channel->running);
        channel->next = 0;
    }
    struct batch unused = {0};
    lock(channel);
    if (channel->incoming.capacity > KEPT_CAPACITY && channel->incoming.count == 0) {
        unused = channel->incoming;
        channel->incoming = (struct batch){0};
    } else if (channel->incoming.capacity > KEPT_CAPACITY) {
        loop->memory.surplus = true;
    }
    unlock(channel);
    release_batch(&unused);
}

static void trim_receivers(rota_loop *loop, void *state)
{
    (void)state;
    struct receiver *receiver;
    SLAB_FOR_EACH (&part_find(loop, &receiver_kind)->handles, index, receiver)
        trim_channel(loop, receiver->channel);
}

static void finish_receiver(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    rota_sender *channel = ((struct receiver *)handle)->channel;
    detach(channel);
    disown(channel);
}

static struct kind receiver_kind = {
    .name = "sender",
    .handle_size = sizeof(struct receiver),
    .state_size = sizeof(struct inbox *),
    .open = open_receivers,
    .cancel = cancel_receivers,
    .trim = trim_receivers,
    .finish = finish_receiver,
};

int rota__channel_new(rota_loop *loop, const struct channel_reader *reader, void *arg,
                      rota_sender **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &receiver_kind, &handle);
    if (error)
        return error;
    rota_sender *channel = malloc(sizeof *channel);
    if (!channel) {
        rota__handle_discard(loop, handle);
        return -ENOMEM;
    }
    *channel = (rota_sender){.notice.read = read_channel,
                             .loop = loop,
                             .receiver_id = handle_id(handle),
                             .reader = reader,
                             .arg = arg,
                             .inbox = *(struct inbox **)part_state(loop, &receiver_kind),
                             .epoch = rota__epoch,
                             .senders = 1,
                             .owners = 2};
    *result = ((struct receiver *)handle)->channel = channel;
    return 0;
}

void rota__channel_let_go(rota_sender *channel)
{
    rota_loop *loop = channel->loop;
    struct handle *handle = handle_find(loop, &receiver_kind, channel->receiver_id);
    finish_receiver(loop, handle);
    rota__handle_discard(loop, handle);
}

int rota__channel_send(rota_sender *channel, void *message)
{
    return push(channel, (struct call){NULL, message});
}

void rota__channel_end(rota_sender *channel)
{
    if (is_inherited(channel))
        return;
    lock(channel);
    if (!channel->refusal)
        channel->refusal = -EPIPE;
    unlock_and_notify(channel);
}

void rota__channel_stop_loop(rota_sender *channel)
{
    if (is_inherited(channel))
        return;
    lock(channel);
    struct inbox *inbox = unlock_and_visit(channel);
    if (inbox) {
        rota_loop_stop(inbox->loop);
        inbox->visitors--;
    }
}

int rota_sender_new(rota_loop *loop, rota_sender **sender)
{
    if (!sender)
        return -EINVAL;
    *sender = NULL;
    return rota__channel_new(loop, NULL, NULL, sender);
}

rota_sender *rota_sender_retain(rota_sender *sender)
{
    if (sender)
        sender->senders++;
    return sender;
}

void rota_sender_release(rota_sender *sender)
{
    if (!sender || --sender->senders != 0)
        return;
    rota__channel_end(sender);
    disown(sender);
}

int rota_post(rota_sender *sender, rota_fn *fn, void *arg)
{
    return LIKELY(sender && fn) ? push(sender, (struct call){fn, arg}) : -EINVAL;
}

static int set_ref(rota_sender *sender, bool ref)
{
    return sender ? rota__handle_set_ref(sender->loop, &receiver_kind, sender->receiver_id, ref)
                  : -EINVAL;
}

int rota_sender_unref(rota_sender *sender)
{
    return set_ref(sender, false);
}

int rota_sender_ref(rota_sender *sender)
{
    return set_ref(sender, true);
}
