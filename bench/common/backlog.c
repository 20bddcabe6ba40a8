#include "bench/common/backlog.h"

#include "bench/common/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct backlog {
    size_t sent, size, capacity;
    char data[];
};

/* Returns how many bytes need not be kept. */
static size_t try_send(int fd, const char *data, size_t size)
{
    ssize_t count = send(fd, data, size, MSG_NOSIGNAL);
    if (count >= 0)
        return count;
    return errno == EAGAIN ? 0 : size;
}

bool backlog_send(struct backlog **backlog, int fd, const char *data, size_t size)
{
    struct backlog *kept = *backlog;
    bool begins = !kept;
    size_t sent = begins ? try_send(fd, data, size) : 0;
    if (sent == size)
        return false;

    struct backlog header = begins ? (struct backlog){0} : *kept;
    if (header.size + size - sent > header.capacity) {
        header.capacity = 2 * header.size + size - sent;
        kept = realloc(kept, sizeof *kept + header.capacity);
    }
    if (!kept)
        job_fail("realloc", "out of memory");
    *kept = header;
    memcpy(kept->data + kept->size, data + sent, size - sent);
    kept->size += size - sent;
    *backlog = kept;
    return begins;
}

bool backlog_flush(struct backlog **backlog, int fd)
{
    struct backlog *kept = *backlog;
    kept->sent += try_send(fd, kept->data + kept->sent, kept->size - kept->sent);
    if (kept->sent < kept->size)
        return false;
    free(kept);
    *backlog = NULL;
    return true;
}

enum echo_state backlog_echo(struct backlog **backlog, int fd, char *buffer, size_t capacity)
{
    if (*backlog)
        return backlog_flush(backlog, fd) ? ECHO_READING : ECHO_WRITING;
    ssize_t size = 0;
    while ((size = recv(fd, buffer, capacity, 0)) > 0) {
        if (backlog_send(backlog, fd, buffer, size))
            return ECHO_WRITING;
        if ((size_t)size < capacity)
            return ECHO_READING;
    }
    return size < 0 && errno == EAGAIN ? ECHO_READING : ECHO_ENDED;
}
