#include "system/file/order.h"

#include <string.h>

enum sharing { SHARES_WITH_NONE, SHARES_WITH_READS, SHARES_WITH_WRITES };

struct descriptor_queue {
    struct list waiting;
    size_t running;
    enum sharing sharing; /* of those that run */
    uint64_t start;       /* of a range that covers all of theirs */
    uint64_t end;
};

static enum sharing sharing_of(const struct file_call *call)
{
    if (call->offset == ROTA_FILE_POSITION)
        return SHARES_WITH_NONE;
    if (call->type == FILE_READ)
        return SHARES_WITH_READS;
    return call->type == FILE_WRITE ? SHARES_WITH_WRITES : SHARES_WITH_NONE;
}

/* Lets the request run, unless it conflicts with one that does. */
static bool admit(rota_loop *loop, struct descriptor_queue *queue, struct file_request *request)
{
    enum sharing sharing = sharing_of(&request->call);
    uint64_t start = request->call.offset;
    uint64_t end = start + request->size;
    if (queue->running) {
        bool overlaps = start < queue->end && end > queue->start;
        if (sharing != queue->sharing || sharing == SHARES_WITH_NONE ||
            (sharing == SHARES_WITH_WRITES && overlaps))
            return false;
        start = SMALLER(start, queue->start);
        end = LARGER(end, queue->end);
    }
    queue->running++;
    queue->sharing = sharing;
    queue->start = start;
    queue->end = end;
    request->place = REQUEST_HERE;
    rota__handle_defer(loop, &request->handle);
    return true;
}

static COLD int grow(rota_loop *loop, struct file_order *order, int fd)
{
    /* A wild number must not size the table. */
    if (fcntl(fd, F_GETFD) < 0)
        return -errno;
    size_t count = LARGER(2 * order->count, (size_t)fd + 1);
    struct descriptor_queue *queues =
        rota__memory_resize(&loop->memory, order->queues, count * sizeof *queues);
    if (!queues)
        return -ENOMEM;
    memset(queues + order->count, 0, (count - order->count) * sizeof *queues);
    *order = (struct file_order){queues, count};
    return 0;
}

int rota__file_order_join(rota_loop *loop, struct file_order *order, struct file_request *request)
{
    int fd = request->call.fd;
    int error = (size_t)fd < order->count ? 0 : grow(loop, order, fd);
    if (error)
        return error;
    struct descriptor_queue *queue = &order->queues[fd];
    request->ordered = true;
    if (!queue->waiting.first && admit(loop, queue, request))
        return 0;
    request->place = REQUEST_QUEUED;
    list_append(&queue->waiting, &request->node);
    return 0;
}

void rota__file_order_leave(rota_loop *loop, struct file_order *order, struct file_request *request)
{
    if (!request->ordered)
        return;
    request->ordered = false;
    struct descriptor_queue *queue = &order->queues[request->call.fd];
    ASSERT(queue->running > 0);
    if (request->place == REQUEST_QUEUED)
        list_remove(&queue->waiting, &request->node);
    else
        queue->running--;
    request->place = REQUEST_HERE;
    while (queue->waiting.first &&
           admit(loop, queue, LIST_OBJECT(queue->waiting.first, struct file_request, node)))
        list_take_first(&queue->waiting);
    ASSERT_IF(queue->waiting.first, queue->running > 0);
}
