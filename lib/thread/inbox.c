#include "thread/inbox.h"

#include "core/handle.h"
#include "core/wake.h"

static void read_notices(rota_loop *loop, struct inbox *inbox, size_t budget)
{
    for (size_t spent = 0; inbox->unread && spent < budget;) {
        struct notice *notice = inbox->unread;
        inbox->unread = notice->next;
        spent += notice->read(loop, notice);
    }
}

static void read_inbox(rota_loop *loop, void *state)
{
    struct inbox *inbox = state;
    bool behind = inbox->unread != NULL;
    if (!behind)
        inbox->unread = pile_take(&inbox->pile);
    read_notices(loop, inbox, INBOX_BUDGET);
    /* While it was behind, this wake-up may have been meant for the pile. */
    if ((behind || inbox->unread) && !loop_is_forked(loop))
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
    for (unsigned attempt = 0; atomic_load(&inbox->visitors); attempt++)
        rota__back_off(attempt);
    do
        read_notices(loop, inbox, SIZE_MAX);
    while ((inbox->unread = pile_take(&inbox->pile)) != NULL);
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

void rota__inbox_leave(struct inbox *inbox, struct notice *notice)
{
    if (pile_push(&inbox->pile, notice))
        rota__loop_wake(inbox->loop);
}
