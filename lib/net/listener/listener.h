/* Listeners, as the rest of net/ sees them. */
#ifndef ROTA_NET_LISTENER_LISTENER_H
#define ROTA_NET_LISTENER_LISTENER_H

#include "net/listener/socket.h"
#include "stream/stream.h"

enum { DEFAULT_MAX_CONNECTIONS = 1 << 20 };

/* Takes a listener's connections in place of its own callbacks. */
struct listener_hook {
    /* Whether it can take one now. When that becomes true, it calls rota__listener_update(). */
    bool (*has_room)(rota_loop *loop, struct listener_hook *hook);
    /* `fd` is the hook's now. This runs where a callback would, and a drain follows. */
    void (*accepted)(rota_loop *loop, struct listener_hook *hook, int fd);
    /* The listener has no more connections to give, and has let go of the hook. */
    void (*closed)(rota_loop *loop, struct listener_hook *hook, int status);
    /* The listener is retiring, and has clients left that must wait for room. If this is NULL, they
     * wait for only a few seconds once the listener has no streams. */
    void (*delayed)(rota_loop *loop, struct listener_hook *hook);
    /* It can lose its room between two connections, so it must be asked just before each accept. */
    bool is_fickle;
};

/* It only moves forward. After the first, the program's handle is stale. */
enum listener_stage {
    LISTENER_OPEN,
    LISTENER_RETIRING, /* it has been asked to, and starts in the pending phase */
    LISTENER_DRAINING, /* it serves the clients that had connected, and may wait for its streams */
    LISTENER_CLOSED,
};

/* Who else may have the socket. */
enum socket_sharing {
    SOCKET_PRIVATE,
    SOCKET_LENT,      /* the program has had the descriptor, perhaps only for its options */
    SOCKET_RECLAIMED, /* the program has said that no copy will serve the backlog */
    SOCKET_SHARED,    /* whoever has a copy will serve the backlog */
};

struct listener {
    struct handle handle;
    struct operation accept; /* whose fd is the listener's, or -1 once that is closed */
    struct stream_config *config;
    struct listener_hook *hook;
    void (*on_error)(rota_listener listener, int error, void *arg);
    rota_handshake_error_fn *on_handshake_error;
    rota_status_fn *on_close;
    void *arg;
    int status;
    size_t connections;
    size_t max_connections;
    int64_t descriptor_limit; /* the process's, when it was made; 0 once accepting has failed */
    int latest_fd;            /* that it accepted, which tells how many descriptors are in use */
    struct queue waiting;     /* descriptors that it has accepted and cannot yet admit, as args */
    uint64_t slice_turn;      /* the turn of its latest slice, plus one */
    int64_t slice_began;      /* set back by the work that it has let in */
    rota_timer retry;
    int64_t round_trip;       /* about the longest of its recent clients', if it has reuse_port */
    int64_t patience_ends;    /* for a hook that has stopped asking; 0 while it has not */
    size_t spare_descriptors; /* for clients that wait while it retires */
    int64_t next_count;       /* of those */
    int64_t shutdown_ends;
    rota_timer shutdown_deadline; /* set by a shutdown, which also tells and awaits its streams */
    enum listener_stage stage;
    enum socket_sharing sharing;
    bool is_tcp;
    bool reuse_port;
    bool backing_off;  /* until `retry` rings */
    bool is_behind;    /* its latest slice ran out, so it takes no client before it can admit it */
    bool has_given_up; /* on the clients that still wait */
    bool awaits_handshakes;  /* of TCP's, until `retry` rings */
    bool ignores_new;        /* attempts to connect */
    bool has_old_backlog;    /* connections from before it was adopted may still be queued */
    struct socket_file file; /* that it made, and removes */
};

extern HIDDEN struct kind rota__listener_kind;

/* listener.c */

/* Checks the loop, and the options other than the streams'. */
int rota__listener_check(const rota_loop *loop, const rota_listener_options *options);
/* Makes a listener that owns `fd` on success. Unless it is `adopted`, `fd` is non-blocking and is
 * rota's alone. */
int rota__listener_new(rota_loop *loop, int fd, bool adopted, const rota_listener_options *options,
                       void *arg, struct listener **listener);
/* -EBUSY if it has one. A listener with no stream callbacks accepts nothing until then. */
int rota__listener_attach(rota_loop *loop, struct listener *listener, struct listener_hook *hook);
/* While it is shared, the backlog and the socket's file are left for whoever has a copy. */
void rota__listener_set_shared(struct listener *listener, bool shared);

/* admit.c */

extern HIDDEN const struct origin_calls rota__listener_origin;
/* The `complete` function of its accept, and the function of its `retry`. */
void rota__listener_accepted(rota_loop *loop, const struct completion *completion);
void rota__listener_retry(rota_loop *loop, void *listener);
/* Starts or stops accepting, as its state now asks. */
void rota__listener_update(rota_loop *loop, struct listener *listener);
/* Admits the connections that are waiting, as far as there is room. */
void rota__listener_admit_waiting(rota_loop *loop, struct listener *listener);
void rota__listener_drop_waiting(struct listener *listener);
/* Moves the kernel's backlog to those that are waiting, as far as descriptors allow. It runs no
 * callback, and returns whether that was all of it. */
bool rota__listener_take_backlog(rota_loop *loop, struct listener *listener);
/* Runs on_error, and stops accepting for a moment. */
void rota__listener_report(rota_loop *loop, struct listener *listener, int error);
/* Makes a connection into an accepted stream with the listener's options, or closes it. Follow with
 * rota__stream_run_due() or rota__handle_defer(). */
int rota__listener_admit(rota_loop *loop, struct listener *listener, int fd,
                         struct stream **stream);

/* retire.c */

/* Stops listening, serves the clients that have connected, and then closes. */
void rota__listener_retire(rota_loop *loop, struct listener *listener);
void rota__listener_continue_retiring(rota_loop *loop, struct listener *listener);
/* Closes it at once, at any stage. */
void rota__listener_close(rota_loop *loop, struct listener *listener, int status);
/* For a loop that is being freed. */
void rota__listener_abort(rota_loop *loop, struct handle *handle);
/* Closes its socket, drops what is waiting, and lets go of its hook. */
void rota__listener_stop_serving(rota_loop *loop, struct listener *listener);

static inline struct listener *listener_find(rota_listener handle)
{
    return handle_find(handle.loop, &rota__listener_kind, handle.id);
}

/* Finds a listener whose handle is stale too, until it is freed. */
static inline struct listener *listener_find_any(rota_listener handle)
{
    return (struct listener *)handle_find_any(handle.loop, &rota__listener_kind, handle.id);
}

static inline rota_listener listener_handle(rota_loop *loop, const struct listener *listener)
{
    return (rota_listener){loop, handle_id(&listener->handle)};
}

/* Whether anything would become of a connection that it accepted. */
static inline bool listener_has_taker(rota_loop *loop, const struct listener *listener)
{
    const rota_stream_options *options = &listener->config->options;
    if (listener->hook)
        return listener->hook->has_room(loop, listener->hook);
    return options->on_open || options->on_open_async || options->on_data || options->on_end ||
           options->on_close;
}

#endif
