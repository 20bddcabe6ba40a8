/* Opening a ring and closing it. */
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

enum { SQ_ENTRIES = 256, CQ_ENTRIES = 2048 };

/* liburing maps rings behind ThreadSanitizer's back, so one at a closed ring's address would look
 * like the same memory. This shows it the order that the kernel imposes. */
static atomic_uint rings_closed;

/* Linux 6.1 ends a request that outlives its ring by interrupting the thread that made it. Newer
 * kernels use a thread of their own, so they are spared this call's 2 microseconds. */
static void cancel_own_polls(struct uring *self)
{
    bool is_new_kernel = self->wait_flags & ENTER_NO_IOWAIT;
    if (is_new_kernel || !self->wake_armed || self->error || io_uring_sq_ready(&self->ring))
        return;
    for (int tag = WAKE_TAG; tag <= (self->set.armed ? SET_TAG : WAKE_TAG); tag++) {
        struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
        io_uring_prep_cancel64(sqe, tag, 0);
        io_uring_sqe_set_data64(sqe, IGNORED_TAG);
    }
    rota__uring_enter(self, self->wait_flags, 0);
}

static void uring_close(struct backend *backend, bool forked)
{
    struct uring *self = uring_of(backend);
    if (!forked) {
        cancel_own_polls(self);
        unsigned head;
        struct io_uring_cqe *cqe;
        io_uring_for_each_cqe (&self->ring, head, cqe) {
            const struct operation *operation = operation_of(cqe);
            if (operation && operation->type == OPERATION_ACCEPT && !(operation->state & AS_POLL) &&
                cqe->res >= 0)
                close(cqe->res);
        }
    }
    if (has_host(self))
        close(self->host_fd);
    rings_closed++;
    /* After an RCU grace period, the kernel interrupts each thread that made or used the ring. Only
     * exit and exec detach a thread sooner, and waiting here would take milliseconds. */
    io_uring_queue_exit(&self->ring);
    rota__buffer_ring_close(&self->buffers);
    if (self->set.backend)
        rota__readiness.close(self->set.backend, forked);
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
    self->base = (struct backend){.memory = memory};
    self->lent = self->host_fd = -1;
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
    .flush = rota__uring_flush,
    .wait = rota__uring_wait,
    .next = rota__uring_next,
    .wake = uring_wake,
    .host_fd = rota__uring_host_fd,
    .trim = uring_trim,
    .open_file_fence = rota__uring_open_file_fence,
};
