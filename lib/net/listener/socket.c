#include "net/listener/socket.h"

#include "base/options.h"
#include "net/address.h"
#include "os/system.h"

#include <limits.h>
#include <netinet/tcp.h>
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
    int probe = rota__socket(AF_UNIX, SOCK_STREAM);
    if (probe < 0)
        return false;
    int error = checked(connect(probe, address_raw(address), address->length));
    close(probe);
    return error == -ECONNREFUSED;
}

static int bind_socket(int fd, const rota_address *address, bool share_port)
{
    int error = 0;
    if (address->storage.ss_family != AF_UNIX) {
        rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        /* Accepted sockets inherit this. */
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        error = share_port ? rota__share_port(fd) : 0;
    }
    if (error >= 0)
        error = checked(bind(fd, address_raw(address), address->length));
    if (error == -EADDRINUSE && path_of(address) && is_abandoned(address)) {
        unlink(path_of(address));
        error = checked(bind(fd, address_raw(address), address->length));
    }
    return error;
}

int rota__bound_socket(rota_address *address, const rota_listener_options *options, bool share_port)
{
    int fd = rota__address_socket(address, SOCK_STREAM, options->ipv6_only);
    if (fd < 0)
        return fd;
    int error = bind_socket(fd, address, share_port);
    if (!error)
        error = rota__address_of_socket(fd, false, address);
    if (error)
        close(fd);
    return error ? error : fd;
}

static struct socket_file file_at(const rota_address *address)
{
    struct stat status;
    if (!path_of(address) || lstat(path_of(address), &status) < 0)
        return (struct socket_file){0};
    return (struct socket_file){status.st_dev, status.st_ino};
}

int rota__listening_socket(rota_address *address, const rota_listener_options *options,
                           bool share_port, struct socket_file *file)
{
    int fd = rota__bound_socket(address, options, share_port);
    if (fd < 0)
        return fd;
    *file = file_at(address);
    /* The kernel cuts a backlog down to its own limit. */
    int error = checked(listen(fd, OR_DEFAULT(options->backlog, INT_MAX)));
    if (!error)
        return fd;
    rota__socket_file_remove(fd, *file);
    close(fd);
    return error;
}

void rota__socket_file_remove(int fd, struct socket_file file)
{
    rota_address address;
    if (!file.inode || rota__address_of_socket(fd, false, &address) != 0)
        return;
    struct socket_file present = file_at(&address);
    if (present.device == file.device && present.inode == file.inode)
        unlink(path_of(&address));
}
