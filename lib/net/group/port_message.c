/* What crosses between a group's threads: ports, and messages about them. */
#include "net/group/port.h"
#include "stream/filter.h"

#include <stdlib.h>
#include <unistd.h>

struct port *rota__port_new(struct group *group, const rota_listener_options *options,
                            bool hands_off)
{
    unsigned members = hands_off ? group->size : 0;
    struct port *port = calloc(1, sizeof *port + members * sizeof *port->members);
    if (!port)
        return NULL;
    port->references = 1;
    port->group = group;
    port->options = *options;
    port->fd = -1;
    for (unsigned i = 0; i < members; i++) {
        port->members[i].port = port;
        port->members[i].member = &group->members[i];
    }
    if (options->stream.filter)
        options->stream.filter->calls->retain(options->stream.filter);
    return port;
}

void rota__port_release(struct port *port)
{
    if (--port->references > 0)
        return;
    rota_filter *filter = port->options.stream.filter;
    if (filter)
        filter->calls->release(filter);
    free(port);
}

void rota__group_drop_message(void *arg, void *member)
{
    (void)member;
    struct port_message *message = arg;
    if (message->fd >= 0)
        close(message->fd);
    rota__port_release(message->port);
    free(message);
}

int rota__port_send(rota_worker to, struct port_message contents)
{
    struct port_message *message = malloc(sizeof *message);
    if (!message) {
        if (contents.fd >= 0)
            close(contents.fd);
        return -ENOMEM;
    }
    *message = contents;
    message->port->references++;
    int error = rota_worker_send(to, message);
    if (error)
        rota__group_drop_message(message, NULL);
    return error;
}

void rota__group_tell_members(struct group *group)
{
    if (!group->shutting || group->acceptors > 0)
        return;
    for (unsigned i = 0; i < group->size; i++)
        rota_worker_shutdown(group->members[i].worker);
}
