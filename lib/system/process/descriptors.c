#include "system/process/descriptors.h"

#include "core/loop.h"
#include "os/system.h"
#include "stream/stream.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const rota_stream_options no_callbacks;

static const rota_stdio *choice_for(const rota_process_options *options, int target)
{
    const rota_stdio *choices[] = {&options->input, &options->output, &options->errors};
    return choices[target];
}

static bool is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

/* This comes before anything is opened, which could take the number of one that is closed. */
static int check_sources(const rota_process_options *options)
{
    for (int target = 0; target < STANDARD_STREAMS; target++) {
        const rota_stdio *choice = choice_for(options, target);
        if (choice->mode == ROTA_STDIO_FD && !is_open(choice->fd))
            return -EBADF;
    }
    if (options->errors.mode == ROTA_STDIO_OUTPUT && options->output.mode == ROTA_STDIO_INHERIT &&
        !is_open(STDOUT_FILENO))
        return -EBADF;
    if (options->fd_count && (!options->fds || options->fd_count > INT_MAX / sizeof *options->fds))
        return -EINVAL;
    for (size_t i = 0; i < options->fd_count; i++) {
        if (options->fds[i].child_fd < STANDARD_STREAMS)
            return -EINVAL;
        if (!is_open(options->fds[i].fd))
            return -EBADF;
    }
    return 0;
}

/* A stream must not take the place of a standard stream that the program has closed. */
static int move_clear(int fd)
{
    if (fd >= STANDARD_STREAMS)
        return fd;
    int copy = checked(fcntl(fd, F_DUPFD_CLOEXEC, STANDARD_STREAMS));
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
    int theirs = fds[target != STDIN_FILENO];
    error = ours < 0 ? ours : rota__set_blocking(theirs, true);
    if (error >= 0)
        error = rota__stream_adopt(
            loop, ours, target == STDIN_FILENO ? ADOPT_WRITE_END : ADOPT_READ_END,
            choice->options ? choice->options : &no_callbacks, choice->arg, stream);
    if (!error)
        return theirs;
    if (ours >= 0)
        close(ours);
    close(theirs);
    return error;
}

/* Returns the descriptor that the child is to have as that standard stream. */
static int open_source(rota_loop *loop, const rota_process_options *options, int target,
                       struct child_descriptors *child)
{
    const rota_stdio *choice = choice_for(options, target);
    switch (choice->mode) {
    case ROTA_STDIO_FD:
        return choice->fd;
    case ROTA_STDIO_NULL:
        return child->opened[target] = checked(open("/dev/null", O_RDWR | O_CLOEXEC));
    case ROTA_STDIO_PIPE:
        return child->opened[target] = open_pipe(loop, choice, target, &child->streams[target]);
    case ROTA_STDIO_OUTPUT:
        if (target != STDERR_FILENO)
            return -EINVAL;
        return options->output.mode == ROTA_STDIO_INHERIT ? STDOUT_FILENO
                                                          : child->fds[child->count - 1].source;
    default:
        return -EINVAL;
    }
}

static int add_standard_streams(rota_loop *loop, const rota_process_options *options,
                                struct child_descriptors *child)
{
    for (int target = 0; target < STANDARD_STREAMS; target++) {
        if (choice_for(options, target)->mode == ROTA_STDIO_INHERIT)
            continue;
        int source = open_source(loop, options, target, child);
        if (source < 0)
            return source;
        child->fds[child->count++] = (struct spawn_fd){source, target};
    }
    return 0;
}

static int add_others(const rota_process_options *options, struct child_descriptors *child)
{
    for (size_t i = 0; i < options->fd_count; i++)
        child->fds[child->count++] =
            (struct spawn_fd){options->fds[i].fd, options->fds[i].child_fd};
    qsort(child->fds, child->count, sizeof *child->fds, rota__compare_targets);
    for (size_t i = 1; i < child->count; i++) {
        if (child->fds[i].target == child->fds[i - 1].target)
            return -EINVAL;
    }
    return 0;
}

int rota__child_descriptors_open(rota_loop *loop, const rota_process_options *options,
                                 struct child_descriptors *child)
{
    *child = (struct child_descriptors){.opened = {-1, -1, -1}};
    int error = check_sources(options);
    if (error)
        return error;
    child->fds =
        memory_alloc(&loop->memory, (STANDARD_STREAMS + options->fd_count) * sizeof *child->fds);
    error = child->fds ? add_standard_streams(loop, options, child) : -ENOMEM;
    return error ? error : add_others(options, child);
}

void rota__child_descriptors_close(rota_loop *loop, const struct child_descriptors *child)
{
    for (int target = 0; target < STANDARD_STREAMS; target++) {
        if (child->opened[target] >= 0)
            close(child->opened[target]);
    }
    rota__memory_free(&loop->memory, child->fds);
}

void rota__child_streams_settle(const struct child_descriptors *child,
                                const rota_process_options *options, bool spawned)
{
    for (int target = 0; target < STANDARD_STREAMS; target++) {
        rota_stream stream = child->streams[target];
        rota_stream *wanted = choice_for(options, target)->stream;
        if (spawned && wanted) {
            *wanted = stream;
        } else if (!spawned && stream.loop) {
            rota_stream_set_options(stream, &no_callbacks);
            rota_stream_abort(stream);
        }
    }
}
