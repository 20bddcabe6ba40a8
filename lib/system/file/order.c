#include "system/file/order.h"

#include <string.h>

enum sharing { SHARES_WITH_NONE, SHARES_WITH_READS, SHARES_WITH_WRITES };

struct descriptor_queue {
    struct file_request *first; /* of those that wait */
    struct file_request *last;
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
    if (!queue->first && admit(loop, queue, request))
        return 0;
    request->place = REQUEST_QUEUED;
    request->earlier = queue->last;
    *(queue->last ? &queue->last->later : &queue->first) = request;
    queue->last = request;
    return 0;
}

static void unlink_request(struct descriptor_queue *queue, const struct file_request *request)
{
    *(request->earlier ? &request->earlier->later : &queue->first) = request->later;
    *(request->later ? &request->later->earlier : &queue->last) = request->earlier;
}

void rota__file_order_leave(rota_loop *loop, struct file_order *order, struct file_request *request)
{
    if (!request->ordered)
        return;
    request->ordered = false;
    struct descriptor_queue *queue = &order->queues[request->call.fd];
    if (request->place == REQUEST_QUEUED)
        unlink_request(queue, request);
    else
        queue->running--;
    request->place = REQUEST_HERE;
    while (queue->first && admit(loop, queue, queue->first))
        unlink_request(queue, queue->first);
}
