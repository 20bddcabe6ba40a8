/* Host names for listeners on 127.0.0.1, from a mock name server in the loop under test. */
#include "ends.h"
#include "tests/support/name_server.h"

#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

static const struct host hosts[] = {
    {"prompt.test", {"127.0.0.1"}},
    {"late.test", {"127.0.0.1", .delay_ms = 3}},
    {"late-ipv6.test", {"127.0.0.1"}, {.delay_ms = 70}},
    {"second-address.test", {"127.0.0.2 127.0.0.1"}},
    {"failing.test", {.code = SERVER_FAILURE}},
    {0},
};
enum { SECOND_ADDRESS = 3, FAILING = 4 };

static bool serving;
/* Bound and not listening, so that they refuse connections and nobody else has their ports. */
static int refusers[MOST_LINKS];
static size_t refuser_count;

void start_name_server(void)
{
    if (!one_in(3) || name_server_start(run.loop, hosts) != 0)
        return;
    /* The resolver's timeouts take real time, and only a rough run loses a question. */
    rota_lookup_options options = {name_server.address.text, .timeout = rota_ms(rough ? 5 : 2000),
                                   .attempts = rough ? 1 : 3, .no_hosts_file = true};
    int result = rota_lookup_configure(run.loop, &options);
    EXPECT(result == 0 || result == -ENOTSUP);
    serving = result == 0;
}

static bool refuse_at_second_address(int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    int fd = refusers[refuser_count++] = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(fd >= 0);
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

rota_address_text name_address(const rota_address *address)
{
    rota_address_text result = rota_address_format(address);
    if (!serving || address->storage.ss_family != AF_INET)
        return result;
    int port = rota_address_port(address);
    size_t host = choose(FAILING + rough);
    if (host != SECOND_ADDRESS || refuse_at_second_address(port))
        snprintf(result.text, sizeof result.text, "%s:%d", hosts[host].name, port);
    return result;
}

void forget_names(void)
{
    while (refuser_count)
        close(refusers[--refuser_count]);
    serving = false;
}
