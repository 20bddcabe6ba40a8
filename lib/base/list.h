/* Intrusive lists: the links are members of the objects that they join, so adding never fails.
 *
 * A `list` is doubly linked, and any node can leave it at once. A `fifo` is singly linked, for
 * objects that leave from the front. For both, all zero is empty, and no node points back to the
 * head, which may therefore be copied. A node is in one list at most.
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

static inline void *object_of_node(void *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* The object that has `node`, of either kind, as its `member`; NULL for NULL. */
#define LIST_OBJECT(node, type, member) ((type *)object_of_node(node, offsetof(type, member)))

/* Declares `object` and visits a list or a fifo in order. The body must not remove `object` and
 * then go on. */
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

#endif
