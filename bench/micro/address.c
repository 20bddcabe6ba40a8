/* Addresses to and from text. The argument is the version of IP. */
#include "micro.h"

static const char *sample(const struct micro *run)
{
    return run->arg == 4 ? "192.0.2.133:8080" : "[2001:db8::8a2e:370:7334]:8080";
}

static void parse(struct micro *run)
{
    rota_address address;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_address_parse(sample(run), &address) == 0);
    micro_stop(run);
}

static void format(struct micro *run)
{
    rota_address address;
    MICRO_CHECK(rota_address_parse(sample(run), &address) == 0);
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++)
        MICRO_CHECK(rota_address_format(&address).text[0] && rota_address_port(&address) == 8080);
    micro_stop(run);
}

MICRO_CASE(.workload = "address/parse", .run = parse, .args = {4, 6});
MICRO_CASE(.workload = "address/format", .run = format, .args = {4, 6});
