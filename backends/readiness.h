/* Completions made from readiness, over a poller that only says which descriptors are ready. */
#ifndef ROTA_BACKENDS_READINESS_H
#define ROTA_BACKENDS_READINESS_H

#include "backends/backend.h"

enum {
    POLLER_BATCH = 512,
    /* Beside ROTA_READABLE and ROTA_WRITABLE, which imply it: errors and hang-ups are wanted. */
    POLLER_ERRORS = OPERATION_ERRORS_ONLY,
    /* The bits of an active operation's state that are left to an outer backend. */
    OUTER_STATE = 0xc000,
};

struct poller {
    int fd;
    int wake_fds[2]; /* -1 when unused */
    uint64_t *system_calls;
    struct memory *memory;

    /* epoll.c explains these. The descriptors are -1 when unused. */
    int timer_fd;
    int64_t timer_deadline; /* what that is set to, or NEVER */
    int first_fd;
    uint32_t *generations;
    size_t generation_count;
    bool needs_new_set;
};

struct poller_event {
    int fd;         /* -1 for a wake-up */
    uint8_t events; /* ROTA_READABLE and so on */
    uint8_t socket_error;
    bool is_final; /* the descriptor has hung up for good, and may not be reported again */
};

/* Level-triggered throughout. The readiness layer closes the poller's descriptors and frees its
 * memory. */
struct poller_calls {
    /* epoll's uses wake_fds[0], if that is an eventfd already. */
    int (*open)(struct poller *poller, const char **step);
    /* Takes effect at once. `wanted` may include OPERATION_ANY_DESCRIPTOR. Gives -EPERM for a
     * descriptor, such as a regular file's, that is always ready, and -EPIPE for one that has hung
     * up for good. */
    int (*change)(struct poller *poller, int fd, int current, int wanted);
    /* Stores up to POLLER_BATCH events, and returns how many. */
    int (*wait)(struct poller *poller, int64_t deadline, struct poller_event *events);
    void (*wake)(struct poller *poller);
    bool survives_fork; /* whether a child inherits `fd` */
};

/* For a poller: every descriptor that is polled is below the limit, and has these events. */
int rota__readiness_fd_limit(const struct poller *poller);
int rota__readiness_events(const struct poller *poller, int fd);

/* What a backend shares with a readiness backend that does part of its work. */
struct outer_backend {
    struct backend *backend; /* has the count of system calls, and the offered buffer */
    struct receive_buffer *receive_buffer;
    int wake_fd; /* an eventfd, which stays the outer backend's to close */
};

int rota__readiness_open_inner(const struct poller_calls *calls, struct outer_backend outer,
                               struct backend **inner);
/* Polls as readable while the poller has events. A wait may replace it. */
int rota__readiness_poller_fd(struct backend *backend);
/* Whether an active operation completes at every wait, which no descriptor shows. */
bool rota__readiness_is_always_ready(const struct operation *operation);

extern const struct backend_calls rota__readiness;
extern const struct poller_calls rota__epoll, rota__kqueue;

#endif
