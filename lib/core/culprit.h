/* Describing the program's callbacks and objects to people. */
#ifndef ROTA_CORE_CULPRIT_H
#define ROTA_CORE_CULPRIT_H

#include "core/callback.h"

struct function_name {
    char text[128];
};

/* The function's symbol, or else its file and offset, as addr2line takes them. */
struct function_name rota__function_name(any_fn *function);
/* `detail` may be empty. */
void rota__culprit_fill(rota_culprit *culprit, const char *kind, any_fn *function,
                        const char *detail);

/* The result of rota_loop_list_alive(), while it is being filled. */
struct listing {
    rota_culprit *entries;
    size_t capacity;
    size_t count; /* including the entries that did not fit */
};

/* Adds an entry, whose detail is formatted as by printf. */
__attribute__((format(printf, 4, 5))) void rota__listing_add(struct listing *listing,
                                                             const char *kind, any_fn *function,
                                                             const char *format, ...);
/* Adds each call in the queue that has not been cancelled. */
void rota__listing_add_queue(struct listing *listing, const char *kind, const struct queue *queue);

#endif
