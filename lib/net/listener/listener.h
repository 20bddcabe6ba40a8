/* Listeners, as the rest of io/ sees them. */
#ifndef ROTA_NET_LISTENER_LISTENER_H
#define ROTA_NET_LISTENER_LISTENER_H

#include "stream/stream.h"

#include <sys/types.h>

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
    bool held; /* by its hook */
    bool was_blocking;
    bool has_old_backlog; /* connections from before it was adopted may still be queued */
    /* The socket file that it made, and removes. */
    dev_t file_device;
    ino_t file_inode;
};

extern HIDDEN struct kind rota__listener_kind;

/* Makes a listener that owns `fd` on success. */
int rota__listener_new(rota_loop *loop, int fd, const rota_listener_options *options, void *arg,
                       struct listener **listener);
/* -EBUSY if it has one. A listener with no stream callbacks accepts nothing until then. */
int rota__listener_attach(rota_loop *loop, struct listener *listener, struct listener_hook *hook);
/* While held, it leaves connections waiting. */
void rota__listener_hold(rota_loop *loop, struct listener *listener, bool hold);
/* Makes a connection into an accepted stream with the listener's options, or closes it. Follow with
 * rota__stream_tell() or rota__handle_defer(). */
int rota__listener_admit(rota_loop *loop, struct listener *listener, int fd,
                         struct stream **stream);
/* Removes the socket file that rota_listen() made, if it is still the same one. */
void rota__listener_unlink(const struct listener *listener);

static inline struct listener *listener_find(rota_listener handle)
{
    return handle_find(handle.loop, &rota__listener_kind, handle.id);
}

#endif
