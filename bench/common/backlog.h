/* Write-first output for the servers that work on bare descriptors. */
#ifndef BENCH_BACKLOG_H
#define BENCH_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>

/* What a socket would not take. NULL while there is none, as is usual; free(3) discards it. */
struct backlog;

/* Returns true if this began a backlog: stop reading, and wait until the socket is writable. */
bool backlog_send(struct backlog **backlog, int fd, const char *data, size_t size);
/* Returns true once the backlog is gone. After an error, that is at once, and a read finds it. */
bool backlog_flush(struct backlog **backlog, int fd);

enum echo_state { ECHO_READING, ECHO_WRITING, ECHO_ENDED };

/* One step of an echo server, for a socket that is ready for what the last step returned. */
enum echo_state backlog_echo(struct backlog **backlog, int fd, char *buffer, size_t capacity);

#endif
