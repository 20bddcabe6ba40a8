/* Accepting on a group's parent, and handing each connection to the loop that has the fewest. */
#include "base/options.h"
#include "core/callback.h"
#include "net/group/port.h"

#include <unistd.h>

static size_t connection_limit(const struct port *port)
{
    return OR_DEFAULT(port->options.max_connections, DEFAULT_MAX_CONNECTIONS);
}

/* On a member's thread. */

/* `error` is 0 unless the connection never became a stream. */
static void forget_connection(struct member_port *member_port, int error)
{
    bool was_full = member_port->connections-- == connection_limit(member_port->port);
    if (was_full || error) {
        struct port_message reply = {member_port, -1, error};
        rota__port_message_send(member_port->member->self, rota__port_message_new(reply));
    }
}

static void stream_gone(rota_loop *loop, uint64_t member_port)
{
    (void)loop;
    forget_connection((struct member_port *)(uintptr_t)member_port, 0);
}

void rota__hand_off_admit(rota_loop *loop, struct member_port *member_port, int fd)
{
    struct stream_origin origin = {stream_gone, (uintptr_t)member_port};
    struct stream_config *config;
    struct stream *stream = NULL;
    int error = rota__stream_config(loop, &member_port->port->options.stream, origin, &config);
    if (error) {
        close(fd);
    } else {
        error = rota__stream_accept(loop, config, fd, member_port->member->arg, &stream);
        rota__stream_config_release(loop, config);
    }
    if (error)
        forget_connection(member_port, error);
    else
        rota__stream_run_due(loop, stream);
}

/* On the parent's thread. */

/* Equals take turns. */
static struct member_port *least_loaded(struct port *port)
{
    unsigned size = port->group->size;
    struct member_port *best = &port->members[port->next_member];
    for (unsigned i = 1; i < size; i++) {
        struct member_port *other = &port->members[(port->next_member + i) % size];
        if (other->connections < best->connections)
            best = other;
    }
    return best;
}

/* Reports an error as any listener does, and accepts only while some loop has room. */
static void update_acceptor(struct port *port, int error)
{
    rota_loop *loop = port->acceptor.loop;
    struct listener *acceptor = listener_find(port->acceptor);
    if (!acceptor)
        return;
    bool full = least_loaded(port)->connections >= connection_limit(port);
    if (acceptor->held != full)
        rota__listener_hold(loop, acceptor, full);
    if (error)
        rota__listener_report(loop, acceptor, error);
}

static void hand_off(rota_loop *loop, struct listener_hook *hook, int fd)
{
    (void)loop;
    struct port *port = CONTAINER_OF(hook, struct port, hook);
    struct member_port *chosen = least_loaded(port);
    port->next_member = (chosen->member->index + 1) % port->group->size;
    chosen->connections++;
    struct port_message *message = rota__port_message_new((struct port_message){chosen, fd});
    int error = rota__port_message_send(chosen->member->worker, message);
    if (error)
        chosen->connections--;
    update_acceptor(port, error);
}

void rota__group_take_reply(rota_worker worker, void *message, void *member)
{
    (void)worker;
    (void)member;
    struct port_message reply = rota__port_message_open(message);
    update_acceptor(reply.member_port->port, reply.error);
}

static void acceptor_closed(rota_loop *loop, struct listener_hook *hook, int status)
{
    (void)status;
    rota__handle_release(loop, &CONTAINER_OF(hook, struct port, hook)->group->handle);
}

rota_listener_options rota__hand_off_options(const struct port *port)
{
    rota_listener_options options = port->options;
    options.stream = (rota_stream_options){0};
    return options;
}

void rota__hand_off_start(rota_loop *loop, struct port *port)
{
    port->hook = (struct listener_hook){hand_off, acceptor_closed};
    handle_hold(&port->group->handle);
    rota_listener_unref(port->acceptor);
    rota__listener_attach(loop, listener_find(port->acceptor), &port->hook);
}
