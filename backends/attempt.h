/* Operations as plain system calls that never wait: they give -EAGAIN instead. Every backend uses
 * them, for all of its work or for what its kernel interface does badly. */
#ifndef ROTA_BACKENDS_ATTEMPT_H
#define ROTA_BACKENDS_ATTEMPT_H

#include "backends/backend.h"

#include <sys/uio.h>

enum { MAX_SPANS_PER_SEND = 128 };
enum { MAX_BYTES_PER_RECEIVE = 257 * 1024 }; /* a round message with a header fits */

/* Where plain receives land. There is one, so that it stays in the cache. */
struct receive_buffer {
    int fds[MAX_FDS_PER_MESSAGE];
    char bytes[MAX_BYTES_PER_RECEIVE];
};

enum { COPY_ALIGNMENT = 64 };

_Static_assert(offsetof(struct receive_buffer, bytes) % COPY_ALIGNMENT == 0,
               "an aligned buffer has aligned bytes");

/* Room for a buffer that is aligned better than an allocator promises. The kernel's copy into one
 * that is not can take a fifth longer. */
struct receive_room {
    char bytes[sizeof(struct receive_buffer) + COPY_ALIGNMENT];
};

static inline struct receive_buffer *receive_buffer_in(struct receive_room *room)
{
    return (void *)(room->bytes + -(uintptr_t)room->bytes % COPY_ALIGNMENT);
}

static inline struct receive_buffer *receive_buffer_to_use(const struct backend *backend,
                                                           struct receive_buffer *own)
{
    return backend->offered_buffer ? backend->offered_buffer : own;
}

/* Whether an accept failed only for the sake of one connection. */
bool rota__accept_may_retry(int error);
/* How many times to accept from a listener that has polled as ready, before the next wait. */
unsigned rota__accepts_to_attempt(struct backend *backend, const struct operation *operation);
int rota__attempt_accept(const struct operation *operation);
/* From a socket, leaving out any descriptors. */
int rota__attempt_receive_bytes(int socket, void *bytes, size_t size);
/* Takes up to `limit` bytes, and fills in the result and what was received. */
void rota__attempt_receive(const struct operation *operation, struct receive_buffer *buffer,
                           size_t limit, struct completion *completion);

/* Lists a send's spans, up to MAX_SPANS_PER_SEND, and sets `attempted`. Returns how many. */
int rota__gather(struct send_operation *send, struct iovec *vectors);
int rota__attempt_send(struct send_operation *send);
/* Sends a copy of `fd` along with the first byte. -ETOOMANYREFS means that the kernel has no room
 * for it now, and that polling will not say when it has. */
int rota__attempt_send_fd(int socket, const void *data, size_t size, int fd);
/* From a file to a non-blocking socket, within the kernel. Copying may work where this fails. */
int rota__attempt_send_file(int socket, int file, uint64_t offset, size_t size);

#endif
