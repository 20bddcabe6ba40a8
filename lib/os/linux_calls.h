/* Linux's system calls that an older C library has no function or number for. Where the kernel
 * lacks one too, it fails with ENOSYS. */
#ifndef ROTA_OS_LINUX_CALLS_H
#define ROTA_OS_LINUX_CALLS_H

#include "config.h"

#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Since Linux 5.1, a new call has one number on all processors but these. */
#if defined(__alpha__) || defined(__ia64__) || defined(__mips__) || \
    (defined(__x86_64__) && defined(__ILP32__))
#define COMMON_CALL(number) (-1)
#else
#define COMMON_CALL(number) (number)
#endif

#ifndef SYS_pidfd_open
#define SYS_pidfd_open COMMON_CALL(434)
#endif
#ifndef SYS_close_range
#define SYS_close_range COMMON_CALL(436)
#endif
#ifndef SYS_openat2
#define SYS_openat2 COMMON_CALL(437)
#endif
#ifndef SYS_process_madvise
#define SYS_process_madvise COMMON_CALL(440)
#endif

#ifndef HAVE_STATX
#include <linux/stat.h>

static inline int statx(int fd, const char *path, int flags, unsigned mask, struct statx *status)
{
    return (int)syscall(SYS_statx, fd, path, flags, mask, status);
}
#endif

#ifndef AT_STATX_DONT_SYNC
#define AT_STATX_DONT_SYNC 0x4000
#endif

#ifndef HAVE_PREADV2
/* The offset goes in two halves, of which a 64-bit kernel reads only the first. */
static inline ssize_t preadv2(int fd, const struct iovec *vectors, int count, off_t at, int flags)
{
    return syscall(SYS_preadv2, fd, vectors, count, (long)at, (long)((uint64_t)at >> 32), flags);
}

static inline ssize_t pwritev2(int fd, const struct iovec *vectors, int count, off_t at, int flags)
{
    return syscall(SYS_pwritev2, fd, vectors, count, (long)at, (long)((uint64_t)at >> 32), flags);
}
#endif

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

#endif
