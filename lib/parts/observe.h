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
    uint64_t reserved[16];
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
