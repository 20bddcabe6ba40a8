/* The ring of receive buffers. The kernel looks at it only while the loop's thread is inside
 * io_uring_enter, so between those calls it can be rearranged freely. */
#include "backends/uring/buffers.h"

#include <sys/mman.h>

enum {
    FEWEST = 64,
    MOST = 1024,
    RING_BYTES = 64 * 1024, /* whole pages, at any page size */
    MAPPING_BYTES = RING_BYTES + MOST * BUFFER_SIZE,
};

char *rota__buffer_ring_data(const struct buffer_ring *buffers, unsigned id)
{
    return (char *)buffers->ring + RING_BYTES + (size_t)id * BUFFER_SIZE;
}

void rota__buffer_ring_give_back(struct buffer_ring *buffers, unsigned id)
{
    io_uring_buf_ring_add(buffers->ring, rota__buffer_ring_data(buffers, id), BUFFER_SIZE,
                          (unsigned short)id, io_uring_buf_ring_mask(MOST), 0);
    io_uring_buf_ring_advance(buffers->ring, 1);
}

static void circulate(struct buffer_ring *buffers, unsigned count)
{
    while (buffers->circulating < count && buffers->circulating < MOST)
        rota__buffer_ring_give_back(buffers, buffers->circulating++);
}

int rota__buffer_ring_open(struct buffer_ring *buffers, struct io_uring *ring)
{
    void *mapping = mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    /* Small messages touch one page of each buffer, and that is all that they should cost. */
    madvise(mapping, MAPPING_BYTES, MADV_NOHUGEPAGE);
    buffers->ring = mapping;
    circulate(buffers, FEWEST);
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)mapping, .ring_entries = MOST, .bgid = BUFFER_GROUP};
    return io_uring_register_buf_ring(ring, &registration, 0);
}

void rota__buffer_ring_close(struct buffer_ring *buffers)
{
    if (buffers->ring)
        munmap(buffers->ring, MAPPING_BYTES);
}

bool rota__buffer_ring_grow(struct buffer_ring *buffers)
{
    unsigned before = buffers->circulating;
    circulate(buffers, 2 * before);
    buffers->was_short = true;
    return buffers->circulating > before;
}

static void start_over(struct buffer_ring *buffers, unsigned count)
{
    io_uring_buf_ring_advance(buffers->ring, -(int)buffers->circulating);
    buffers->circulating = 0;
    buffers->filled = 0;
    circulate(buffers, count);
}

void rota__buffer_ring_rewind(struct buffer_ring *buffers)
{
    start_over(buffers, buffers->circulating);
}

bool rota__buffer_ring_trim(struct buffer_ring *buffers)
{
    if (buffers->circulating > FEWEST && !buffers->was_short) {
        start_over(buffers, FEWEST);
        madvise(rota__buffer_ring_data(buffers, 0), (size_t)MOST * BUFFER_SIZE, MADV_DONTNEED);
    }
    buffers->was_short = false;
    return buffers->circulating > FEWEST;
}
