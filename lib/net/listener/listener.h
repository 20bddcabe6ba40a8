/* Listeners, as the rest of net/ sees them. */
#ifndef ROTA_NET_LISTENER_LISTENER_H
#define ROTA_NET_LISTENER_LISTENER_H

#include "net/listener/socket.h"
#include "stream/stream.h"

enum { DEFAULT_MAX_CONNECTIONS = 1 << 20 };

/* Takes a listener's connections in place of its own callbacks. */
struct listener_hook {
    /* `fd` is the hook's now. This runs where a callback would, and a drain follows. */
    void (*accepted)(rota_loop *loop, struct listener_hook *hook, int fd);
    /* The listener has closed its socket, and has let go of the hook. */
    void (*closed)(rota_loop *loop, struct listener_hook *hook, int status);
};

/* From the call until its last stream has gone, a shutdown holds the closed handle. */
enum shutdown_stage { SHUTDOWN_NONE, SHUTDOWN_ASKED, SHUTDOWN_WAITING };

struct listener {
    struct handle handle;
    struct operation accept; /* whose fd is the listener's, or -1 once that is closed */
    struct stream_config *config;
    struct listener_hook *hook;
    void (*on_error)(rota_listener listener, int error, void *arg);
    rota_status_fn *on_close;
    void *arg;
    int status;
    size_t connections;
    size_t max_connections;
    struct queue waiting; /* descriptors that arrived while it could not admit them, as args */
    rota_timer retry;
    int64_t shutdown_ends;
    rota_timer shutdown_deadline;
    enum shutdown_stage shutdown;
    bool backing_off;
    bool held;               /* by its hook */
    bool has_old_backlog;    /* connections from before it was adopted may still be queued */
    struct socket_file file; /* that it made, and removes */
};

extern HIDDEN struct kind rota__listener_kind;

/* Checks the loop, and the options other than the streams'. */
int rota__listener_check(const rota_loop *loop, const rota_listener_options *options);
/* Makes a listener that owns `fd` on success. Unless it is `shared`, `fd` is non-blocking and has
 * no copy. */
int rota__listener_new(rota_loop *loop, int fd, bool shared, const rota_listener_options *options,
                       void *arg, struct listener **listener);
/* -EBUSY if it has one. A listener with no stream callbacks accepts nothing until then. */
int rota__listener_attach(rota_loop *loop, struct listener *listener, struct listener_hook *hook);
/* Runs on_error, and stops accepting for a moment. */
void rota__listener_report(rota_loop *loop, struct listener *listener, int error);
/* While held, it leaves connections waiting. */
void rota__listener_hold(rota_loop *loop, struct listener *listener, bool hold);
/* Makes a connection into an accepted stream with the listener's options, or closes it. Follow with
 * rota__stream_run_due() or rota__handle_defer(). */
int rota__listener_admit(rota_loop *loop, struct listener *listener, int fd,
                         struct stream **stream);

static inline struct listener *listener_find(rota_listener handle)
{
    return handle_find(handle.loop, &rota__listener_kind, handle.id);
}

static inline rota_listener listener_handle(rota_loop *loop, const struct listener *listener)
{
    return (rota_listener){loop, handle_id(&listener->handle)};
}

#endif
