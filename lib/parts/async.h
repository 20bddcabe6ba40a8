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
/* Suspends the async function until `promise` settles, and returns its result: negative if it was
 * rejected. The caller owns *value; if `value` is NULL, it is freed. */
int64_t rota_await(rota_promise promise, rota_value *value);
/* For async functions that start from now on; default 256 KiB. */
int rota_async_set_stack_size(rota_loop *loop, size_t size);
