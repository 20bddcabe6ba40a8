#include "net/group/port.h"

#include "os/system.h"
#include "stream/filter.h"

#include <unistd.h>

/* On a member's thread. */

static void start_listening(rota_loop *loop, struct member_port *member_port, int fd)
{
    struct member *member = member_port->member;
    struct listener *listener;
    int error =
        rota__listener_new(loop, fd, false, &member_port->port->options, member->arg, &listener);
    if (error) {
        close(fd);
        loop->failure = error;
        return;
    }
    member_port->listener = listener_handle(loop, listener);
    fifo_append(&member->listening, &member_port->node);
}

void rota__group_take_message(rota_worker self, void *message, void *member)
{
    (void)member;
    struct port_message contents = rota__port_message_open(message);
    if (contents.member_port->port->acceptor.loop)
        rota__hand_off_admit(self.loop, contents.member_port, contents.fd);
    else
        start_listening(self.loop, contents.member_port, contents.fd);
}

void rota__group_leave_ports(struct member *member)
{
    LIST_FOR_EACH (&member->listening, struct member_port, node, member_port)
        rota_listener_close(member_port->listener);
}

/* On the parent's thread. */

static int listen_and_hand_off(rota_loop *loop, struct port *port, const char *text,
                               rota_address *address)
{
    rota_listener_options options = rota__hand_off_options(port);
    int error = rota_listen(loop, text, &options, port->group->arg, &port->acceptor);
    if (error)
        return error;
    rota_listener_address(port->acceptor, address);
    rota__hand_off_start(loop, port);
    return 0;
}

static bool kernel_balances(void)
{
    int fd = rota__socket(AF_INET, SOCK_STREAM);
    if (fd < 0)
        return false;
    bool balances = rota__share_port(fd) == 1;
    close(fd);
    return balances;
}

/* Sharing would let a second server take half of the first one's connections unnoticed. */
static int check_port_is_free(rota_address *address, const rota_listener_options *options)
{
    int fd = rota__bound_socket(address, options, false);
    return fd < 0 ? fd : checked(close(fd));
}

static int open_socket_for(struct member_port *member_port, rota_address *address)
{
    const struct port *port = member_port->port;
    struct socket_file none;
    int fd = rota__listening_socket(address, &port->options,
                                    port->options.reuse_port || port->group->size > 1, &none);
    if (fd < 0)
        return fd;
    member_port->socket = rota__port_message_new((struct port_message){member_port, fd});
    return member_port->socket ? 0 : -ENOMEM;
}

static int listen_on_each(struct port *port, rota_address *address)
{
    struct member_port *end = port->members + port->group->size;
    int error = port->options.reuse_port ? 0 : check_port_is_free(address, &port->options);
    for (struct member_port *each = port->members; each < end && !error; each++)
        error = open_socket_for(each, address);
    for (struct member_port *each = port->members; each < end; each++) {
        if (error) {
            rota__group_drop_message(each->socket, NULL);
            continue;
        }
        /* Other loops may be listening by now, so this failure belongs to the whole group. */
        if (rota__port_message_send(each->member->worker, each->socket) == -ENOMEM) {
            port->group->status = -ENOMEM;
            rota_worker_shutdown(each->member->worker);
        }
    }
    return error;
}

static int check(rota_loop *loop, const rota_listener_options *options)
{
    if (!options || options->on_close)
        return -EINVAL;
    struct stream_config *config = NULL;
    int error = rota__listener_check(loop, options);
    if (!error)
        error = rota__stream_config(loop, &options->stream, (struct stream_origin){0}, &config);
    if (!error)
        rota__stream_config_release(loop, config);
    return error;
}

static int new_port(rota_group handle, const rota_listener_options *options, struct port **result)
{
    struct group *group = group_find(handle);
    if (!group)
        return stale_error(handle.loop);
    int error = group->shutting ? -ESHUTDOWN : check(handle.loop, options);
    if (error)
        return error;
    size_t size = sizeof(struct port) + group->size * sizeof(struct member_port);
    struct port *port = rota__memory_zeroed(&handle.loop->memory, size);
    if (!port)
        return -ENOMEM;
    port->group = group;
    port->options = *options;
    for (unsigned i = 0; i < group->size; i++) {
        port->members[i].port = port;
        port->members[i].member = &group->members[i];
    }
    if (options->stream.filter)
        options->stream.filter->calls->retain(options->stream.filter);
    *result = port;
    return 0;
}

static void free_port(rota_loop *loop, struct port *port)
{
    rota_filter *filter = port->options.stream.filter;
    if (filter)
        filter->calls->release(filter);
    rota__memory_free(&loop->memory, port);
}

static int keep_unless_failed(rota_loop *loop, struct port *port, int error)
{
    if (error) {
        free_port(loop, port);
        return error;
    }
    fifo_append(&port->group->ports, &port->node);
    return 0;
}

int rota_group_listen(rota_group handle, const char *text, const rota_listener_options *options,
                      rota_address *bound)
{
    rota_address address;
    struct port *port;
    int error = rota_address_parse(text, &address);
    if (error || (error = new_port(handle, options, &port)) != 0)
        return error;
    const struct group *group = port->group;
    if (address.storage.ss_family != AF_UNIX && !group->options.hand_off &&
        (group->size == 1 || kernel_balances()))
        error = listen_on_each(port, &address);
    else
        error = listen_and_hand_off(handle.loop, port, text, &address);
    if (!error && bound)
        *bound = address;
    return keep_unless_failed(handle.loop, port, error);
}

int rota_group_adopt(rota_group handle, int fd, const rota_listener_options *options)
{
    struct port *port;
    int error = new_port(handle, options, &port);
    if (error)
        return error;
    rota_listener_options own = rota__hand_off_options(port);
    error = rota_listener_adopt(handle.loop, fd, &own, port->group->arg, &port->acceptor);
    if (!error)
        rota__hand_off_start(handle.loop, port);
    return keep_unless_failed(handle.loop, port, error);
}

void rota__group_close_ports(struct group *group)
{
    LIST_FOR_EACH (&group->ports, struct port, node, port)
        rota_listener_close(port->acceptor);
}

void rota__group_free_ports(rota_loop *loop, struct group *group)
{
    for (struct fifo_node *node; (node = fifo_take_first(&group->ports)) != NULL;)
        free_port(loop, CONTAINER_OF(node, struct port, node));
}
