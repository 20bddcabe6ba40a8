/* Channels that several loops share. */
#include "async/channel.h"
#include "core/wake.h"

#include <stdlib.h>

int rota_shared_channel_new(size_t capacity, rota_shared_channel **result)
{
    if (!result)
        return -EINVAL;
    rota_shared_channel *shared = *result = malloc(sizeof *shared);
    if (!shared)
        return -ENOMEM;
    *shared = (rota_shared_channel){PTHREAD_MUTEX_INITIALIZER,
                                    {.capacity = capacity, .memory = &shared->memory},
                                    .references = 1};
    rota__memory_init(&shared->memory, (rota_allocator){0});
    return 0;
}

rota_shared_channel *rota_shared_channel_retain(rota_shared_channel *shared)
{
    if (shared)
        atomic_fetch_add(&shared->references, 1);
    return shared;
}

void rota_shared_channel_release(rota_shared_channel *shared)
{
    if (!shared || atomic_fetch_sub(&shared->references, 1) > 1)
        return;
    rota__messages_destroy(shared->queue.messages, &shared->memory);
    pthread_mutex_destroy(&shared->lock);
    free(shared);
}

/* The other loop cannot be freed meanwhile, since its end takes the queue's lock to close. */
void rota__channel_post(const struct channel_end *own, struct promise *waiter)
{
    struct channel_end *end = end_of(waiter);
    bool is_first = !end->served.first;
    line_join(&end->served, waiter);
    if (end == own || !is_first)
        return;
    pthread_mutex_lock(&end->ends->lock);
    if (!list_contains(&end->ends->ready, &end->ready_node))
        list_append(&end->ends->ready, &end->ready_node);
    pthread_mutex_unlock(&end->ends->lock);
    rota__loop_wake(end->loop);
}
