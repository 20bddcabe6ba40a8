#include "system/file/watch_table.h"

#include "base/assert.h"

enum { FIRST_BUCKET_COUNT = 16 };

static struct fifo *bucket_of(const struct watch_table *table, int key)
{
    return &table->buckets[(size_t)key & (table->bucket_count - 1)];
}

struct kernel_watch *rota__watch_find(const struct watch_table *table, int key)
{
    LIST_FOR_EACH (bucket_of(table, key), struct kernel_watch, node, watch) {
        if (watch->key == key)
            return watch;
    }
    return NULL;
}

static int make_room(rota_loop *loop, struct watch_table *table)
{
    if (table->count < table->bucket_count)
        return 0;
    struct watch_table grown = *table;
    grown.bucket_count = LARGER(2 * table->bucket_count, FIRST_BUCKET_COUNT);
    grown.buckets = rota__memory_zeroed(&loop->memory, grown.bucket_count * sizeof *grown.buckets);
    if (!grown.buckets)
        return -ENOMEM;
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct fifo_node *node; (node = fifo_take_first(&table->buckets[i])) != NULL;)
            fifo_append(bucket_of(&grown, CONTAINER_OF(node, struct kernel_watch, node)->key),
                        node);
    }
    rota__memory_free(&loop->memory, table->buckets);
    *table = grown;
    return 0;
}

/* A new one needs a subscription next. */
static int find_or_add(rota_loop *loop, struct watch_table *table, const char *path,
                       enum watch_role role, struct kernel_watch **result)
{
    int error = make_room(loop, table);
    int key = error ? error : rota__changes_add(table->notifier, path, role);
    if (key < 0)
        return key;
    if ((*result = rota__watch_find(table, key)) != NULL)
        return 0;
    struct kernel_watch *watch = *result = loop_alloc(loop, sizeof *watch);
    if (!watch) {
        rota__changes_remove(table->notifier, key, false);
        return -ENOMEM;
    }
    *watch = (struct kernel_watch){.key = key};
    fifo_append(bucket_of(table, key), &watch->node);
    table->count++;
    return 0;
}

static struct list *list_of(const struct subscription *subscription)
{
    struct kernel_watch *watch = subscription->watch;
    return subscription->role == WATCH_TARGET ? &watch->targets : &watch->steps;
}

int rota__watch_subscribe(rota_loop *loop, struct watch_table *table, const char *path,
                          enum watch_role role, void *owner, struct subscription **result)
{
    struct subscription *subscription = loop_alloc(loop, sizeof *subscription);
    if (!subscription)
        return -ENOMEM;
    *subscription = (struct subscription){.owner = owner, .role = role};
    int error = find_or_add(loop, table, path, role, &subscription->watch);
    if (error) {
        loop_free(loop, subscription);
        return error;
    }
    list_append(list_of(subscription), &subscription->node);
    *result = subscription;
    return 0;
}

void rota__watch_unsubscribe(rota_loop *loop, struct watch_table *table,
                             struct subscription *subscription)
{
    struct kernel_watch *watch = subscription->watch;
    list_remove(list_of(subscription), &subscription->node);
    loop_free(loop, subscription);
    if (watch->targets.first || watch->steps.first)
        return;
    rota__changes_remove(table->notifier, watch->key, loop_is_forked(loop));
    fifo_remove(bucket_of(table, watch->key), &watch->node);
    table->count--;
    loop_free(loop, watch);
}

void rota__watch_table_close(rota_loop *loop, struct watch_table *table)
{
    ASSERT(table->count == 0);
    rota__memory_free(&loop->memory, table->buckets);
}
