/* A loop's end of a channel: telling its waiters, taking loans back, and closing. */
#include "async/channel.h"

/* A wait that another thread or the pending phase may end keeps the loop alive. */
static void update_ref(struct channel_end *end)
{
    bool is_waiting = end->handle.flags & HANDLE_PENDING || (end->shared && end->waits.first);
    if (!handle_is_closed(&end->handle))
        rota__handle_set_ref(end->loop, &rota__channel_kind, handle_id(&end->handle), is_waiting);
}

bool rota__channel_note_wait(struct channel_end *end, struct promise *waiter)
{
    struct own_wait *wait = waiter->own_wait = loop_alloc(end->loop, sizeof *wait);
    if (!wait)
        return false;
    wait->promise = waiter;
    list_append(&end->waits, &wait->node);
    update_ref(end);
    return true;
}

static void note_wait_over(struct channel_end *end, const struct promise *waiter)
{
    list_remove(&end->waits, &waiter->own_wait->node);
    loop_free(end->loop, waiter->own_wait);
    update_ref(end);
}

void rota__channel_catch_up_soon(struct channel_end *end)
{
    rota__handle_defer(end->loop, &end->handle);
    update_ref(end);
}

void rota__channel_tell(struct channel_end *end, struct promise *waiter)
{
    rota_loop *loop = end->loop;
    int status = waiter->operation.status;
    bool is_sender = waiter->operation.calls == &rota__send_calls;
    if (end->shared)
        note_wait_over(end, waiter);
    if (UNLIKELY(status)) {
        rota_value unsent = is_sender ? waiter->value : plain_value(0);
        if (status == -ROTA_EEOF)
            waiter->flags |= PROMISE_HANDLED;
        rota__promised_status(loop, status, waiter);
        value_destroy(&unsent);
    } else {
        tell_success(end, waiter, is_sender);
    }
}

static void move_waiter(struct promise *waiter, struct list *line, int status)
{
    line_leave(waiter);
    waiter->operation.status = status;
    line_join(line, waiter);
}

/* A destructor may cancel those that are still in the line. */
static void tell_all(struct channel_end *end, struct list *line)
{
    while (line->first)
        rota__channel_tell(end, line_take_first(line));
}

void rota__channel_unlock(struct channel_end *end)
{
    struct list served = {0};
    while (end->served.first)
        line_join(&served, line_take_first(&end->served));
    pthread_mutex_unlock(&end->shared->lock);
    tell_all(end, &served);
}

static bool is_unserved(const struct channel_queue *queue, const struct promise *waiter)
{
    return waiter->operation.line == &queue->senders || waiter->operation.line == &queue->receivers;
}

/* It may have been served already, and then it is too late. */
static void cancel_wait(rota_loop *loop, struct promise *waiter, uint64_t id)
{
    (void)loop, (void)id;
    struct channel_end *end = end_of(waiter);
    const struct channel_queue *queue = channel_lock(end);
    if (is_unserved(queue, waiter))
        waiter->operation.status = -ECANCELED;
    line_leave(waiter);
    if (end->shared)
        pthread_mutex_unlock(&end->shared->lock);
    rota__channel_tell(end, waiter);
}

const struct promised_calls rota__send_calls = {"room in a channel", cancel_wait, UNHEARD_LOST};
const struct promised_calls rota__receive_calls = {"a message", cancel_wait, UNHEARD_ANYHOW};

static void end_line(struct channel_end *end, struct list *line, int status, struct list *ended)
{
    for (struct promise *waiter; (waiter = line_take_first(line)) != NULL;) {
        waiter->operation.status = status;
        if (end->shared)
            rota__channel_post(end, waiter);
        else
            line_join(ended, waiter);
    }
}

void rota__channel_serve_waiters(struct channel_end *end)
{
    struct channel_queue *queue = end->queue;
    while (queue->receivers.first && (queue->messages.count > 0 || queue->senders.first)) {
        struct promise *receiver = line_take_first(&queue->receivers);
        channel_take(end, &receiver->value);
        serve(end, receiver, false);
    }
    while (queue->senders.first && queue->messages.count < queue->capacity &&
           messages_make_room(&queue->messages, queue->memory)) {
        struct promise *sender = line_take_first(&queue->senders);
        *messages_add_last(&queue->messages) = sender->value;
        serve(end, sender, true);
    }
}

static void catch_up(struct channel_end *end)
{
    struct list ended = {0};
    struct channel_queue *queue = channel_lock(end);
    rota__channel_serve_waiters(end);
    if (queue->end_error)
        end_line(end, &queue->receivers, queue->end_error, &ended);
    channel_unlock(end);
    tell_all(end, &ended);
}

static void run_pending(rota_loop *loop, struct handle *handle)
{
    if (handle_is_closed(handle))
        return;
    rota__loans_put_back(loop);
    catch_up((struct channel_end *)handle);
    update_ref((struct channel_end *)handle);
    after_callback(loop);
}

void rota__channel_stop_sends(struct channel_end *end, int end_error)
{
    struct list ended = {0};
    struct channel_queue *queue = channel_lock(end);
    rota__channel_serve_waiters(end);
    if (queue->end_error != -ENOMEM)
        queue->end_error = end_error;
    if (queue->receivers.first && !end->loop->freeing)
        rota__channel_catch_up_soon(end);
    end_line(end, &queue->senders, -EPIPE, &ended);
    channel_unlock(end);
    tell_all(end, &ended);
    if (end->loop->freeing)
        catch_up(end);
}

/* A shared queue takes its messages back through an end that has just been closed, too, and while
 * the loop is being freed. */
static struct channel_end *find_lender(rota_loop *loop, uint64_t id)
{
    struct channel_end *end = slab_find(&part_find(loop, &rota__channel_kind)->handles, id);
    return end && (end->shared || !handle_is_closed(&end->handle)) ? end : NULL;
}

/* A message that cannot go back is lost, so the channel fails. */
static bool put_back(rota_loop *loop, uint64_t id, rota_value *message)
{
    struct channel_end *end = find_lender(loop, id);
    bool fits = false;
    if (end) {
        struct channel_queue *queue = channel_lock(end);
        fits = messages_make_room(&queue->messages, queue->memory);
        if (fits)
            *messages_add_first(&queue->messages) = *message;
        channel_unlock(end);
        if (!fits)
            rota__channel_stop_sends(end, -ENOMEM);
    }
    if (!fits)
        value_destroy(message);
    return true;
}

static void offer_again(rota_loop *loop, uint64_t id)
{
    struct channel_end *end = find_lender(loop, id);
    if (!end)
        return;
    channel_lock(end);
    rota__channel_serve_waiters(end);
    channel_unlock(end);
}

const struct lender_calls rota__channel_lenders[] = {{put_back, offer_again},
                                                     {put_back, offer_again}};

static void cancel_own(struct channel_end *end, struct list *ended)
{
    const struct channel_queue *queue = end->queue;
    if (!end->shared) {
        end_line(end, &end->queue->senders, -ECANCELED, ended);
        end_line(end, &end->queue->receivers, -ECANCELED, ended);
        return;
    }
    LIST_FOR_EACH (&end->waits, struct own_wait, node, wait) {
        if (is_unserved(queue, wait->promise))
            move_waiter(wait->promise, ended, -ECANCELED);
    }
}

void rota__channel_end_close(struct channel_end *end)
{
    struct list ended = {0};
    rota__handle_close(end->loop, &end->handle);
    if (end->handle.flags & HANDLE_PENDING)
        catch_up(end);
    struct channel_queue *queue = channel_lock(end);
    cancel_own(end, &ended);
    channel_unlock(end);
    tell_all(end, &ended);
    if (end->shared) {
        pthread_mutex_lock(&end->ends->lock);
        if (list_contains(&end->ends->ready, &end->ready_node))
            list_remove(&end->ends->ready, &end->ready_node);
        pthread_mutex_unlock(&end->ends->lock);
    } else {
        struct messages messages = queue->messages;
        queue->messages = (struct messages){0};
        rota__messages_destroy(messages, queue->memory);
    }
}

/* In a forked child, a shared queue's lock may be held by a thread that is not there. */
static bool is_out_of_reach(const struct channel_end *end)
{
    return end->shared && loop_is_forked(end->loop);
}

/* What this loop has taken from shared queues and not heard goes back for the others. */
static void close_all(rota_loop *loop, void *state)
{
    (void)state;
    struct channel_end *end;
    SLAB_FOR_EACH (&part_find(loop, &rota__channel_kind)->handles, index, end) {
        if (is_out_of_reach(end))
            continue;
        if (end->shared && !handle_is_closed(&end->handle))
            rota__channel_remember(end);
        rota__channel_end_close(end);
    }
    if (!loop_is_forked(loop))
        rota__loans_recall(loop, &rota__channel_lenders[1]);
}

static void finish_end(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    if (!is_out_of_reach((struct channel_end *)handle))
        rota_shared_channel_release(((struct channel_end *)handle)->shared);
}

/* The drain comes last, or a busy channel could keep this going. */
static void tell_served(rota_loop *loop, void *state)
{
    struct channel_ends *ends = state;
    for (;;) {
        pthread_mutex_lock(&ends->lock);
        struct channel_end *end =
            LIST_OBJECT(list_take_first(&ends->ready), struct channel_end, ready_node);
        pthread_mutex_unlock(&ends->lock);
        if (!end)
            break;
        channel_lock(end);
        channel_unlock(end);
    }
    if (drain_is_due(loop))
        after_callback(loop);
}

static int open_ends(rota_loop *loop, void *state)
{
    (void)loop;
    *(struct channel_ends *)state = (struct channel_ends){PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

static void close_ends(rota_loop *loop, void *state)
{
    (void)loop;
    pthread_mutex_destroy(&((struct channel_ends *)state)->lock);
}

struct kind rota__channel_kind = {
    .name = "channel",
    .handle_size = sizeof(struct channel_end),
    .state_size = sizeof(struct channel_ends),
    .open = open_ends,
    .close = close_ends,
    .woken = tell_served,
    .cancel = close_all,
    .pending = run_pending,
    .finish = finish_end,
};

int rota__channel_end_new(rota_loop *loop, struct channel_end **end)
{
    struct handle *handle;
    int error = rota__promises_open(loop);
    if (!error)
        error = rota__handle_new(loop, &rota__channel_kind, &handle);
    if (error)
        return error;
    rota__handle_unref(loop, handle);
    *end = (struct channel_end *)handle;
    (*end)->loop = loop;
    return 0;
}
