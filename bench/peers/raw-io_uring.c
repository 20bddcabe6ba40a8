/* The limit for small messages on io_uring: multishot accept and receive, and each buffer sent
 * back as it is. */
#include "bench/peers/peer.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RING_ENTRIES = 4096, POOL_BYTES = 16 << 20, SMALLEST_BUFFER = 256, NONE = -1 };
enum operation { ACCEPT, RECEIVE, SEND, CLOSE };

struct buffer {
    int next;
    unsigned sent, size;
};

/* Buffers wait in a list, since sends that are in flight together can be reordered. */
struct connection {
    int first, last;
    int next_starved;
    bool ended;
};

static _Thread_local struct {
    struct io_uring ring;
    struct io_uring_buf_ring *provided;
    char *memory;
    struct buffer *buffers;
    unsigned buffer_size, buffer_count, buffers_out;
    struct connection *connections; /* by descriptor */
    int starved; /* the first connection whose receive ended for lack of buffers */
} server;

static void open_ring(void)
{
    static const unsigned flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                  IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
    struct io_uring_params parameters = {.flags = flags, .cq_entries = 8 * RING_ENTRIES};
    if (server.ring.ring_fd > 0)
        return;
    int error = io_uring_queue_init_params(RING_ENTRIES, &server.ring, &parameters);
    if (error)
        job_fail("io_uring_setup", strerror(-error));
}

/* Zeroed, and resident only once touched. */
static void *fresh_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        job_fail("mmap", strerror(errno));
    return pages;
}

static char *buffer_data(int id)
{
    return server.memory + (size_t)id * server.buffer_size;
}

static void provide(int id)
{
    io_uring_buf_ring_add(server.provided, buffer_data(id), server.buffer_size, (unsigned short)id,
                          io_uring_buf_ring_mask(server.buffer_count), 0);
    io_uring_buf_ring_advance(server.provided, 1);
    server.buffers_out--;
}

/* Buffers that fit the message, and few enough of them to stay in the cache. */
static void provide_buffers(void)
{
    server.buffer_size = SMALLEST_BUFFER;
    while (server.buffer_size < job.size * job.depth)
        server.buffer_size *= 2;
    server.buffer_count = 16;
    while (server.buffer_count < 2 * job.count && server.buffer_count < 32768 &&
           server.buffer_count * server.buffer_size < POOL_BYTES)
        server.buffer_count *= 2;

    server.memory = job_allocate(server.buffer_count, server.buffer_size);
    server.buffers = job_allocate(server.buffer_count, sizeof *server.buffers);
    server.provided = fresh_pages(server.buffer_count * sizeof(struct io_uring_buf));
    struct io_uring_buf_reg registration = {.ring_addr = (uintptr_t)server.provided,
                                            .ring_entries = server.buffer_count};
    int error = io_uring_register_buf_ring(&server.ring, &registration, 0);
    if (error)
        job_fail("io_uring_register_buf_ring", strerror(-error));
    server.buffers_out = server.buffer_count;
    for (unsigned id = 0; id < server.buffer_count; id++)
        provide((int)id);
}

static void submit(enum operation operation, int fd)
{
    struct io_uring_sqe *sqe = NULL;
    while (!(sqe = io_uring_get_sqe(&server.ring)))
        io_uring_submit(&server.ring);
    if (operation == ACCEPT) {
        io_uring_prep_multishot_accept(sqe, fd, NULL, NULL, 0);
    } else if (operation == RECEIVE) {
        io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
        sqe->flags |= IOSQE_BUFFER_SELECT;
        sqe->buf_group = 0;
    } else if (operation == SEND) {
        int id = server.connections[fd].first;
        const struct buffer *buffer = &server.buffers[id];
        io_uring_prep_send(sqe, fd, buffer_data(id) + buffer->sent, buffer->size - buffer->sent,
                           MSG_NOSIGNAL);
    } else {
        io_uring_prep_close(sqe, fd);
        sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    }
    io_uring_sqe_set_data64(sqe, (uint64_t)fd << 2 | operation);
}

static void on_received(int fd, const struct io_uring_cqe *cqe)
{
    struct connection *connection = &server.connections[fd];
    if (cqe->res > 0) {
        int id = (int)(cqe->flags >> IORING_CQE_BUFFER_SHIFT);
        bool idle = connection->first == NONE;
        server.buffers_out++;
        server.buffers[id] = (struct buffer){NONE, 0, cqe->res};
        *(idle ? &connection->first : &server.buffers[connection->last].next) = id;
        connection->last = id;
        if (idle)
            submit(SEND, fd);
        if (!(cqe->flags & IORING_CQE_F_MORE))
            submit(RECEIVE, fd);
    } else if (cqe->res == -ENOBUFS) {
        connection->next_starved = server.starved;
        server.starved = fd;
    } else {
        connection->ended = true;
        if (connection->first == NONE)
            submit(CLOSE, fd);
    }
}

static void on_sent(int fd, int result)
{
    struct connection *connection = &server.connections[fd];
    int id = connection->first;
    struct buffer *buffer = &server.buffers[id];
    buffer->sent = result > 0 ? buffer->sent + result : buffer->size;
    if (buffer->sent == buffer->size) {
        connection->first = buffer->next;
        provide(id);
    }
    if (connection->first != NONE)
        submit(SEND, fd);
    else if (connection->ended)
        submit(CLOSE, fd);
}

static void complete(const struct io_uring_cqe *cqe)
{
    int fd = (int)(cqe->user_data >> 2);
    enum operation operation = cqe->user_data & 3;
    if (operation == RECEIVE) {
        on_received(fd, cqe);
    } else if (operation == SEND) {
        on_sent(fd, cqe->res);
    } else if (operation == ACCEPT) {
        if (cqe->res >= 0) {
            server.connections[cqe->res] = (struct connection){NONE, NONE};
            submit(RECEIVE, cqe->res);
        }
        if (!(cqe->flags & IORING_CQE_F_MORE))
            submit(ACCEPT, fd);
    }
}

void peer_serve(int listener)
{
    enum { MOST_DESCRIPTORS = 1 << 21 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t most = limit.rlim_cur < MOST_DESCRIPTORS ? limit.rlim_cur : MOST_DESCRIPTORS;
    server.connections = fresh_pages(most * sizeof *server.connections);
    server.starved = NONE;
    open_ring();
    provide_buffers();
    submit(ACCEPT, listener);
    peer_ready();
    for (;;) {
        if (job.spin_ns)
            io_uring_submit_and_get_events(&server.ring);
        else
            io_uring_submit_and_wait(&server.ring, 1);
        struct io_uring_cqe *cqe = NULL;
        unsigned head = 0;
        unsigned count = 0;
        io_uring_for_each_cqe (&server.ring, head, cqe) {
            complete(cqe);
            count++;
        }
        io_uring_cq_advance(&server.ring, count);
        for (unsigned spare = server.buffer_count - server.buffers_out;
             spare && server.starved != NONE; spare--) {
            submit(RECEIVE, server.starved);
            server.starved = server.connections[server.starved].next_starved;
        }
    }
}

int main(int argc, char **argv)
{
    static const struct job_handler handlers[] = {
        {"echo", peer_echo}, {"pipeline", peer_echo}, {"threads"}, {"spin"}, {0}};
    return job_main(argc, argv, "", open_ring, handlers);
}
