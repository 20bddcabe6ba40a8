/* The resolver of a build without c-ares, which refuses every name. */
#include "net/names/names.h"

int rota__resolver_ask(rota_loop *loop, struct lookup *lookup, int family, bool separately)
{
    (void)loop, (void)lookup, (void)family, (void)separately;
    return -ENOTSUP;
}

void rota__resolver_forget(rota_loop *loop, struct lookup *lookup)
{
    (void)loop, (void)lookup;
}

int rota__resolver_configure(rota_loop *loop, const struct name_settings *settings)
{
    (void)loop, (void)settings;
    return -ENOTSUP;
}
