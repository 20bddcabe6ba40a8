#include "async/waiters.h"

static void finish(rota_loop *loop, struct wait_entry *entry, rota_value value)
{
    struct promise *promise = entry->promise;
    list_remove(&entry->queue->entries, &entry->node);
    loop_free(loop, entry);
    rota__promised_finish(loop, promise, value);
}

static void cancel_wait(rota_loop *loop, struct promise *promise, uint64_t id)
{
    struct wait_entry *entry = (struct wait_entry *)(uintptr_t)id;
    ASSERT(entry->promise == promise);
    finish(loop, entry, rota_result(-ECANCELED));
}

rota_promise rota__waiters_join(rota_loop *loop, struct waiters *queue)
{
    struct promise *promise;
    int error = rota__promised_new(loop, &promise);
    struct wait_entry *entry = error ? NULL : loop_alloc(loop, sizeof *entry);
    if (entry) {
        *entry = (struct wait_entry){.queue = queue, .promise = promise};
        list_append(&queue->entries, &entry->node);
    } else if (!error) {
        error = -ENOMEM;
    }
    return rota__promised_start(loop, promise, error, cancel_wait, (uintptr_t)entry);
}

void rota__waiters_finish_first(rota_loop *loop, struct waiters *queue, rota_value value)
{
    ASSERT(queue->entries.first);
    finish(loop, CONTAINER_OF(queue->entries.first, struct wait_entry, node), value);
}

void rota__waiters_finish_all(rota_loop *loop, struct waiters *queue, int status)
{
    while (queue->entries.first)
        rota__waiters_finish_first(loop, queue, rota_result(status));
}
