/* The io_uring backend. It needs Linux 6.1, where the kernel does its part only when asked.
 *
 * Submitting and cancelling just note what is wanted of an operation. Requests are written at the
 * next wait or flush, by the loop's thread, which lets another thread set the loop up, and means
 * that no request is left naming a descriptor that has since been closed.
 */
#include "backends/uring.h"

#include "backends/attempt.h"
#include "backends/os/system.h"
#include "base/clock.h"
#include "base/compiler.h"

#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Linux 6.15's, by their values in the kernel's ABI: a wait is not to be counted as iowait. */
#define FEATURE_NO_IOWAIT (1U << 17)
#define ENTER_NO_IOWAIT (1U << 7)

enum {
    SQ_ENTRIES = 256,
    CQ_ENTRIES = 2048,
    MORE_CALLS_PER_WAIT = 8,
    MESSAGES = 64,
    VECTORS = 4 * MAX_SPANS_PER_SEND,
    /* In place of an operation's address. */
    IGNORED_TAG = 0,
    WAKE_TAG = 1,
};

/* An operation's state. */
enum {
    WANTED = 1,      /* by its owner */
    LISTED = 2,      /* in one of the lists */
    ARMED = 4,       /* the kernel has a request */
    AS_POLL = 8,     /* which is a poll */
    OUTDATED = 16,   /* which should be cancelled */
    CANCELLING = 32, /* and has been */
    /* A poll reports a peer's half-close even when not asked to, so waiting to write to such a peer
     * takes an edge-triggered one. */
    EDGE = 64,
    /* A receive that outgrows a ring buffer goes over to polling and reading into the inbox, which
     * is larger and stays in the cache. This many short reads in a row bring it back. */
    BULK_SHIFT = 8,
    BULK_CREDIT = 32,
};

struct list {
    struct operation *first;
    struct operation **end;
};

struct uring {
    struct backend base;
    struct io_uring ring;
    struct buffer_ring buffers;
    int wake_fd;
    int error; /* the ring has refused this thread */
    bool enabled;
    bool wake_armed;
    bool grown; /* in this batch */
    int lent;   /* a buffer's id, or -1 */
    unsigned batch_left;
    unsigned wait_flags;
    struct list changes;
    struct list polls; /* armed only by a wait, so that they report the present */
    struct list ended; /* to be given their last completion */
    /* What unsubmitted sends point to. */
    unsigned messages_used;
    unsigned vectors_used;
    struct msghdr messages[MESSAGES];
    struct iovec vectors[VECTORS];
    struct inbox inbox;
};

static struct uring *uring_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct uring, base);
}

static void list_push(struct list *list, struct operation *operation)
{
    if (operation->state & LISTED)
        return;
    operation->state |= LISTED;
    operation->next = NULL;
    *(list->first ? list->end : &list->first) = operation;
    list->end = &operation->next;
}

static struct operation *list_pop(struct list *list)
{
    struct operation *operation = list->first;
    if (operation) {
        list->first = operation->next;
        operation->state &= (uint16_t)~LISTED;
    }
    return operation;
}

static struct operation *operation_of(const struct io_uring_cqe *cqe)
{
    return cqe->user_data > WAKE_TAG ? io_uring_cqe_get_data(cqe) : NULL;
}

/* Opening and closing */

static void uring_close(struct backend *backend, bool forked)
{
    struct uring *self = uring_of(backend);
    if (!forked) {
        unsigned head;
        struct io_uring_cqe *cqe;
        io_uring_for_each_cqe (&self->ring, head, cqe) {
            const struct operation *operation = operation_of(cqe);
            if (operation && operation->type == OPERATION_ACCEPT && cqe->res >= 0)
                close(cqe->res);
        }
    }
    io_uring_queue_exit(&self->ring);
    rota__buffer_ring_close(&self->buffers);
    if (self->wake_fd >= 0)
        close(self->wake_fd);
    rota__memory_free(backend->memory, self);
}

static int finish_opening(struct uring *self, const char **step)
{
    *step = "eventfd";
    if ((self->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return -errno;
    *step = "io_uring_register";
    int error = rota__buffer_ring_open(&self->buffers, &self->ring);
    if (error)
        return error;
    /* A ring that is not yet enabled answers EBADFD, unless a filter answers first. */
    *step = "io_uring_enter";
    error = io_uring_enter(self->ring.ring_fd, 0, 0, 0, NULL);
    return error == -EBADFD ? 0 : error;
}

static int uring_open(const void *variant, struct memory *memory, struct backend **backend,
                      const char **step)
{
    (void)variant;
    struct uring *self = memory_alloc(memory, sizeof *self);
    if (!self)
        return -ENOMEM;
    memset(self, 0, offsetof(struct uring, messages));
    struct io_uring_params params = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE |
                 IORING_SETUP_R_DISABLED,
        .cq_entries = CQ_ENTRIES,
    };
    *step = "io_uring_setup";
    int error = io_uring_queue_init_params(SQ_ENTRIES, &self->ring, &params);
    if (error) {
        rota__memory_free(memory, self);
        return error;
    }
    self->base = (struct backend){.memory = memory, .fd = self->ring.ring_fd};
    self->lent = -1;
    self->wait_flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG |
                       (params.features & FEATURE_NO_IOWAIT ? ENTER_NO_IOWAIT : 0);
    error = finish_opening(self, step);
    if (error)
        uring_close(&self->base, false);
    else
        *backend = &self->base;
    return error;
}

/* Requests */

/* Submits, and with flags, collects. liburing's own waits cannot pass every flag. */
static void enter(struct uring *self, unsigned flags, int64_t deadline)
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
    enter(self, 0, 0);
    return has_room(self);
}

static bool uses_poll(const struct operation *operation)
{
    if (operation->type != OPERATION_RECEIVE)
        return operation->type == OPERATION_POLL;
    return operation->state >> BULK_SHIFT ||
           operation->flags & (OPERATION_ANY_DESCRIPTOR | OPERATION_PASSES_FDS);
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
    struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
    if (operation->type == OPERATION_SEND) {
        prepare_send(self, sqe, CONTAINER_OF(operation, struct send_operation, base));
    } else if (uses_poll(operation)) {
        /* One-shot, since a multishot poll is edge-triggered. */
        int events = operation->type == OPERATION_POLL ? operation->flags : ROTA_READABLE;
        io_uring_prep_poll_add(sqe, operation->fd,
                               (events & ROTA_READABLE ? POLLIN | POLLRDHUP : 0) |
                                   (events & ROTA_WRITABLE ? POLLOUT : 0));
        sqe->len = operation->state & EDGE ? IORING_POLL_ADD_MULTI : 0;
        operation->state |= AS_POLL;
    } else if (operation->type == OPERATION_RECEIVE) {
        io_uring_prep_recv_multishot(sqe, operation->fd, NULL, 0, 0);
        sqe->flags |= IOSQE_BUFFER_SELECT;
        sqe->buf_group = BUFFER_GROUP;
    } else if (operation->type == OPERATION_ACCEPT) {
        io_uring_prep_multishot_accept(sqe, operation->fd, NULL, NULL,
                                       SOCK_CLOEXEC | SOCK_NONBLOCK);
    } else {
        rota__uring_prepare_file(sqe, operation);
    }
    io_uring_sqe_set_data(sqe, operation);
    operation->state |= ARMED;
}

/* Brings the kernel into line with what is wanted of each operation in the list. */
static void apply(struct uring *self, struct list *list)
{
    while (list->first && make_room(self)) {
        struct operation *operation = list_pop(list);
        if (!(operation->state & (ARMED | WANTED))) {
            list_push(&self->ended, operation);
        } else if (!(operation->state & ARMED)) {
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

static void outdate(struct uring *self, struct operation *operation)
{
    if (operation->state & ARMED)
        operation->state |= OUTDATED;
    list_push(&self->changes, operation);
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
            return cqe->res;
        }
    }
    return OPERATION_STARTED;
}

static int uring_submit(struct backend *backend, struct operation *operation)
{
    struct uring *self = uring_of(backend);
    if (operation->type == OPERATION_SEND && operation->state)
        return take_result_early(self, operation);
    /* A write through the ring would raise SIGPIPE, and may block whatever O_NONBLOCK says. */
    if (operation->type == OPERATION_SEND &&
        operation->flags & (OPERATION_AT_ONCE | OPERATION_ANY_DESCRIPTOR)) {
        backend->system_calls++;
        return rota__attempt_send(CONTAINER_OF(operation, struct send_operation, base));
    }
    backend->results_due |= operation->type == OPERATION_SEND;
    operation->state |= WANTED;
    if (operation->state & ARMED)
        outdate(self, operation);
    else
        list_push(uses_poll(operation) ? &self->polls : &self->changes, operation);
    return OPERATION_STARTED;
}

static bool uring_cancel(struct backend *backend, struct operation *operation)
{
    operation->state &= (uint16_t)~WANTED;
    outdate(uring_of(backend), operation);
    return false;
}

/* Binds the ring to the calling thread. Returns whether it can be used. */
static bool enable(struct uring *self)
{
    if (UNLIKELY(!self->enabled)) {
        self->error = io_uring_register(self->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
        self->enabled = true;
    }
    return !self->error;
}

static void uring_flush(struct backend *backend)
{
    struct uring *self = uring_of(backend);
    if (!self->changes.first || !enable(self))
        return;
    apply(self, &self->changes);
    if (io_uring_sq_ready(&self->ring))
        enter(self, 0, 0);
}

static bool kernel_has_more(const struct uring *self)
{
    return IO_URING_READ_ONCE(*self->ring.sq.kflags) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

static bool holds_every_buffer(const struct uring *self)
{
    return io_uring_cq_ready(&self->ring) == 0 && !io_uring_cq_has_overflow(&self->ring);
}

/* Newer kernels do only some twenty items of deferred work in a call. */
static void collect_more(struct uring *self)
{
    const struct io_uring_cq *cq = &self->ring.cq;
    unsigned seen = *cq->khead;
    size_t bytes = 0;
    for (int calls = 0; calls < MORE_CALLS_PER_WAIT && kernel_has_more(self); calls++) {
        for (unsigned end = *cq->khead + io_uring_cq_ready(&self->ring); seen != end; seen++) {
            const struct io_uring_cqe *cqe = &cq->cqes[seen & cq->ring_mask];
            bytes += cqe->flags & IORING_CQE_F_BUFFER ? cqe->res : 0;
        }
        if (bytes >= CACHED_BYTES)
            break;
        enter(self, self->wait_flags, 0);
    }
}

static int uring_wait(struct backend *backend, int64_t deadline)
{
    struct uring *self = uring_of(backend);
    if (!enable(self))
        return self->error;
    if (self->buffers.filled >= CACHED_BYTES && holds_every_buffer(self))
        rota__buffer_ring_rewind(&self->buffers);
    apply(self, &self->changes);
    apply(self, &self->polls);
    if (UNLIKELY(!self->wake_armed) && make_room(self)) {
        struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
        io_uring_prep_poll_multishot(sqe, self->wake_fd, POLLIN);
        io_uring_sqe_set_data64(sqe, WAKE_TAG);
        self->wake_armed = true;
    }
    if (self->ended.first || self->changes.first || self->polls.first)
        deadline = 0;
    /* The kernel flags deferred work, so a turn that has none costs no system call. */
    if (deadline || io_uring_sq_ready(&self->ring) || kernel_has_more(self))
        enter(self, self->wait_flags, deadline);
    if (kernel_has_more(self))
        collect_more(self);

    self->grown = backend->results_due = false;
    self->batch_left = io_uring_cq_ready(&self->ring);
    return self->error ? self->error : self->batch_left || self->ended.first;
}

/* Completions. Each of these returns whether there is something to tell the owner, and clears
 * WANTED if that ends the operation. */

static bool end_with(struct operation *operation)
{
    operation->state &= (uint16_t)~WANTED;
    return true;
}

static void set_bulk_credit(struct operation *operation, int credit)
{
    operation->state =
        (uint16_t)((operation->state & ((1 << BULK_SHIFT) - 1)) | credit << BULK_SHIFT);
}

static bool read_after_poll(struct uring *self, struct completion *completion)
{
    struct operation *operation = completion->operation;
    self->base.system_calls++;
    rota__attempt_receive(operation, &self->inbox, SIZE_MAX, completion);
    int credit = operation->state >> BULK_SHIFT;
    set_bulk_credit(operation,
                    completion->result >= BUFFER_SIZE ? BULK_CREDIT : LARGER(credit - 1, 0));
    if (completion->result == -EAGAIN)
        return false;
    return completion->result > 0 || end_with(operation);
}

static bool polled(struct uring *self, struct completion *completion)
{
    struct operation *operation = completion->operation;
    int events = completion->result;
    if (!(operation->state & WANTED))
        return false;
    if (events < 0)
        return end_with(operation);
    if (operation->type == OPERATION_RECEIVE)
        return read_after_poll(self, completion);
    if (events & (POLLERR | POLLHUP))
        events = POLLIN | POLLOUT | POLLRDHUP;
    completion->result = (events & POLLIN ? ROTA_READABLE : 0) |
                         (events & POLLOUT ? ROTA_WRITABLE : 0) |
                         (events & POLLRDHUP ? ROTA_HANGUP : 0);
    if (!(completion->result & operation->flags & OPERATION_EVENTS)) {
        operation->state |= EDGE;
        return false;
    }
    if (operation->state & ARMED)
        outdate(self, operation);
    return true;
}

static bool received(struct uring *self, struct completion *completion)
{
    struct operation *operation = completion->operation;
    if (UNLIKELY(completion->result == -ENOBUFS)) {
        if (!self->grown)
            rota__buffer_ring_grow(&self->buffers);
        self->grown = self->base.memory->surplus = true;
        return false;
    }
    if (UNLIKELY(completion->result <= 0))
        return end_with(operation);
    completion->data = rota__buffer_ring_data(&self->buffers, self->lent);
    self->buffers.filled += (size_t)completion->result;
    if (completion->result == BUFFER_SIZE) {
        set_bulk_credit(operation, BULK_CREDIT);
        if (operation->state & ARMED)
            outdate(self, operation);
    }
    return true;
}

static bool interpret(struct uring *self, struct completion *completion, bool was_poll)
{
    struct operation *operation = completion->operation;
    if (operation->type == OPERATION_SEND || operation->type == OPERATION_FILE)
        return end_with(operation);
    if (completion->result == -ECANCELED || completion->result == -EAGAIN ||
        completion->result == -EINTR)
        return false;
    if (was_poll)
        return polled(self, completion);
    if (operation->type == OPERATION_RECEIVE)
        return received(self, completion);
    if (completion->result >= 0)
        return true;
    return !rota__accept_may_retry(completion->result) && end_with(operation);
}

static bool take_cqe(struct uring *self, struct completion *completion)
{
    struct io_uring_cq *cq = &self->ring.cq;
    struct io_uring_cqe cqe = cq->cqes[*cq->khead & cq->ring_mask];
    io_uring_cq_advance(&self->ring, 1);
    struct operation *operation = operation_of(&cqe);
    if (UNLIKELY(!operation)) {
        if (cqe.user_data == WAKE_TAG)
            self->wake_armed = cqe.flags & IORING_CQE_F_MORE;
        return false;
    }
    if (cqe.flags & IORING_CQE_F_BUFFER)
        self->lent = (int)(cqe.flags >> IORING_CQE_BUFFER_SHIFT);
    bool was_poll = operation->state & AS_POLL;
    if (!(cqe.flags & IORING_CQE_F_MORE))
        operation->state &= (uint16_t) ~(ARMED | AS_POLL | OUTDATED | CANCELLING);

    *completion = (struct completion){.operation = operation, .result = cqe.res};
    bool has_news = interpret(self, completion, was_poll);
    /* The kernel ends a multishot request whenever it likes. */
    if ((operation->state & (ARMED | WANTED)) == WANTED)
        list_push(uses_poll(operation) ? &self->polls : &self->changes, operation);
    completion->last = !(operation->state & (ARMED | WANTED | LISTED));
    if (!has_news)
        completion->result = -ECANCELED;
    return has_news || completion->last;
}

static bool uring_next(struct backend *backend, struct completion *completion)
{
    struct uring *self = uring_of(backend);
    for (;;) {
        if (self->lent >= 0)
            rota__buffer_ring_give_back(&self->buffers, self->lent);
        self->lent = -1;
        if (self->batch_left == 0)
            break;
        self->batch_left--;
        if (take_cqe(self, completion))
            return true;
    }
    for (struct operation *operation; (operation = list_pop(&self->ended)) != NULL;) {
        if (!(operation->state & WANTED)) {
            *completion = (struct completion){operation, -ECANCELED, .last = true};
            return true;
        }
        list_push(&self->changes, operation);
    }
    return false;
}

static void uring_wake(struct backend *backend)
{
    eventfd_write(uring_of(backend)->wake_fd, 1);
}

static void uring_trim(struct backend *backend)
{
    struct uring *self = uring_of(backend);
    backend->memory->surplus |= !holds_every_buffer(self) || rota__buffer_ring_trim(&self->buffers);
}

const struct backend_calls rota__uring = {
    .open = uring_open,
    .close = uring_close,
    .submit = uring_submit,
    .cancel = uring_cancel,
    .flush = uring_flush,
    .wait = uring_wait,
    .next = uring_next,
    .wake = uring_wake,
    .trim = uring_trim,
};
