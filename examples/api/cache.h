/* A cache in Redis. While Redis is away or slow, it holds nothing. */
#ifndef EXAMPLES_API_CACHE_H
#define EXAMPLES_API_CACHE_H

#include <rota.h>

/* `address` is HOST:PORT, and must outlive the loop. */
void cache_open(rota_loop *loop, const char *address);
void cache_close(void);

/* Awaits the text under `key`. Gives -ENOENT if there is none, or -ECANCELED. */
rota_value cache_get(const char *key);
void cache_set(const char *key, const char *text);

#endif
