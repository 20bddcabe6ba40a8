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
    struct port *port = member_port->port;
    bool was_full = member_port->connections-- == connection_limit(port);
    if (was_full || error)
        rota__port_send(member_port->member->self,
                        (struct port_message){PORT_REPORT, port, -1, error});
    rota__port_release(port);
}

static void report_handshake(rota_loop *loop, uint64_t id, const struct failed_open *failure)
{
    const struct member_port *member_port = (struct member_port *)(uintptr_t)id;
    CALL_BACK(loop, "handshake error", member_port->port->options.on_handshake_error, loop,
              &failure->peer, failure->error, failure->reason, member_port->member->arg);
}

static void stream_gone(rota_loop *loop, uint64_t member_port)
{
    (void)loop;
    forget_connection((struct member_port *)(uintptr_t)member_port, 0);
}

void rota__hand_off_admit(rota_loop *loop, struct member_port *member_port, int fd)
{
    static const struct origin_calls calls = {report_handshake, stream_gone};
    struct stream_origin origin = {&calls, (uintptr_t)member_port};
    struct stream_config *config;
    struct stream *stream = NULL;
    member_port->port->references++;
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

static bool some_loop_has_room(rota_loop *loop, struct listener_hook *hook)
{
    (void)loop;
    struct port *port = CONTAINER_OF(hook, struct port, hook);
    return least_loaded(port)->connections < connection_limit(port);
}

/* Reports an error as any listener does. */
static void update_acceptor(const struct port *port, int error)
{
    rota_loop *loop = port->listener.loop;
    struct listener *acceptor = listener_find_any(port->listener);
    if (acceptor && error)
        rota__listener_report(loop, acceptor, error);
    if (acceptor)
        rota__listener_update(loop, acceptor);
}

/* The loops start shutting down before they get the backlog. They then offer each client's request
 * before they tell it, and end the streams that stand in the way of the rest. */
static void ask_for_room(rota_loop *loop, struct listener_hook *hook)
{
    (void)loop;
    struct port *port = CONTAINER_OF(hook, struct port, hook);
    struct group *group = port->group;
    if (!group->shutting || group->has_asked_for_room)
        return;
    group->has_asked_for_room = true;
    for (unsigned i = 0; i < group->size; i++)
        rota__port_send(group->members[i].worker, (struct port_message){PORT_MAKE_ROOM, port, -1});
}

static void hand_off(rota_loop *loop, struct listener_hook *hook, int fd)
{
    ask_for_room(loop, hook);
    struct port *port = CONTAINER_OF(hook, struct port, hook);
    struct member_port *chosen = least_loaded(port);
    port->next_member = (chosen->member->index + 1) % port->group->size;
    chosen->connections++;
    int error =
        rota__port_send(chosen->member->worker, (struct port_message){PORT_SERVE, port, fd});
    if (error) {
        chosen->connections--;
        update_acceptor(port, error);
    }
}

void rota__group_take_reply(rota_worker worker, void *reply, void *member)
{
    (void)worker;
    const struct port_message *message = reply;
    update_acceptor(message->port, message->error);
    rota__group_drop_message(reply, member);
}

static void acceptor_closed(rota_loop *loop, struct listener_hook *hook, int status)
{
    (void)status;
    struct port *port = CONTAINER_OF(hook, struct port, hook);
    struct group *group = port->group;
    fifo_remove(&group->ports, &port->node);
    rota__port_release(port);
    group->acceptors--;
    rota__group_tell_members(group);
    rota__handle_release(loop, &group->handle);
}

rota_listener_options rota__hand_off_options(const struct port *port)
{
    rota_listener_options options = port->options;
    options.stream = (rota_stream_options){0};
    return options;
}

void rota__hand_off_start(rota_loop *loop, struct port *port)
{
    port->hook =
        (struct listener_hook){some_loop_has_room, hand_off, acceptor_closed, ask_for_room};
    port->group->acceptors++;
    handle_hold(&port->group->handle);
    rota_listener_address(port->listener, &port->address);
    rota_listener_unref(port->listener);
    rota__listener_attach(loop, listener_find(port->listener), &port->hook);
}
