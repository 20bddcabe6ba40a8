/* A loop's end of a channel: telling its waiters, taking loans back, and closing. */
#include "async/channel.h"

/* Another thread may end such a wait, so it keeps the loop alive. */
static void note_wait_over(struct channel_end *end)
{
    if (--end->waiting == 0 && !handle_is_closed(&end->handle))
        rota__handle_unref(end->loop, &end->handle);
}

void rota__channel_tell(struct channel_end *end, struct promise *waiter)
{
    rota_loop *loop = end->loop;
    int status = waiter->operation.status;
    bool is_sender = waiter->operation.calls == &rota__send_calls;
    if (end->shared)
        note_wait_over(end);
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

/* It may have been served already, and then it is too late. */
static void cancel_wait(rota_loop *loop, struct promise *waiter, uint64_t id)
{
    (void)loop, (void)id;
    struct channel_end *end = end_of(waiter);
    const struct channel_queue *queue = channel_lock(end);
    if (waiter->operation.line == &queue->senders || waiter->operation.line == &queue->receivers)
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

/* Returned messages may have left receivers waiting at a queue that is not empty. */
static void serve_receivers(struct channel_end *end)
{
    while (end->queue->receivers.first && end->queue->messages.count > 0) {
        struct promise *receiver = line_take_first(&end->queue->receivers);
        channel_take(end, &receiver->value);
        serve(end, receiver, false);
    }
}

void rota__channel_stop_sends(struct channel_end *end, int end_error)
{
    struct list ended = {0};
    struct channel_queue *queue = channel_lock(end);
    serve_receivers(end);
    if (queue->end_error != -ENOMEM)
        queue->end_error = end_error;
    end_line(end, &queue->senders, -EPIPE, &ended);
    end_line(end, &queue->receivers, queue->end_error, &ended);
    channel_unlock(end);
    tell_all(end, &ended);
}

/* A shared queue takes its messages back through an end that has just been closed, too. */
static struct channel_end *find_lender(rota_loop *loop, uint64_t id)
{
    struct channel_end *end = (struct channel_end *)handle_find_any(loop, &rota__channel_kind, id);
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
    serve_receivers(end);
    channel_unlock(end);
}

const struct lender_calls rota__channel_lender = {put_back, offer_again};

static void cancel_own(const struct channel_end *end, const struct list *line, struct list *ended)
{
    for (struct list_node *next, *node = line->first; node; node = next) {
        struct promise *waiter = CONTAINER_OF(node, struct promise, line_node);
        next = node->next;
        if (end_of(waiter) == end)
            move_waiter(waiter, ended, -ECANCELED);
    }
}

void rota__channel_end_close(struct channel_end *end)
{
    struct list ended = {0};
    rota__handle_close(end->loop, &end->handle);
    struct channel_queue *queue = channel_lock(end);
    if (!end->shared || end->waiting) {
        cancel_own(end, &queue->senders, &ended);
        cancel_own(end, &queue->receivers, &ended);
    }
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

static void abort_end(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    if (!is_out_of_reach((struct channel_end *)handle))
        rota__channel_end_close((struct channel_end *)handle);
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
    .abort = abort_end,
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
