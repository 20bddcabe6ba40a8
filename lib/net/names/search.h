/* A search tries the full names that a look-up's name could stand for, as glibc does. */
#ifndef ROTA_NET_NAMES_SEARCH_H
#define ROTA_NET_NAMES_SEARCH_H

#include "net/names/query.h"

/* Sets lookup->search until the search ends, and then defers the look-up. With `separately`, it is
 * also deferred after the first family's answer. After an error the search may have to be ended. */
int rota__search_start(struct queries *queries, struct lookup *lookup, int family, bool separately,
                       unsigned first_server);
/* Ends it early, without deferring the look-up. */
void rota__search_end(struct search *search);

#endif
