#include "thread/inbox.h"

#include "core/handle.h"
#include "core/wake.h"

static void read_notices(rota_loop *loop, struct inbox *inbox, size_t budget)
{
    for (size_t spent = 0; inbox->unread.first && spent < budget;) {
        struct notice *notice = CONTAINER_OF(lifo_pop(&inbox->unread), struct notice, node);
        spent += notice->read(loop, notice);
    }
}

static void read_inbox(rota_loop *loop, void *state)
{
    struct inbox *inbox = state;
    bool behind = inbox->unread.first != NULL;
    if (!behind)
        inbox->unread = notices_take_all(&inbox->arrived);
    read_notices(loop, inbox, INBOX_BUDGET);
    /* If it was behind, it has not looked at `arrived`, which this wake-up may have been for. */
    if ((behind || inbox->unread.first) && !loop_is_forked(loop))
        rota__loop_wake(loop);
}

static int open_inbox(rota_loop *loop, void *state)
{
    struct inbox *inbox = state;
    inbox->loop = loop;
    return 0;
}

static void cancel_inbox(rota_loop *loop, void *state)
{
    struct inbox *inbox = state;
    if (loop_is_forked(loop))
        return;
    for (unsigned attempt = 0; atomic_load(&inbox->users); attempt++)
        rota__back_off(attempt);
    do {
        read_notices(loop, inbox, SIZE_MAX);
        inbox->unread = notices_take_all(&inbox->arrived);
    } while (inbox->unread.first);
}

static struct kind inbox_kind = {
    .state_size = sizeof(struct inbox),
    .open = open_inbox,
    .cancel = cancel_inbox,
    .woken = read_inbox,
};

int rota__inbox_open(rota_loop *loop, struct inbox **inbox)
{
    void *state = NULL;
    int error = rota__part_open(loop, &inbox_kind, &state);
    *inbox = state;
    return error;
}

void rota__inbox_add(struct inbox *inbox, struct notice *notice)
{
    if (notices_push(&inbox->arrived, notice))
        rota__loop_wake(inbox->loop);
}
