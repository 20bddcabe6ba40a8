/* Opening, sharing and closing a group's ports, on the parent's thread. */
#include "net/group/port.h"

#include "os/descriptor.h"
#include "os/sockaddr.h"
#include "os/system.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* `text` is an address to listen on; if it is NULL, `fd` is adopted. `bound` may be NULL. */
static int open_for_hand_off(rota_loop *loop, struct group *group,
                             const rota_listener_options *options, const char *text, int fd,
                             rota_address *bound)
{
    struct port *port = rota__port_new(group, options, true);
    if (!port)
        return -ENOMEM;
    rota_listener_options own = rota__hand_off_options(port);
    int error = text ? rota_listen(loop, text, &own, group->arg, &port->listener)
                     : rota_listener_adopt(loop, fd, &own, group->arg, &port->listener);
    if (error) {
        rota__port_release(port);
        return error;
    }
    rota__hand_off_start(loop, port);
    fifo_append(&group->ports, &port->node);
    if (bound)
        *bound = port->address;
    return 0;
}

/* A port for one member, and the copy of its socket that is to be sent there. */
struct new_port {
    struct port *port;
    int copy;
};

/* On success the port has `fd`. */
static int prepare_port(struct member *member, const rota_listener_options *options, int fd,
                        struct new_port *result)
{
    int copy = checked(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    struct port *port = copy < 0 ? NULL : rota__port_new(member->group, options, false);
    if (!port) {
        if (copy >= 0)
            close(copy);
        return copy < 0 ? copy : -ENOMEM;
    }
    port->member = member;
    port->fd = fd;
    rota__address_of_socket(fd, false, &port->address);
    *result = (struct new_port){port, copy};
    return 0;
}

static void start_port(struct new_port made)
{
    struct port *port = made.port;
    fifo_append(&port->group->ports, &port->node);
    /* Other loops may be listening by now, so this failure belongs to the whole group. */
    struct port_message request = {PORT_LISTEN, port, made.copy};
    if (rota__port_send(port->member->worker, request) == -ENOMEM) {
        port->group->status = -ENOMEM;
        rota_worker_shutdown(port->member->worker);
    }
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
static int check_port_is_free(const struct group *group, rota_address *address,
                              const rota_listener_options *options)
{
    int fd = rota__bound_socket(address, options, group->arg, false);
    return fd < 0 ? fd : checked(close(fd));
}

static int listen_for(struct member *member, rota_address *address,
                      const rota_listener_options *options, struct new_port *result)
{
    struct socket_file none;
    bool share_port = options->reuse_port || member->group->size > 1;
    int fd = rota__listening_socket(address, options, member->group->arg, share_port, &none);
    int error = fd < 0 ? fd : prepare_port(member, options, fd, result);
    if (error && fd >= 0)
        close(fd);
    return error;
}

static int listen_on_each(rota_loop *loop, struct group *group, rota_address *address,
                          const rota_listener_options *options)
{
    struct new_port *made = memory_alloc(&loop->memory, group->size * sizeof *made);
    if (!made)
        return -ENOMEM;
    unsigned count = 0;
    int error = options->reuse_port ? 0 : check_port_is_free(group, address, options);
    while (!error && count < group->size) {
        error = listen_for(&group->members[count], address, options, &made[count]);
        count += !error;
    }
    for (unsigned i = 0; i < count; i++) {
        if (error) {
            close(made[i].copy);
            close(made[i].port->fd);
            rota__port_release(made[i].port);
        } else {
            rota__descriptor_claim(made[i].port->fd);
            start_port(made[i]);
        }
    }
    rota__memory_free(&loop->memory, made);
    return error;
}

static int adopt_for(struct member *member, int fd, const rota_listener_options *options)
{
    struct new_port made;
    int error = rota__listening_socket_claim(fd);
    if (error)
        return error;
    if ((error = prepare_port(member, options, fd, &made)) != 0) {
        rota__descriptor_release(fd);
        return error;
    }
    rota__descriptor_take_over(fd, true);
    made.port->adopted = true;
    start_port(made);
    return 0;
}

/* Finds a group that can open a port with these options. */
static int check(rota_group handle, const rota_listener_options *options, struct group **group)
{
    if (!(*group = group_find(handle)))
        return stale_error(handle.loop);
    if ((*group)->shutting)
        return -ESHUTDOWN;
    if (!options || options->on_close)
        return -EINVAL;
    struct stream_config *config = NULL;
    int error = rota__listener_check(handle.loop, options);
    if (!error)
        error =
            rota__stream_config(handle.loop, &options->stream, (struct stream_origin){0}, &config);
    if (!error)
        rota__stream_config_release(handle.loop, config);
    return error;
}

int rota_group_listen(rota_group handle, const char *text, const rota_listener_options *options,
                      rota_address *bound)
{
    rota_address address;
    struct group *group;
    int error = rota_address_parse(text, &address);
    if (error || (error = check(handle, options, &group)) != 0)
        return error;
    if (address.storage.ss_family == AF_UNIX || group->options.hand_off ||
        (group->size > 1 && !kernel_balances()))
        return open_for_hand_off(handle.loop, group, options, text, -1, bound);
    error = listen_on_each(handle.loop, group, &address, options);
    if (!error && bound)
        *bound = address;
    return error;
}

int rota_group_adopt(rota_group handle, int fd, const rota_listener_options *options)
{
    struct group *group;
    int error = check(handle, options, &group);
    return error ? error : open_for_hand_off(handle.loop, group, options, NULL, fd, NULL);
}

int rota_group_adopt_all(rota_group handle, int *fds, size_t count,
                         const rota_listener_options *options)
{
    struct group *group;
    int error = check(handle, options, &group);
    if (error || !fds || count == 0)
        return error ? error : -EINVAL;
    bool one_each = count >= group->size && !group->options.hand_off;
    for (size_t i = 0; i < count && !error; i++) {
        error = one_each ? adopt_for(&group->members[i % group->size], fds[i], options)
                         : open_for_hand_off(handle.loop, group, options, NULL, fds[i], NULL);
        fds[i] = error ? fds[i] : -1;
    }
    return error;
}

static bool is_at(const struct port *port, const rota_address *address)
{
    rota_address_text own = rota_address_format(&port->address);
    return !port->is_closing && strcmp(own.text, rota_address_format(address).text) == 0;
}

/* Returns how many of the group's ports are at that address, which is at least one, or an error. */
static int find_ports(rota_group handle, const char *text, struct group **group,
                      rota_address *address)
{
    if (!(*group = group_find(handle)))
        return stale_error(handle.loop);
    int error = (*group)->shutting ? -ESHUTDOWN : rota_address_parse(text, address);
    if (error)
        return error;
    int count = 0;
    LIST_FOR_EACH (&(*group)->ports, struct port, node, port)
        count += is_at(port, address);
    return count ? count : -ENOENT;
}

int rota_group_share(rota_group handle, const char *text, int *fds, size_t capacity)
{
    struct group *group;
    rota_address address;
    int count = find_ports(handle, text, &group, &address);
    if (count < 0 || !fds)
        return count;
    if ((size_t)count > capacity)
        return -ERANGE;
    LIST_FOR_EACH (&group->ports, struct port, node, port) {
        if (!is_at(port, &address))
            continue;
        port->sharing = SOCKET_SHARED;
        *fds++ = port->member ? port->fd : rota_listener_share(port->listener);
    }
    return count;
}

int rota_group_unshare(rota_group handle, const char *text)
{
    struct group *group;
    rota_address address;
    int count = find_ports(handle, text, &group, &address);
    if (count < 0)
        return count;
    LIST_FOR_EACH (&group->ports, struct port, node, port) {
        if (!is_at(port, &address))
            continue;
        port->sharing = SOCKET_RECLAIMED;
        if (!port->member)
            rota_listener_unshare(port->listener);
    }
    return 0;
}

/* The parent's part of closing one. A port that it accepts from stays listed until that is over. */
static void close_port(rota_loop *loop, struct port *port, bool gracefully)
{
    if (port->member) {
        rota__descriptor_close(port->fd);
        fifo_remove(&port->group->ports, &port->node);
        rota__port_release(port);
        return;
    }
    struct listener *acceptor = listener_find_any(port->listener);
    port->is_closing = true;
    if (!acceptor)
        return; /* the loop is being freed, and closes it */
    if (!gracefully)
        rota__listener_close(loop, acceptor, 0);
    else if (acceptor->stage == LISTENER_OPEN)
        rota__listener_retire(loop, acceptor);
    else
        rota__listener_update(loop, acceptor);
}

int rota_group_close_port(rota_group handle, const char *text)
{
    struct group *group;
    rota_address address;
    int count = find_ports(handle, text, &group, &address);
    if (count < 0)
        return count;
    for (struct fifo_node *next, *node = group->ports.first; node; node = next) {
        next = node->next;
        struct port *port = CONTAINER_OF(node, struct port, node);
        if (!is_at(port, &address))
            continue;
        struct port_message request = {PORT_CLOSE, port, -1};
        if (port->member && rota__port_send(port->member->worker, request) == -ENOMEM)
            return -ENOMEM;
        close_port(handle.loop, port, true);
    }
    return 0;
}

void rota__group_close_ports(rota_loop *loop, struct group *group, bool gracefully)
{
    for (struct fifo_node *next, *node = group->ports.first; node; node = next) {
        next = node->next;
        close_port(loop, CONTAINER_OF(node, struct port, node), gracefully);
    }
}
