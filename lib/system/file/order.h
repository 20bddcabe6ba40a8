/* Keeps the requests on each descriptor in order. Reads at given offsets may run together, as may
 * writes at given offsets that cannot overlap; anything else runs alone. */
#ifndef ROTA_SYSTEM_FILE_ORDER_H
#define ROTA_SYSTEM_FILE_ORDER_H

#include "system/file/request.h"

/* All zero is empty. */
struct file_order {
    struct descriptor_queue *queues; /* by descriptor */
    size_t count;
};

/* Defers the request's handle, now or once its turn has come. Until then it is REQUEST_QUEUED. */
int rota__file_order_join(rota_loop *loop, struct file_order *order, struct file_request *request);
/* For a request that has ended, whether or not its turn came. */
void rota__file_order_leave(rota_loop *loop, struct file_order *order,
                            struct file_request *request);

#endif
