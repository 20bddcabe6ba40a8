/* File system calls that may block. */
#include "os/file.h"

#include "os/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_atim st_atimespec
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

_Static_assert(sizeof(off_t) == sizeof(int64_t), "no offset is cut short");

static int get_status(const struct file_call *call)
{
    struct stat status;
    if ((call->path ? stat(call->path, &status) : fstat(call->fd, &status)) < 0)
        return -errno;
    ((union file_status *)call->buffer)->info = (rota_file_info){
        .type = file_type_of(status.st_mode),
        .permissions = status.st_mode & ~S_IFMT,
        .user = status.st_uid,
        .group = status.st_gid,
        .size = status.st_size,
        .links = status.st_nlink,
        .device = status.st_dev,
        .inode = status.st_ino,
        .accessed_ns = file_time(status.st_atim.tv_sec, status.st_atim.tv_nsec),
        .modified_ns = file_time(status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
        .changed_ns = file_time(status.st_ctim.tv_sec, status.st_ctim.tv_nsec),
    };
    return 0;
}

static int sync_to_disk(int fd)
{
#ifdef F_FULLFSYNC
    /* macOS's fsync stops at the drive's cache. Not every file system can do better. */
    int result = checked(fcntl(fd, F_FULLFSYNC));
    if (result != -ENOTSUP && result != -ENOTTY && result != -EINVAL)
        return result;
#endif
    return checked(fsync(fd));
}

static int open_file(const struct file_call *call)
{
    int flags = call->flags | FILE_OPEN_FLAGS;
    int fd = checked(open(call->path, flags, call->mode));
    /* A file server holds a lease on it, which only a blocking open waits for. */
    struct stat status;
    if (fd == -EAGAIN && stat(call->path, &status) == 0 && S_ISREG(status.st_mode))
        return checked(open(call->path, flags & ~O_NONBLOCK, call->mode));
    return fd;
}

static int make_call(const struct file_call *call)
{
    int fd = call->fd;
    bool positioned = call->offset != ROTA_FILE_POSITION;
    switch (call->type) {
    case FILE_OPEN:
        return open_file(call);
    case FILE_CLOSE:
        /* The descriptor has gone even if the call was interrupted. */
        return close(fd) < 0 && errno != EINTR ? -errno : 0;
    case FILE_READ:
        return checked(positioned ? pread(fd, call->buffer, call->size, call->offset)
                                  : read(fd, call->buffer, call->size));
    case FILE_WRITE:
        return checked(positioned ? pwrite(fd, call->buffer, call->size, call->offset)
                                  : write(fd, call->buffer, call->size));
    case FILE_STAT:
        return get_status(call);
    case FILE_SYNC:
        return sync_to_disk(fd);
    case FILE_RENAME:
        return checked(rename(call->path, call->new_path));
    case FILE_UNLINK:
        return checked(unlink(call->path));
    case FILE_MKDIR:
        return checked(mkdir(call->path, (mode_t)call->mode));
    default:
        return checked(rmdir(call->path));
    }
}

int rota__file_perform(const struct file_call *call)
{
    int result;
    while ((result = make_call(call)) == -EINTR)
        continue;
    return result;
}

int rota__file_check_seekable(const struct file_call *call)
{
    bool transfers = call->type == FILE_READ || call->type == FILE_WRITE;
    return transfers && lseek(call->fd, 0, SEEK_CUR) == -1 ? -errno : FILE_WOULD_BLOCK;
}

#ifndef __linux__

int rota__file_attempt(const struct file_call *call)
{
    return rota__file_check_seekable(call);
}

void rota__file_convert_status(const struct file_call *call)
{
    (void)call;
}

#endif
