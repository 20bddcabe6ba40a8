/* UDP, with one call and one callback for each datagram. */
#include "udp_work.h"

static struct traffic traffic;
static rota_udp sender;
static rota_address destination;
static int64_t total;
static int burst;

static void send_burst(void)
{
    for (int i = 0; i < burst; i++) {
        size_t size;
        const char *data = next_datagram(&traffic, &size);
        MICRO_CHECK(rota_udp_send(sender, data, size, &destination) == 0);
    }
}

static void count(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    (void)arg;
    check_datagram(&traffic, datagram->data, datagram->size);
    if (traffic.received == total)
        rota_loop_stop(udp.loop);
    else if (traffic.received == traffic.sent)
        send_burst();
}

static void echo(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    (void)arg;
    MICRO_CHECK(rota_udp_reply(udp, datagram, datagram->data, datagram->size) == 0);
}

static void exchange(struct micro *run, int burst_size, bool echoed, bool growing)
{
    traffic = (struct traffic){.size = (size_t)run->arg, .growing = growing};
    run->items = burst = burst_size;
    total = run->iterations * burst;
    rota_udp receiver;
    rota_udp_options near = {.on_datagram = echoed ? count : NULL};
    rota_udp_options far = {.on_datagram = echoed ? echo : count};
    MICRO_CHECK(rota_udp_bind(run->loop, "127.0.0.1:0", &near, NULL, &sender) == 0);
    MICRO_CHECK(rota_udp_bind(run->loop, "127.0.0.1:0", &far, NULL, &receiver) == 0);
    MICRO_CHECK(rota_udp_address(receiver, &destination) == 0);
    micro_start(run);
    send_burst();
    MICRO_CHECK(rota_loop_run(run->loop) == 0 && traffic.received == total);
    micro_stop(run);
}

static void bursts(struct micro *run)
{
    exchange(run, BURST, false, false);
}

static void uneven_bursts(struct micro *run)
{
    exchange(run, BURST, false, true);
}

static void round_trips(struct micro *run)
{
    exchange(run, 1, true, false);
}

MICRO_CASE(.workload = "udp/burst", .run = bursts, .args = {PAYLOAD_SIZES}, .every_backend = true);
MICRO_CASE(.workload = "udp/uneven-burst", .run = uneven_bursts, .args = {LARGEST_PAYLOAD},
           .every_backend = true);
MICRO_CASE(.workload = "udp/round-trip", .run = round_trips, .args = {PAYLOAD_SIZES},
           .every_backend = true);
