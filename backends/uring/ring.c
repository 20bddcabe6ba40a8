/* Opening a ring, waiting on it and closing it. */
#include "backends/uring/ring.h"

#include "backends/uring.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* This came in Linux 6.10, along with accepts that poll first and say whether more are queued. */
#define FEATURE_BUNDLES (1U << 14)
/* Linux 6.15's, by their values in the kernel's ABI: a wait is not to be counted as iowait. */
#define FEATURE_NO_IOWAIT (1U << 17)
#define ENTER_NO_IOWAIT (1U << 7)

enum { SQ_ENTRIES = 256, CQ_ENTRIES = 2048, MORE_CALLS_PER_WAIT = 8 };

/* liburing maps rings behind ThreadSanitizer's back, so one at a closed ring's address would look
 * like the same memory. This shows it the order that the kernel imposes. */
static atomic_uint rings_closed;

/* Linux 6.1 ends a request that outlives its ring by interrupting the thread that made it. Newer
 * kernels use a thread of their own, so they are spared this call's 2 microseconds. */
static void cancel_wake(struct uring *self)
{
    bool is_new_kernel = self->wait_flags & ENTER_NO_IOWAIT;
    if (is_new_kernel || !self->wake_armed || self->error || io_uring_sq_ready(&self->ring))
        return;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
    io_uring_prep_cancel64(sqe, WAKE_TAG, 0);
    io_uring_sqe_set_data64(sqe, IGNORED_TAG);
    rota__uring_enter(self, self->wait_flags, 0);
}

static void uring_close(struct backend *backend, bool forked)
{
    struct uring *self = uring_of(backend);
    if (!forked) {
        cancel_wake(self);
        unsigned head;
        struct io_uring_cqe *cqe;
        io_uring_for_each_cqe (&self->ring, head, cqe) {
            const struct operation *operation = operation_of(cqe);
            if (operation && operation->type == OPERATION_ACCEPT && !(operation->state & AS_POLL) &&
                cqe->res >= 0)
                close(cqe->res);
        }
    }
    rings_closed++;
    /* After an RCU grace period, the kernel interrupts each thread that made or used the ring. Only
     * exit and exec detach a thread sooner, and waiting here would take milliseconds. */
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
    (void)atomic_load(&rings_closed);
    self->base = (struct backend){.memory = memory, .fd = self->ring.ring_fd};
    self->lent = -1;
    self->wait_flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG |
                       (params.features & FEATURE_NO_IOWAIT ? ENTER_NO_IOWAIT : 0);
    self->can_accept = params.features & FEATURE_BUNDLES;
    error = finish_opening(self, step);
    if (error)
        uring_close(&self->base, false);
    else
        *backend = &self->base;
    return error;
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
    rota__uring_apply(self, &self->changes);
    if (io_uring_sq_ready(&self->ring))
        rota__uring_enter(self, 0, 0);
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
        rota__uring_enter(self, self->wait_flags, 0);
    }
}

static int uring_wait(struct backend *backend, int64_t deadline)
{
    struct uring *self = uring_of(backend);
    if (!enable(self))
        return self->error;
    if (self->buffers.filled >= CACHED_BYTES && holds_every_buffer(self))
        rota__buffer_ring_rewind(&self->buffers);
    rota__uring_apply(self, &self->changes);
    rota__uring_apply(self, &self->polls);
    if (UNLIKELY(!self->wake_armed))
        rota__uring_arm_wake(self);
    if (self->ended.first || self->changes.first || self->polls.first)
        deadline = 0;
    /* The kernel flags deferred work, so a turn that has none costs no system call. */
    if (deadline || io_uring_sq_ready(&self->ring) || kernel_has_more(self))
        rota__uring_enter(self, self->wait_flags, deadline);
    if (kernel_has_more(self))
        collect_more(self);

    self->grown = backend->has_grown = backend->results_due = false;
    backend->left_some = kernel_has_more(self);
    self->batch_left = io_uring_cq_ready(&self->ring);
    return self->error ? self->error : self->batch_left || self->ended.first;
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
    .submit = rota__uring_submit,
    .cancel = rota__uring_cancel,
    .flush = uring_flush,
    .wait = uring_wait,
    .next = rota__uring_next,
    .wake = uring_wake,
    .trim = uring_trim,
    .open_file_fence = rota__uring_open_file_fence,
};
