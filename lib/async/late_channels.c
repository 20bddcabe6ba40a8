/* Other loops wait for the end of a shared channel, and its producer may be a function that is only
 * resumed at the very end of freeing its loop. So the loop's shared channels are remembered past
 * their handles, for as long as its promises last. */
#include "async/channel.h"

struct late_channel {
    struct lifo_node node;
    uint64_t id;
    rota_shared_channel *shared;
};

static void release_all(rota_loop *loop)
{
    for (struct lifo *list = &promises_of(loop)->late_channels; list->first;) {
        struct late_channel *late = CONTAINER_OF(lifo_pop(list), struct late_channel, node);
        rota_shared_channel_release(late->shared);
        loop_free(loop, late);
    }
}

void rota__channel_remember(const struct channel_end *end)
{
    struct late_channel *late = loop_alloc(end->loop, sizeof *late);
    if (!late)
        return;
    late->id = handle_id(&end->handle);
    late->shared = rota_shared_channel_retain(end->shared);
    lifo_push(&promises_of(end->loop)->late_channels, &late->node);
    promises_of(end->loop)->release_late_channels = release_all;
}

rota_shared_channel *rota__channel_recall(const rota_loop *loop, uint64_t id)
{
    LIST_FOR_EACH (&promises_of(loop)->late_channels, struct late_channel, node, late) {
        if (late->id == id)
            return late->shared;
    }
    return NULL;
}
