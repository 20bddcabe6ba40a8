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
/* Returns 0 if that kept the work from running, or 1 if it could only be asked to stop. */
int rota_job_cancel(rota_job job);
/* For long work to call now and then: whether its job was cancelled or its loop is being freed. */
bool rota_job_should_stop(void);
