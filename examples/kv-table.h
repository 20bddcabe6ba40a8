/* kv's store: a hash table from byte strings to byte strings, of bounded size. */
#ifndef EXAMPLES_KV_TABLE_H
#define EXAMPLES_KV_TABLE_H

#include <stdbool.h>
#include <stddef.h>

struct text {
    const char *bytes;
    size_t size;
};

struct entry;

/* Comes first. False if the system gives no random bytes. */
bool table_open(void);
/* NULL if there is no such key. The entry lasts until the next change, unless it is held. */
struct entry *table_get(struct text key);
/* False if the store is full, and then nothing has changed. */
bool table_set(struct text key, struct text value);
/* Returns whether the key was there. */
bool table_delete(struct text key);

struct text entry_value(const struct entry *entry);
/* A held entry outlasts its key, and takes room in the store until it is released. */
void entry_hold(struct entry *entry);
void entry_release(struct entry *entry);

#endif
