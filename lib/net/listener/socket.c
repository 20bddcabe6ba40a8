#include "net/listener/socket.h"

#include "base/options.h"
#include "net/address.h"
#include "os/bind.h"
#include "os/descriptor.h"
#include "os/system.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    /* A live server refuses a probe of the wrong type with another error, and never sees it. */
    int probe = rota__socket(AF_UNIX, SOCK_DGRAM);
    if (probe < 0)
        return false;
    int error = checked(connect(probe, address_raw(address), address->length));
    close(probe);
    return error == -ECONNREFUSED;
}

static int configure(int fd, const rota_address *address, const rota_listener_options *options,
                     void *arg, bool share_port)
{
    int error = 0;
    if (address->storage.ss_family != AF_UNIX) {
        rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        /* Accepted sockets inherit this. */
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        error = share_port ? rota__share_port(fd) : 0;
    }
    return error < 0 ? error : rota__configure_socket(options->configure_socket, fd, arg);
}

static int bind_socket(int fd, const rota_address *address)
{
    if (address->storage.ss_family != AF_UNIX)
        return rota__bind_to_listen(fd, address);
    int error = checked(bind(fd, address_raw(address), address->length));
    if (error == -EADDRINUSE && path_of(address) && is_abandoned(address)) {
        unlink(path_of(address));
        error = checked(bind(fd, address_raw(address), address->length));
    }
    return error;
}

int rota__bound_socket(rota_address *address, const rota_listener_options *options, void *arg,
                       bool share_port)
{
    /* Without a file, nothing would keep others out. */
    if (options->file_mode && !path_of(address))
        return -EINVAL;
    int fd = rota__address_socket(address, SOCK_STREAM, options->ipv6_only);
    if (fd < 0)
        return fd;
    int error = configure(fd, address, options, arg, share_port);
    if (!error)
        error = bind_socket(fd, address);
    if (!error)
        error = rota__address_of_socket(fd, false, address);
    if (error)
        close(fd);
    return error ? error : fd;
}

/* Nobody can connect until the socket listens, so the mode is set in time. */
static int take_file(const char *path, mode_t mode, struct socket_file *file)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return -errno;
    /* A process may be able to use a directory whose name it cannot find. */
    char *lasting = realpath(path, NULL);
    *file = (struct socket_file){lasting ? lasting : strdup(path), status.st_dev, status.st_ino};
    if (!file->path)
        return -ENOMEM;
    return mode ? checked(chmod(path, mode)) : 0;
}

int rota__listening_socket(rota_address *address, const rota_listener_options *options, void *arg,
                           bool share_port, struct socket_file *file)
{
    *file = (struct socket_file){0};
    int fd = rota__bound_socket(address, options, arg, share_port);
    if (fd < 0)
        return fd;
    int error =
        path_of(address) ? take_file(path_of(address), (mode_t)options->file_mode, file) : 0;
    /* The kernel cuts a backlog down to its own limit. */
    if (!error)
        error = checked(listen(fd, OR_DEFAULT(options->backlog, INT_MAX)));
    if (!error)
        return fd;
    rota__socket_file_remove(file);
    close(fd);
    return error;
}

int rota__listening_socket_claim(int fd)
{
    int listening = rota__socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN);
    /* macOS will not say. */
    if (listening <= 0 && listening != -ENOPROTOOPT)
        return listening ? listening : -EINVAL;
    return rota__descriptor_claim(fd);
}

void rota__socket_file_remove(struct socket_file *file)
{
    struct stat status;
    if (file->path && lstat(file->path, &status) == 0 && status.st_dev == file->device &&
        status.st_ino == file->inode)
        unlink(file->path);
    rota__socket_file_forget(file);
}

void rota__socket_file_forget(struct socket_file *file)
{
    free(file->path);
    *file = (struct socket_file){0};
}
