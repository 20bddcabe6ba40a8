/* A backend that is as awkward as backends/backend.h allows, and a table that has no other.
 *
 * The readiness layer does the real work, on a stand-in for each operation. What it finds is held
 * here, and handed over late, in pieces, or after a cancel. */
#include "backends/attempt.h"
#include "backends/readiness.h"
#include "base/compiler.h"
#include "driver.h"
#include "faulty_poller.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A completion that has yet to be handed over. */
struct news {
    struct news *next;
    struct completion completion;
    bool ends; /* the operation, unless it is submitted again */
    int fds[MAX_FDS_PER_MESSAGE];
    char bytes[];
};

struct shadow {
    struct operation stand_in;
    struct operation *operation;
    struct shadow *next;
    struct news *news;
    bool wanted;
    bool armed;   /* the stand-in is active */
    bool unsent;  /* a send that waits for the next wait or flush */
    size_t share; /* of completions in this batch */
};

/* A socket on which a send has been made to fail. */
struct broken_socket {
    int fd;
    ino_t inode;
    size_t waits_left; /* before its input ends too; 0 if there is no such socket */
};

struct faulty {
    struct backend base;
    struct backend *real;
    struct shadow *shadows;
    struct news *lent;
    struct broken_socket broken;
};

static struct faulty *faulty_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct faulty, base);
}

static ino_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

/* Only the one direction fails, and input goes on for a while. */
static bool breaks_send(struct faulty *self, int fd)
{
    if (!run.may_break_sends || self->broken.waits_left || !one_in(40))
        return false;
    self->broken = (struct broken_socket){fd, inode_of(fd), choose_size(100)};
    run.broke_send = true;
    return true;
}

/* A peer that has really gone sends only so much more. */
static void end_broken_input(struct broken_socket *broken)
{
    if (!broken->waits_left || --broken->waits_left > 0 || inode_of(broken->fd) != broken->inode)
        return;
    shutdown(broken->fd, SHUT_RD);
#ifndef __linux__
    /* Other kernels also discard what has arrived, and let the peer go on sending. */
    run.broke_receive = true;
#endif
}

static bool breaks_receive(void)
{
    bool breaks = run.may_break_receives && one_in(150);
    run.broke_receive |= breaks;
    return breaks;
}

static struct shadow **link_to(struct faulty *self, const struct operation *operation)
{
    struct shadow **link = &self->shadows;
    while (*link && (*link)->operation != operation)
        link = &(*link)->next;
    return link;
}

static void forget(struct faulty *self, struct shadow *shadow)
{
    *link_to(self, shadow->operation) = shadow->next;
    while (shadow->news) {
        struct news *news = shadow->news;
        shadow->news = news->next;
        free(news);
    }
    free(shadow);
}

static void hold(struct shadow *shadow, struct completion completion)
{
    size_t size = completion.data && completion.result > 0 ? (size_t)completion.result : 0;
    struct news *news = malloc(sizeof *news + size);
    EXPECT(news);
    *news = (struct news){.completion = completion, .ends = completion.last};
    news->completion.operation = shadow->operation;
    if (size)
        news->completion.data = memcpy(news->bytes, completion.data, size);
    if (completion.fd_count)
        news->completion.fds = memcpy(news->fds, completion.fds, completion.fd_count * sizeof(int));
    struct news **end = &shadow->news;
    while (*end)
        end = &(*end)->next;
    *end = news;
}

static void hold_in_pieces(struct shadow *shadow, struct completion rest)
{
    while (rest.data && rest.result > 1 && one_in(3)) {
        struct completion piece = rest;
        piece.result = (int)choose_size((size_t)rest.result - 1);
        hold(shadow, piece);
        rest.data += piece.result;
        rest.result -= piece.result;
        rest.fd_count = 0;
    }
    hold(shadow, rest);
}

static bool is_ending(const struct shadow *shadow)
{
    const struct news *news = shadow->news;
    while (news && !news->ends)
        news = news->next;
    return news;
}

static int arm(struct faulty *self, struct shadow *shadow)
{
    if (run.starved && one_in(32))
        return -ENOMEM; /* the kernel is short too */
    shadow->stand_in.fd = shadow->operation->fd;
    shadow->stand_in.type = shadow->operation->type;
    shadow->stand_in.flags = shadow->operation->flags;
    int result = rota__readiness.submit(self->real, &shadow->stand_in);
    shadow->armed |= result == OPERATION_STARTED;
    return result;
}

static void disarm(struct faulty *self, struct shadow *shadow)
{
    if (shadow->armed)
        rota__readiness.cancel(self->real, &shadow->stand_in);
    shadow->armed = false;
}

static int send_badly(struct faulty *self, struct operation *operation)
{
    struct send_operation *send = CONTAINER_OF(operation, struct send_operation, base);
    struct iovec vectors[MAX_SPANS_PER_SEND];
    rota__gather(send, vectors);
    if (breaks_send(self, operation->fd))
        return one_in(2) ? -EPIPE : -ECONNRESET;
    if (one_in(8))
        return -EAGAIN;
    struct send_operation shorter = *send;
    if (send->attempted && one_in(3))
        shorter.limit = choose_size(send->attempted);
    return rota__attempt_send(&shorter);
}

static int take_result_early(struct faulty *self, struct shadow *shadow)
{
    if (!shadow->news || one_in(4))
        return OPERATION_STARTED;
    int result = shadow->news->completion.result;
    forget(self, shadow);
    return result;
}

static int faulty_submit(struct backend *backend, struct operation *operation)
{
    struct faulty *self = faulty_of(backend);
    struct shadow **link = link_to(self, operation);
    bool active = *link;
    bool sending = operation->type == OPERATION_SEND;
    EXPECT(active == !!(operation->flags & OPERATION_ACTIVE));
    if (operation->type == OPERATION_FILE)
        return -ENOTSUP;
    if (sending && active)
        return take_result_early(self, *link);
    if (sending && (CONTAINER_OF(operation, struct send_operation, base)->at_once || !one_in(2)))
        return send_badly(self, operation);
    if (!active) {
        EXPECT((*link = calloc(1, sizeof **link)) != NULL);
        **link = (struct shadow){.operation = operation, .unsent = sending};
    }
    struct shadow *shadow = *link;
    backend->results_due |= sending;
    int result = sending || is_ending(shadow) ? OPERATION_STARTED : arm(self, shadow);
    if (result == OPERATION_STARTED)
        shadow->wanted = true;
    else if (!active)
        forget(self, shadow);
    return result;
}

static bool faulty_cancel(struct backend *backend, struct operation *operation)
{
    struct faulty *self = faulty_of(backend);
    struct shadow *shadow = *link_to(self, operation);
    EXPECT(shadow);
    disarm(self, shadow);
    shadow->wanted = false;
    if (shadow->news || shadow->unsent || one_in(2))
        return false;
    forget(self, shadow);
    return true;
}

static void faulty_flush(struct backend *backend)
{
    struct faulty *self = faulty_of(backend);
    for (struct shadow *shadow = self->shadows; shadow; shadow = shadow->next) {
        if (shadow->unsent)
            hold(shadow,
                 (struct completion){.result = send_badly(self, shadow->operation), .last = true});
        shadow->unsent = false;
    }
}

/* Decides what the kernel does with an operation in this wait. Returns whether it has news to come
 * that the readiness layer would not wake for. */
static bool meddle(struct faulty *self, struct shadow *shadow)
{
    uint8_t type = shadow->operation->type;
    if (!shadow->wanted || is_ending(shadow))
        return true;
    int result = OPERATION_STARTED;
    if (type != OPERATION_POLL && breaks_receive())
        result = type == OPERATION_ACCEPT ? -EMFILE : -ECONNRESET;
    else if (type == OPERATION_RECEIVE && one_in(16))
        disarm(self, shadow); /* out of buffers */
    else if (!shadow->armed)
        result = arm(self, shadow);
    if (result != OPERATION_STARTED) {
        disarm(self, shadow);
        hold(shadow, (struct completion){.result = result, .last = true});
    }
    return shadow->news || !shadow->armed;
}

static int faulty_wait(struct backend *backend, int64_t deadline)
{
    struct faulty *self = faulty_of(backend);
    faulty_flush(backend);
    backend->results_due = false;
    end_broken_input(&self->broken);
    for (struct shadow *shadow = self->shadows; shadow; shadow = shadow->next) {
        shadow->share = 0;
        deadline = meddle(self, shadow) ? 0 : deadline;
    }
    if (one_in(8))
        return 0; /* interrupted */
    int found = rota__readiness.wait(self->real, deadline);
    if (found < 0)
        return found;
    for (struct completion completion; rota__readiness.next(self->real, &completion);) {
        struct shadow *shadow = CONTAINER_OF(completion.operation, struct shadow, stand_in);
        shadow->armed = !completion.last;
        hold_in_pieces(shadow, completion);
    }
    for (struct shadow *shadow = self->shadows; shadow; shadow = shadow->next) {
        /* A poll reports the present, so its events are never late. */
        bool on_time = shadow->operation->type == OPERATION_POLL && shadow->news;
        shadow->share = on_time || !one_in(3) ? SIZE_MAX : choose(3);
        found |= shadow->share && (shadow->news || !shadow->wanted);
    }
    return found;
}

static bool has_turn(const struct shadow *shadow)
{
    return shadow->share && (shadow->news || (!shadow->wanted && !shadow->unsent));
}

static bool faulty_next(struct backend *backend, struct completion *completion)
{
    struct faulty *self = faulty_of(backend);
    free(self->lent);
    self->lent = NULL;
    struct shadow *chosen = NULL;
    for (struct shadow *shadow = self->shadows; shadow; shadow = shadow->next) {
        if (has_turn(shadow) && (!chosen || one_in(3)))
            chosen = shadow;
    }
    if (!chosen)
        return false;
    chosen->share--;
    *completion = (struct completion){chosen->operation, -ECANCELED, .last = true};
    if ((self->lent = chosen->news) != NULL) {
        chosen->news = self->lent->next;
        *completion = self->lent->completion;
        completion->last |= !chosen->wanted && !chosen->news && one_in(2);
    }
    if (completion->last)
        forget(self, chosen);
    return true;
}

static void faulty_wake(struct backend *backend)
{
    rota__readiness.wake(faulty_of(backend)->real);
}

static int faulty_host_fd(struct backend *backend)
{
    return rota__readiness.host_fd(faulty_of(backend)->real);
}

static int faulty_open(const void *variant, struct memory *memory, struct backend **backend,
                       const char **step)
{
    struct faulty *self = rota__memory_zeroed(memory, sizeof *self);
    int error = self ? rota__readiness.open(variant, memory, &self->real, step) : -ENOMEM;
    if (error) {
        rota__memory_free(memory, self);
        return error;
    }
    self->base = (struct backend){.memory = memory};
    *backend = &self->base;
    return 0;
}

static void faulty_close(struct backend *backend, bool forked)
{
    struct faulty *self = faulty_of(backend);
    rota__readiness.close(self->real, forked);
    while (self->shadows)
        forget(self, self->shadows);
    free(self->lent);
    rota__memory_free(backend->memory, self);
}

static const struct backend_calls faulty_calls = {
    .open = faulty_open,
    .close = faulty_close,
    .submit = faulty_submit,
    .cancel = faulty_cancel,
    .flush = faulty_flush,
    .wait = faulty_wait,
    .next = faulty_next,
    .wake = faulty_wake,
    .host_fd = faulty_host_fd,
};

const struct backend_row rota__backends[] = {
    {"faulty", &faulty_calls, &faulty_poller},
    {NULL, NULL, NULL},
};
