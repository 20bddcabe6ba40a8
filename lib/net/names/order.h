/* The order in which to try a host's addresses: RFC 6724, section 6. */
#ifndef ROTA_NET_NAMES_ORDER_H
#define ROTA_NET_NAMES_ORDER_H

#include "rota.h"

/* Puts the best first. Addresses that are equally good keep their order. */
int rota__order_addresses(rota_loop *loop, rota_address *addresses, size_t count);

#endif
