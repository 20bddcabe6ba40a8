/* Getting a listening socket: by binding one, or by adopting one. */
#include "base/options.h"
#include "net/address.h"
#include "net/listener/listener.h"
#include "os/system.h"

#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const rota_listener_options default_options;

/* NULL unless the address names a file. */
static const char *path_of(const rota_address *address)
{
    const char *path = (const char *)&address->storage + offsetof(struct sockaddr_un, sun_path);
    return address->storage.ss_family == AF_UNIX && path[0] ? path : NULL;
}

/* Whether the file is a socket that a server which has gone left behind. */
static bool is_abandoned(const rota_address *address)
{
    struct stat status;
    if (lstat(path_of(address), &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    int probe = rota__socket(AF_UNIX, SOCK_STREAM);
    if (probe < 0)
        return false;
    int error = checked(connect(probe, address_raw(address), address->length));
    close(probe);
    return error == -ECONNREFUSED;
}

static int bind_socket(int fd, const rota_address *address, const rota_listener_options *options)
{
    int error = 0;
    if (address->storage.ss_family != AF_UNIX) {
        rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        /* Accepted sockets inherit this. */
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        error = options->reuse_port ? rota__share_port(fd) : 0;
    }
    if (error >= 0)
        error = checked(bind(fd, address_raw(address), address->length));
    if (error == -EADDRINUSE && path_of(address) && is_abandoned(address)) {
        unlink(path_of(address));
        error = checked(bind(fd, address_raw(address), address->length));
    }
    return error;
}

static int check(const rota_loop *loop, const rota_listener_options *options)
{
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    return options->backlog < 0 ? -EINVAL : loop_check(loop);
}

int rota_listen(rota_loop *loop, const char *text, const rota_listener_options *options, void *arg,
                rota_listener *result)
{
    options = options ? options : &default_options;
    rota_address address;
    int error = check(loop, options);
    if (error || (error = rota_address_parse(text, &address)) != 0)
        return error;
    int fd = rota__address_socket(&address, SOCK_STREAM, options->ipv6_only);
    if (fd < 0)
        return fd;

    error = bind_socket(fd, &address, options);
    struct stat file;
    bool made_file = !error && path_of(&address) && lstat(path_of(&address), &file) == 0;
    /* The kernel cuts a backlog down to its own limit. */
    if (!error)
        error = checked(listen(fd, OR_DEFAULT(options->backlog, INT_MAX)));
    struct listener *listener;
    if (error || (error = rota__listener_new(loop, fd, options, arg, &listener)) != 0) {
        if (made_file)
            unlink(path_of(&address));
        close(fd);
        return error;
    }
    if (made_file) {
        listener->file_device = file.st_dev;
        listener->file_inode = file.st_ino;
    }
    if (result)
        *result = (rota_listener){loop, handle_id(&listener->handle)};
    return 0;
}

void rota__listener_unlink(const struct listener *listener)
{
    rota_address address;
    struct stat file;
    if (listener->file_inode &&
        rota__address_of_socket(listener->accept.fd, false, &address) == 0 && path_of(&address) &&
        lstat(path_of(&address), &file) == 0 && file.st_dev == listener->file_device &&
        file.st_ino == listener->file_inode)
        unlink(path_of(&address));
}

int rota_listener_adopt(rota_loop *loop, int fd, const rota_listener_options *options, void *arg,
                        rota_listener *result)
{
    options = options ? options : &default_options;
    int error = check(loop, options);
    if (error)
        return error;
    int listening = rota__socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN);
    /* macOS will not say. */
    if (listening <= 0 && listening != -ENOPROTOOPT)
        return listening ? listening : -EINVAL;
    int was_blocking = rota__descriptor_prepare(fd);
    if (was_blocking < 0)
        return was_blocking;

    struct listener *listener;
    if ((error = rota__listener_new(loop, fd, options, arg, &listener)) != 0) {
        rota__set_blocking(fd, was_blocking);
        return error;
    }
    listener->was_blocking = was_blocking;
    /* This fails unless it is TCP. */
    listener->has_old_backlog = rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0;
    if (result)
        *result = (rota_listener){loop, handle_id(&listener->handle)};
    return 0;
}
