/* The resolver of a build without c-ares, which refuses every name. */
#include "net/names/names.h"

int rota__resolver_ask(rota_loop *loop, struct names *names, struct lookup *lookup, int family,
                       bool separately)
{
    (void)loop, (void)names, (void)lookup, (void)family, (void)separately;
    return -ENOTSUP;
}

int rota__resolver_reset(rota_loop *loop, struct names *names)
{
    (void)loop, (void)names;
    return -ENOTSUP;
}

void rota__resolver_forget(rota_loop *loop, struct lookup *lookup)
{
    (void)loop, (void)lookup;
}

void rota__resolver_flush(rota_loop *loop, void *names)
{
    (void)loop, (void)names;
}

void rota__resolver_trim(rota_loop *loop, void *names)
{
    (void)loop, (void)names;
}

void rota__resolver_close(rota_loop *loop, void *names)
{
    (void)loop, (void)names;
}
