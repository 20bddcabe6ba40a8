/* Signals: rota_signal_watch(3) */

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
/* `data` is an array of rota_file_entry, and `size` counts them. */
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
    rota_stdio input;
    rota_stdio output;
    rota_stdio errors;
    const char *directory;          /* default: this process's */
    const char *const *environment; /* "NAME=value" until NULL; default: this process's */
    bool detached; /* in a process group of its own, and left running when the loop is freed */
    uint64_t reserved[8];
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
