/* Making connections of every kind. */
#include "ends.h"

#include <unistd.h>

struct end ends[2 * MOST_LINKS];
size_t end_count;

enum transport { PAIR, PATH, PIPE, TCP };
enum security { PLAIN, TLS, STARTTLS };

static void plan_end(size_t index, enum transport transport, enum security security)
{
    struct end *end = &ends[index];
    rota_filter *filter = index % 2 ? run.filters.server : run.filters.client;
    *end = (struct end){.peer = &ends[index ^ 1], .start = index};
    end->over_tcp = transport == TCP;
    end->over_pipe = transport == PIPE;
    end->receives_fds = security == PLAIN && transport <= PATH && one_in(4);
    end->never_awaits = one_in(3);
    end->runs_async = !run.starved && one_in(8);
    end->stops_and_goes = one_in(6);
    if (security == TLS)
        end->filter = filter;
    if (security == STARTTLS) {
        end->later_filter = filter;
        end->plain_size = choose_size(one_in(8) ? LARGEST_WRITE : 400) - 1;
    }
}

static struct end *make_link(enum transport transport, enum security security)
{
    struct end *first = &ends[end_count];
    plan_end(end_count++, transport, security);
    plan_end(end_count++, transport, security);
    if (transport == TCP || transport == PATH) {
        listen_and_connect(first);
        return first;
    }
    int fds[2];
    EXPECT((transport == PIPE ? pipe(fds) : socketpair(AF_UNIX, SOCK_STREAM, 0, fds)) == 0);
    first->shut = first->peer->ended = transport == PIPE;
    /* A socket that blocks is never spliced. */
    if (transport == PAIR && !one_in(4))
        flip_blocking(fds[0]);
    adopt(first, fds[0]);
    adopt(first->peer, fds[1]);
    return first;
}

struct end *open_link(void)
{
    /* TCP is rare, since each clean close takes a port out of use for a minute. */
    enum transport transport = one_in(10) ? TCP : one_in(6) ? PIPE : one_in(2) ? PATH : PAIR;
    bool filtered = run.filters.client && transport != PIPE && one_in(4);
    return make_link(transport, !filtered ? PLAIN : one_in(3) ? TLS : STARTTLS);
}

struct end *open_plain_link(void)
{
    return make_link(PAIR, PLAIN);
}
