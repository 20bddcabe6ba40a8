/* From the kernel's completions to the core's. */
#include "backends/uring/ring.h"
#include "backends/uring/set.h"

#include <poll.h>

/* Each of these returns whether there is something to tell the owner, and clears
 * WANTED if that ends the operation. */

static bool end_with(struct operation *operation)
{
    operation->state &= (uint16_t)~WANTED;
    return true;
}

static void add_credit(struct operation *operation, int change)
{
    set_credit(operation, LARGER(credit_of(operation) + change, 0));
}

static bool read_after_poll(struct uring *self, struct completion *completion)
{
    struct operation *operation = completion->operation;
    self->base.system_calls++;
    struct receive_buffer *own = receive_buffer_in(&self->receive_room);
    rota__attempt_receive(operation, receive_buffer_to_use(&self->base, own), SIZE_MAX, completion);
    if (completion->result >= BUFFER_SIZE)
        add_credit(operation, BULK_CREDIT);
    else
        add_credit(operation, may_use_buffers(operation) ? -1 : EVENT_CREDIT);
    if (completion->result == -EAGAIN)
        return false;
    return completion->result > 0 || end_with(operation);
}

static void start_accepting(struct uring *self, struct operation *operation)
{
    self->accepting = operation;
    self->accepts_left = rota__accepts_to_attempt(&self->base, operation);
}

static bool polled(struct uring *self, struct completion *completion)
{
    struct operation *operation = completion->operation;
    int events = completion->result;
    if (!(operation->state & WANTED))
        return false;
    if (events < 0)
        return end_with(operation);
    self->ready_count++;
    if (operation->type == OPERATION_RECEIVE)
        return read_after_poll(self, completion);
    if (operation->type == OPERATION_ACCEPT) {
        start_accepting(self, operation);
        return false;
    }
    if (events & (POLLERR | POLLHUP))
        events = POLLIN | POLLOUT | POLLRDHUP;
    completion->result = (events & POLLIN ? ROTA_READABLE : 0) |
                         (events & POLLOUT ? ROTA_WRITABLE : 0) |
                         (events & POLLRDHUP ? ROTA_HANGUP : 0);
    if (!(completion->result & operation->flags & OPERATION_EVENTS)) {
        operation->state |= EDGE;
        return false;
    }
    add_credit(operation, EVENT_CREDIT);
    if (operation->state & ARMED)
        outdate(self, operation);
    return true;
}

static bool received(struct uring *self, struct completion *completion)
{
    struct operation *operation = completion->operation;
    if (UNLIKELY(self->cap_support != CAP_WORKS) && operation->state & CAPPED) {
        self->cap_support = completion->result == -EINVAL ? CAP_REFUSED : CAP_WORKS;
        if (self->cap_support == CAP_REFUSED) {
            operation->state &= (uint16_t)~CAPPED;
            return false;
        }
    }
    if (UNLIKELY(completion->result == -ENOBUFS)) {
        if (!self->grown)
            self->base.has_grown = rota__buffer_ring_grow(&self->buffers);
        self->grown = self->base.left_some = self->base.memory->surplus = true;
        return false;
    }
    if (UNLIKELY(completion->result <= 0))
        return end_with(operation);
    completion->data = rota__buffer_ring_data(&self->buffers, self->lent);
    self->buffers.filled += (size_t)completion->result;
    if (completion->result == BUFFER_SIZE || has_host(self)) {
        set_credit(operation, BULK_CREDIT);
        if (operation->state & ARMED)
            outdate(self, operation);
    }
    return true;
}

static bool accepted(struct uring *self, struct completion *completion, unsigned flags)
{
    struct operation *operation = completion->operation;
    if (completion->result < 0)
        return !rota__accept_may_retry(completion->result) && end_with(operation);
    if (flags & IORING_CQE_F_SOCK_NONEMPTY && operation->state & WANTED)
        start_accepting(self, operation);
    return true;
}

static bool interpret(struct uring *self, struct completion *completion, bool was_poll,
                      unsigned flags)
{
    struct operation *operation = completion->operation;
    if (!is_repeating(operation))
        return end_with(operation);
    if (completion->result == -ECANCELED || completion->result == -EAGAIN ||
        completion->result == -EINTR)
        return false;
    if (was_poll)
        return polled(self, completion);
    if (operation->type == OPERATION_RECEIVE)
        return received(self, completion);
    return accepted(self, completion, flags);
}

static bool take_cqe(struct uring *self, struct completion *completion)
{
    struct io_uring_cq *cq = &self->ring.cq;
    struct io_uring_cqe cqe = cq->cqes[*cq->khead & cq->ring_mask];
    io_uring_cq_advance(&self->ring, 1);
    struct operation *operation = operation_of(&cqe);
    if (UNLIKELY(!operation)) {
        if (cqe.user_data == WAKE_TAG) {
            self->wake_armed = cqe.flags & IORING_CQE_F_MORE;
            pass_wake(self, RING_QUEUE);
        } else if (cqe.user_data == SET_TAG) {
            self->set.armed = false;
        }
        return false;
    }
    if (cqe.flags & IORING_CQE_F_BUFFER)
        self->lent = (int)(cqe.flags >> IORING_CQE_BUFFER_SHIFT);
    ASSERT(operation->state & ARMED);
    bool was_poll = operation->state & AS_POLL;
    if (!(cqe.flags & IORING_CQE_F_MORE)) {
        operation->state &= (uint16_t) ~(ARMED | AS_POLL | OUTDATED | CANCELLING);
        self->requests--;
    }

    *completion = (struct completion){.operation = operation, .result = cqe.res};
    bool has_result = interpret(self, completion, was_poll, cqe.flags);
    /* The kernel ends a multishot request whenever it likes. */
    if ((operation->state & (ARMED | WANTED)) == WANTED)
        enqueue_to_arm(self, operation);
    completion->last = !(operation->state & (ARMED | WANTED | LISTED));
    if (!has_result)
        completion->result = -ECANCELED;
    return has_result || completion->last;
}

/* The operation is listed, to be polled again, so none of these completions is its last. */
static bool accept_next(struct uring *self, struct completion *completion)
{
    struct operation *operation = self->accepting;
    self->base.system_calls++;
    *completion = (struct completion){operation, rota__attempt_accept(operation)};
    if (completion->result < 0 || --self->accepts_left == 0)
        self->accepting = NULL;
    if (completion->result == -EAGAIN)
        return false;
    return completion->result >= 0 || end_with(operation);
}

bool rota__uring_next(struct backend *backend, struct completion *completion)
{
    struct uring *self = uring_of(backend);
    for (;;) {
        if (self->lent >= 0)
            rota__buffer_ring_give_back(&self->buffers, self->lent);
        self->lent = -1;
        if (UNLIKELY(self->accepting) && accept_next(self, completion))
            return true;
        if (self->batch_left == 0)
            break;
        self->batch_left--;
        if (take_cqe(self, completion))
            return true;
    }
    for (struct operation *operation; (operation = dequeue_operation(&self->ended)) != NULL;) {
        if (!(operation->state & WANTED)) {
            *completion = (struct completion){operation, -ECANCELED, .last = true};
            return true;
        }
        enqueue_operation(&self->changes, operation);
    }
    return self->set.has_batch ? rota__set_next(self, completion) : false;
}
