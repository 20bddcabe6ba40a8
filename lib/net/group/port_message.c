/* What a group's parent and its members tell each other about a port. */
#include "net/group/port.h"

#include <stdlib.h>
#include <unistd.h>

struct port_message *rota__port_message_new(struct port_message contents)
{
    struct port_message *message = malloc(sizeof *message);
    if (message)
        *message = contents;
    else if (contents.fd >= 0)
        close(contents.fd);
    return message;
}

struct port_message rota__port_message_open(struct port_message *message)
{
    struct port_message contents = *message;
    free(message);
    return contents;
}

void rota__group_drop_message(void *message, void *member)
{
    (void)member;
    int fd = message ? rota__port_message_open(message).fd : -1;
    if (fd >= 0)
        close(fd);
}

int rota__port_message_send(rota_worker to, struct port_message *message)
{
    int error = message ? rota_worker_send(to, message) : -ENOMEM;
    if (error)
        rota__group_drop_message(message, NULL);
    return error;
}
