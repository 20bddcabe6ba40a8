/* The loop's side of a post queue. */
#include "core/callback.h"
#include "core/handle.h"
#include "core/pace.h"
#include "os/cpu.h"
#include "thread/post_queue.h"

enum {
    KEPT_CAPACITY = 1024,
    WORTHWHILE_BATCH = 256,
    HEAD_START = 64, /* rounds of a busy wait; about a microsecond */
};

/* The handle through which a loop owns a post queue. */
struct receiver {
    struct handle handle;
    rota_sender *queue;
};

static struct kind receiver_kind;

static void release_batch(struct post_batch *batch)
{
    free(batch->calls);
    *batch = (struct post_batch){0};
}

static void swap_batches(rota_loop *loop, rota_sender *queue)
{
    ASSERT(queue->next == queue->running.count);
    struct post_batch spent = {queue->running.calls, 0, queue->running.capacity};
    post_queue_lock(queue);
    queue->running = queue->incoming;
    queue->incoming = spent;
    post_queue_unlock(queue);
    queue->next = 0;
    if (queue->running.count > KEPT_CAPACITY)
        queue->had_burst = loop->memory.surplus = true;
}

static bool may_deliver(const rota_loop *loop)
{
    return LIKELY(loop->epoch == rota__epoch && !loop->free_requested);
}

static size_t deliver(rota_loop *loop, rota_sender *queue)
{
    const struct call *calls = queue->running.calls;
    size_t first = queue->next;
    size_t end = SMALLER(queue->running.count, first + INBOX_BUDGET);
    size_t next = first;
    for (; next < end && may_deliver(loop); next++) {
        struct call call = calls[next];
        ASSERT(call.fn || queue->reader);
        if (call.fn)
            CALL_BACK(loop, "post", call.fn, loop, call.arg);
        else
            queue->reader->message(loop, call.arg, queue->arg);
        pace_end_callback(loop);
    }
    queue->next = next;
    return next - first;
}

/* A loop that is quicker than a busy sender would take the lock from it every few posts, and both
 * would spend their time passing one cache line back and forth. Without this pause, a post of
 * post/threads/1 in rota-micro takes 8 to 10 ns at best, instead of 6.5. */
static void let_sender_run_ahead(const rota_sender *queue)
{
    if (queue->running.count < 2 || queue->running.count >= WORTHWHILE_BATCH)
        return;
    for (int i = 0; i < HEAD_START; i++)
        cpu_relax();
}

/* After the last call of a batch: schedules the next batch, or reports that the queue has ended. */
static void after_batch(rota_loop *loop, rota_sender *queue)
{
    post_queue_lock(queue);
    ASSERT(queue->notified && queue->next == queue->running.count);
    bool more = queue->incoming.count != 0;
    bool ended = queue->refusal != 0;
    queue->notified = more || ended;
    post_queue_unlock(queue);
    if (more) {
        let_sender_run_ahead(queue);
        rota__inbox_add(queue->inbox, &queue->notice);
    } else if (ended && queue->reader) {
        queue->reader->end(loop, queue->arg);
    } else if (ended) {
        rota__post_queue_detach(queue);
    }
}

static size_t read_queue(rota_loop *loop, struct notice *notice)
{
    rota_sender *queue = CONTAINER_OF(notice, rota_sender, notice);
    if (!may_deliver(loop))
        return 0;
    ASSERT(queue->loop == loop && queue->next <= queue->running.count);
    if (queue->next == queue->running.count)
        swap_batches(loop, queue);
    size_t delivered = deliver(loop, queue);
    if (!may_deliver(loop))
        return delivered;
    if (queue->next < queue->running.count)
        rota__inbox_add(queue->inbox, notice);
    else
        after_batch(loop, queue);
    return LARGER(delivered, 1);
}

static void discard_batch(const rota_sender *queue, struct post_batch *batch, size_t first)
{
    for (size_t i = first; i < batch->count; i++) {
        if (!batch->calls[i].fn)
            queue->reader->discard(batch->calls[i].arg, queue->arg);
    }
    release_batch(batch);
}

/* Afterwards no sender touches the loop or the batches. */
static void disconnect(rota_sender *queue)
{
    if (!queue->loop)
        return;
    queue->loop = NULL;
    if (!post_queue_is_inherited(queue)) {
        post_queue_lock(queue);
    } else if (!post_queue_try_lock(queue)) {
        /* The fork came while another thread was posting, so the batch may be inconsistent. */
        queue->incoming = (struct post_batch){0};
    }
    queue->inbox = NULL;
    queue->refusal = -ESTALE;
    post_queue_unlock(queue);
    discard_batch(queue, &queue->running, queue->next);
    discard_batch(queue, &queue->incoming, 0);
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
        disconnect(receiver->queue);
}

static void trim_queue(rota_loop *loop, rota_sender *queue)
{
    if (queue->had_burst || queue->next < queue->running.count) {
        queue->had_burst = false;
        loop->memory.surplus = true;
        return;
    }
    if (queue->running.capacity > KEPT_CAPACITY) {
        release_batch(&queue->running);
        queue->next = 0;
    }
    struct post_batch unused = {0};
    post_queue_lock(queue);
    if (queue->incoming.capacity > KEPT_CAPACITY && queue->incoming.count == 0) {
        unused = queue->incoming;
        queue->incoming = (struct post_batch){0};
    } else if (queue->incoming.capacity > KEPT_CAPACITY) {
        loop->memory.surplus = true;
    }
    post_queue_unlock(queue);
    release_batch(&unused);
}

static void trim_receivers(rota_loop *loop, void *state)
{
    (void)state;
    struct receiver *receiver;
    SLAB_FOR_EACH (&part_find(loop, &receiver_kind)->handles, index, receiver)
        trim_queue(loop, receiver->queue);
}

static void finish_receiver(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    rota_sender *queue = ((struct receiver *)handle)->queue;
    disconnect(queue);
    post_queue_disown(queue);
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

int rota__post_queue_new(rota_loop *loop, const struct message_reader *reader, void *arg,
                         rota_sender **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &receiver_kind, &handle);
    if (error)
        return error;
    rota_sender *queue = malloc(sizeof *queue);
    if (!queue) {
        rota__handle_discard(loop, handle);
        return -ENOMEM;
    }
    *queue = (rota_sender){.notice.read = read_queue,
                           .loop = loop,
                           .receiver_id = handle_id(handle),
                           .reader = reader,
                           .arg = arg,
                           .inbox = *(struct inbox **)part_state(loop, &receiver_kind),
                           .epoch = rota__epoch,
                           .senders = 1,
                           .owners = 2};
    *result = ((struct receiver *)handle)->queue = queue;
    return 0;
}

void rota__post_queue_detach(rota_sender *queue)
{
    rota_loop *loop = queue->loop;
    struct handle *handle = handle_find(loop, &receiver_kind, queue->receiver_id);
    ASSERT(handle);
    finish_receiver(loop, handle);
    rota__handle_discard(loop, handle);
}

int rota_sender_new(rota_loop *loop, rota_sender **sender)
{
    if (!sender)
        return -EINVAL;
    *sender = NULL;
    return rota__post_queue_new(loop, NULL, NULL, sender);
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
