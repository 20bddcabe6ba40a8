#include "os/splice.h"

#include "os/system.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

void rota__kernel_pipe_close(struct kernel_pipe *pipe)
{
    close(pipe->fds[0]);
    close(pipe->fds[1]);
}

bool rota__kernel_pipe_read(struct kernel_pipe *pipe, char *buffer, size_t size)
{
    if (read(pipe->fds[0], buffer, size) != (ssize_t)size)
        return false;
    pipe->size -= size;
    return true;
}

#ifdef __linux__

/* A pipe has a slot for each page of its size, and each fragment of a packet takes one. The size
 * counts against the user's pipe-user-pages-soft, past which a new pipe is too small to be of use.
 */
enum { PIPE_SIZE = 1024 * 1024, SMALLEST_PIPE = 64 * 1024 };

int rota__kernel_pipe_open(struct kernel_pipe *pipe)
{
    *pipe = (struct kernel_pipe){0};
    int error = rota__pipe(pipe->fds);
    if (error || fcntl(pipe->fds[1], F_SETPIPE_SZ, PIPE_SIZE) >= 0 ||
        fcntl(pipe->fds[1], F_GETPIPE_SZ) >= SMALLEST_PIPE)
        return error;
    rota__kernel_pipe_close(pipe);
    return -ENOBUFS;
}

static int move(int from, int to, size_t size)
{
    return checked(splice(from, NULL, to, NULL, size, SPLICE_F_NONBLOCK));
}

/* A seccomp filter may give any error, but it gives it for a splice of nothing too. */
static int explain(const struct kernel_pipe *pipe, int error)
{
    if (error == -EAGAIN || error == -EINTR)
        return -EAGAIN;
    bool is_refusal = error == -EINVAL || error == -ENOMEM || error == -EFAULT ||
                      move(pipe->fds[0], pipe->fds[1], 0) < 0;
    return is_refusal ? -ENOTSUP : error;
}

int rota__kernel_pipe_receive(struct kernel_pipe *pipe, int socket, size_t limit)
{
    int result = move(socket, pipe->fds[1], limit);
    if (result < 0)
        return explain(pipe, result);
    pipe->size = (size_t)result;
    return result;
}

/* One transfer is several sends. If a later one fails, the socket gives up its error and only a
 * count is returned. Every send after that gives EPIPE, which would mean that the peer had ended
 * its output before it went. Had that been the lost error, it would have raised the signal. */
int rota__transfer_finish(struct sigpipe_guard *guard, int socket, size_t size, int result)
{
    bool was_raised = rota__sigpipe_release(guard, result != (int)size);
    if (result <= 0 || (size_t)result == size || was_raised)
        return result;
    int error = checked(send(socket, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL));
    return error == -EPIPE || error == -ECONNRESET ? -ECONNRESET : result;
}

int rota__kernel_pipe_send(struct kernel_pipe *pipe, int socket)
{
    struct sigpipe_guard guard;
    rota__sigpipe_hold(&guard);
    int result = move(pipe->fds[0], socket, pipe->size);
    result = rota__transfer_finish(&guard, socket, pipe->size, result);
    if (result < 0)
        return explain(pipe, result);
    pipe->size -= (size_t)result;
    return result;
}

#else

int rota__kernel_pipe_open(struct kernel_pipe *pipe)
{
    (void)pipe;
    return -ENOTSUP;
}

int rota__kernel_pipe_receive(struct kernel_pipe *pipe, int socket, size_t limit)
{
    (void)pipe, (void)socket, (void)limit;
    return -ENOTSUP;
}

int rota__kernel_pipe_send(struct kernel_pipe *pipe, int socket)
{
    (void)pipe, (void)socket;
    return -ENOTSUP;
}

#endif
