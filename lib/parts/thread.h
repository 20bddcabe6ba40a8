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

/* Threads start only as they are needed. Once one has, the limit on its kind is fixed. */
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
    /* Follows that, for each accepted stream that is open: close it, now or when it is idle. */
    rota_stream_fn *on_stream_shutdown;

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
/* Spreads a port's connections over the loops. `bound`, which may be NULL, is the address taken. */
int rota_group_listen(rota_group group, const char *address, const rota_listener_options *options,
                      rota_address *bound);
/* The same for a listening socket, which on success is the group's. */
int rota_group_adopt(rota_group group, int fd, const rota_listener_options *options);
/* Stops listening, and lets each loop run until nothing keeps it alive. */
int rota_group_shutdown(rota_group group);
int rota_group_abort(rota_group group);
/* How many loops it has. */
int rota_group_size(rota_group group);
int rota_group_unref(rota_group group);
int rota_group_ref(rota_group group);

/* Sockets from a supervisor such as systemd: rota_activation_take(3) */

/* The next descriptor that was passed under `name` (NULL: any), now the caller's; or -ENOENT.
 * Safe from any thread. */
int rota_activation_take(const char *name);
