/* Spares large reads a copy. The backend is offered one inbox of the loop's, and a value that wants
 * all that is in it takes it away until it is freed. Meanwhile the backend uses its own, and values
 * are copies; so however many of them the program holds, they pin one inbox at most. */
#include "io/await/bytes.h"

#include "async/promised.h"
#include "backends/attempt.h"
#include "core/handle.h"

/* A smaller copy costs next to nothing. */
enum { WORTH_TAKING = 4096 };

struct loan {
    bool has_inbox; /* with the backend or with a value */
};

static void withdraw_inbox(rota_loop *loop, void *state)
{
    if (!loop->backend->offered_inbox)
        return;
    loop_free(loop, loop->backend->offered_inbox);
    loop->backend->offered_inbox = NULL;
    ((struct loan *)state)->has_inbox = false;
}

static struct kind loan_kind = {
    .state_size = sizeof(struct loan),
    .cancel = withdraw_inbox,
    .trim = withdraw_inbox,
};

static void offer(rota_loop *loop, struct inbox *inbox)
{
    loop->backend->offered_inbox = inbox;
    loop->memory.surplus = true;
}

static void offer_unless_taken(rota_loop *loop)
{
    void *state = NULL;
    if (loop_check(loop) != 0 || rota__part_open(loop, &loan_kind, &state) != 0)
        return;
    struct loan *loan = state;
    struct inbox *inbox = loan->has_inbox ? NULL : loop_alloc(loop, sizeof *inbox + sizeof "");
    if (inbox) {
        loan->has_inbox = true;
        offer(loop, inbox);
    }
}

static void give_back(rota_value *value)
{
    rota_loop *loop = value->owner;
    struct inbox *inbox = CONTAINER_OF(value->data, struct inbox, bytes);
    if (loop->freeing)
        loop_free(loop, inbox);
    else
        offer(loop, inbox);
}

rota_value rota__value_take_bytes(rota_loop *loop, const char *data, size_t size)
{
    if (size < WORTH_TAKING || loop->freeing)
        return rota__value_copy(loop, data, size);
    struct inbox *inbox = loop->backend->offered_inbox;
    if (!inbox || data != inbox->bytes) {
        offer_unless_taken(loop);
        return rota__value_copy(loop, data, size);
    }
    loop->backend->offered_inbox = NULL;
    char *bytes = (char *)inbox + offsetof(struct inbox, bytes);
    bytes[size] = '\0';
    return (rota_value){(int64_t)size, {{bytes, size}}, give_back, loop};
}
