/* The buffers that the kernel picks from for multishot receives. Few circulate until a burst calls
 * for more, so that they stay in the cache and an idle loop stays small. */
#ifndef ROTA_BACKENDS_URING_BUFFERS_H
#define ROTA_BACKENDS_URING_BUFFERS_H

#include <liburing.h>

struct buffer_ring {
    struct io_uring_buf_ring *ring; /* one mapping, with the buffers after it */
    unsigned circulating;
    size_t filled;  /* bytes received since the first buffer was last put first */
    bool was_short; /* since the last trim */
};

enum {
    BUFFER_GROUP = 0,
    /* So much can be received, and answered, without leaving the cache. */
    CACHED_BYTES = 64 * 1024,
    /* A round message and a header fit, and the odd size spreads buffers over the cache. */
    BUFFER_SIZE = 32 * 1024 + 320,
};

int rota__buffer_ring_open(struct buffer_ring *buffers, struct io_uring *ring);
void rota__buffer_ring_close(struct buffer_ring *buffers);
char *rota__buffer_ring_data(const struct buffer_ring *buffers, unsigned id);
void rota__buffer_ring_give_back(struct buffer_ring *buffers, unsigned id);
/* False if it is as large as it gets. */
bool rota__buffer_ring_grow(struct buffer_ring *buffers);
/* These two are only for when the kernel holds every buffer. Rewinding has it fill the same few
 * again while they are in the cache. Trimming returns whether a later trim could do more. */
void rota__buffer_ring_rewind(struct buffer_ring *buffers);
bool rota__buffer_ring_trim(struct buffer_ring *buffers);

#endif
