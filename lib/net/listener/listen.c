/* Starting a listener: on an address, or on a socket from elsewhere. */
#include "base/options.h"
#include "net/listener/listener.h"
#include "os/descriptor.h"
#include "os/system.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

static const rota_listener_options default_options;

int rota__listener_check(const rota_loop *loop, const rota_listener_options *options)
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
    int error = rota__listener_check(loop, options);
    if (error || (error = rota_address_parse(text, &address)) != 0)
        return error;
    struct socket_file file;
    int fd = rota__listening_socket(&address, options, options->reuse_port, &file);
    if (fd < 0)
        return fd;
    struct listener *listener;
    if ((error = rota__listener_new(loop, fd, false, options, arg, &listener)) != 0) {
        rota__socket_file_remove(fd, file);
        close(fd);
        return error;
    }
    listener->file = file;
    if (result)
        *result = listener_handle(loop, listener);
    return 0;
}

int rota_listener_adopt(rota_loop *loop, int fd, const rota_listener_options *options, void *arg,
                        rota_listener *result)
{
    options = options ? options : &default_options;
    int error = rota__listener_check(loop, options);
    if (error)
        return error;
    int listening = rota__socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN);
    /* macOS will not say. */
    if (listening <= 0 && listening != -ENOPROTOOPT)
        return listening ? listening : -EINVAL;
    if ((error = rota__descriptor_claim(fd)) != 0)
        return error;
    struct listener *listener;
    if ((error = rota__listener_new(loop, fd, true, options, arg, &listener)) != 0) {
        rota__descriptor_release(fd);
        return error;
    }
    rota__descriptor_take_over(fd, true);
    /* This fails unless it is TCP. */
    listener->has_old_backlog = rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0;
    if (result)
        *result = listener_handle(loop, listener);
    return 0;
}
