/* Intrusive lists: the links are members of the objects that they join, so adding never fails.
 *
 *   list   doubly linked; any node can leave at once
 *   ring   the same with a head of one pointer, for heads that exist in great numbers
 *   fifo   singly linked; nodes join at the back and leave from the front
 *   lifo   singly linked; nodes join and leave at the front
 *
 * For all of them, all zero is empty, and no node points back to the head, which may therefore be
 * copied. A node is in one list at most.
 */
#ifndef ROTA_BASE_LIST_H
#define ROTA_BASE_LIST_H

#include "base/assert.h"
#include "base/compiler.h"

#include <stdbool.h>

struct list_node {
    struct list_node *next;
    struct list_node *previous;
};

struct list {
    struct list_node *first;
    struct list_node *last;
};

struct fifo_node {
    struct fifo_node *next;
};

struct fifo {
    struct fifo_node *first;
    struct fifo_node *last; /* meaningless while the fifo is empty */
};

struct lifo_node {
    struct lifo_node *next;
};

struct lifo {
    struct lifo_node *first;
};

struct ring_node {
    struct ring_node *next; /* the last node's is the first */
    struct ring_node *previous;
};

struct ring {
    struct ring_node *first;
};

static inline void *object_of_node(void *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* The object that has `node`, of any kind, as its `member`; NULL for NULL. */
#define LIST_OBJECT(node, type, member) ((type *)object_of_node(node, offsetof(type, member)))

/* Declares `object` and visits a list, a fifo or a lifo in order. The body must not remove `object`
 * and then go on. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LIST_FOR_EACH(list, type, member, object)                         \
    for (type *object = LIST_OBJECT((list)->first, type, member); object; \
         object = LIST_OBJECT(object->member.next, type, member))
/* NOLINTEND(bugprone-macro-parentheses) */

/* For a node that is in this list or in none. One that has never been in a list must be zero. */
static inline bool list_contains(const struct list *list, const struct list_node *node)
{
    return node->previous || list->first == node;
}

/* Puts `node` in front of `successor`, or last if that is NULL. */
static inline void list_insert(struct list *list, struct list_node *node,
                               struct list_node *successor)
{
    struct list_node **backward = successor ? &successor->previous : &list->last;
    *node = (struct list_node){successor, *backward};
    *(node->previous ? &node->previous->next : &list->first) = node;
    *backward = node;
}

static inline void list_append(struct list *list, struct list_node *node)
{
    list_insert(list, node, NULL);
}

static inline void list_remove(struct list *list, struct list_node *node)
{
    ASSERT(list_contains(list, node));
    *(node->previous ? &node->previous->next : &list->first) = node->next;
    *(node->next ? &node->next->previous : &list->last) = node->previous;
    *node = (struct list_node){0};
}

/* NULL when empty. */
static inline struct list_node *list_take_first(struct list *list)
{
    struct list_node *node = list->first;
    if (node)
        list_remove(list, node);
    return node;
}

static inline void fifo_append(struct fifo *fifo, struct fifo_node *node)
{
    node->next = NULL;
    *(fifo->first ? &fifo->last->next : &fifo->first) = node;
    fifo->last = node;
}

/* NULL when empty. */
static inline struct fifo_node *fifo_take_first(struct fifo *fifo)
{
    struct fifo_node *node = fifo->first;
    if (node)
        fifo->first = node->next;
    return node;
}

/* Empties the fifo, and returns what it held. */
static inline struct fifo fifo_take_all(struct fifo *fifo)
{
    struct fifo all = *fifo;
    fifo->first = NULL;
    return all;
}

/* This walks to the node, so it is for short fifos. */
static inline void fifo_remove(struct fifo *fifo, struct fifo_node *node)
{
    struct fifo_node *previous = NULL;
    for (struct fifo_node *other = fifo->first; other != node; other = other->next)
        previous = other;
    *(previous ? &previous->next : &fifo->first) = node->next;
    if (fifo->last == node)
        fifo->last = previous;
}

static inline void lifo_push(struct lifo *lifo, struct lifo_node *node)
{
    node->next = lifo->first;
    lifo->first = node;
}

/* NULL when empty. */
static inline struct lifo_node *lifo_pop(struct lifo *lifo)
{
    struct lifo_node *node = lifo->first;
    if (node)
        lifo->first = node->next;
    return node;
}

/* This walks to the node, so it is for short lifos. */
static inline void lifo_remove(struct lifo *lifo, struct lifo_node *node)
{
    struct lifo_node **link = &lifo->first;
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
}

/* For a node that is in a ring: whether it is the only one there. */
static inline bool ring_node_is_alone(const struct ring_node *node)
{
    return node->next == node;
}

/* Gives an empty ring its first node. */
static inline void ring_start(struct ring *ring, struct ring_node *node)
{
    ASSERT(!ring->first);
    ring->first = node->next = node->previous = node;
}

static inline void ring_append(struct ring *ring, struct ring_node *node)
{
    struct ring_node *first = ring->first;
    if (!first) {
        ring_start(ring, node);
        return;
    }
    *node = (struct ring_node){first, first->previous};
    node->previous->next = node;
    first->previous = node;
}

static inline void ring_remove(struct ring *ring, struct ring_node *node)
{
    ASSERT(ring->first && node->next->previous == node && node->previous->next == node);
    if (ring_node_is_alone(node)) {
        ring->first = NULL;
        return;
    }
    if (ring->first == node)
        ring->first = node->next;
    node->previous->next = node->next;
    node->next->previous = node->previous;
}

/* NULL when empty. */
static inline struct ring_node *ring_take_first(struct ring *ring)
{
    struct ring_node *node = ring->first;
    if (node)
        ring_remove(ring, node);
    return node;
}

#endif
