/* rota: an event loop with JavaScript's scheduling. Start with rota(7).
 *
 * Throughout:
 * - A negative result is an errno or a ROTA_E* code. Unless its page says otherwise, the call has
 *   changed nothing.
 * - No callback runs from inside the call that asked for it. Async functions, values' destructors
 *   and promises' cancel and release hooks may.
 * - Handles are values. All zero is "none"; one whose object is gone gives -ESTALE. An output
 *   parameter for a handle may be NULL, but for a resolver or a rate limit.
 * - Option structs are copied, and may be NULL unless a member is required or the function says
 *   otherwise. Zero means the default, and `reserved` stays zero.
 * - A call that returns a promise ends in `_async` if there is a plain call of the same name.
 * - Unless a function says otherwise, only the loop's thread may call it. Others get -EPERM while
 *   the loop runs.
 */
#ifndef ROTA_H
#define ROTA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Version: rota_version(3) */

#define ROTA_VERSION_MAJOR 0
#define ROTA_VERSION_MINOR 2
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

/* The loop: rota_main(3), rota_loop_new(3), rota_loop_run(3), rota_now(3) */

typedef struct rota_loop rota_loop;

typedef void rota_fn(rota_loop *loop, void *arg);
/* `status` is 0 or a negative error; a job's or a child's may also be positive. */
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
    uint64_t buffer_limit;  /* for the input and output that all its streams hold together */
    uint64_t reserved[7];
} rota_loop_options;

/* Makes a loop, starts `fn` on it as an async function, runs the loop and frees it. Returns what
 * `fn` did, unless the loop failed; a negative result ends the run at once. */
typedef int rota_main_fn(rota_loop *loop, void *arg);
int rota_main(const rota_loop_options *options, rota_main_fn *fn, void *arg);

int rota_loop_new(const rota_loop_options *options, rota_loop **loop);
/* Aborts whatever is open, running each close callback with -ECANCELED. Waits for running jobs. */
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
    /* Without this, the watcher is for rota_watcher_ready(), and starts with no events. */
    void (*on_ready)(rota_watcher watcher, int events, void *arg);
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

/* Sets options on a new socket. Returns 0; or a negative error, or -1 with errno set. */
typedef int rota_socket_fn(int fd, void *arg);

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

    /* Follows on_open as an async function, and may await. The stream closes when it returns. */
    rota_stream_fn *on_open_async;
    /* The listener or group that accepted it is shutting down: close it, now or when it is idle. */
    rota_stream_fn *on_server_shutdown;

    size_t high_water;   /* queued output past which a write returns 1; default 256 KiB */
    size_t output_limit; /* queued output past which the stream fails; default 64 MiB */
    size_t input_limit;  /* unconsumed input past which the stream fails; default 16 MiB */
    bool keep_reading;   /* read an accepted stream even while it is past its high-water mark */
    bool receive_fds;    /* keep descriptors that the peer passes, for rota_stream_take_fd() */

    rota_duration connect_timeout; /* default 30 s */
    rota_duration write_timeout;   /* for output that makes no progress; 60 s on a socket */
    rota_duration linger_timeout;  /* for the peer to finish a graceful close; default 5 s */
    rota_duration idle_timeout;    /* for no traffic either way; default none */

    rota_filter *filter;
    rota_duration read_timeout; /* for no input, whatever is sent meanwhile; default none */

    /* These two are for rota_connect() only. */
    const char *local_address;        /* to connect from, with or without a port */
    rota_socket_fn *configure_socket; /* before each attempt to connect */
    uint64_t reserved[7 - 2 * sizeof(void *) / sizeof(uint64_t)];
} rota_stream_options;

/* The stream can be written to at once. A failure to connect arrives at on_close. */
int rota_connect(rota_loop *loop, const char *address, const rota_stream_options *options,
                 void *arg, rota_stream *stream);
/* On success the stream owns `fd`: a connected stream socket, a pipe, a terminal or a file. */
int rota_stream_adopt(rota_loop *loop, int fd, const rota_stream_options *options, void *arg,
                      rota_stream *stream);
/* The same for a connection that was accepted elsewhere, which gets an accepted stream's
 * backpressure. */
int rota_stream_adopt_accepted(rota_loop *loop, int fd, const rota_stream_options *options,
                               void *arg, rota_stream *stream);

/* Copies. Returns 0, or 1 when the bytes were taken but output is past its high-water mark. */
int rota_stream_write(rota_stream stream, const void *data, size_t size);
/* The same, for text made as printf(3) makes it. */
int rota_stream_printf(rota_stream stream, const char *format, ...)
    __attribute__((__format__(__printf__, 2, 3)));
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
/* How long the input that on_data has, or that the latest awaited read gave, has waited by now. */
int rota_stream_input_age(rota_stream stream, rota_duration *age);

/* Ends output after what is queued, and goes on reading. */
int rota_stream_shutdown(rota_stream stream);
/* Sends what is queued, ends output and waits for the peer to finish. */
int rota_stream_close(rota_stream stream);
/* Drops what is queued and resets the connection. */
int rota_stream_abort(rota_stream stream);

void *rota_stream_get_arg(rota_stream stream); /* NULL once the handle is stale */
int rota_stream_set_arg(rota_stream stream, void *arg);
/* The options as they were last given, so that one can be changed and the rest kept. */
int rota_stream_get_options(rota_stream stream, rota_stream_options *options);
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

/* `peer` and `reason` are lent for the call. */
typedef void rota_handshake_error_fn(rota_loop *loop, const rota_address *peer, int error,
                                     const char *reason, void *arg);

typedef struct {
    rota_stream_options stream; /* for each accepted stream, whose arg starts as the listener's */
    /* Accepting failed, for example with -EMFILE. The listener tries again shortly. */
    void (*on_error)(rota_listener listener, int error, void *arg);
    rota_status_fn *on_close;
    size_t max_connections; /* further ones wait in the backlog; default 1,048,576 */
    int backlog;            /* default: the most that the system allows */
    bool reuse_port;        /* share the port with other listeners that set this */
    bool ipv6_only;         /* an IPv6 wildcard does not take IPv4 too */
    /* A client failed its handshake. None of the stream's callbacks runs for it. */
    rota_handshake_error_fn *on_handshake_error;
    rota_socket_fn *configure_socket; /* before the bind */
    uint64_t file_mode;               /* of a Unix socket's file; default: as the umask has it */
    uint64_t reserved[7 - 2 * sizeof(void *) / sizeof(uint64_t)];
} rota_listener_options;

int rota_listen(rota_loop *loop, const char *address, const rota_listener_options *options,
                void *arg, rota_listener *listener);
/* On success the listener owns `fd`, a listening socket. */
int rota_listener_adopt(rota_loop *loop, int fd, const rota_listener_options *options, void *arg,
                        rota_listener *listener);
/* Streams that it accepted stay open. */
int rota_listener_close(rota_listener listener);
/* Stops listening, serves the clients that have connected, and tells its streams, which have
 * `timeout` to end. Its on_close follows theirs. */
int rota_listener_shutdown(rota_listener listener, rota_duration timeout);
int rota_listener_address(rota_listener listener, rota_address *address);
int rota_listener_fd(rota_listener listener);
/* Lends the descriptor for passing to a successor, to which a shutdown then leaves the backlog and
 * the socket's file. */
int rota_listener_share(rota_listener listener);
/* Says that no other holder will serve the socket, so a shutdown serves its backlog. */
int rota_listener_unshare(rota_listener listener);
int rota_listener_unref(rota_listener listener);
int rota_listener_ref(rota_listener listener);

/* Piping: rota_stream_pipe(3) */

/* Writes all of `source`'s input to `sink`, pausing while that is past its high-water mark. The end
 * of input shuts the sink down, a source that fails aborts it, and a sink that goes first takes the
 * source with it. `done` may be NULL; it runs exactly once, with 0 if the end was passed on. */
int rota_stream_pipe(rota_stream source, rota_stream sink, rota_status_fn *done, void *arg);

/* Moving a connection to another loop or process: rota_stream_detach(3) */

/* `fd` is now the program's, or is a negative error. `input` was received and never consumed; it is
 * lent for the call. */
typedef void rota_detach_fn(rota_loop *loop, int fd, const char *input, size_t size, void *arg);

/* Sends what is queued, and closes the stream but not its connection. On success `done` runs
 * exactly once, just before on_close. */
int rota_stream_detach(rota_stream stream, rota_detach_fn *done, void *arg);
/* Puts a copy of `data` in front of the stream's input. */
int rota_stream_unread(rota_stream stream, const void *data, size_t size);

/* Passing descriptors over Unix sockets: rota_stream_write_fd(3) */

/* As rota_stream_write(), with a copy of `fd` that arrives no later than the first byte. */
int rota_stream_write_fd(rota_stream stream, const void *data, size_t size, int fd);
/* The oldest descriptor received, which is now the caller's; or -ENOENT. */
int rota_stream_take_fd(rota_stream stream);

/* Rate limits, each a pair of token buckets that its streams share: rota_rate_limit_new(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_rate_limit;

typedef struct {
    uint64_t read_rate; /* bytes a second; default: no limit */
    uint64_t write_rate;
    uint64_t read_burst; /* bytes that may be saved up; default: a tenth of a second's */
    uint64_t write_burst;
    uint64_t reserved[4];
} rota_rate_limit_options;

/* Neither `options` nor `limit` may be NULL. */
int rota_rate_limit_new(rota_loop *loop, const rota_rate_limit_options *options,
                        rota_rate_limit *limit);
/* Streams that are under it stay under it. */
int rota_rate_limit_close(rota_rate_limit limit);
/* Replaces the stream's limit; one that is all zero lifts it. */
int rota_stream_set_rate_limit(rota_stream stream, rota_rate_limit limit);

/* Values, which promises settle with: rota_value_free(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_promise;

/* Whoever is given a value owns it, and either passes it on or calls rota_value_free(). */
typedef struct rota_value {
    int64_t result; /* as a call would return it: a negative one is an error, and rejects */
    __extension__ union {
        __extension__ struct {
            void *data;
            size_t size;
        };
        __extension__ struct {
            struct rota_value *items;
            size_t count;
        };
        rota_stream stream;
        struct {
            rota_loop *loop;
            uint64_t id;
        } handle; /* of any other kind */
    };
    void (*destroy)(struct rota_value *value); /* may be NULL; runs once */
    void *owner;                               /* for `destroy` to use */
} rota_value;

/* A value that is only a number, or an error. */
rota_value rota_result(int64_t result);
/* Consumes `promise`. Whatever is resolved with this value adopts its outcome. */
rota_value rota_result_of(rota_promise promise);
/* Runs the destructor and zeroes the value. */
void rota_value_free(rota_value *value);

/* Promises: rota_promise_new(3), rota_then(3), rota_all(3), rota_sleep(3)
 *
 * Each promise is consumed exactly once: by chaining, combining, awaiting or dropping it. A call
 * that returns a promise reports every failure as a rejection, and consumes its arguments
 * regardless. */

#define ROTA_MUST_USE __attribute__((warn_unused_result))

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_resolver;

ROTA_MUST_USE rota_promise rota_promise_new(rota_loop *loop, rota_resolver *resolver);
/* The first of these to be called wins, and the resolver goes stale. */
int rota_promise_resolve(rota_resolver resolver, rota_value value);
int rota_promise_reject(rota_resolver resolver, int error);
/* `fn` stops the work if the promise is cancelled first. The resolver is stale by then. */
int rota_promise_on_cancel(rota_resolver resolver, rota_fn *fn, void *arg);

/* A promise that is resolved already; rejected, if the result is negative. */
ROTA_MUST_USE rota_promise rota_promise_of(rota_loop *loop, rota_value value);

/* A second handle to the same promise. This and cancel do not consume theirs. */
ROTA_MUST_USE rota_promise rota_promise_dup(rota_promise promise);
/* Stops the operation that the promise is waiting for, which rejects with -ECANCELED. */
int rota_promise_cancel(rota_promise promise);
/* The work goes on, unless it only waits to take something. Its value will be freed, and a
 * rejection is unhandled. */
int rota_promise_drop(rota_promise promise);

/* Borrows `reason`. Without a hook, the run ends with -ROTA_EUNHANDLED. */
typedef void rota_unhandled_fn(rota_loop *loop, const rota_value *reason, void *arg);
int rota_on_unhandled_rejection(rota_loop *loop, rota_unhandled_fn *fn, void *arg);

typedef rota_value rota_then_fn(rota_loop *loop, rota_value value, void *arg);
typedef rota_value rota_async_fn(rota_loop *loop, void *arg);

/* Any function may be NULL. `release` runs exactly once: after the handler, or in its place. */
ROTA_MUST_USE rota_promise rota_then(rota_promise promise, rota_then_fn *on_value, void *arg,
                                     rota_fn *release);
ROTA_MUST_USE rota_promise rota_catch(rota_promise promise, rota_then_fn *on_error, void *arg,
                                      rota_fn *release);
ROTA_MUST_USE rota_promise rota_then_catch(rota_promise promise, rota_then_fn *on_value,
                                           rota_then_fn *on_error, void *arg, rota_fn *release);
ROTA_MUST_USE rota_promise rota_finally(rota_promise promise, rota_async_fn *fn, void *arg,
                                        rota_fn *release);

/* The value of all and all_settled, and the reason of any, has `count` `items` in input order. */
ROTA_MUST_USE rota_promise rota_all(rota_loop *loop, const rota_promise *promises, size_t count);
ROTA_MUST_USE rota_promise rota_all_settled(rota_loop *loop, const rota_promise *promises,
                                            size_t count);
ROTA_MUST_USE rota_promise rota_any(rota_loop *loop, const rota_promise *promises, size_t count);
ROTA_MUST_USE rota_promise rota_race(rota_loop *loop, const rota_promise *promises, size_t count);

ROTA_MUST_USE rota_promise rota_sleep(rota_loop *loop, rota_duration delay);
/* Once `limit` has passed, cancels `promise`, waits for any async function in it to return, and
 * rejects with -ETIMEDOUT. */
ROTA_MUST_USE rota_promise rota_timeout(rota_promise promise, rota_duration limit);
/* The same once `trigger` settles, with its error or else -ECANCELED. */
ROTA_MUST_USE rota_promise rota_cancel_on(rota_promise promise, rota_promise trigger);

/* Async functions: rota_async(3) */

/* Runs `fn` at once, on a stack of its own, as far as its first await. */
ROTA_MUST_USE rota_promise rota_async(rota_loop *loop, rota_async_fn *fn, void *arg);
/* The same, with the promise dropped. On failure `fn` has not run. */
int rota_async_start(rota_loop *loop, rota_async_fn *fn, void *arg);
/* Suspends the async function until `promise` settles, and returns its result: negative if it was
 * rejected. The caller owns *value; if `value` is NULL, it is freed. */
int64_t rota_await(rota_promise promise, rota_value *value);
/* Whether the calling async function has ever been cancelled, or the loop is being freed. */
bool rota_async_is_cancelled(const rota_loop *loop);
/* For async functions that start from now on; default 256 KiB. */
int rota_async_set_stack_size(rota_loop *loop, size_t size);

/* Scopes, whose children end before they do: rota_scope_open(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_scope;

/* The first failure, or the passing of `limit`, cancels the children and the await of the function
 * that opened the scope. `limit` may be rota_forever(). */
int rota_scope_open(rota_loop *loop, rota_duration limit, rota_scope *scope);
/* As rota_async_start(), for a child. On failure `fn` has not run. */
int rota_scope_start(rota_scope scope, rota_async_fn *fn, void *arg);
/* Consumes `promise`, and makes it a child. */
int rota_scope_add(rota_scope scope, rota_promise promise);
int rota_scope_cancel(rota_scope scope);
/* Settles once every child has ended, even if it is cancelled: with 0, or the first failure. */
ROTA_MUST_USE rota_promise rota_scope_join(rota_scope scope);

/* Channels, which keep no loop alive but by a wait for another: rota_channel_new(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_channel;

/* With a `capacity` of 0, each send waits for a receive. */
int rota_channel_new(rota_loop *loop, size_t capacity, rota_channel *channel);
/* Consumes `message`, and is fulfilled once the channel has taken it. */
ROTA_MUST_USE rota_promise rota_channel_send(rota_channel channel, rota_value message);
/* Gives the next message, or -ROTA_EEOF once the channel is closed and empty. */
ROTA_MUST_USE rota_promise rota_channel_receive(rota_channel channel);
/* These two give -EAGAIN instead of waiting. A message that is not sent stays the caller's. */
int rota_channel_try_send(rota_channel channel, rota_value *message);
int rota_channel_try_receive(rota_channel channel, rota_value *message);
/* Sends fail from now on, and the messages that it holds can still be received. */
int rota_channel_close(rota_channel channel);
/* Cancels the waits that were made through this handle, which goes stale. */
int rota_channel_free(rota_channel channel);

/* Channels between loops: rota_shared_channel_new(3) */

/* Counted, and tied to no loop. These three are safe from any thread. */
typedef struct rota_shared_channel rota_shared_channel;
int rota_shared_channel_new(size_t capacity, rota_shared_channel **shared);
rota_shared_channel *rota_shared_channel_retain(rota_shared_channel *shared);
void rota_shared_channel_release(rota_shared_channel *shared);
/* Gives the loop a handle to it, which has a reference of its own. */
int rota_channel_attach(rota_loop *loop, rota_shared_channel *shared, rota_channel *channel);

/* Semaphores, which keep no loop alive: rota_semaphore_new(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_semaphore;

int rota_semaphore_new(rota_loop *loop, size_t count, rota_semaphore *semaphore);
/* Gives a permit, whose result is its number, below `count`. Freeing the value returns it. */
ROTA_MUST_USE rota_promise rota_semaphore_acquire(rota_semaphore semaphore);
/* Returns the permit's number, or -EAGAIN instead of waiting. */
int rota_semaphore_try_acquire(rota_semaphore semaphore, rota_value *permit);
/* Cancels the waits. Permits that are out may still be freed. */
int rota_semaphore_free(rota_semaphore semaphore);

/* Awaitable streams: rota_stream_read(3) */

/* These two give a value whose `stream` is closed when the value is freed. */
ROTA_MUST_USE rota_promise rota_accept(rota_listener listener);
ROTA_MUST_USE rota_promise rota_connect_async(rota_loop *loop, const char *address,
                                              const rota_stream_options *options, void *arg);

/* The first read takes the stream's input over from on_data and on_end. Each gives `data`, followed
 * by a NUL, and `size`, which is also its result: 0 once input has ended. One that is rejected,
 * cancelled or abandoned consumes nothing. */
ROTA_MUST_USE rota_promise rota_stream_read(rota_stream stream, size_t limit);
ROTA_MUST_USE rota_promise rota_stream_read_exactly(rota_stream stream, size_t size);
/* The delimiter is included, and counts towards `limit`. An empty one means a NUL byte. */
ROTA_MUST_USE rota_promise rota_stream_read_until(rota_stream stream, const char *delimiter,
                                                  size_t limit);
/* Gives unread and future input back to the callbacks, or to a pipe. */
int rota_stream_release_reader(rota_stream stream);

/* Copies at once, and is fulfilled when there is room for more. */
ROTA_MUST_USE rota_promise rota_stream_write_async(rota_stream stream, const void *data,
                                                   size_t size);

/* The result is the descriptor, which the value closes when it is freed; `data` and `size` are the
 * unconsumed input. */
ROTA_MUST_USE rota_promise rota_stream_detach_async(rota_stream stream);

/* Awaiting a peer's going: rota_stream_peer_gone(3) */

/* Fulfilled when the peer has closed, reset or half-closed the connection. It consumes no input. */
ROTA_MUST_USE rota_promise rota_stream_peer_gone(rota_stream stream);

/* Awaiting a descriptor: rota_watcher_ready(3) */

/* For a watcher without on_ready. Fulfilled with those of `events` that hold. */
ROTA_MUST_USE rota_promise rota_watcher_ready(rota_watcher watcher, int events);

/* Tasks: rota_task_post(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_task;

typedef enum { ROTA_USER_BLOCKING = -1, ROTA_USER_VISIBLE, ROTA_BACKGROUND } rota_priority;

int rota_task_post(rota_loop *loop, rota_priority priority, rota_fn *fn, void *arg,
                   rota_task *task);
int rota_task_cancel(rota_task task);
/* Lets the loop take a turn, and is fulfilled ahead of the tasks of its own priority. */
ROTA_MUST_USE rota_promise rota_yield(rota_loop *loop, rota_priority priority);

/* Frames: rota_frame_request(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_frame;

/* `time` is the frame's, on the clock of rota_now(). */
typedef void rota_frame_fn(rota_loop *loop, rota_duration time, void *arg);

int rota_frame_request(rota_loop *loop, rota_frame_fn *fn, void *arg, rota_frame *frame);
int rota_frame_cancel(rota_frame frame);
/* Default 60. */
int rota_frame_set_rate(rota_loop *loop, double per_second);
/* `fn` runs after the callbacks of each frame; NULL removes it. */
int rota_frame_on_render(rota_loop *loop, rota_frame_fn *fn, void *arg);

/* Idle callbacks: rota_idle_request(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_idle;

/* `remaining` is 0 only if the timeout came before the loop was idle. */
typedef void rota_idle_fn(rota_loop *loop, rota_duration remaining, void *arg);

/* `timeout` may be rota_forever(). */
int rota_idle_request(rota_loop *loop, rota_duration timeout, rota_idle_fn *fn, void *arg,
                      rota_idle *idle);
int rota_idle_cancel(rota_idle idle);
/* What is left of the idle period now; 0 outside one. */
rota_duration rota_idle_remaining(const rota_loop *loop);

/* Observers, which keep no loop alive: rota_observer_new(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_observer;

typedef struct {
    /* Required. Borrows every record that was queued since it last ran. */
    void (*on_records)(rota_observer observer, const void *records, size_t count, void *arg);
    rota_status_fn *on_close;
    size_t record_size; /* 0: records are only counted */
    uint64_t reserved[4];
} rota_observer_options;

int rota_observer_new(rota_loop *loop, const rota_observer_options *options, void *arg,
                      rota_observer *observer);
/* Copies one record. The first of a batch queues the microtask that delivers them all. */
int rota_observer_queue(rota_observer observer, const void *record);
/* Moves up to `count` of the oldest undelivered records to `records`, and returns how many. */
int64_t rota_observer_take(rota_observer observer, void *records, size_t count);
/* Drops undelivered records. */
int rota_observer_close(rota_observer observer);

/* Posting to a loop from any thread: rota_post(3) */

/* Counted, and safe to hold after its loop is gone. */
typedef struct rota_sender rota_sender;

/* The loop stays alive until the last reference is released and every post has run. */
int rota_sender_new(rota_loop *loop, rota_sender **sender);
int rota_sender_unref(rota_sender *sender);
int rota_sender_ref(rota_sender *sender);

/* These three are safe from any thread. A sender's posts run in order, unless the loop is freed
 * first; from then on, posting gives -ESTALE. */
int rota_post(rota_sender *sender, rota_fn *fn, void *arg);
rota_sender *rota_sender_retain(rota_sender *sender);
void rota_sender_release(rota_sender *sender);

/* Blocking work, on the loop's pool of threads: rota_job_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_job;

/* Runs on another thread. Its result is the status that `done` is given. */
typedef int rota_work_fn(void *arg);

typedef struct {
    unsigned job_threads;  /* default: one for each core, and at least 4 */
    unsigned file_threads; /* for file operations, which never take a job's thread; default 4 */
    uint64_t reserved[4];
} rota_pool_options;

/* Threads start only as they are needed. Once one has, the limit on its kind is fixed. `options`
 * may not be NULL. */
int rota_pool_configure(rota_loop *loop, const rota_pool_options *options);

/* On success `done` (which may be NULL) runs exactly once: with -ECANCELED if `work` never did. */
int rota_job_start(rota_loop *loop, rota_work_fn *work, rota_status_fn *done, void *arg,
                   rota_job *job);
/* Settles with the work's result. `arg` is borrowed until then, even if the job is cancelled. */
ROTA_MUST_USE rota_promise rota_job_start_async(rota_loop *loop, rota_work_fn *work, void *arg);
/* Returns 0 if that kept the work from running, or 1 if it could only be asked to stop. */
int rota_job_cancel(rota_job job);
/* For long work to call now and then: whether its job was cancelled or its loop is being freed. */
bool rota_job_should_stop(void);

/* Workers, each a loop on a thread of its own: rota_worker_start(3) */

/* The parent has one handle, and the worker another, whose `loop` is its own. */
typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_worker;

/* Owns `message`. */
typedef void rota_message_fn(rota_worker worker, void *message, void *arg);

typedef struct {
    /* On the worker's thread. A negative result from on_start ends the worker. */
    int (*on_start)(rota_worker self, void *arg);
    rota_message_fn *on_message;
    /* No message will follow: close whatever else keeps the loop alive. */
    void (*on_shutdown)(rota_worker self, void *arg);

    /* On the parent's. on_close runs last, exactly once, when the thread has ended. */
    rota_message_fn *on_reply;
    rota_status_fn *on_close;

    /* On the receiver's, for each message that was sent but will never be delivered. */
    void (*free_message)(void *message, void *arg);

    rota_loop_options loop;
    uint64_t reserved[8];
} rota_worker_options;

/* `options` may not be NULL. */
int rota_worker_start(rota_loop *loop, const rota_worker_options *options, void *arg,
                      rota_worker *worker);
/* Sends to the other side, which on success owns `message`. */
int rota_worker_send(rota_worker worker, void *message);
/* The worker takes what it has been sent, and ends once nothing keeps its loop alive. */
int rota_worker_shutdown(rota_worker worker);
/* The worker's loop is stopped and freed, and no more messages are delivered either way. */
int rota_worker_abort(rota_worker worker);
int rota_worker_unref(rota_worker worker);
int rota_worker_ref(rota_worker worker);

/* Loop groups, one loop for each core: rota_group_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_group;

typedef struct {
    /* On each loop's thread. on_start may replace `*arg`, which starts as the group's, with one for
     * that loop's callbacks and streams. A negative result shuts the group down. */
    int (*on_start)(rota_loop *loop, unsigned index, void **arg);
    /* The listeners have closed: close whatever else keeps the loop alive. */
    rota_fn *on_shutdown;

    /* On the parent's. A loop that had started is gone, and this is its arg. */
    rota_status_fn *on_loop_close;
    /* Runs last, exactly once. */
    rota_status_fn *on_close;

    unsigned loops;                 /* default: one for each usable core */
    bool pin;                       /* keep each loop on one core, where the system can */
    bool hand_off;                  /* deal connections out even where the kernel would */
    rota_duration shutdown_timeout; /* after which the loops are aborted; default 30 s */
    rota_loop_options loop;
    uint64_t reserved[8];
} rota_group_options;

int rota_group_start(rota_loop *loop, const rota_group_options *options, void *arg,
                     rota_group *group);
/* Spreads a port's connections over the loops. `bound`, which may be NULL, is the address taken.
 * `options` may not be NULL, nor have an on_close. */
int rota_group_listen(rota_group group, const char *address, const rota_listener_options *options,
                      rota_address *bound);
/* The same for a listening socket, which on success is the group's. */
int rota_group_adopt(rota_group group, int fd, const rota_listener_options *options);
/* The same for all the sockets of one address, as rota_group_share() gives them. Each that the
 * group has taken becomes -1. */
int rota_group_adopt_all(rota_group group, int *fds, size_t count,
                         const rota_listener_options *options);
/* Lends the sockets at `address` for passing to a successor, and returns how many there are. With
 * NULL for `fds`, it only counts them. */
int rota_group_share(rota_group group, const char *address, int *fds, size_t capacity);
/* As rota_listener_unshare(), for those sockets. */
int rota_group_unshare(rota_group group, const char *address);
/* Stops listening at `address`. The clients that have connected are still served. */
int rota_group_close_port(rota_group group, const char *address);
/* Stops listening, and lets each loop run until nothing keeps it alive. */
int rota_group_shutdown(rota_group group);
int rota_group_abort(rota_group group);
/* How many loops it has. */
int rota_group_size(rota_group group);
int rota_group_unref(rota_group group);
int rota_group_ref(rota_group group);

/* Async functions on a group's loops: rota_group_run(3) */

/* `loop_arg` is what on_start left for the loop at `index`. */
typedef rota_value rota_group_fn(rota_loop *loop, unsigned index, void *loop_arg, void *arg);

/* These settle only once `fn` has returned everywhere, even if cancelled, and borrow `arg` until
 * then. The second gives `items` by index; its first failure cancels the rest. */
ROTA_MUST_USE rota_promise rota_group_run(rota_group group, unsigned index, rota_group_fn *fn,
                                          void *arg);
ROTA_MUST_USE rota_promise rota_group_run_all(rota_group group, rota_group_fn *fn, void *arg);
/* The handle with which one of a group's own loops calls those two and rota_group_size(). */
rota_group rota_group_of(rota_loop *loop);

/* Sockets from a supervisor such as systemd: rota_activation_take(3) */

/* The next descriptor that was passed under `name` (NULL: any), now the caller's; or -ENOENT.
 * Safe from any thread. */
int rota_activation_take(const char *name);

/* UDP: rota_udp_bind(3), rota_udp_send(3), rota_udp_join(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_udp;

/* The congestion field of the IP header. */
typedef enum { ROTA_ECN_NONE, ROTA_ECN_ECT1, ROTA_ECN_ECT0, ROTA_ECN_CE } rota_ecn;

typedef struct {
    const char *data;
    size_t size;
    const rota_address *peer;  /* when sending, NULL for a connected socket's */
    const rota_address *local; /* when sending, NULL for the system's choice */
    rota_ecn ecn;
    bool truncated; /* it arrived longer than max_size, and this is its start */
    /* On the clock of rota_now(), if the socket has receive_times; otherwise 0. */
    rota_duration received_at;
    uint64_t reserved[1];
} rota_datagram;

typedef struct {
    /* Borrows the datagram and all that it points to. Without this, the socket is not read. */
    void (*on_datagram)(rota_udp udp, const rota_datagram *datagram, void *arg);
    /* The queue that made a send return 1 or -ENOBUFS has emptied. */
    void (*on_drain)(rota_udp udp, void *arg);
    /* A datagram was refused or could not be sent. The socket stays open. */
    void (*on_error)(rota_udp udp, int error, void *arg);
    /* Runs last, exactly once. `unsent` counts the datagrams that were still queued. */
    void (*on_close)(rota_udp udp, int status, size_t unsent, void *arg);

    size_t max_size;      /* past which a received datagram is truncated; default: none is */
    size_t high_water;    /* queued output past which a send returns 1; default 256 KiB */
    size_t output_limit;  /* queued output past which a send is refused; default 16 MiB */
    size_t kernel_buffer; /* each way, as far as the system allows; default at least 1 MiB */
    rota_duration linger_timeout; /* for what is queued at close; default 5 s */

    bool reuse_port;    /* share the port with other sockets that set this */
    bool ipv6_only;     /* an IPv6 wildcard does not take IPv4 too */
    bool broadcast;     /* allow sending to broadcast addresses */
    bool dont_fragment; /* what does not fit the path is dropped, as QUIC requires */
    uint8_t dscp;       /* the class of service of what is sent, up to 63 */

    bool no_multicast_loop;          /* this host does not hear what it sends to a group */
    uint8_t multicast_hops;          /* default 1 */
    const char *multicast_interface; /* by name, for sending; default: the system's choice */

#ifdef __GNUC__
    __extension__ /* for C99 */
#endif
        union {
        rota_socket_fn *configure_socket; /* before the bind or connect */
        uint64_t reserved_word;           /* keeps the layout where pointers are smaller */
    };
    bool receive_times; /* give each datagram its received_at */
    bool count_drops;   /* allow rota_udp_drops(); the kernel then does not merge input */
    uint8_t reserved_bytes[6];
    uint64_t reserved[6];
} rota_udp_options;

int rota_udp_bind(rota_loop *loop, const char *address, const rota_udp_options *options, void *arg,
                  rota_udp *udp);
/* A socket on a port of the system's choice, which talks to `address` alone. Takes a name too. */
int rota_udp_connect(rota_loop *loop, const char *address, const rota_udp_options *options,
                     void *arg, rota_udp *udp);
/* On success the socket owns `fd`, a UDP socket. */
int rota_udp_adopt(rota_loop *loop, int fd, const rota_udp_options *options, void *arg,
                   rota_udp *udp);
/* Connects an open socket, or moves it to another peer. */
int rota_udp_set_peer(rota_udp udp, const rota_address *peer);

/* These copy. They return 0, or 1 when the datagram was taken but the queue is past its high-water
 * mark. `peer` may be NULL on a connected socket. */
int rota_udp_send(rota_udp udp, const void *data, size_t size, const rota_address *peer);
/* To where `request` came from, and from the address that it was sent to. */
int rota_udp_reply(rota_udp udp, const rota_datagram *request, const void *data, size_t size);
int rota_udp_send_datagram(rota_udp udp, const rota_datagram *datagram);
/* Sends now what would otherwise wait for the next poll. */
int rota_udp_flush(rota_udp udp);

int rota_udp_pause(rota_udp udp);
int rota_udp_resume(rota_udp udp);
/* Stops receiving at once, and sends what is queued. */
int rota_udp_close(rota_udp udp);

/* `group` is an IP address without a port. `interface` is a name, or NULL for the system's choice.
 */
int rota_udp_join(rota_udp udp, const char *group, const char *interface);
int rota_udp_leave(rota_udp udp, const char *group, const char *interface);
/* The same, for what one host sends to the group. A socket may join for several. */
int rota_udp_join_source(rota_udp udp, const char *group, const char *source,
                         const char *interface);
int rota_udp_leave_source(rota_udp udp, const char *group, const char *source,
                          const char *interface);

int rota_udp_address(rota_udp udp, rota_address *address);
/* How many datagrams have reached the socket and been dropped. It needs count_drops. */
int rota_udp_drops(rota_udp udp, uint64_t *count);
/* For other socket options. The descriptor stays the socket's. */
int rota_udp_fd(rota_udp udp);
int rota_udp_unref(rota_udp udp);
int rota_udp_ref(rota_udp udp);

/* Names: rota_lookup_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_lookup;

/* Borrows the addresses, best first. There is at least one unless `status` is an error. */
typedef void rota_lookup_fn(rota_loop *loop, int status, const rota_address *addresses,
                            size_t count, void *arg);

typedef struct {
    /* Both are lists, separated by commas or spaces. Setting the servers sets the system's resolver
     * configuration aside, search domains included. */
    const char *servers;   /* up to 8 addresses, whose port is 53 unless given */
    const char *search;    /* domains */
    rota_duration timeout; /* for a server's first answer; each round waits longer */
    int attempts;          /* rounds of asking every server */
    bool no_hosts_file;
    uint64_t reserved[8];
} rota_lookup_options;

/* `name` is "host" or "host:port". `family` is AF_INET, AF_INET6, or AF_UNSPEC for both. `fn` runs
 * exactly once. */
int rota_lookup_start(rota_loop *loop, const char *name, int family, rota_lookup_fn *fn, void *arg,
                      rota_lookup *lookup);
/* The callback then runs with -ECANCELED. */
int rota_lookup_cancel(rota_lookup lookup);
/* The value's `data` is an array of rota_address; its `count` and its result are their number. */
ROTA_MUST_USE rota_promise rota_lookup_start_async(rota_loop *loop, const char *name, int family);
/* For all of the loop's look-ups, those of rota_connect() too. */
int rota_lookup_configure(rota_loop *loop, const rota_lookup_options *options);

/* Signals: rota_signal_watch(3), rota_on_termination(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_signal;

typedef struct {
    void (*on_signal)(rota_signal watcher, int number, void *arg); /* required */
    rota_status_fn *on_close;
    uint64_t reserved[4];
} rota_signal_options;

/* The signal's earlier disposition comes back when the process's last watcher of it closes. */
int rota_signal_watch(rota_loop *loop, int number, const rota_signal_options *options, void *arg,
                      rota_signal *watcher);
int rota_signal_close(rota_signal watcher);
int rota_signal_unref(rota_signal watcher);
int rota_signal_ref(rota_signal watcher);
/* Watches for one arrival, and is fulfilled with `number`. */
ROTA_MUST_USE rota_promise rota_signal_next(rota_loop *loop, int number);

/* `fn` runs once, at the first SIGINT or SIGTERM; NULL removes it. This keeps no loop alive. */
int rota_on_termination(rota_loop *loop, rota_fn *fn, void *arg);

/* File watchers: rota_file_watch(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_file_watcher;

enum {
    ROTA_FILE_CHANGED = 1, /* contents or attributes changed, or another file took the path */
    ROTA_FILE_ENTRIES = 2, /* a directory gained or lost an entry */
    ROTA_FILE_GONE = 4     /* the path names nothing now, and the watcher has closed */
};

typedef struct {
    /* Required. `name` is the directory entry concerned, or NULL where that is not known. */
    void (*on_change)(rota_file_watcher watcher, int events, const char *name, void *arg);
    rota_status_fn *on_close;
    uint64_t reserved[4];
} rota_file_watcher_options;

int rota_file_watch(rota_loop *loop, const char *path, const rota_file_watcher_options *options,
                    void *arg, rota_file_watcher *watcher);
int rota_file_watcher_close(rota_file_watcher watcher);
int rota_file_watcher_unref(rota_file_watcher watcher);
int rota_file_watcher_ref(rota_file_watcher watcher);

/* File operations: rota_file_open(3)
 *
 * Paths are copied, and descriptors borrowed until the callback, which on success runs exactly
 * once. Requests on one descriptor take effect in the order in which they were made. */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_file_request;

/* As an offset: the descriptor's own position, which then moves. */
#define ROTA_FILE_POSITION INT64_C(-1)

typedef enum {
    ROTA_FILE_OTHER,
    ROTA_FILE_REGULAR,
    ROTA_FILE_DIRECTORY,
    ROTA_FILE_SYMLINK
} rota_file_type;

typedef struct {
    rota_file_type type;
    uint32_t permissions;
    uint32_t user;
    uint32_t group;
    uint64_t size;
    uint64_t links;
    uint64_t device;
    uint64_t inode;
    int64_t accessed_ns; /* since 1970 */
    int64_t modified_ns;
    int64_t changed_ns;
} rota_file_info;

typedef struct {
    const char *name;
    rota_file_type type;
} rota_file_entry;

/* `fd` is the program's new descriptor, or a negative error. */
typedef void rota_file_open_fn(rota_loop *loop, int fd, void *arg);
/* What these three point to is lent for the call, and is NULL after an error. */
typedef void rota_file_data_fn(rota_loop *loop, int status, const char *data, size_t size,
                               void *arg);
typedef void rota_file_info_fn(rota_loop *loop, int status, const rota_file_info *info, void *arg);
typedef void rota_file_list_fn(rota_loop *loop, int status, const rota_file_entry *entries,
                               size_t count, void *arg);

/* `flags` and `mode` are those of open(2). */
int rota_file_open(rota_loop *loop, const char *path, int flags, unsigned mode,
                   rota_file_open_fn *fn, void *arg, rota_file_request *request);
/* On success `fd` is no longer the program's, and is closed whatever follows. */
int rota_file_close(rota_loop *loop, int fd, rota_status_fn *fn, void *arg,
                    rota_file_request *request);

/* Gives fewer than `size` bytes only at the end of the file. A NUL follows them. */
int rota_file_read(rota_loop *loop, int fd, size_t size, int64_t offset, rota_file_data_fn *fn,
                   void *arg, rota_file_request *request);
/* The same, with no NUL, into a buffer that it borrows until the callback. */
int rota_file_read_into(rota_loop *loop, int fd, void *buffer, size_t size, int64_t offset,
                        rota_file_data_fn *fn, void *arg, rota_file_request *request);
/* A file of more than `limit` bytes gives -EFBIG. A NUL follows the data. */
int rota_file_read_all(rota_loop *loop, const char *path, size_t limit, rota_file_data_fn *fn,
                       void *arg, rota_file_request *request);

/* Copies. A status of 0 means that every byte was written. */
int rota_file_write(rota_loop *loop, int fd, const void *data, size_t size, int64_t offset,
                    rota_status_fn *fn, void *arg, rota_file_request *request);
/* Borrows `data` until the callback. */
int rota_file_write_ref(rota_loop *loop, int fd, const void *data, size_t size, int64_t offset,
                        rota_status_fn *fn, void *arg, rota_file_request *request);
int rota_file_sync(rota_loop *loop, int fd, rota_status_fn *fn, void *arg,
                   rota_file_request *request);

int rota_file_stat(rota_loop *loop, const char *path, rota_file_info_fn *fn, void *arg,
                   rota_file_request *request);
int rota_file_fstat(rota_loop *loop, int fd, rota_file_info_fn *fn, void *arg,
                    rota_file_request *request);
/* Sorted by name, without "." and "..". */
int rota_file_list(rota_loop *loop, const char *path, rota_file_list_fn *fn, void *arg,
                   rota_file_request *request);

int rota_file_rename(rota_loop *loop, const char *from, const char *to, rota_status_fn *fn,
                     void *arg, rota_file_request *request);
int rota_file_unlink(rota_loop *loop, const char *path, rota_status_fn *fn, void *arg,
                     rota_file_request *request);
int rota_file_mkdir(rota_loop *loop, const char *path, unsigned mode, rota_status_fn *fn, void *arg,
                    rota_file_request *request);
int rota_file_rmdir(rota_loop *loop, const char *path, rota_status_fn *fn, void *arg,
                    rota_file_request *request);

/* The callback still runs: with -ECANCELED, or with the outcome of a change that was too far on. */
int rota_file_cancel(rota_file_request request);

/* File operations as promises: rota_file_open_async(3) */

/* The result is the descriptor. The value owns it, and closes it when freed. */
ROTA_MUST_USE rota_promise rota_file_open_async(rota_loop *loop, const char *path, int flags,
                                                unsigned mode);
ROTA_MUST_USE rota_promise rota_file_close_async(rota_loop *loop, int fd);
/* These two give `data` and `size`. */
ROTA_MUST_USE rota_promise rota_file_read_async(rota_loop *loop, int fd, size_t size,
                                                int64_t offset);
ROTA_MUST_USE rota_promise rota_file_read_all_async(rota_loop *loop, const char *path,
                                                    size_t limit);
ROTA_MUST_USE rota_promise rota_file_write_async(rota_loop *loop, int fd, const void *data,
                                                 size_t size, int64_t offset);
ROTA_MUST_USE rota_promise rota_file_sync_async(rota_loop *loop, int fd);
/* For these two, `data` is a rota_file_info. */
ROTA_MUST_USE rota_promise rota_file_stat_async(rota_loop *loop, const char *path);
ROTA_MUST_USE rota_promise rota_file_fstat_async(rota_loop *loop, int fd);
/* `data` is an array of rota_file_entry, and `count` is their number. */
ROTA_MUST_USE rota_promise rota_file_list_async(rota_loop *loop, const char *path);
ROTA_MUST_USE rota_promise rota_file_rename_async(rota_loop *loop, const char *from,
                                                  const char *to);
ROTA_MUST_USE rota_promise rota_file_unlink_async(rota_loop *loop, const char *path);
ROTA_MUST_USE rota_promise rota_file_mkdir_async(rota_loop *loop, const char *path, unsigned mode);
ROTA_MUST_USE rota_promise rota_file_rmdir_async(rota_loop *loop, const char *path);

/* Child processes: rota_process_spawn(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_process;

typedef enum {
    ROTA_STDIO_INHERIT,
    ROTA_STDIO_NULL,
    ROTA_STDIO_PIPE,
    ROTA_STDIO_FD,
    ROTA_STDIO_OUTPUT /* for errors only: wherever output goes */
} rota_stdio_mode;

typedef struct {
    rota_stdio_mode mode;
    int fd;                             /* for ROTA_STDIO_FD; it stays the program's */
    const rota_stream_options *options; /* for the stream of a ROTA_STDIO_PIPE */
    void *arg;                          /* for that stream's callbacks */
    rota_stream *stream;                /* receives its handle */
} rota_stdio;

typedef struct {
    int fd;       /* it stays the program's */
    int child_fd; /* the number of the child's copy, above 2 */
} rota_child_fd;

typedef struct {
    rota_stdio input;
    rota_stdio output;
    rota_stdio errors;
    const char *directory;          /* default: this process's */
    const char *const *environment; /* "NAME=value" until NULL; default: this process's */
    bool detached; /* in a session of its own, and left running when the loop is freed */

    const rota_child_fd *fds; /* what the child gets besides its standard streams */
    size_t fd_count;

    const uid_t *user;         /* requires `group`; default: this process's */
    const gid_t *group;        /* default: this process's, with its supplementary groups */
    const gid_t *extra_groups; /* with `group`, the only others that the child is in */
    size_t extra_group_count;

    /* What the six fields above leave of eight words. */
    uint64_t reserved[8 - 6 * sizeof(void *) / sizeof(uint64_t)];
} rota_process_options;

/* A child's status is its exit code, this plus the signal that ended it, or a negative error. */
enum { ROTA_SIGNALLED = 256 };

/* `argv` ends with NULL, and its first names the program. On success `on_exit` (which may be NULL)
 * runs exactly once, perhaps before the child's streams have ended. */
int rota_process_spawn(rota_loop *loop, const char *const *argv,
                       const rota_process_options *options, rota_status_fn *on_exit, void *arg,
                       rota_process *process);
/* Fulfilled with the child's status. Cancelling it is rota_process_cancel(). */
ROTA_MUST_USE rota_promise rota_process_spawn_async(rota_loop *loop, const char *const *argv,
                                                    const rota_process_options *options,
                                                    rota_process *process);
int rota_process_id(rota_process process);
int rota_process_kill(rota_process process, int signal_number);
/* Kills the child, unless it is detached. `on_exit` gets -ECANCELED. */
int rota_process_cancel(rota_process process);
int rota_process_unref(rota_process process);
int rota_process_ref(rota_process process);

/* Statistics: rota_loop_stats(3) */

enum { ROTA_LAG_BUCKETS = 32, ROTA_MAX_KINDS = 32 };

typedef struct {
    /* Since the loop first ran. */
    uint64_t turns;
    uint64_t system_calls; /* made to wait, accept, receive and send */
    uint64_t bytes_received;
    uint64_t bytes_sent;
    rota_duration uptime;
    rota_duration idle;
    double utilisation; /* the part of uptime that was not idle, from 0 to 1 */
    /* How long the loop went between polls: lag[n] counts the times from 2^(n-1) up to 2^n us. */
    uint64_t lag[ROTA_LAG_BUCKETS];
    rota_duration longest_lag;

    /* Now. */
    size_t ticks;
    size_t microtasks;
    size_t outstanding;  /* jobs, file operations and look-ups */
    size_t output_bytes; /* written to streams and not yet sent */
    size_t input_bytes;  /* kept by streams, unconsumed */
    size_t kind_count;
    struct {
        const char *name; /* "timer", "immediate", "stream" and so on */
        size_t count;
    } kinds[ROTA_MAX_KINDS];

    rota_duration total_lag; /* the sum of the times that `lag` counts */
    uint64_t reserved[15];
} rota_stats;

int rota_loop_stats(rota_loop *loop, rota_stats *stats);

/* What keeps a loop alive: rota_loop_stats(3) */

/* A callback of the program's, or the thing that has it. */
typedef struct {
    const char *kind;
    void (*function)(void); /* NULL if there is none */
    char text[240];         /* a line for people, with the function's name or place */
} rota_culprit;

/* Stores up to `capacity` of them, and returns how many there are. */
int64_t rota_loop_list_alive(rota_loop *loop, rota_culprit *list, size_t capacity);
/* The error of this thread's latest unhandled rejection, or 0. `culprit`, which may be NULL, is
 * what failed. It needs no loop. */
int rota_unhandled_culprit(rota_culprit *culprit);

/* Stalls: rota_on_slow_callback(3) */

typedef void rota_stall_fn(rota_loop *loop, const rota_culprit *culprit, rota_duration elapsed,
                           void *arg);

/* A `limit` of zero is 50 ms. An `fn` of NULL removes the hook. */
int rota_on_slow_callback(rota_loop *loop, rota_duration limit, rota_stall_fn *fn, void *arg);
/* `fn` runs within the drain, each time that it has gone on for another `limit`. */
int rota_on_endless_drain(rota_loop *loop, rota_duration limit, rota_stall_fn *fn, void *arg);

/* Tracing, in Chrome's trace-event JSON: rota_trace_start(3) */

/* The file grows to at most `limit` bytes; 0 is 64 MiB. */
int rota_trace_start(rota_loop *loop, const char *path, size_t limit);
/* Returns the error, if any, that cut the trace short. */
int rota_trace_stop(rota_loop *loop);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
