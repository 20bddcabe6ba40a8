/* From operations to requests. */
#include "backends/uring/ring.h"
#include "backends/uring/set.h"
#include "base/clock.h"

#include <poll.h>

/* Linux 6.10's, by its value in the kernel's ABI. Trying first would make and free a socket. */
#define ACCEPT_POLL_FIRST (1U << 2)

/* liburing's own waits cannot pass every flag. */
void rota__uring_enter(struct uring *self, unsigned flags, int64_t deadline)
{
    struct io_uring_sq *sq = &self->ring.sq;
    sq->sqe_head = sq->sqe_tail;
    io_uring_smp_store_release(sq->ktail, sq->sqe_tail);

    struct __kernel_timespec timeout;
    struct io_uring_getevents_arg arg = {0};
    if (deadline && deadline != NEVER) {
        int64_t wait = time_until(deadline);
        timeout = (struct __kernel_timespec){wait / SECOND, wait % SECOND};
        arg.ts = (uintptr_t)&timeout;
        deadline = wait;
    }
    self->base.system_calls++;
    int result = io_uring_enter2(self->ring.ring_fd, io_uring_sq_ready(&self->ring), deadline != 0,
                                 flags, flags ? (sigset_t *)&arg : NULL, flags ? sizeof arg : 0);
    bool passing = result == -ETIME || result == -EINTR || result == -EAGAIN || result == -EBUSY;
    if (result < 0 && !passing)
        self->error = result;
    if (io_uring_sq_ready(&self->ring) == 0)
        self->messages_used = self->vectors_used = 0;
}

static bool has_room(const struct uring *self)
{
    return io_uring_sq_space_left(&self->ring) > 0 && self->messages_used < MESSAGES &&
           self->vectors_used + MAX_SPANS_PER_SEND <= VECTORS;
}

/* False if the kernel cannot take more just now. */
static bool make_room(struct uring *self)
{
    if (LIKELY(has_room(self)))
        return true;
    rota__uring_enter(self, 0, 0);
    return has_room(self);
}

static void prepare_send(struct uring *self, struct io_uring_sqe *sqe, struct send_operation *send)
{
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    struct iovec *vectors = self->vectors + self->vectors_used;
    int count = rota__gather(send, vectors);
    if (count == 1) {
        io_uring_prep_send(sqe, send->base.fd, vectors->iov_base, vectors->iov_len, flags);
        return;
    }
    struct msghdr *message = &self->messages[self->messages_used++];
    *message = (struct msghdr){.msg_iov = vectors, .msg_iovlen = count};
    self->vectors_used += count;
    io_uring_prep_sendmsg(sqe, send->base.fd, message, flags);
}

static void arm(struct uring *self, struct operation *operation)
{
    ASSERT((operation->state & (WANTED | ARMED)) == WANTED);
    struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
    if (operation->type == OPERATION_SEND) {
        prepare_send(self, sqe, CONTAINER_OF(operation, struct send_operation, base));
    } else if (operation->type == OPERATION_ACCEPT && operation->flags & OPERATION_AHEAD &&
               self->can_accept) {
        io_uring_prep_accept(sqe, operation->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        sqe->ioprio = ACCEPT_POLL_FIRST;
    } else if (uses_poll(operation)) {
        /* One-shot, since a multishot poll is edge-triggered. */
        int events = operation->type == OPERATION_POLL ? operation->flags : ROTA_READABLE;
        if (events & OPERATION_ERRORS_ONLY)
            events = 0;
        io_uring_prep_poll_add(sqe, operation->fd,
                               (events & ROTA_READABLE ? POLLIN | POLLRDHUP : 0) |
                                   (events & ROTA_WRITABLE ? POLLOUT : 0));
        sqe->len = operation->state & EDGE ? IORING_POLL_ADD_MULTI : 0;
        operation->state |= AS_POLL;
    } else if (operation->type == OPERATION_RECEIVE) {
        io_uring_prep_recv_multishot(sqe, operation->fd, NULL, 0, 0);
        sqe->flags |= IOSQE_BUFFER_SELECT;
        sqe->buf_group = BUFFER_GROUP;
        if (self->cap_support != CAP_REFUSED) {
            sqe->file_index = RECEIVE_CAP; /* newer headers also call this word `optlen` */
            operation->state |= CAPPED;
        }
    } else {
        rota__uring_prepare_file(sqe, operation);
    }
    io_uring_sqe_set_data(sqe, operation);
    operation->state |= ARMED;
    self->requests++;
}

void rota__uring_arm_wake(struct uring *self)
{
    if (!make_room(self))
        return;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
    io_uring_prep_poll_multishot(sqe, self->wake_fd, POLLIN);
    io_uring_sqe_set_data64(sqe, WAKE_TAG);
    self->wake_armed = true;
}

void rota__uring_arm_set(struct uring *self)
{
    if (!make_room(self))
        return;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
    io_uring_prep_poll_add(sqe, rota__readiness_poller_fd(self->set.backend), POLLIN);
    io_uring_sqe_set_data64(sqe, SET_TAG);
    self->set.armed = true;
}

void rota__uring_apply(struct uring *self, struct fifo *list)
{
    while (list->first && make_room(self)) {
        struct operation *operation = dequeue_operation(list);
        if (!(operation->state & (ARMED | WANTED))) {
            enqueue_operation(&self->ended, operation);
        } else if (!(operation->state & ARMED)) {
            if (!is_repeating(operation) || !rota__set_take_busy(self, operation))
                arm(self, operation);
        } else if ((operation->state & (OUTDATED | CANCELLING)) == OUTDATED) {
            struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
            io_uring_prep_cancel(sqe, operation, 0);
            io_uring_sqe_set_data64(sqe, IGNORED_TAG);
            sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
            operation->state |= CANCELLING;
        }
    }
}

/* A send completes as it is submitted, so its result is usually in the queue already. */
static int take_result_early(struct uring *self, struct operation *send)
{
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe (&self->ring, head, cqe) {
        if (operation_of(cqe) == send) {
            cqe->user_data = IGNORED_TAG;
            send->state = 0;
            self->requests--;
            return cqe->res;
        }
    }
    return OPERATION_STARTED;
}

int rota__uring_submit(struct backend *backend, struct operation *operation)
{
    struct uring *self = uring_of(backend);
    if (operation->type == OPERATION_SEND && operation->state)
        return take_result_early(self, operation);
    /* A write through the ring would raise SIGPIPE, and may block whatever O_NONBLOCK says. */
    if (operation->type == OPERATION_SEND &&
        (operation->flags & OPERATION_ANY_DESCRIPTOR ||
         CONTAINER_OF(operation, struct send_operation, base)->at_once)) {
        backend->system_calls++;
        return rota__attempt_send(CONTAINER_OF(operation, struct send_operation, base));
    }
    if (operation->state & IN_SET)
        return rota__readiness.submit(self->set.backend, operation);
    if (is_repeating(operation) && !(operation->state & (ARMED | LISTED)) &&
        rota__set_take_new(self, operation))
        return OPERATION_STARTED;
    backend->results_due |= operation->type == OPERATION_SEND;
    operation->state |= WANTED;
    if (operation->state & ARMED)
        outdate(self, operation);
    else
        enqueue_to_arm(self, operation);
    return OPERATION_STARTED;
}

bool rota__uring_cancel(struct backend *backend, struct operation *operation)
{
    struct uring *self = uring_of(backend);
    if (operation->state & IN_SET) {
        rota__set_cancel(self, operation);
        return true;
    }
    limit_credit(operation);
    if (self->accepting == operation)
        self->accepting = NULL;
    operation->state &= (uint16_t)~WANTED;
    outdate(self, operation);
    return false;
}
