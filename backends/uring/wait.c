/* Waiting for the ring and its set. */
#include "backends/uring/ring.h"
#include "backends/uring/set.h"

enum {
    MORE_CALLS_PER_WAIT = 8,
    /* After so many, the ring watches the set, so that looking again costs no system call. */
    MOST_EMPTY_LOOKS = 8,
};

/* Binds the ring to the calling thread. Returns whether it can be used. */
static bool enable(struct uring *self)
{
    if (UNLIKELY(!self->enabled)) {
        self->error = io_uring_register(self->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
        self->enabled = true;
    }
    return !self->error;
}

void rota__uring_flush(struct backend *backend)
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

/* Newer kernels do only some twenty items of deferred work in a call. A batch is kept small enough
 * for the cache, unless handling it takes much longer than copying it. Then it is more important
 * that the core sees how many streams are waiting. */
static NEVER_INLINE void collect_more(struct uring *self)
{
    const struct io_uring_cq *cq = &self->ring.cq;
    unsigned seen = *cq->khead;
    size_t bytes = 0;
    for (int calls = 0; calls < MORE_CALLS_PER_WAIT && kernel_has_more(self); calls++) {
        for (unsigned end = *cq->khead + io_uring_cq_ready(&self->ring); seen != end; seen++) {
            const struct io_uring_cqe *cqe = &cq->cqes[seen & cq->ring_mask];
            bytes += cqe->flags & IORING_CQE_F_BUFFER ? cqe->res : 0;
        }
        int64_t work = io_uring_cq_ready(&self->ring) * self->base.event_cost;
        if (bytes >= CACHED_BYTES && work < (int64_t)bytes / 2)
            break;
        rota__uring_enter(self, self->wait_flags, 0);
    }
}

static ALWAYS_INLINE void collect_from_ring(struct uring *self, int64_t deadline)
{
    /* The kernel flags deferred work, so a turn that has none costs no system call. */
    if (deadline || io_uring_sq_ready(&self->ring) || kernel_has_more(self))
        rota__uring_enter(self, self->wait_flags, deadline);
    if (kernel_has_more(self))
        collect_more(self);
}

static bool set_is_ready(struct uring *self)
{
    unsigned head;
    const struct io_uring_cqe *cqe;
    io_uring_for_each_cqe (&self->ring, head, cqe) {
        if (cqe->user_data == SET_TAG)
            return true;
    }
    return false;
}

/* The ring must be idle, since it would tell the set of its events late; see host.c. */
static bool may_wait_in_set(const struct uring *self, int64_t deadline)
{
    return ring_is_idle(self) && !self->set.armed &&
           (deadline || self->set.empty_looks < MOST_EMPTY_LOOKS);
}

/* Returns whether the set has brought anything, or an error. */
static int collect_from_both(struct uring *self, int64_t deadline)
{
    if (may_wait_in_set(self, deadline)) {
        int found = rota__set_collect(self, io_uring_cq_ready(&self->ring) ? 0 : deadline);
        self->set.empty_looks = found || deadline ? 0 : self->set.empty_looks + 1;
        collect_from_ring(self, 0);
        return found;
    }
    if (!self->set.armed)
        rota__uring_arm_set(self);
    collect_from_ring(self, self->set.armed ? deadline : 0);
    if (self->set.armed && !set_is_ready(self))
        return 0;
    self->set.empty_looks = 0;
    return rota__set_collect(self, 0);
}

static bool set_left_some(const struct uring *self)
{
    return self->set.backend && self->set.backend->left_some;
}

/* Draws the conclusions from the latest batch. */
static void end_batch(struct uring *self)
{
    if (LIKELY(!self->base.left_some))
        self->behind = 0;
    else if (!self->behind)
        self->behind = RING_QUEUE | (set_left_some(self) ? SET_QUEUE : 0);
    if (self->ready_count)
        rota__set_weigh_batch(self);
    if (self->set.backend)
        self->set.backend->left_some = false;
    self->ready_count = 0;
    self->set.has_batch = self->grown = self->base.has_grown = self->base.results_due = false;
}

int rota__uring_wait(struct backend *backend, int64_t deadline)
{
    struct uring *self = uring_of(backend);
    if (!enable(self))
        return self->error;
    end_batch(self);
    if (self->buffers.filled >= CACHED_BYTES && holds_every_buffer(self))
        rota__buffer_ring_rewind(&self->buffers);
    if (self->changes.first || self->polls.first) {
        rota__uring_apply(self, &self->changes);
        rota__uring_apply(self, &self->polls);
    }
    if (UNLIKELY(!self->wake_armed))
        rota__uring_arm_wake(self);
    if (self->ended.first || self->changes.first || self->polls.first)
        deadline = 0;

    int found = 0;
    /* A host would go on seeing a wake-up that was left in an empty set. */
    if (self->set.members || has_host(self)) {
        found = collect_from_both(self, deadline);
    } else {
        self->behind &= RING_QUEUE;
        collect_from_ring(self, deadline);
    }
    backend->left_some = kernel_has_more(self) || set_left_some(self);
    self->batch_left = io_uring_cq_ready(&self->ring);
    if (self->error)
        return self->error;
    return found ? found : self->batch_left || self->ended.first;
}
