/* How other threads get a loop to do something: they leave a notice in its inbox. The sender
 * embeds the notice in an object of its own, so leaving one never fails. */
#ifndef ROTA_THREAD_INBOX_H
#define ROTA_THREAD_INBOX_H

#include "core/loop.h"
#include "thread/thread.h"

/* A turn reads no further notice once this many callbacks have run. */
enum { INBOX_BUDGET = 1024 };

struct notice {
    struct lifo_node node;
    /* Runs in the poll phase, or while the loop is being freed. Returns how many callbacks ran. */
    size_t (*read)(rota_loop *loop, struct notice *notice);
};

/* A lock-free stack of notices. Any thread may push, and any may take them all. */
typedef struct lifo_node *_Atomic notice_stack;

struct inbox {
    rota_loop *loop;
    struct lifo unread; /* taken from `arrived`, oldest first */
    char padding[CACHE_LINE];
    notice_stack arrived;
    atomic_uint users; /* other threads that are using the inbox; freeing the loop waits for them */
};

/* A module that opens the inbox from its own `open` is cancelled before it. By the end of that
 * `cancel`, every thread that may still leave a notice must be counted in `users`. */
int rota__inbox_open(rota_loop *loop, struct inbox **inbox);
/* Safe from any thread. The notice is the loop's until it is read. */
void rota__inbox_add(struct inbox *inbox, struct notice *notice);

/* Returns whether the stack was empty. */
static inline bool notices_push(notice_stack *stack, struct notice *notice)
{
    struct lifo_node *top = atomic_load_explicit(stack, memory_order_relaxed);
    do
        notice->node.next = top;
    while (!atomic_compare_exchange_weak(stack, &top, &notice->node));
    return top == NULL;
}

/* Returns them oldest first. */
static inline struct lifo notices_take_all(notice_stack *stack)
{
    struct lifo newest_first = {atomic_exchange(stack, NULL)};
    struct lifo oldest_first = {0};
    while (newest_first.first)
        lifo_push(&oldest_first, lifo_pop(&newest_first));
    return oldest_first;
}

#endif
