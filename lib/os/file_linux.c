/* File system calls that Linux can answer from its caches. If an attempt fails for any reason,
 * such as an old kernel or a seccomp filter, the call is made the blocking way instead. */
#include "os/file.h"
#include "os/linux_calls.h"
#include "os/system.h"

#include <string.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

/* Linux 5.12's, by their values in the kernel's ABI. */
#define RESOLVE_FROM_CACHE 0x20
struct open_request {
    uint64_t flags;
    uint64_t mode;
    uint64_t resolve;
};

_Static_assert(sizeof(struct statx) <= sizeof(union file_status), "the kernel's format fits");

static int open_cached(const char *path, int flags)
{
    struct open_request request = {.flags = (unsigned)flags, .resolve = RESOLVE_FROM_CACHE};
    int fd = checked(syscall(SYS_openat2, AT_FDCWD, path, &request, sizeof request));
    return fd >= 0 || fd == -ENOENT ? fd : FILE_WOULD_BLOCK;
}

/* Asks no server. The answer is current only for a file system on a block device, which is also
 * one that does no I/O when a reader closes. */
static bool get_local_status(int fd, struct statx *status)
{
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, status) == 0 &&
           status->stx_dev_major != 0;
}

static void store_status(const struct file_call *call, const struct statx *status)
{
    ((union file_status *)call->buffer)->info = (rota_file_info){
        .type = file_type_of(status->stx_mode),
        .permissions = status->stx_mode & ~S_IFMT,
        .user = status->stx_uid,
        .group = status->stx_gid,
        .size = status->stx_size,
        .links = status->stx_nlink,
        .device = makedev(status->stx_dev_major, status->stx_dev_minor),
        .inode = status->stx_ino,
        .accessed_ns = file_time(status->stx_atime.tv_sec, status->stx_atime.tv_nsec),
        .modified_ns = file_time(status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec),
        .changed_ns = file_time(status->stx_ctime.tv_sec, status->stx_ctime.tv_nsec),
    };
}

static int attempt_stat(const struct file_call *call)
{
    int fd = call->path ? open_cached(call->path, O_PATH | O_CLOEXEC) : call->fd;
    if (fd < 0)
        return fd;
    struct statx status;
    bool is_current = get_local_status(fd, &status);
    if (call->path)
        close(fd);
    if (!is_current)
        return FILE_WOULD_BLOCK;
    store_status(call, &status);
    return 0;
}

static int flags_of(const struct file_call *call)
{
    return call->opened_with_flags ? call->flags : fcntl(call->fd, F_GETFL);
}

/* Closing can write out what was written, or free the blocks of an unlinked file. */
static int attempt_close(const struct file_call *call)
{
    struct statx status;
    bool is_quick = (flags_of(call) & O_ACCMODE) == O_RDONLY &&
                    get_local_status(call->fd, &status) && status.stx_nlink > 0;
    return is_quick ? rota__file_perform(call) : FILE_WOULD_BLOCK;
}

static int attempt_read(const struct file_call *call)
{
    /* A direct read waits for the device whatever RWF_NOWAIT says. */
    if (call->offset == ROTA_FILE_POSITION || flags_of(call) & O_DIRECT)
        return rota__file_check_seekable(call);
    struct iovec vector = {call->buffer, call->size};
    int count = checked(preadv2(call->fd, &vector, 1, call->offset, RWF_NOWAIT));
    /* Linux 5.9 and 5.10 can report the end where there is only a gap in the cache. */
    if (count == 0)
        return rota__file_perform(call);
    return count > 0 ? count : rota__file_check_seekable(call);
}

int rota__file_attempt(const struct file_call *call)
{
    switch (call->type) {
    case FILE_OPEN:
        /* On a 32-bit system it is the C library that adds O_LARGEFILE, and this goes round it. */
        return open_cached(call->path, call->flags | FILE_OPEN_FLAGS | O_LARGEFILE);
    case FILE_CLOSE:
        return attempt_close(call);
    case FILE_READ:
        return attempt_read(call);
    case FILE_STAT:
        return attempt_stat(call);
    default:
        return rota__file_check_seekable(call);
    }
}

void rota__file_convert_status(const struct file_call *call)
{
    if (call->type != FILE_STAT)
        return;
    struct statx status;
    memcpy(&status, call->buffer, sizeof status);
    store_status(call, &status);
}
