/* Adding TLS to a connection that has carried so many plain bytes each way. An end does that from
 * whichever callback it happens to be in, once it has consumed them all. */
#include "ends.h"

#include <string.h>

size_t plain_input_left(const struct end *end)
{
    return end->later_filter ? end->peer->plain_size - end->consumed : SIZE_MAX;
}

/* As someone in the middle would, in the hope that the text passes for encrypted. */
static void inject(struct end *end)
{
    static const char text[] = "not encrypted\n";
    end->injected = true;
    rota_stream_write(end->now.stream, text, strlen(text));
    end->now.may_drain = true;
}

void try_starttls(struct end *end)
{
    /* A read that is under way may have taken some of the peer's handshake. */
    bool may_have_taken = end->reading && (end->peer->filter || end->peer->injected);
    if (plain_input_left(end) > 0 || may_have_taken || !is_live(end))
        return;
    if (end->written < end->plain_size)
        write_bytes(end, end->plain_size - end->written);
    if (end->written < end->plain_size)
        return;
    if (rough && !end->injected && one_in(4))
        inject(end);
    end->filter = end->later_filter;
    if (change_options(end) != 0) {
        end->filter = NULL;
        return;
    }
    end->later_filter = NULL;
    end->now.opened = false;
    end->now.backlog = 0;
}
