#include "kv-table.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static struct entry *first_bucket;
static struct entry **buckets = &first_bucket;
static size_t bucket_count = 1;
static size_t entry_count;

/* The link that points to the key's entry, or else the one at the end of its bucket. */
struct entry **table_find(struct text key)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a: fine for clients that are not hostile */
    for (size_t i = 0; i < key.size; i++)
        hash = (hash ^ (unsigned char)key.bytes[i]) * 0x100000001b3;
    struct entry **link = &buckets[(hash ^ hash >> 32) & (bucket_count - 1)];
    while (*link &&
           ((*link)->key_size != key.size || memcmp((*link)->bytes, key.bytes, key.size) != 0))
        link = &(*link)->next;
    return link;
}

static void table_grow(void)
{
    struct entry **old = buckets;
    struct entry **larger = calloc(2 * bucket_count, sizeof(void *));
    if (!larger)
        return;
    buckets = larger;
    bucket_count *= 2;
    for (size_t i = 0; i < bucket_count / 2; i++) {
        for (struct entry *entry; (entry = old[i]) != NULL;) {
            old[i] = entry->next;
            entry->next = NULL;
            *table_find((struct text){entry->bytes, entry->key_size}) = entry;
        }
    }
    if (old != &first_bucket)
        free(old);
}

bool table_set(struct text key, struct text value)
{
    if (entry_count > bucket_count)
        table_grow();
    struct entry **link = table_find(key);
    struct entry *next = *link ? (*link)->next : NULL;
    bool is_new = !*link;
    struct entry *entry = realloc(*link, sizeof *entry + key.size + value.size);
    if (!entry)
        return false;
    *entry = (struct entry){next, key.size, value.size};
    memcpy(entry->bytes, key.bytes, key.size);
    memcpy(entry->bytes + key.size, value.bytes, value.size);
    *link = entry;
    entry_count += is_new;
    return true;
}

bool table_delete(struct text key)
{
    struct entry **link = table_find(key);
    struct entry *entry = *link;
    if (!entry)
        return false;
    *link = entry->next;
    free(entry);
    entry_count--;
    return true;
}
