#include "os/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__linux__)
/* MAP_STACK keeps huge pages out. Neighbouring mappings merge, and without MAP_NORESERVE fork(2)
 * would fail once the result was larger than the machine's memory. */
#define STACK_FLAGS (MAP_STACK | MAP_NORESERVE)
#elif defined(__OpenBSD__)
#define STACK_FLAGS MAP_STACK
#else
/* FreeBSD's MAP_STACK asks for a region that grows, with a gap where the guard would go. */
#define STACK_FLAGS 0
#endif

void *rota__stack_map(size_t size)
{
    void *start =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | STACK_FLAGS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void rota__stack_unmap(void *start, size_t size)
{
    munmap(start, size);
}

bool rota__stack_protect(void *start, size_t size)
{
    return mprotect(start, size, PROT_NONE) == 0;
}

#ifdef __linux__

#include "os/linux_calls.h"

/* The headers may be older than the kernel. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#define MADV_GUARD_REMOVE 103
#endif
#ifndef PIDFD_SELF_THREAD
#define PIDFD_SELF_THREAD (-10000)
#endif

enum { DEFAULT_MAPPING_LIMIT = 65530 };

/* Linux 6.15 and later take them in one call. */
static bool mark_together(const struct iovec *guards, size_t count)
{
    long left = 0;
    for (size_t i = 0; i < count; i++)
        left += (long)guards[i].iov_len;
    left -= syscall(SYS_process_madvise, PIDFD_SELF_THREAD, guards, count, MADV_GUARD_INSTALL, 0);
    return left == 0;
}

static bool mark_in_turn(const struct iovec *guards, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (madvise(guards[i].iov_base, guards[i].iov_len, MADV_GUARD_INSTALL) != 0)
            return false;
    }
    return true;
}

bool rota__stack_mark(const struct iovec *guards, size_t count)
{
    if (!mark_together(guards, count) && !mark_in_turn(guards, count))
        return false;
    /* An emulator or a system call filter may report success and do nothing. A filter is never
       lifted, so the last guard speaks for all. EFAULT means that a read would raise a signal. */
    return madvise(guards[count - 1].iov_base, 1, MADV_POPULATE_READ) != 0 && errno == EFAULT;
}

void rota__stack_clear(void *start, size_t size)
{
    madvise(start, size, MADV_GUARD_REMOVE);
    /* The program may have called mlockall(2) since the range was marked. */
    madvise(start, size, MADV_DONTNEED_LOCKED);
}

size_t rota__mapping_limit(void)
{
    char text[16] = "";
    int fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return DEFAULT_MAPPING_LIMIT;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    return size > 0 ? strtoul(text, NULL, 10) : DEFAULT_MAPPING_LIMIT;
}

size_t rota__mapping_count(void)
{
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    char text[2048]; /* the caller may be on a small stack */
    size_t lines = 0;
    ssize_t size;
    while ((size = read(fd, text, sizeof text)) > 0) {
        for (const char *at = text; (at = memchr(at, '\n', text + size - at)) != NULL; at++)
            lines++;
    }
    close(fd);
    return size < 0 ? 0 : lines;
}

#else

bool rota__stack_mark(const struct iovec *guards, size_t count)
{
    (void)guards, (void)count;
    return false;
}

void rota__stack_clear(void *start, size_t size)
{
    (void)start, (void)size;
}

size_t rota__mapping_limit(void)
{
    return SIZE_MAX;
}

size_t rota__mapping_count(void)
{
    return 0;
}

#endif
