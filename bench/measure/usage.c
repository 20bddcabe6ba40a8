/* Adds up what the client and the measured program use. Asking the host takes a while, so the
 * time that counts starts after one question and ends before the next. */
#include "bench/measure/host.h"

#include "bench/common/clock.h"
#include "bench/os/os.h"

#include <unistd.h>

struct usage usage_now(const struct host *host)
{
    struct times server = host->times();
    struct usage usage = {.server = server.cpu,
                          .waited = server.waited + process_waited_ns(getpid())};
    usage.client = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    usage.helpers = usage.client - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    usage.wall = now_ns();
    return usage;
}

void usage_add_since(struct usage *total, const struct usage *start, const struct host *host)
{
    total->wall += now_ns() - start->wall;
    struct usage now = usage_now(host);
    total->server += now.server > start->server ? now.server - start->server : 0;
    total->client += now.client - start->client;
    total->helpers += now.helpers - start->helpers;
    total->waited += now.waited - start->waited;
}
