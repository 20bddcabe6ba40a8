/* Waiting for a notifier of os/notify.h. */
#ifndef ROTA_SYSTEM_NOTIFIER_H
#define ROTA_SYSTEM_NOTIFIER_H

#include "core/operation.h"
#include "os/notify.h"

/* `notifier` is a descriptor, or the error from opening one. On failure it is closed. */
static inline int notifier_poll(rota_loop *loop, struct operation *poll, struct handle *owner,
                                int notifier,
                                void (*complete)(rota_loop *, const struct completion *))
{
    if (notifier < 0)
        return notifier;
    *poll = (struct operation){
        .complete = complete, .fd = notifier, .type = OPERATION_POLL, .flags = ROTA_READABLE};
    int result = rota__operation_start(loop, poll, owner);
    if (result == OPERATION_STARTED)
        return 0;
    rota__notifier_close(notifier, false);
    poll->fd = -1;
    return result;
}

#endif
