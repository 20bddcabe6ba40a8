/* Which operations the set has, and their completions. */
#include "backends/uring/set.h"

enum {
    /* Reading the set after the ring costs as much as the set saves on this many events. */
    EVENTS_TO_BREAK_EVEN = 3,
    /* The set comes into use once it would have gained this many events' worth, and goes out of use
     * once it has lost as much. */
    MOST_GAIN = 64,
    /* One short read in this many is sampled. */
    SHORT_READS_PER_SAMPLE = 31,
};

int rota__set_open(struct uring *self)
{
    if (self->set.backend)
        return 0;
    struct outer_backend outer = {&self->base, receive_buffer_in(&self->receive_room),
                                  self->wake_fd};
    return rota__readiness_open_inner(&rota__epoll, outer, &self->set.backend);
}

/* What the set refuses stays with the ring, which can poll anything or say why not. */
static bool take(struct uring *self, struct operation *operation)
{
    ASSERT(!(operation->state & (ARMED | LISTED)));
    if (self->accepting == operation)
        self->accepting = NULL;
    uint16_t state = operation->state;
    operation->state = IN_SET | READ_MUCH;
    if (rota__set_open(self) == 0 &&
        rota__readiness.submit(self->set.backend, operation) == OPERATION_STARTED) {
        self->set.members++;
        if (!rota__readiness_is_always_ready(operation))
            return true;
        rota__set_cancel(self, operation);
    }
    operation->state = state;
    limit_credit(operation);
    return false;
}

static void update_gain(struct uring *self, int gain)
{
    self->set.gain = LARGER(0, SMALLER(gain, MOST_GAIN));
    if (gain <= 0 || gain >= MOST_GAIN)
        self->set.pays = gain > 0;
}

bool rota__set_take_new(struct uring *self, struct operation *operation)
{
    bool is_alone = operation->flags & OPERATION_ANY_DESCRIPTOR && ring_is_idle(self);
    if (!(is_alone || has_host(self)) || !take(self, operation))
        return false;
    update_gain(self, MOST_GAIN);
    return true;
}

bool rota__set_take_busy(struct uring *self, struct operation *operation)
{
    bool is_worth_it = credit_of(operation) == FULL_CREDIT && self->set.pays;
    return (is_worth_it || has_host(self)) && take(self, operation);
}

void rota__set_cancel(struct uring *self, struct operation *operation)
{
    rota__readiness.cancel(self->set.backend, operation);
    self->set.members--;
    if (operation->type == OPERATION_RECEIVE)
        set_credit(operation, BULK_CREDIT);
}

void rota__set_weigh_batch(struct uring *self)
{
    int cost = ring_is_idle(self) ? 0 : EVENTS_TO_BREAK_EVEN;
    update_gain(self, self->set.gain + (int)self->ready_count - cost);
}

int rota__set_collect(struct uring *self, int64_t deadline)
{
    self->set.backend->passed_wake = false;
    int found = rota__readiness.wait(self->set.backend, deadline);
    self->set.has_batch = found >= 0;
    return found;
}

static COLD void return_to_ring(struct uring *self, struct operation *operation, int credit)
{
    rota__set_cancel(self, operation);
    operation->state = WANTED;
    set_credit(operation, credit);
    enqueue_to_arm(self, operation);
}

/* There is no room in an operation to count its short reads. So they are sampled, and a stream's
 * messages have shrunk if it has had no large read from one sample to the next. */
static bool messages_have_shrunk(struct uring *self, struct operation *receive, int size)
{
    if (size >= BUFFER_SIZE) {
        receive->state |= READ_MUCH;
        return false;
    }
    if (!may_use_buffers(receive) || ++self->set.short_reads % SHORT_READS_PER_SAMPLE != 0)
        return false;
    bool has_read_much = receive->state & READ_MUCH;
    receive->state &= (uint16_t)~READ_MUCH;
    return !has_read_much;
}

bool rota__set_next(struct uring *self, struct completion *completion)
{
    self->set.has_batch = rota__readiness.next(self->set.backend, completion);
    if (UNLIKELY(self->set.backend->passed_wake)) {
        self->set.backend->passed_wake = false;
        pass_wake(self, SET_QUEUE);
    }
    if (!self->set.has_batch)
        return false;
    self->set.members -= completion->last;
    if (completion->last || has_host(self))
        return true;
    struct operation *operation = completion->operation;
    self->ready_count++;
    if (operation->type == OPERATION_RECEIVE &&
        messages_have_shrunk(self, operation, completion->result))
        return_to_ring(self, operation, 0);
    else if (UNLIKELY(!self->set.pays))
        return_to_ring(self, operation, BULK_CREDIT);
    return true;
}
