/* Spares large reads a copy. The backend is offered one buffer of the loop's, and a value that
 * wants all that is in it takes it away until it is freed. Meanwhile the backend uses its own, and
 * values are copies; so however many of them the program holds, they pin one buffer at most.
 *
 * Against always copying, this saves examples/echo-await 4% of its CPU time with messages of 64
 * KiB, and 12% with those of 1 MiB. */
#include "async/received_bytes.h"

#include "async/value.h"
#include "backends/attempt.h"
#include "core/handle.h"

/* A smaller copy costs next to nothing. */
enum { WORTH_TAKING = 4096 };

struct buffer_offer {
    bool has_buffer; /* with the backend or with a value */
};

static void withdraw_buffer(rota_loop *loop, void *state)
{
    if (!loop->backend->offered_buffer)
        return;
    loop_free(loop, loop->backend->offered_buffer);
    loop->backend->offered_buffer = NULL;
    ((struct buffer_offer *)state)->has_buffer = false;
}

static struct kind offer_kind = {
    .state_size = sizeof(struct buffer_offer),
    .cancel = withdraw_buffer,
    .trim = withdraw_buffer,
};

static void offer(rota_loop *loop, struct receive_buffer *buffer)
{
    loop->backend->offered_buffer = buffer;
    loop->memory.surplus = true;
}

static void offer_unless_taken(rota_loop *loop)
{
    void *state = NULL;
    if (loop_check(loop) != 0 || rota__part_open(loop, &offer_kind, &state) != 0)
        return;
    struct buffer_offer *offered = state;
    struct receive_buffer *buffer =
        offered->has_buffer ? NULL : loop_alloc(loop, sizeof *buffer + sizeof "");
    if (buffer) {
        offered->has_buffer = true;
        offer(loop, buffer);
    }
}

static void give_buffer_back(rota_value *value)
{
    rota_loop *loop = value->owner;
    struct receive_buffer *buffer = CONTAINER_OF(value->data, struct receive_buffer, bytes);
    if (loop->freeing)
        loop_free(loop, buffer);
    else
        offer(loop, buffer);
}

rota_value rota__value_take_bytes(rota_loop *loop, const char *data, size_t size)
{
    if (size < WORTH_TAKING || loop->freeing)
        return rota__value_copy(loop, data, size);
    struct receive_buffer *buffer = loop->backend->offered_buffer;
    if (!buffer || data != buffer->bytes) {
        offer_unless_taken(loop);
        return rota__value_copy(loop, data, size);
    }
    loop->backend->offered_buffer = NULL;
    char *bytes = (char *)buffer + offsetof(struct receive_buffer, bytes);
    bytes[size] = '\0';
    return (rota_value){(int64_t)size, {{bytes, size}}, give_buffer_back, loop};
}

static void free_enclosing_block(rota_value *value)
{
    void *block;
    memcpy(&block, (char *)value->data - sizeof block, sizeof block);
    loop_free(value->owner, block);
}

rota_value rota__value_take_block(rota_loop *loop, void *block, char *data, size_t size)
{
    memcpy(data - sizeof block, &block, sizeof block);
    data[size] = '\0';
    return (rota_value){(int64_t)size, {{data, size}}, free_enclosing_block, loop};
}

bool rota__value_is_received(const rota_value *value)
{
    return value->destroy == give_buffer_back || value->destroy == free_enclosing_block;
}
