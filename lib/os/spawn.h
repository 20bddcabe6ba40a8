/* Starting children, and the threads that wait for them where nothing else can. */
#ifndef ROTA_OS_SPAWN_H
#define ROTA_OS_SPAWN_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { STANDARD_STREAMS = 3 };

struct spawn_fd {
    int source; /* here */
    int target; /* in the child */
};

/* For qsort(3). */
int rota__compare_targets(const void *one, const void *other);

struct spawn {
    const char *const *argv;
    const char *const *environment; /* NULL: this process's */
    const char *directory;          /* NULL: this process's */
    bool own_session;
    /* In order of their targets, which all differ. Spawning may overwrite the sources. A standard
     * stream that is no target is inherited. */
    struct spawn_fd *fds;
    size_t fd_count;
    /* The child's own group comes first, because FreeBSD 14 and macOS take the first of the list
     * for the effective group. With NULL, the child has this process's whole identity. */
    const gid_t *groups;
    size_t group_count;
    const uid_t *user; /* NULL: this process's */
};

/* The child has default dispositions, no blocked signal, all of this process's cores, and no other
 * descriptors. If any step fails, it has been reaped, and the program has not run. */
int rota__spawn(const struct spawn *spawn, pid_t *child);

/* For when the kernel will not report the child's exit: a descriptor that a thread then makes
 * readable. -ENOTSUP on a system without eventfd(2). */
int rota__exit_thread_start(pid_t child);
/* Call this before closing that descriptor, so that the thread will not write to it. It is harmless
 * for any other descriptor. */
void rota__exit_thread_forget(int fd);
/* Has a thread reap the child whenever it exits. */
int rota__reap_later(pid_t child);

#endif
