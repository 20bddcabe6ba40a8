/* kv's store: a hash table from byte strings to byte strings. */
#ifndef EXAMPLES_KV_TABLE_H
#define EXAMPLES_KV_TABLE_H

#include <stdbool.h>
#include <stddef.h>

struct text {
    const char *bytes;
    size_t size;
};

struct entry {
    struct entry *next;
    size_t key_size;
    size_t value_size;
    char bytes[]; /* the key, then the value */
};

struct entry **table_find(struct text key);
bool table_set(struct text key, struct text value);
bool table_delete(struct text key);

#endif
