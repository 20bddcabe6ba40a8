/* Write-first output for the peers that work on bare descriptors. */
#ifndef BENCH_BACKLOG_H
#define BENCH_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>

/* What a socket would not take. NULL while there is none, as is usual. */
struct backlog;

/* Returns true if this began a backlog: stop reading, and wait until the socket is writable. */
bool backlog_send(struct backlog **backlog, int fd, const char *data, size_t size);
/* Returns true once the backlog is gone. After an error, that is at once, and a read finds it. */
bool backlog_flush(struct backlog **backlog, int fd);

#endif
