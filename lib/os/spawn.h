/* Starting children, and the threads that wait for them where nothing else can. */
#ifndef ROTA_OS_SPAWN_H
#define ROTA_OS_SPAWN_H

#include <stdbool.h>
#include <sys/types.h>

enum { STANDARD_STREAMS = 3 };
/* In place of a descriptor. */
enum { SPAWN_INHERIT = -1, SPAWN_NULL = -2, SPAWN_OUTPUT = -3 };

struct spawn {
    const char *const *argv;
    const char *const *environment; /* NULL: this process's */
    const char *directory;          /* NULL: this process's */
    int streams[STANDARD_STREAMS];  /* each above 2, or one of the values above */
    bool own_session;               /* or only a process group, where posix_spawn can do no more */
};

/* The child has default dispositions, no blocked signal, all of this process's cores, and only its
 * standard streams. */
int rota__spawn(const struct spawn *spawn, pid_t *child);

/* For a Linux without pidfds: a descriptor that a thread makes readable at the child's exit. */
int rota__exit_thread_start(pid_t child);
/* Call this before closing that descriptor, so that the thread will not write to it. It is harmless
 * for any other descriptor. */
void rota__exit_thread_forget(int fd);
/* Has a thread reap the child whenever it exits. */
int rota__reap_later(pid_t child);

#endif
