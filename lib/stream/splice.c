#include "stream/splice.h"

#include "os/descriptor.h"
#include "os/splice.h"
#include "stream/hook.h"

struct splicing {
    struct kernel_pipe pipe;
    bool is_open;
    bool has_failed;
};

static void close_pipe(rota_loop *loop, void *state)
{
    (void)loop;
    struct splicing *splicing = state;
    if (splicing->is_open)
        rota__kernel_pipe_close(&splicing->pipe);
    splicing->is_open = splicing->has_failed = false;
}

static struct kind splicing_kind = {
    .state_size = sizeof(struct splicing),
    .close = close_pipe,
    .trim = close_pipe,
};

static struct splicing *splicing_of(const rota_loop *loop)
{
    struct splicing *splicing = part_state(loop, &splicing_kind);
    ASSERT(splicing->is_open);
    return splicing;
}

bool rota__stream_can_splice(const struct stream *stream, enum direction direction)
{
    if (stream->transport != TRANSPORT_PLAIN || !stream_is_socket(stream) ||
        stream_throttle(stream, direction) ||
        (direction == READING && stream->receive.flags & OPERATION_PASSES_FDS))
        return false;
    /* Only the descriptor's flag keeps a splice from waiting. */
    return !(stream->receive.flags & OPERATION_SHARED) ||
           !rota__descriptor_is_blocking(stream->receive.fd);
}

bool rota__splice_is_ready(rota_loop *loop)
{
    void *state;
    if (rota__part_open(loop, &splicing_kind, &state) != 0)
        return false;
    struct splicing *splicing = state;
    if (!splicing->is_open && !splicing->has_failed) {
        int error = rota__kernel_pipe_open(&splicing->pipe);
        splicing->is_open = !error;
        splicing->has_failed = error;
        loop->memory.surplus |= error != -ENOTSUP;
    }
    return !splicing->has_failed;
}

static int note_result(rota_loop *loop, int result)
{
    loop->backend->system_calls++;
    splicing_of(loop)->has_failed |= result == -ENOTSUP;
    return result == -ENOTSUP ? -EAGAIN : result;
}

int rota__splice_receive(rota_loop *loop, int socket, size_t limit)
{
    struct kernel_pipe *pipe = &splicing_of(loop)->pipe;
    ASSERT(pipe->size == 0);
    return note_result(loop, rota__kernel_pipe_receive(pipe, socket, limit));
}

int rota__splice_send(rota_loop *loop, int socket)
{
    return note_result(loop, rota__kernel_pipe_send(&splicing_of(loop)->pipe, socket));
}

bool rota__splice_read(rota_loop *loop, char *buffer, size_t size)
{
    loop->backend->system_calls++;
    return rota__kernel_pipe_read(&splicing_of(loop)->pipe, buffer, size);
}

void rota__splice_finish(rota_loop *loop)
{
    struct splicing *splicing = splicing_of(loop);
    if (splicing->pipe.size > 0)
        close_pipe(loop, splicing);
}
