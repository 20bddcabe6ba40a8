/* Describing the program's callbacks and objects to people. */
#ifndef ROTA_CORE_CULPRIT_H
#define ROTA_CORE_CULPRIT_H

#include "core/callback.h"

struct function_name {
    char text[128];
};

/* Its symbol, or else its file and offset, as addr2line takes them. */
struct function_name rota__function_name(any_fn *function);
/* `detail` may be empty. */
void rota__culprit_fill(rota_culprit *culprit, const char *kind, any_fn *function,
                        const char *detail);

/* A listing of what keeps a loop alive, in the making. */
struct listing {
    rota_culprit *list;
    size_t capacity;
    size_t count;
};

/* Adds one, with a detail as printf would make it. */
__attribute__((format(printf, 4, 5))) void rota__listing_add(struct listing *listing,
                                                             const char *kind, any_fn *function,
                                                             const char *format, ...);
/* Adds each call in the queue that has not been cancelled. */
void rota__listing_add_queue(struct listing *listing, const char *kind, const struct queue *queue);

#endif
