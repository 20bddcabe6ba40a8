#include "stream/fds.h"

#include <unistd.h>

/* Descriptors come with the read that they end, so only a program that ignores them, or a peer that
 * sends more than its protocol says, can fill this. */
enum { MOST_UNTAKEN = 256 };

struct fd_queue {
    unsigned head;
    unsigned tail;
    int fds[MOST_UNTAKEN];
};

int rota__stream_keep_fds(rota_loop *loop, struct stream *stream, const int *fds, size_t count)
{
    struct stream_extras *extras = rota__stream_extras(loop, stream);
    if (extras && !extras->received_fds &&
        (extras->received_fds = loop_alloc(loop, sizeof(struct fd_queue))) != NULL)
        extras->received_fds->head = extras->received_fds->tail = 0;

    struct fd_queue *queue = extras ? extras->received_fds : NULL;
    int error = !queue                                             ? -ENOMEM
                : queue->tail - queue->head + count > MOST_UNTAKEN ? -ETOOMANYREFS
                                                                   : 0;
    for (size_t i = 0; i < count; i++) {
        if (error || !stream_is_live(stream))
            close(fds[i]);
        else
            queue->fds[queue->tail++ % MOST_UNTAKEN] = fds[i];
    }
    return error;
}

static int take(rota_loop *loop, struct stream *stream)
{
    struct fd_queue *queue = stream->extras ? stream->extras->received_fds : NULL;
    int fd =
        queue && queue->head != queue->tail ? queue->fds[queue->head++ % MOST_UNTAKEN] : -ENOENT;
    if (queue && queue->head == queue->tail) {
        loop_free(loop, queue);
        stream->extras->received_fds = NULL;
    }
    return fd;
}

void rota__stream_drop_fds(rota_loop *loop, struct stream *stream)
{
    for (int fd; (fd = take(loop, stream)) >= 0;)
        close(fd);
}

int rota_stream_take_fd(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    return stream ? take(handle.loop, stream) : stale_error(handle.loop);
}
