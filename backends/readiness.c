#include "backends/readiness.h"

#include "backends/attempt.h"
#include "base/assert.h"
#include "base/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 2 * POLLER_BATCH, TABLE_STEP = 512 };

/* An operation's state: the events it waits for, which list it is in, and its place in the batch.
 */
enum {
    STATE_EVENTS = OPERATION_EVENTS,
    STATE_ALWAYS_READY = 4, /* it is in `always_ready` or `hung_up`, unknown to the poller */
    STATE_ERRORS_ONLY = 8,  /* its events are reported only along with ROTA_HANGUP */
    STATE_PLACE_SHIFT = 4,
    STATE_FLAGS = (1 << STATE_PLACE_SHIFT) - 1,
};

_Static_assert(((BATCH - 1) << STATE_PLACE_SHIFT & ~(UINT16_MAX ^ OUTER_STATE)) == 0,
               "a place fits in an operation's state");

struct ready {
    struct operation *operation; /* NULL once cancelled */
    uint8_t events;              /* 0 for a wake-up */
    uint8_t socket_error;
    uint16_t accepts_left;
};

struct readiness {
    struct backend base;
    struct outer_backend outer; /* itself, if it stands alone */
    const struct poller_calls *calls;
    struct poller poller;
    struct lifo *waiting; /* operations, by descriptor */
    size_t table_size;
    size_t table_capacity;
    struct lifo always_ready;
    struct lifo hung_up;
    size_t taken;
    size_t collected;
    struct ready batch[BATCH];
};

struct standalone_readiness {
    struct readiness readiness;
    struct receive_room receive_room;
};

static struct readiness *readiness_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct readiness, base);
}

static void readiness_close(struct backend *backend, bool forked)
{
    struct readiness *self = readiness_of(backend);
    const struct poller *poller = &self->poller;
    const int fds[] = {forked && !self->calls->survives_fork ? -1 : poller->fd, poller->timer_fd,
                       poller->first_fd, poller->wake_fds[0], poller->wake_fds[1]};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (fds[i] >= 0 && fds[i] != self->outer.wake_fd)
            close(fds[i]);
    }
    rota__memory_free(backend->memory, poller->generations);
    rota__memory_free(backend->memory, self->waiting);
    rota__memory_free(backend->memory, self);
}

/* Takes over the memory of `self`. */
static int set_up(struct readiness *self, struct memory *memory, const struct poller_calls *calls,
                  struct outer_backend outer, struct backend **backend, const char **step)
{
    memset(self, 0, offsetof(struct readiness, batch));
    self->base.memory = memory;
    self->outer = outer;
    self->calls = calls;
    self->poller = (struct poller){.fd = -1,
                                   .wake_fds = {outer.wake_fd, -1},
                                   .system_calls = &outer.backend->system_calls,
                                   .memory = memory,
                                   .timer_fd = -1,
                                   .first_fd = -1};
    int error = calls->open(&self->poller, step);
    if (error) {
        readiness_close(&self->base, false);
        return error;
    }
    *backend = &self->base;
    return 0;
}

static int readiness_open(const void *variant, struct memory *memory, struct backend **backend,
                          const char **step)
{
    struct standalone_readiness *self = memory_alloc(memory, sizeof *self);
    if (!self)
        return -ENOMEM;
    struct outer_backend itself = {&self->readiness.base, receive_buffer_in(&self->receive_room),
                                   -1};
    return set_up(&self->readiness, memory, variant, itself, backend, step);
}

int rota__readiness_open_inner(const struct poller_calls *calls, struct outer_backend outer,
                               struct backend **inner)
{
    struct memory *memory = outer.backend->memory;
    struct readiness *self = memory_alloc(memory, sizeof *self);
    const char *step;
    return self ? set_up(self, memory, calls, outer, inner, &step) : -ENOMEM;
}

int rota__readiness_poller_fd(struct backend *backend)
{
    return readiness_of(backend)->poller.fd;
}

bool rota__readiness_is_always_ready(const struct operation *operation)
{
    return operation->state & STATE_ALWAYS_READY;
}

/* The operation's entry in the batch, or NULL. */
static struct ready *find_ready(struct readiness *self, const struct operation *operation)
{
    size_t place = (operation->state & ~OUTER_STATE) >> STATE_PLACE_SHIFT;
    bool is_there = place < self->collected && self->batch[place].operation == operation;
    return is_there ? &self->batch[place] : NULL;
}

static COLD int grow_table(struct readiness *self, int fd)
{
    /* A wild number must not size the table. */
    if (fcntl(fd, F_GETFD) < 0)
        return -errno;
    size_t size = ((size_t)fd / TABLE_STEP + 1) * TABLE_STEP;
    if (size > self->table_capacity) {
        struct lifo *table =
            rota__memory_resize(self->base.memory, self->waiting, 4 * size * sizeof *table);
        if (!table)
            return -ENOMEM;
        self->waiting = table;
        self->table_capacity = 4 * size;
    }
    memset(self->waiting + self->table_size, 0, (size - self->table_size) * sizeof(struct lifo));
    self->table_size = size;
    return 0;
}

/* What the poller must report for an operation in this state. */
static int events_for(int state)
{
    return state & STATE_ERRORS_ONLY ? POLLER_ERRORS : state & STATE_EVENTS;
}

static int events_of(const struct lifo *list, const struct operation *except)
{
    int events = 0;
    LIST_FOR_EACH (list, struct operation, lifo_node, operation)
        events |= operation == except ? 0 : events_for(operation->state);
    return events;
}

int rota__readiness_fd_limit(const struct poller *poller)
{
    return (int)CONTAINER_OF(poller, struct readiness, poller)->table_size;
}

int rota__readiness_events(const struct poller *poller, int fd)
{
    return events_of(&CONTAINER_OF(poller, struct readiness, poller)->waiting[fd], NULL);
}

/* Takes over from the poller the reporting of a descriptor that has hung up for good. */
static COLD void keep_hung_up(struct readiness *self, int fd)
{
    struct lifo *list = &self->waiting[fd];
    if (list->first)
        self->calls->change(&self->poller, fd, events_of(list, NULL), 0);
    for (struct lifo_node *node; (node = lifo_pop(list)) != NULL;) {
        CONTAINER_OF(node, struct operation, lifo_node)->state |= STATE_ALWAYS_READY;
        lifo_push(&self->hung_up, node);
    }
}

static struct lifo *always_ready_list_of(struct readiness *self, const struct operation *wanted)
{
    LIST_FOR_EACH (&self->hung_up, struct operation, lifo_node, operation) {
        if (operation == wanted)
            return &self->hung_up;
    }
    return &self->always_ready;
}

/* `state` has STATE_EVENTS and STATE_ERRORS_ONLY. */
static int start_waiting(struct readiness *self, struct operation *operation, int state)
{
    ASSERT(state & STATE_EVENTS);
    int fd = operation->fd;
    int error = (size_t)fd >= self->table_size ? grow_table(self, fd) : 0;
    if (error)
        return error;
    struct lifo *list = &self->waiting[fd];
    bool listed = operation->state & STATE_EVENTS;
    if (!(operation->state & STATE_ALWAYS_READY)) {
        int wanted = events_of(list, operation) | events_for(state);
        error = self->calls->change(&self->poller, fd, events_of(list, NULL),
                                    wanted | (operation->flags & OPERATION_ANY_DESCRIPTOR));
    }
    if (error == -EPIPE) {
        keep_hung_up(self, fd);
        list = &self->hung_up;
        operation->state |= STATE_ALWAYS_READY;
    } else if (error == -EPERM && !listed) {
        list = &self->always_ready;
        operation->state |= STATE_ALWAYS_READY;
    } else if (error) {
        return error;
    }
    if (!listed)
        lifo_push(list, &operation->lifo_node);
    operation->state = (uint16_t)((operation->state & ~(STATE_EVENTS | STATE_ERRORS_ONLY)) | state);
    return OPERATION_STARTED;
}

static int readiness_submit(struct backend *backend, struct operation *operation)
{
    switch (operation->type) {
    case OPERATION_SEND:
        backend->system_calls++;
        return rota__attempt_send(CONTAINER_OF(operation, struct send_operation, base));
    case OPERATION_POLL:
        return start_waiting(
            readiness_of(backend), operation,
            (operation->flags & OPERATION_EVENTS) |
                (operation->flags & OPERATION_ERRORS_ONLY ? STATE_ERRORS_ONLY : 0));
    case OPERATION_ACCEPT:
    case OPERATION_RECEIVE:
        return start_waiting(readiness_of(backend), operation, ROTA_READABLE);
    default:
        return -ENOTSUP;
    }
}

static bool readiness_cancel(struct backend *backend, struct operation *operation)
{
    struct readiness *self = readiness_of(backend);
    ASSERT(operation->state & STATE_EVENTS);
    if (operation->state & STATE_ALWAYS_READY) {
        lifo_remove(always_ready_list_of(self, operation), &operation->lifo_node);
    } else {
        struct lifo *list = &self->waiting[operation->fd];
        lifo_remove(list, &operation->lifo_node);
        int wanted = events_of(list, NULL);
        int current = wanted | events_for(operation->state);
        /* At once: the descriptor may be closed next, and a copy would keep it registered. */
        if (wanted != current)
            self->calls->change(&self->poller, operation->fd, current, wanted);
    }

    struct ready *ready = find_ready(self, operation);
    if (ready)
        ready->operation = NULL;
    operation->state = 0;
    return true;
}

static void readiness_flush(struct backend *backend)
{
    (void)backend; /* nothing is held back */
}

/* Moves the operations that are ahead of `first` to the back, in their order. */
static void rotate(struct lifo *list, struct lifo_node *first)
{
    struct lifo_node *last = first;
    while (last->next)
        last = last->next;
    while (list->first != first) {
        last->next = lifo_pop(list);
        last = last->next;
        last->next = NULL;
    }
}

/* Events are tied to operations before anyone's code runs, so a descriptor that is closed and
 * reused during the batch cannot inherit one. What does not fit goes first at the next wait.
 */
static void collect(struct readiness *self, struct lifo *list, struct poller_event event)
{
    LIST_FOR_EACH (list, struct operation, lifo_node, operation) {
        if (!(event.events & operation->state & STATE_EVENTS) ||
            (operation->state & STATE_ERRORS_ONLY && !(event.events & ROTA_HANGUP)))
            continue;
        struct ready *ready = find_ready(self, operation);
        if (ready) {
            ready->events |= event.events;
            continue;
        }
        if (self->collected == BATCH) {
            rotate(list, &operation->lifo_node);
            return;
        }
        size_t place = self->collected++;
        self->batch[place] = (struct ready){operation, event.events, event.socket_error, 0};
        operation->state = (uint16_t)((operation->state & (STATE_FLAGS | OUTER_STATE)) |
                                      place << STATE_PLACE_SHIFT);
    }
}

static int readiness_wait(struct backend *backend, int64_t deadline)
{
    struct readiness *self = readiness_of(backend);
    struct poller_event events[POLLER_BATCH];
    self->taken = self->collected = 0;
    bool has_ready = self->always_ready.first || self->hung_up.first;
    int count = self->calls->wait(&self->poller, has_ready ? 0 : deadline, events);
    if (count < 0)
        return count == -EINTR ? 0 : count;
    /* One place may have gone to the poller's timer. */
    backend->left_some = count >= POLLER_BATCH - 1;
    for (int i = 0; i < count; i++) {
        if (UNLIKELY(events[i].is_final))
            keep_hung_up(self, events[i].fd);
        else if (LIKELY(events[i].fd >= 0))
            collect(self, &self->waiting[events[i].fd], events[i]);
        else if (self->collected == 0 || self->collected == BATCH)
            backend->passed_wake = true;
        else
            self->batch[self->collected++] = (struct ready){0};
    }
    collect(self, &self->always_ready, (struct poller_event){.events = OPERATION_EVENTS});
    collect(self, &self->hung_up, (struct poller_event){.events = OPERATION_EVENTS | ROTA_HANGUP});
    return self->collected > 0;
}

/* Carries out a ready operation. Returns whether it has had its share of this batch. */
static bool attempt(struct readiness *self, struct ready *ready, struct completion *completion)
{
    struct operation *operation = ready->operation;
    struct backend *outer = self->outer.backend;
    outer->system_calls += operation->type != OPERATION_POLL;
    switch (operation->type) {
    case OPERATION_RECEIVE:
        /* One read only: if there is more, the next wait says so, and no call is wasted. */
        rota__attempt_receive(operation, receive_buffer_to_use(outer, self->outer.receive_buffer),
                              SIZE_MAX, completion);
        if (completion->result == 0)
            completion->result = -ready->socket_error;
        completion->last = completion->result <= 0;
        return true;
    case OPERATION_ACCEPT:
        if (ready->accepts_left == 0)
            ready->accepts_left = (uint16_t)rota__accepts_to_attempt(outer, operation);
        completion->result = rota__attempt_accept(operation);
        completion->last = completion->result < 0;
        return completion->last || --ready->accepts_left == 0;
    default:
        completion->result = ready->events;
        completion->socket_error = ready->socket_error;
        return true;
    }
}

static bool readiness_next(struct backend *backend, struct completion *completion)
{
    struct readiness *self = readiness_of(backend);
    while (self->taken < self->collected) {
        struct ready *ready = &self->batch[self->taken];
        *completion = (struct completion){.operation = ready->operation};
        if (UNLIKELY(!ready->operation)) {
            backend->passed_wake |= !ready->events;
            self->taken++;
            continue;
        }
        self->taken += attempt(self, ready, completion);
        if (completion->result == -EAGAIN)
            continue;
        if (completion->last)
            readiness_cancel(backend, completion->operation);
        return true;
    }
    return false;
}

static void readiness_wake(struct backend *backend)
{
    struct readiness *self = readiness_of(backend);
    self->calls->wake(&self->poller);
}

static int readiness_host_fd(struct backend *backend)
{
    const struct poller *poller = &readiness_of(backend)->poller;
    return poller->first_fd < 0 ? poller->fd : poller->first_fd;
}

const struct backend_calls rota__readiness = {
    .open = readiness_open,
    .close = readiness_close,
    .submit = readiness_submit,
    .cancel = readiness_cancel,
    .flush = readiness_flush,
    .wait = readiness_wait,
    .next = readiness_next,
    .wake = readiness_wake,
    .host_fd = readiness_host_fd,
};
