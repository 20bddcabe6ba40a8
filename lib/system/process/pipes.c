#include "system/process/pipes.h"

#include "os/system.h"
#include "stream/stream.h"

#include <fcntl.h>
#include <unistd.h>

static const rota_stream_options no_callbacks;

static const rota_stdio *choice_for(const rota_process_options *options, int target)
{
    const rota_stdio *choices[] = {&options->input, &options->output, &options->errors};
    return choices[target];
}

/* A copy above the standard streams, so that setting one of those up cannot overwrite it. */
static int copy_clear(int fd)
{
    return checked(fcntl(fd, F_DUPFD_CLOEXEC, STANDARD_STREAMS));
}

static int move_clear(int fd)
{
    if (fd >= STANDARD_STREAMS)
        return fd;
    int copy = copy_clear(fd);
    close(fd);
    return copy;
}

/* Returns the child's end. */
static int open_pipe(rota_loop *loop, const rota_stdio *choice, int target, rota_stream *stream)
{
    /* Nothing could ever use or close such a stream. */
    if (!choice->options && !choice->stream)
        return -EINVAL;
    int fds[2];
    int error = rota__pipe(fds);
    if (error)
        return error;
    int ours = move_clear(fds[target == STDIN_FILENO]);
    int theirs = move_clear(fds[target != STDIN_FILENO]);
    error = ours < 0 ? ours : theirs;
    if (error >= 0)
        error = rota__set_blocking(theirs, true);
    if (error >= 0)
        error = rota__stream_adopt(
            loop, ours, target == STDIN_FILENO ? ADOPT_WRITE_END : ADOPT_READ_END,
            choice->options ? choice->options : &no_callbacks, choice->arg, stream);
    if (!error)
        return theirs;
    if (ours >= 0)
        close(ours);
    if (theirs >= 0)
        close(theirs);
    return error;
}

static int open_source(rota_loop *loop, const rota_stdio *choice, int target,
                       struct process_stdio *stdio, int *source)
{
    switch (choice->mode) {
    case ROTA_STDIO_INHERIT:
        *source = SPAWN_INHERIT;
        return 0;
    case ROTA_STDIO_NULL:
        *source = SPAWN_NULL;
        return 0;
    case ROTA_STDIO_OUTPUT:
        *source = SPAWN_OUTPUT;
        return target == STDERR_FILENO ? 0 : -EINVAL;
    case ROTA_STDIO_FD:
        *source = copy_clear(choice->fd);
        break;
    case ROTA_STDIO_PIPE:
        *source = open_pipe(loop, choice, target, &stdio->streams[target]);
        break;
    default:
        return -EINVAL;
    }
    stdio->child_ends[target] = *source;
    return *source < 0 ? *source : 0;
}

int rota__stdio_open(rota_loop *loop, const rota_process_options *options,
                     struct process_stdio *stdio, int sources[STANDARD_STREAMS])
{
    *stdio = (struct process_stdio){.child_ends = {-1, -1, -1}};
    int error = 0;
    for (int target = 0; !error && target < STANDARD_STREAMS; target++)
        error = open_source(loop, choice_for(options, target), target, stdio, &sources[target]);
    return error;
}

void rota__stdio_close_child_ends(const struct process_stdio *stdio)
{
    for (int target = 0; target < STANDARD_STREAMS; target++) {
        if (stdio->child_ends[target] >= 0)
            close(stdio->child_ends[target]);
    }
}

void rota__stdio_settle(const struct process_stdio *stdio, const rota_process_options *options,
                        bool spawned)
{
    for (int target = 0; target < STANDARD_STREAMS; target++) {
        rota_stream stream = stdio->streams[target];
        rota_stream *wanted = choice_for(options, target)->stream;
        if (spawned && wanted) {
            *wanted = stream;
        } else if (!spawned && stream.loop) {
            rota_stream_set_options(stream, &no_callbacks);
            rota_stream_abort(stream);
        }
    }
}
