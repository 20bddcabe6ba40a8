/* rota: an event loop with JavaScript's scheduling. Start with rota(7).
 *
 * Throughout:
 * - A negative result is an errno or a ROTA_E* code, and means that nothing has changed.
 * - No callback runs from inside the call that asked for it.
 * - Handles are values. All zero is "none"; one whose object is gone gives -ESTALE. Every output
 *   parameter for a handle may be NULL.
 * - Option structs are copied and may be NULL. Zero means the default, and `reserved` stays zero.
 * - Unless a function says otherwise, only the loop's thread may call it.
 */
#ifndef ROTA_H
#define ROTA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Version: rota_version(3) */

#define ROTA_VERSION_MAJOR 0
#define ROTA_VERSION_MINOR 1
#define ROTA_VERSION_PATCH 0
#define ROTA_VERSION (ROTA_VERSION_MAJOR * 10000 + ROTA_VERSION_MINOR * 100 + ROTA_VERSION_PATCH)

/* The ROTA_VERSION of the library that is running. */
int rota_version(void);

/* Errors: rota_strerror(3) */

/* Failures that no errno describes. Like errnos, they are returned negated. */
enum {
    ROTA_EEOF = 4096, /* input ended first */
    ROTA_EBACKEND,    /* no backend of that name in this build */
    ROTA_EADDRESS,    /* text that is not an address */
    ROTA_ENOHOST,     /* no such host */
    ROTA_EDNS,        /* the name servers failed or did not answer */
    ROTA_EUNHANDLED,  /* a promise was rejected and had no handler */
    ROTA_ETLS,        /* the TLS handshake or protocol failed */
    ROTA_ECERT,       /* the peer's certificate is not trusted */
    ROTA_ECERTNAME,   /* the peer's certificate is for another name */
    ROTA_ECERTTIME,   /* the peer's certificate has expired or is not yet valid */
    ROTA_ECERTFILE,   /* a file holds no usable certificate */
    ROTA_EKEYFILE,    /* a file holds no unencrypted key for its certificate */
    ROTA_ETRUNCATED   /* the connection ended without TLS's closing message */
};

/* Describes a result. Safe from any thread. */
const char *rota_strerror(int error);

/* Durations: rota_ms(3) */

typedef struct {
    int64_t ns;
} rota_duration;

/* These saturate. */
rota_duration rota_us(int64_t n);
rota_duration rota_ms(int64_t n);
rota_duration rota_seconds(int64_t n);
/* The longest duration: a wait without limit, or a deadline that is turned off. */
rota_duration rota_forever(void);

/* The loop: rota_loop_new(3), rota_loop_run(3), rota_now(3) */

typedef struct rota_loop rota_loop;

typedef void rota_fn(rota_loop *loop, void *arg);
/* `status` is 0 or a negative error. */
typedef void rota_status_fn(rota_loop *loop, int status, void *arg);

typedef struct {
    /* As realloc(3); a size of 0 frees. */
    void *(*reallocate)(void *block, size_t size, void *arg);
    void *arg;
} rota_allocator;

typedef enum {
    ROTA_CLOCK_REAL,
    ROTA_CLOCK_VIRTUAL, /* jumps to the next deadline when nothing is ready */
    ROTA_CLOCK_MANUAL   /* moves only by rota_advance_clock() */
} rota_clock;

typedef struct {
    const char *backend; /* fails rather than falls back; default: ROTA_BACKEND, or the best */
    rota_clock clock;
    bool drain_per_phase; /* drain after each phase, not after each callback */
    bool no_nested_clamp; /* deeply nested timers keep delays under 4 ms */
    rota_duration spin;   /* poll for this long before sleeping */
    rota_allocator allocator;
    const char *trace_file; /* see rota_trace_start(3); default: ROTA_TRACE */
    uint64_t reserved[8];
} rota_loop_options;

int rota_loop_new(const rota_loop_options *options, rota_loop **loop);
/* Aborts whatever is open, running each close callback with -ECANCELED. */
void rota_loop_free(rota_loop *loop);

/* Runs until stopped, or until nothing keeps the loop alive. */
int rota_loop_run(rota_loop *loop);
/* Runs one turn. Returns 1 while the loop is alive, then 0. */
int rota_loop_step(rota_loop *loop, rota_duration max_wait);
/* Safe from any thread and from a signal handler. */
void rota_loop_stop(rota_loop *loop);

/* "io_uring", "epoll" or "kqueue". */
const char *rota_loop_backend(const rota_loop *loop);
/* Why a better backend was passed over, or NULL if none was. */
const char *rota_loop_fallback_reason(const rota_loop *loop);
/* The backends in this build, best first; NULL past the last. */
const char *rota_backend_name(size_t index);

/* To embed: call rota_loop_timeout(), sleep for at most that many milliseconds (-1: no limit) or
 * until rota_loop_fd() is readable, then step without waiting. */
int rota_loop_fd(const rota_loop *loop);
int rota_loop_timeout(rota_loop *loop);

/* The loop's clock, read afresh: CLOCK_MONOTONIC, or virtual time, which starts at 0. */
rota_duration rota_now(const rota_loop *loop);
int rota_advance_clock(rota_loop *loop, rota_duration amount);

/* The drain: rota_next_tick(3) */

int rota_next_tick(rota_loop *loop, rota_fn *fn, void *arg);
int rota_microtask(rota_loop *loop, rota_fn *fn, void *arg);

/* Timers: rota_timer_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_timer;

/* The handle goes stale when the callback returns, unless the timer was restarted by then. */
int rota_timer_start(rota_loop *loop, rota_duration delay, rota_fn *fn, void *arg,
                     rota_timer *timer);
int rota_timer_repeat(rota_loop *loop, rota_duration period, rota_fn *fn, void *arg,
                      rota_timer *timer);
/* Counts `delay` from now. It also becomes a repeating timer's period. */
int rota_timer_restart(rota_timer timer, rota_duration delay);
int rota_timer_cancel(rota_timer timer);
/* A handle keeps its loop alive, except between unref and ref. */
int rota_timer_unref(rota_timer timer);
int rota_timer_ref(rota_timer timer);

/* Immediates, which run once, after the next poll: rota_immediate_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_immediate;

int rota_immediate_start(rota_loop *loop, rota_fn *fn, void *arg, rota_immediate *immediate);
int rota_immediate_cancel(rota_immediate immediate);

/* Prepare hooks, which run before every poll and keep no loop alive: rota_prepare_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_prepare;

int rota_prepare_start(rota_loop *loop, rota_fn *fn, void *arg, rota_prepare *hook);
int rota_prepare_cancel(rota_prepare hook);

/* Descriptor watchers, level-triggered: rota_watch(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_watcher;

/* An error or a hang-up is reported as every event that is being watched, with ROTA_HANGUP. */
enum { ROTA_READABLE = 1, ROTA_WRITABLE = 2, ROTA_HANGUP = 4 };

typedef struct {
    void (*on_ready)(rota_watcher watcher, int events, void *arg); /* required */
    rota_status_fn *on_close;
    uint64_t reserved[4];
} rota_watcher_options;

/* The descriptor stays the program's, and may be closed as soon as its watcher is. */
int rota_watch(rota_loop *loop, int fd, int events, const rota_watcher_options *options, void *arg,
               rota_watcher *watcher);
/* `events` may be 0. */
int rota_watcher_set_events(rota_watcher watcher, int events);
int rota_watcher_close(rota_watcher watcher);
int rota_watcher_unref(rota_watcher watcher);
int rota_watcher_ref(rota_watcher watcher);

/* Addresses: rota_address_parse(3) */

/* A socket address: `storage` and `length` are what bind(2) and connect(2) take. */
typedef struct {
    struct sockaddr_storage storage;
    socklen_t length;
} rota_address;

typedef struct {
    char text[128];
} rota_address_text;

/* Takes "127.0.0.1:80", "[::1]:80", "localhost:80", ":80" (every interface), "/a/path" or
 * "unix:path". These three are safe from any thread. */
int rota_address_parse(const char *text, rota_address *address);
rota_address_text rota_address_format(const rota_address *address);
int rota_address_port(const rota_address *address);

/* Streams: rota_connect(3), rota_stream_options(3), rota_stream_write(3), rota_stream_close(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_stream;

/* A layer between a stream and its socket, such as TLS from <rota-tls.h>. */
typedef struct rota_filter rota_filter;

typedef void rota_stream_fn(rota_stream stream, void *arg);

typedef struct {
    /* The stream was accepted, has connected or was adopted, and its filter is ready. */
    rota_stream_fn *on_open;
    /* Borrows `data` and returns how many bytes it consumed. The rest is offered again. */
    size_t (*on_data)(rota_stream stream, const char *data, size_t size, void *arg);
    /* Input has ended; `rest` is what was never consumed. Without this callback, the stream closes.
     * A stream with neither on_data nor on_end is not read. */
    void (*on_end)(rota_stream stream, const char *rest, size_t size, void *arg);
    /* The output that made a write return 1 has gone. */
    rota_stream_fn *on_drain;
    /* Runs last, exactly once. `status` is 0 after a clean close, else why the stream ended;
     * `unsent` counts bytes that were written but never sent. */
    void (*on_close)(rota_stream stream, int status, size_t unsent, void *arg);

    size_t high_water;   /* queued output past which a write returns 1; default 256 KiB */
    size_t output_limit; /* copied output past which the stream fails; default 64 MiB */
    size_t input_limit;  /* unconsumed input past which the stream fails; default 16 MiB */
    bool keep_reading;   /* read an accepted stream even while it is past its high-water mark */
    bool receive_fds;    /* keep descriptors that the peer passes, for rota_stream_take_fd() */

    rota_duration connect_timeout; /* default 30 s */
    rota_duration write_timeout;   /* for output that makes no progress; default 60 s */
    rota_duration linger_timeout;  /* for the peer to finish a graceful close; default 5 s */
    rota_duration idle_timeout;    /* for no traffic either way; default none */

    rota_filter *filter;
    uint64_t reserved[8];
} rota_stream_options;

/* The stream can be written to at once. A failure to connect arrives at on_close. */
int rota_connect(rota_loop *loop, const char *address, const rota_stream_options *options,
                 void *arg, rota_stream *stream);
/* On success the stream owns `fd`: a connected stream socket, a pipe, a terminal or a file. */
int rota_stream_adopt(rota_loop *loop, int fd, const rota_stream_options *options, void *arg,
                      rota_stream *stream);

/* Copies. Returns 0, or 1 when the bytes were taken but output is past its high-water mark. */
int rota_stream_write(rota_stream stream, const void *data, size_t size);
/* Borrows `data` until `release` (which may be NULL) runs: on success exactly once, with 0 if every
 * byte was sent. */
int rota_stream_write_ref(rota_stream stream, const void *data, size_t size,
                          rota_status_fn *release, void *arg);
/* Sends `size` bytes from `offset` of a regular file, borrowing `fd` in the same way. */
int rota_stream_write_file(rota_stream stream, int fd, uint64_t offset, uint64_t size,
                           rota_status_fn *release, void *arg);
/* Sends now what would otherwise wait for the next poll. */
int rota_stream_flush(rota_stream stream);
/* Bytes written and not yet handed to the kernel. */
int64_t rota_stream_queued(rota_stream stream);

int rota_stream_pause(rota_stream stream);
int rota_stream_resume(rota_stream stream);

/* Ends output after what is queued, and goes on reading. */
int rota_stream_shutdown(rota_stream stream);
/* Sends what is queued, ends output and waits for the peer to finish. */
int rota_stream_close(rota_stream stream);
/* Drops what is queued and resets the connection. */
int rota_stream_abort(rota_stream stream);

int rota_stream_set_arg(rota_stream stream, void *arg);
/* Replaces the callbacks, limits and deadlines. A filter may be added, but not changed. */
int rota_stream_set_options(rota_stream stream, const rota_stream_options *options);
int rota_stream_unref(rota_stream stream);
int rota_stream_ref(rota_stream stream);

int rota_stream_local_address(rota_stream stream, rota_address *address);
int rota_stream_peer_address(rota_stream stream, rota_address *address);
int rota_stream_set_nodelay(rota_stream stream, bool on);
/* TCP probes a connection that has been silent for `idle`; rota_forever() stops that. */
int rota_stream_set_keepalive(rota_stream stream, rota_duration idle);
/* For other socket options. The descriptor stays the stream's. */
int rota_stream_fd(rota_stream stream);

/* Listeners: rota_listen(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_listener;

typedef struct {
    rota_stream_options stream; /* for each accepted stream, whose arg starts as the listener's */
    /* Accepting failed, for example with -EMFILE. The listener tries again shortly. */
    void (*on_error)(rota_listener listener, int error, void *arg);
    rota_status_fn *on_close;
    size_t max_connections; /* further ones wait in the backlog; default 1,048,576 */
    int backlog;            /* default: the most that the system allows */
    bool reuse_port;        /* share the port with other listeners that set this */
    bool ipv6_only;         /* an IPv6 wildcard does not take IPv4 too */
    uint64_t reserved[8];
} rota_listener_options;

int rota_listen(rota_loop *loop, const char *address, const rota_listener_options *options,
                void *arg, rota_listener *listener);
/* On success the listener owns `fd`, a listening socket. */
int rota_listener_adopt(rota_loop *loop, int fd, const rota_listener_options *options, void *arg,
                        rota_listener *listener);
/* Streams that it accepted stay open. */
int rota_listener_close(rota_listener listener);
int rota_listener_address(rota_listener listener, rota_address *address);
int rota_listener_fd(rota_listener listener);
int rota_listener_unref(rota_listener listener);
int rota_listener_ref(rota_listener listener);

// clang-format off
#include "parts/async.h"
#include "parts/thread.h"
#include "parts/net.h"
#include "parts/system.h"
#include "parts/plumbing.h"
#include "parts/observe.h"
// clang-format on

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
