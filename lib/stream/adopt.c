/* Making a stream of a descriptor from elsewhere. */
#include "os/descriptor.h"
#include "os/system.h"
#include "stream/stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

static int check_descriptor(int fd, struct stat *status, const rota_stream_options *options)
{
    if (fstat(fd, status) < 0)
        return -errno;
    if (S_ISDIR(status->st_mode))
        return -EISDIR;
    if (!S_ISSOCK(status->st_mode))
        return options && options->receive_fds ? -ENOTSOCK : 0;
    if (rota__socket_option(fd, SOL_SOCKET, SO_TYPE) != SOCK_STREAM)
        return -EPROTOTYPE;
    return rota__socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) > 0 ? -ENOTCONN : 0;
}

/* A stream that was accepted elsewhere has nobody here to tell. */
static const struct origin_calls accepted_elsewhere;

static int new_stream(rota_loop *loop, const rota_stream_options *options, bool accepted, void *arg,
                      struct stream **stream)
{
    struct stream_config *config;
    int error = rota__stream_config(
        loop, options, (struct stream_origin){accepted ? &accepted_elsewhere : NULL}, &config);
    if (error)
        return error;
    error = rota__stream_new(loop, config, NULL, arg, stream);
    rota__stream_config_release(loop, config);
    return error;
}

/* A descriptor that is open in one direction starts with the other ended. */
static void end_missing_direction(struct stream *stream, int fd, enum adoption adoption)
{
    int mode = adoption == ADOPT_READ_END    ? O_RDONLY
               : adoption == ADOPT_WRITE_END ? O_WRONLY
                                             : rota__descriptor_direction(fd);
    if (mode == O_RDONLY)
        rota__stream_set_output(stream, OUTPUT_ENDED);
    if (mode == O_WRONLY) {
        stream->socket_ended = true;
        rota__stream_set_input(stream, INPUT_TOLD);
    }
}

/* Returns the descriptor to read and write: one of the stream's own, if it can have that. */
static int avoid_sharing(rota_loop *loop, struct stream *stream, int fd)
{
    int own = rota__stream_extras(loop, stream) ? rota__descriptor_reopen(fd) : -ENOMEM;
    if (own < 0) {
        stream->receive.flags |= OPERATION_SHARED;
        return fd;
    }
    stream->extras->adopted_fd = fd;
    return own;
}

int rota__stream_adopt(rota_loop *loop, int fd, enum adoption adoption,
                       const rota_stream_options *options, void *arg, rota_stream *result)
{
    bool shared = adoption == ADOPT_SHARED || adoption == ADOPT_ACCEPTED;
    struct stat status;
    int error = check_descriptor(fd, &status, options);
    if (error || (error = rota__descriptor_claim(fd)) != 0)
        return error;
    struct stream *stream;
    if ((error = new_stream(loop, options, adoption == ADOPT_ACCEPTED, arg, &stream)) != 0) {
        rota__descriptor_release(fd);
        return error;
    }
    rota__descriptor_take_over(fd, S_ISSOCK(status.st_mode));
    if (S_ISSOCK(status.st_mode)) {
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* where it is TCP */
        stream->receive.flags |= shared ? OPERATION_SHARED : 0;
    } else {
        stream->receive.flags |= OPERATION_ANY_DESCRIPTOR;
        end_missing_direction(stream, fd, adoption);
        /* A disk is waited for, whatever the flags say. */
        if (shared && !S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
            fd = avoid_sharing(loop, stream, fd);
    }
    rota__stream_connected(loop, stream, fd);
    if (adoption == ADOPT_ACCEPTED && stream_part_of(loop)->dismisses_all)
        rota__stream_dismiss(loop, stream);
    rota__handle_defer(loop, &stream->handle);
    if (result)
        *result = stream_handle(loop, stream);
    return 0;
}

int rota_stream_adopt(rota_loop *loop, int fd, const rota_stream_options *options, void *arg,
                      rota_stream *stream)
{
    return rota__stream_adopt(loop, fd, ADOPT_SHARED, options, arg, stream);
}

int rota_stream_adopt_accepted(rota_loop *loop, int fd, const rota_stream_options *options,
                               void *arg, rota_stream *stream)
{
    return rota__stream_adopt(loop, fd, ADOPT_ACCEPTED, options, arg, stream);
}
