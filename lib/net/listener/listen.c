/* Starting a listener: on an address, or on a socket from elsewhere. */
#include "net/listener/listener.h"
#include "os/descriptor.h"

#include <unistd.h>

static const rota_listener_options default_options;

int rota_listen(rota_loop *loop, const char *text, const rota_listener_options *options, void *arg,
                rota_listener *result)
{
    options = options ? options : &default_options;
    rota_address address;
    int error = rota__listener_check(loop, options);
    if (error || (error = rota_address_parse(text, &address)) != 0)
        return error;
    struct socket_file file;
    int fd = rota__listening_socket(&address, options, arg, options->reuse_port, &file);
    if (fd < 0)
        return fd;
    struct listener *listener;
    if ((error = rota__listener_new(loop, fd, false, options, arg, &listener)) != 0) {
        rota__socket_file_remove(&file);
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
    if (error || (error = rota__listening_socket_claim(fd)) != 0)
        return error;
    struct listener *listener;
    if ((error = rota__listener_new(loop, fd, true, options, arg, &listener)) != 0)
        rota__descriptor_release(fd);
    else if (result)
        *result = listener_handle(loop, listener);
    return error;
}
