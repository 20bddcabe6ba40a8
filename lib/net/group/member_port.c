/* What a member of a group does about its ports, on its own thread. */
#include "core/callback.h"
#include "net/group/port.h"

static void start_listening(rota_loop *loop, struct member *member, struct port_message *message)
{
    struct port *port = message->port;
    struct listener *listener;
    int error = rota__listener_new(loop, message->fd, port->adopted, &port->options, member->arg,
                                   &listener);
    if (error) {
        loop->failure = error;
        return;
    }
    message->fd = -1;
    port->listener = listener_handle(loop, listener);
    port->references++;
    fifo_append(&member->listening, &port->member_node);
}

static void stop_listening(struct member *member, struct port *port)
{
    if (!port->listener.loop)
        return;
    struct listener *listener = listener_find(port->listener);
    enum socket_sharing sharing = port->sharing;
    if (listener && sharing != SOCKET_PRIVATE)
        rota__listener_set_shared(listener, sharing == SOCKET_SHARED);
    if (listener)
        rota__listener_retire(port->listener.loop, listener);
    port->listener = (rota_listener){0};
    fifo_remove(&member->listening, &port->member_node);
    rota__port_release(port);
}

void rota__group_shut_member_down(rota_worker self, void *arg)
{
    struct member *member = arg;
    if (member->is_shutting_down)
        return;
    member->is_shutting_down = true;
    while (member->listening.first)
        stop_listening(member, CONTAINER_OF(member->listening.first, struct port, member_node));
    CALL_BACK(self.loop, "group shutdown", member->group->options.on_shutdown, self.loop,
              member->arg);
    rota__streams_dismiss(self.loop, NULL);
}

void rota__group_take_message(rota_worker self, void *request, void *arg)
{
    struct member *member = arg;
    struct port_message *message = request;
    if (message->request == PORT_SERVE) {
        rota__hand_off_admit(self.loop, &message->port->members[member->index], message->fd);
        message->fd = -1;
    } else if (message->request == PORT_LISTEN) {
        start_listening(self.loop, member, message);
    } else if (message->request == PORT_CLOSE) {
        stop_listening(member, message->port);
    } else {
        rota__group_shut_member_down(self, member);
    }
    rota__group_drop_message(message, member);
}

void rota__group_forget_ports(struct member *member)
{
    for (struct fifo_node *node; (node = fifo_take_first(&member->listening)) != NULL;)
        rota__port_release(CONTAINER_OF(node, struct port, member_node));
}
