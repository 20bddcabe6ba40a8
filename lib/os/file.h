/* A description of a file system call, and two ways to make it: at once if it would not block, or
 * on a thread that may block. Results are counts, descriptors or negative errnos. */
#ifndef ROTA_OS_FILE_H
#define ROTA_OS_FILE_H

#include "base/clock.h"
#include "rota.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum file_call_type {
    FILE_OPEN,
    FILE_CLOSE,
    FILE_READ,
    FILE_WRITE,
    FILE_STAT, /* of the path, or with none, of the descriptor */
    FILE_SYNC,
    FILE_RENAME,
    FILE_UNLINK,
    FILE_MKDIR,
    FILE_RMDIR,
};

/* Non-blocking, so that opening a FIFO or a device does not wait for its other end. */
#define FILE_OPEN_FLAGS (O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
/* From rota__file_attempt(): nothing was done. */
#define FILE_WOULD_BLOCK INT_MIN

/* Everything that it points to is borrowed until the call returns. */
struct file_call {
    enum file_call_type type;
    int fd;
    int flags;              /* of open(2), to which FILE_OPEN_FLAGS are added */
    bool opened_with_flags; /* `flags` are those of `fd`, which saves an fcntl(2) */
    unsigned mode;
    unsigned size; /* at most INT_MAX */
    const char *path;
    const char *new_path;
    void *buffer;   /* for FILE_STAT, a union file_status */
    int64_t offset; /* or ROTA_FILE_POSITION */
};

union file_status {
    rota_file_info info;
    uint64_t kernel_format[32];
};

/* Makes the call if the kernel can do so from its caches; a read may then be short. Reading or
 * writing what cannot seek, and so could wait for ever, gives -ESPIPE. */
int rota__file_attempt(const struct file_call *call);
/* Makes the call, however long it takes. Safe from any thread. */
int rota__file_perform(const struct file_call *call);

/* After a backend has made a call: brings a FILE_STAT's result into the public format. */
void rota__file_convert_status(const struct file_call *call);

/* The attempt for a call that no cache can answer: an error, or FILE_WOULD_BLOCK. */
int rota__file_check_seekable(const struct file_call *call);

static inline rota_file_type file_type_of(unsigned mode)
{
    if (S_ISREG(mode))
        return ROTA_FILE_REGULAR;
    if (S_ISDIR(mode))
        return ROTA_FILE_DIRECTORY;
    return S_ISLNK(mode) ? ROTA_FILE_SYMLINK : ROTA_FILE_OTHER;
}

/* Saturates. */
static inline int64_t file_time(int64_t seconds, int64_t ns)
{
    if (seconds >= INT64_MAX / SECOND)
        return INT64_MAX;
    return seconds < INT64_MIN / SECOND ? INT64_MIN : seconds * SECOND + ns;
}

/* The time on the clock that dates files. On Linux that moves only at a timer interrupt, which a
 * virtual machine may get very late. */
static inline int64_t file_clock_now(void)
{
    struct timespec now;
#ifdef __linux__
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
#else
    clock_gettime(CLOCK_REALTIME, &now);
#endif
    return file_time(now.tv_sec, now.tv_nsec);
}

#endif
