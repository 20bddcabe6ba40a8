#include "kv-table.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STORED_BYTES = 256 << 20, HASH_PRIME = 0x7fffffff };

struct entry {
    struct entry *next;
    size_t key_size;
    size_t value_size;
    uint32_t hash;
    uint32_t references; /* the table's, and one for each hold */
    char bytes[];        /* the key, then the value */
};

static struct entry *first_bucket;
static struct entry **buckets = &first_bucket;
static size_t bucket_count = 1;
static size_t entry_count;
static size_t stored_bytes;
static uint32_t hash_secret;

bool table_open(void)
{
    FILE *random = fopen("/dev/urandom", "rb");
    if (!random)
        return false;
    bool read = fread(&hash_secret, sizeof hash_secret, 1, random) == 1;
    fclose(random);
    hash_secret = 2 + hash_secret % (HASH_PRIME - 2);
    return read;
}

/* The key as a polynomial, at a secret point. With a fixed hash, a client could choose keys that
 * all fall into one bucket. */
static uint32_t hash_of(struct text key)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < key.size; i++)
        hash = (hash + (unsigned char)key.bytes[i]) * hash_secret % HASH_PRIME;
    return (uint32_t)hash;
}

/* The link that points to the key's entry, or else the one at the end of its bucket. */
static struct entry **find_link(struct text key, uint32_t hash)
{
    struct entry **link = &buckets[hash & (bucket_count - 1)];
    while (*link && ((*link)->hash != hash || (*link)->key_size != key.size ||
                     memcmp((*link)->bytes, key.bytes, key.size) != 0))
        link = &(*link)->next;
    return link;
}

static void grow(void)
{
    struct entry **larger = calloc(2 * bucket_count, sizeof(void *));
    if (!larger)
        return;
    for (size_t i = 0; i < bucket_count; i++) {
        for (struct entry *entry; (entry = buckets[i]) != NULL;) {
            struct entry **bucket = &larger[entry->hash & (2 * bucket_count - 1)];
            buckets[i] = entry->next;
            entry->next = *bucket;
            *bucket = entry;
        }
    }
    if (buckets != &first_bucket)
        free(buckets);
    buckets = larger;
    bucket_count *= 2;
}

static size_t size_of(const struct entry *entry)
{
    return sizeof *entry + entry->key_size + entry->value_size;
}

struct text entry_value(const struct entry *entry)
{
    return (struct text){entry->bytes + entry->key_size, entry->value_size};
}

void entry_hold(struct entry *entry)
{
    entry->references++;
}

void entry_release(struct entry *entry)
{
    if (--entry->references > 0)
        return;
    stored_bytes -= size_of(entry);
    free(entry);
}

struct entry *table_get(struct text key)
{
    return *find_link(key, hash_of(key));
}

bool table_set(struct text key, struct text value)
{
    if (entry_count > bucket_count)
        grow();
    uint32_t hash = hash_of(key);
    struct entry **link = find_link(key, hash);
    struct entry *old = *link;
    size_t size = sizeof *old + key.size + value.size;
    size_t freed = old && old->references == 1 ? size_of(old) : 0;
    struct entry *entry = stored_bytes - freed + size <= MAX_STORED_BYTES ? malloc(size) : NULL;
    if (!entry)
        return false;
    *entry = (struct entry){old ? old->next : NULL, key.size, value.size, hash, .references = 1};
    memcpy(entry->bytes, key.bytes, key.size);
    memcpy(entry->bytes + key.size, value.bytes, value.size);
    *link = entry;
    stored_bytes += size;
    if (old)
        entry_release(old);
    else
        entry_count++;
    return true;
}

bool table_delete(struct text key)
{
    struct entry **link = find_link(key, hash_of(key));
    struct entry *entry = *link;
    if (!entry)
        return false;
    *link = entry->next;
    entry_release(entry);
    entry_count--;
    return true;
}
