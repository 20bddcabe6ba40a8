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
/* The work goes on. Its value will be freed, and a rejection is unhandled. */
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
/* Once `limit` has passed, cancels `promise` and rejects with -ETIMEDOUT. */
ROTA_MUST_USE rota_promise rota_timeout(rota_promise promise, rota_duration limit);

/* Async functions: rota_async(3) */

/* Runs `fn` at once, on a stack of its own, as far as its first await. */
ROTA_MUST_USE rota_promise rota_async(rota_loop *loop, rota_async_fn *fn, void *arg);
/* The same, with the promise dropped. On failure `fn` has not run. */
int rota_async_start(rota_loop *loop, rota_async_fn *fn, void *arg);
/* Suspends the async function until `promise` settles, and returns its result: negative if it was
 * rejected. The caller owns *value; if `value` is NULL, it is freed. */
int64_t rota_await(rota_promise promise, rota_value *value);
/* For async functions that start from now on; default 256 KiB. */
int rota_async_set_stack_size(rota_loop *loop, size_t size);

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
