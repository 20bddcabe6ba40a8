/* A loop's hash table of the kernel's watches. Each watch lists the subscriptions that share it,
 * and goes with the last of them. */
#ifndef ROTA_SYSTEM_FILE_WATCH_TABLE_H
#define ROTA_SYSTEM_FILE_WATCH_TABLE_H

#include "base/list.h"
#include "core/loop.h"
#include "os/notify.h"

struct watch_table {
    int notifier;
    struct fifo *buckets;
    size_t bucket_count; /* a power of two, or 0 */
    size_t count;
};

struct kernel_watch {
    struct fifo_node node; /* in its bucket */
    struct list targets;   /* subscriptions to every change */
    struct list steps;     /* those of paths that only pass through this file */
    int key;
};

struct subscription {
    struct list_node node;      /* in one of its watch's lists */
    struct lifo_node path_node; /* for its owner */
    struct kernel_watch *watch;
    void *owner;
    enum watch_role role;
};

/* Subscribes to whatever the path names now. */
int rota__watch_subscribe(rota_loop *loop, struct watch_table *table, const char *path,
                          enum watch_role role, void *owner, struct subscription **result);
void rota__watch_unsubscribe(rota_loop *loop, struct watch_table *table,
                             struct subscription *subscription);
/* NULL if it has gone. */
struct kernel_watch *rota__watch_find(const struct watch_table *table, int key);
void rota__watch_table_close(rota_loop *loop, struct watch_table *table);

#endif
