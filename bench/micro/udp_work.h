/* The UDP workloads, which rota and its rivals share. One loop holds both ends, on loopback, so a
 * figure covers sending a datagram and receiving it. */
#ifndef BENCH_MICRO_UDP_WORK_H
#define BENCH_MICRO_UDP_WORK_H

#include "micro.h"

#include <string.h>

enum { BURST = 64, LARGEST_PAYLOAD = 1200 };
#define PAYLOAD_SIZES 64, LARGEST_PAYLOAD

/* Datagrams carry their number, so that a loss, a swap or a wrong size ends the run. */
struct traffic {
    int64_t sent;
    int64_t received;
    size_t size;
    bool growing; /* each in a burst is longer than the last, which defeats segmentation offload */
    char payloads[BURST][LARGEST_PAYLOAD];
};

static inline size_t size_of_datagram(const struct traffic *traffic, int64_t number)
{
    return traffic->size - (traffic->growing ? BURST - 1 - (size_t)number % BURST : 0);
}

static inline char *next_datagram(struct traffic *traffic, size_t *size)
{
    char *payload = traffic->payloads[traffic->sent % BURST];
    memcpy(payload, &traffic->sent, sizeof traffic->sent);
    *size = size_of_datagram(traffic, traffic->sent++);
    return payload;
}

static inline void check_datagram(struct traffic *traffic, const char *data, size_t size)
{
    MICRO_CHECK(size == size_of_datagram(traffic, traffic->received));
    MICRO_CHECK(memcmp(data, &traffic->received, sizeof traffic->received) == 0);
    traffic->received++;
}

#endif
