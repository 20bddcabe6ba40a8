/* libev as a proxy. It copies through one shared buffer, or splices through a pipe that a
 * connection keeps only while the other side will not take its bytes. */
#include "bench/peers/libev.h"

#include "bench/common/backlog.h"
#include "bench/common/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PIPE_SIZE = 1 << 20 };

struct pipe {
    int ends[2];
    size_t size; /* of what it holds */
    struct pipe *next_spare;
};

struct side {
    ev_io watcher;
    struct side *other;
    /* What is waiting to be sent to this side is in one of these. */
    struct backlog *backlog;
    struct pipe *pipe;
};

static bool splicing;
static struct pipe *spare_pipes;

static struct pipe *take_pipe(void)
{
    struct pipe *pipe = spare_pipes;
    if (pipe) {
        spare_pipes = pipe->next_spare;
        return pipe;
    }
    pipe = job_allocate(1, sizeof *pipe);
    if (pipe2(pipe->ends, O_NONBLOCK) < 0)
        job_fail("pipe2", strerror(errno));
    fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    return pipe;
}

/* Returns false if the side has failed. */
static bool empty_pipe(struct side *side)
{
    struct pipe *pipe = side->pipe;
    ssize_t count = pipe->size ? splice(pipe->ends[0], NULL, side->watcher.fd, NULL, pipe->size,
                                        SPLICE_F_MOVE | SPLICE_F_NONBLOCK)
                               : 0;
    if (count < 0)
        return errno == EAGAIN;
    pipe->size -= count;
    if (!pipe->size) {
        pipe->next_spare = spare_pipes;
        spare_pipes = pipe;
        side->pipe = NULL;
    }
    return true;
}

/* These two pass on what `side` has received. They return false once it has ended. */
static bool splice_from(struct side *side)
{
    struct pipe *pipe = side->other->pipe = take_pipe();
    ssize_t count = splice(side->watcher.fd, NULL, pipe->ends[1], NULL, PIPE_SIZE,
                           SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    bool open = count > 0 || (count < 0 && errno == EAGAIN);
    pipe->size = count > 0 ? count : 0;
    return empty_pipe(side->other) && open;
}

static bool copy_from(struct side *side)
{
    struct side *other = side->other;
    char *buffer = peer_read_buffer();
    ssize_t size = 0;
    while ((size = recv(side->watcher.fd, buffer, READ_SIZE, 0)) > 0)
        if (backlog_send(&other->backlog, other->watcher.fd, buffer, size) || size < READ_SIZE)
            return true;
    return size < 0 && errno == EAGAIN;
}

static bool is_blocked(const struct side *side)
{
    return side->backlog || side->pipe;
}

static void update_interest(struct side *side)
{
    int events = (is_blocked(side) ? EV_WRITE : 0) | (is_blocked(side->other) ? 0 : EV_READ);
    if (events != (side->watcher.events & (EV_READ | EV_WRITE)))
        libev_wait_for(&side->watcher, events);
}

static void close_side(struct side *side)
{
    libev_wait_for(&side->watcher, 0);
    close(side->watcher.fd);
    if (side->pipe) {
        close(side->pipe->ends[0]);
        close(side->pipe->ends[1]);
    }
    free(side->pipe);
    free(side->backlog);
    free(side);
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct side *side = (struct side *)watcher;
    (void)loop;
    bool open = true;
    if (events & EV_WRITE && side->backlog)
        backlog_flush(&side->backlog, watcher->fd);
    if (events & EV_WRITE && side->pipe)
        open = empty_pipe(side);
    if (open && events & EV_READ && !is_blocked(side->other))
        open = splicing ? splice_from(side) : copy_from(side);
    if (open) {
        update_interest(side);
        update_interest(side->other);
    } else {
        close_side(side->other);
        close_side(side);
    }
}

/* It may block, since connecting is not timed. */
static int connect_upstream(void)
{
    struct endpoint upstream = endpoint_from(job.extra);
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, &upstream.any, upstream.length) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        job_fail("connect", strerror(errno));
    return fd;
}

static struct side *new_side(struct ev_loop *loop, int fd)
{
    struct side *side = job_allocate(1, sizeof *side);
    ev_io_init(&side->watcher, on_ready, fd, EV_READ);
    ev_io_start(loop, &side->watcher);
    return side;
}

static void on_listener(struct ev_loop *loop, ev_io *listener, int events)
{
    (void)events;
    for (int fd; (fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct side *client = new_side(loop, fd);
        client->other = new_side(loop, connect_upstream());
        client->other->other = client;
    }
}

void libev_proxy(void)
{
    ev_io listener;
    peer_keep_freed_memory();
    ev_io_init(&listener, on_listener, job_socket(SOCK_STREAM), EV_READ);
    ev_io_start(libev_loop(), &listener);
    job_ready();
    ev_run(libev_loop(), 0);
}

void libev_spliced(void)
{
    splicing = true;
    libev_proxy();
}
