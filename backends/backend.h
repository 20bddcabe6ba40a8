/* What the core sees of a kernel: operations go in, completions come out.
 *
 * A backend never runs anyone's code. It hands the core one completion at a time, and between two
 * of them any operation may be submitted or cancelled.
 */
#ifndef ROTA_BACKENDS_BACKEND_H
#define ROTA_BACKENDS_BACKEND_H

#include "base/list.h"
#include "base/memory.h"

#include <limits.h>

enum operation_type {
    /* These complete again and again, until they fail or are cancelled. */
    OPERATION_ACCEPT,  /* result: a new descriptor */
    OPERATION_RECEIVE, /* result: a count of bytes, or 0 at the end of input, which ends it */
    OPERATION_POLL,    /* result: ROTA_READABLE and so on, at every wait while they hold */
    /* These complete once. */
    OPERATION_SEND, /* a struct send_operation. Never waits: the result is a count or -EAGAIN */
    OPERATION_FILE, /* a struct file_operation, for a backend that has `open_file_fence` */
};

enum {
    /* Beside ROTA_READABLE and ROTA_WRITABLE, which say what to poll for. */
    OPERATION_EVENTS = ROTA_READABLE | ROTA_WRITABLE,
    OPERATION_ANY_DESCRIPTOR = 4, /* the descriptor need not be a socket */
    OPERATION_SHARED = 8,         /* others may make the descriptor blocking at any time */
    OPERATION_PASSES_FDS = 16,    /* a receive that takes descriptors too */
    OPERATION_AHEAD = 16,         /* a TCP accept that may take one more than is wanted */
    OPERATION_ACTIVE = 32,        /* the core's: submitted, and its last completion is to come */
    OPERATION_CANCELLED = 64,     /* the core's */
    OPERATION_ERRORS_ONLY = 128, /* a poll that only an error or a hang-up completes, if any does */
};

/* From submit: completions will follow. */
#define OPERATION_STARTED INT_MAX

enum { MAX_FDS_PER_MESSAGE = 16 };

struct completion {
    struct operation *operation;
    int result;       /* negative: an errno */
    bool last;        /* the operation is over, and its memory is its owner's again */
    int socket_error; /* for a poll, where the kernel hands it over rather than keeping it */
    /* What was received, lent until the next call of next() or wait(). */
    const char *data;
    const int *fds; /* now the receiver's */
    size_t fd_count;
};

struct operation {
    void (*complete)(rota_loop *loop, const struct completion *completion);
    union { /* the backend's */
        struct fifo_node fifo_node;
        struct lifo_node lifo_node;
    };
    int fd;
    uint8_t type;
    uint8_t flags;
    uint16_t state; /* the backend's; 0 before the first submit */
};

/* A run of bytes, or with no `data`, something that a send stops short of. */
struct span {
    struct span *next;
    const char *data;
    size_t size;
};

/* The spans stay put until the send completes, though they may grow and gain successors. */
struct send_operation {
    struct operation base;
    const struct span *spans;
    size_t limit;
    bool at_once;     /* it is made within submit, not batched */
    size_t attempted; /* set by the backend: a smaller result means that the socket is full */
    bool more;        /* likewise: it stopped short of something that is to be sent next */
};

/* The call stays put until the operation completes. A FILE_STAT stores the kernel's format. */
struct file_operation {
    struct operation base;
    const struct file_call *call; /* see os/file.h */
};

/* Each backend's state begins with this. */
struct backend {
    const struct backend_calls *calls;
    const char *name;
    struct memory *memory;
    struct receive_buffer
        *offered_buffer; /* if set between receives, it is used in place of its own */
    uint64_t system_calls;
    bool results_due;   /* the next wait will do work, and will not sleep */
    int64_t event_cost; /* the core's estimate of the time that it takes to handle one */
    bool left_some;     /* more was ready than the latest batch brought */
    bool has_grown;     /* what it left was for want of room, of which the next has more */
    bool passed_wake; /* next() sets it at a wake-up, which queues behind all that was ready then */
};

struct backend_calls {
    /* `variant` is the rest of the backend's row in the table. On failure, *step names the cause.
     */
    int (*open)(const void *variant, struct memory *memory, struct backend **backend,
                const char **step);
    /* Operations that remain are forgotten. `forked`: the kernel's objects are the parent's. */
    void (*close)(struct backend *backend, bool forked);

    /* Returns OPERATION_STARTED, or the result of an operation that is already over. Submitting an
     * active operation again takes back its cancellation, updates a poll's events, or asks for a
     * send's result ahead of its completion, which then does not come. */
    int (*submit)(struct backend *backend, struct operation *operation);
    /* True if the operation is over now. If not, completions go on until one that is `last`, whose
     * result is -ECANCELED if it has nothing else to say. */
    bool (*cancel)(struct backend *backend, struct operation *operation);
    /* Hands the kernel whatever was held back for the next wait. */
    void (*flush)(struct backend *backend);

    /* Collects a bounded batch, sleeping until `deadline` at most; 0 does not sleep. Returns
     * whether anything was collected, or an error. A batch that is not taken is not lost. */
    int (*wait)(struct backend *backend, int64_t deadline);
    /* False once the batch is used up. */
    bool (*next)(struct backend *backend, struct completion *completion);
    /* Ends the current wait, or the next. Safe from any thread and from a signal handler. */
    void (*wake)(struct backend *backend);

    /* Returns an error, or a descriptor for a host to poll, which is the same each time. It is
     * readable when a wait would not sleep, provided that one has just found nothing. */
    int (*host_fd)(struct backend *backend);

    /* Gives back memory that a burst took. Called between batches; may be NULL. */
    void (*trim)(struct backend *backend);
    /* Comes before the first OPERATION_FILE; NULL if the backend takes none. Returns a descriptor
     * that polls readable once the backend is closed and the kernel has finished with them all. */
    int (*open_file_fence)(struct backend *backend);
};

struct backend_row {
    const char *name;
    const struct backend_calls *calls;
    const void *variant;
};

/* Best first, ending with an empty row. */
extern const struct backend_row rota__backends[];

struct fallback_reason {
    char text[160];
};

/* Opens the named backend, or with no name, the best one that works. */
int rota__backend_open(const char *name, struct memory *memory, struct backend **backend,
                       struct fallback_reason *reason);

#endif
