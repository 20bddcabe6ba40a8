/* The old server sends one byte with each socket, and then ends its output. The successor answers
 * with one byte. */
#include "handover.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { SECONDS_TO_START = 30 };

static struct {
    rota_stream channel;
    rota_process process;
    int id;
    bool is_serving;
    rota_status_fn *done;
} successor;

static size_t hear_successor(rota_stream channel, const char *data, size_t size, void *arg)
{
    (void)data, (void)arg;
    successor.is_serving = true;
    rota_stream_abort(channel); /* a close would wait for the successor's standard input to end */
    return size;
}

static void finish_starting(rota_stream channel, int status, size_t unsent, void *arg)
{
    (void)unsent;
    successor.channel = (rota_stream){0};
    if (successor.is_serving) {
        successor.done(channel.loop, successor.id, arg);
        return;
    }
    rota_process_kill(successor.process, SIGTERM);
    successor.done(channel.loop, status ? status : -ECHILD, arg);
}

static int spawn_successor(rota_loop *loop, const char *const *argv, void *arg)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return -errno;
    rota_process_options options = {.input = {ROTA_STDIO_FD, ends[1]}, .detached = true};
    int error = rota_process_spawn(loop, argv, &options, NULL, NULL, &successor.process);
    close(ends[1]);
    if (!error) {
        rota_process_unref(successor.process);
        successor.id = rota_process_id(successor.process);
        rota_stream_options talking = {.on_data = hear_successor,
                                       .on_close = finish_starting,
                                       .read_timeout = rota_seconds(SECONDS_TO_START)};
        error = rota_stream_adopt(loop, ends[0], &talking, arg, &successor.channel);
    }
    if (error)
        close(ends[0]); /* which ends a successor that has started */
    return error;
}

int start_successor(rota_group group, const char *address, const char *const *argv,
                    rota_status_fn *done, void *arg)
{
    if (successor.channel.loop)
        return -EALREADY;
    int sockets[MOST_SOCKETS];
    int count = rota_group_share(group, address, sockets, MOST_SOCKETS);
    int error = count < 0 ? count : spawn_successor(group.loop, argv, arg);
    if (error)
        return error;
    successor.done = done;
    for (int i = 0; i < count && error >= 0; i++)
        error = rota_stream_write_fd(successor.channel, "s", 1, sockets[i]);
    if (error < 0)
        rota_stream_abort(successor.channel);
    else
        rota_stream_shutdown(successor.channel);
    return 0;
}

void cancel_successor(void)
{
    if (successor.channel.loop)
        rota_stream_abort(successor.channel);
}

static struct {
    rota_group group;
    const rota_listener_options *options;
    rota_address *address;
    int sockets[MOST_SOCKETS];
    size_t count;
    int error;
    rota_status_fn *done;
} inherited;

static size_t take_socket(rota_stream channel, const char *data, size_t size, void *arg)
{
    (void)data, (void)size, (void)arg;
    int fd = inherited.count < MOST_SOCKETS ? rota_stream_take_fd(channel) : -EMFILE;
    if (fd < 0) {
        inherited.error = fd;
        rota_stream_close(channel);
    } else {
        inherited.sockets[inherited.count++] = fd;
    }
    return 1;
}

static int serve_sockets(void)
{
    rota_address *address = inherited.address;
    address->length = sizeof address->storage;
    if (inherited.count == 0)
        return -ENOENT;
    if (getsockname(inherited.sockets[0], (struct sockaddr *)&address->storage, &address->length))
        return -errno;
    return rota_group_adopt_all(inherited.group, inherited.sockets, inherited.count,
                                inherited.options);
}

static void take_over(rota_stream channel, const char *rest, size_t size, void *arg)
{
    (void)rest, (void)size, (void)arg;
    inherited.error = serve_sockets();
    if (!inherited.error)
        rota_stream_write(channel, "s", 1);
    rota_stream_close(channel);
}

static void finish_succeeding(rota_stream channel, int status, size_t unsent, void *arg)
{
    (void)unsent;
    inherited.done(channel.loop, inherited.error ? inherited.error : status, arg);
}

int succeed(rota_group group, const rota_listener_options *options, rota_address *address,
            rota_status_fn *done, void *arg)
{
    inherited.group = group;
    inherited.options = options;
    inherited.address = address;
    inherited.done = done;
    /* A copy, so that no client's socket later takes the place of standard input. */
    int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    rota_stream_options listening = {.on_data = take_socket,
                                     .on_end = take_over,
                                     .on_close = finish_succeeding,
                                     .receive_fds = true};
    int error = rota_stream_adopt(group.loop, fd, &listening, arg, NULL);
    if (error)
        close(fd);
    return error;
}
