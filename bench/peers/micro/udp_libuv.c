/* The UDP workloads on libuv, with recvmmsg, and sending in each of its two ways. */
#include "bench/micro/udp_work.h"

#include <uv.h>

enum { LIBUV_SLOT = 1 << 16, LIBUV_SLOTS = 20, KERNEL_BUFFER = 1 << 20 };

static struct traffic traffic;
static uv_udp_t sender;
static struct sockaddr_in destination;
static int64_t total;
static int burst;
static bool queued; /* by uv_udp_send(), which goes on to sendmmsg, rather than tried at once */

static void send_burst(void)
{
    /* A burst's requests are finished only after the next has been queued. */
    static uv_udp_send_t requests[4 * BURST];
    const struct sockaddr *to = (struct sockaddr *)&destination;
    for (int i = 0; i < burst; i++) {
        uv_udp_send_t *request = &requests[traffic.sent % (4 * (int64_t)BURST)];
        uv_buf_t buffer;
        buffer.base = next_datagram(&traffic, &buffer.len);
        MICRO_CHECK(queued ? uv_udp_send(request, &sender, &buffer, 1, to, NULL) == 0
                           : uv_udp_try_send(&sender, &buffer, 1, to) == (int)buffer.len);
    }
}

static void lend(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    static char area[LIBUV_SLOTS * LIBUV_SLOT];
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(area, sizeof area);
}

static void count(uv_udp_t *udp, ssize_t size, const uv_buf_t *buffer, const struct sockaddr *from,
                  unsigned flags)
{
    (void)flags;
    if (!from)
        return;
    check_datagram(&traffic, buffer->base, (size_t)size);
    if (traffic.received == total)
        uv_stop(udp->loop);
    else if (traffic.received == traffic.sent)
        send_burst();
}

static void echo(uv_udp_t *udp, ssize_t size, const uv_buf_t *buffer, const struct sockaddr *from,
                 unsigned flags)
{
    (void)flags;
    uv_buf_t reply = {buffer->base, (size_t)size};
    MICRO_CHECK(!from || uv_udp_try_send(udp, &reply, 1, from) == size);
}

static void open_socket(uv_loop_t *loop, uv_udp_t *udp, uv_udp_recv_cb on_datagram)
{
    MICRO_CHECK(uv_udp_init_ex(loop, udp, AF_INET | (burst > 1 ? UV_UDP_RECVMMSG : 0)) == 0);
    MICRO_CHECK(uv_ip4_addr("127.0.0.1", 0, &destination) == 0);
    struct sockaddr *address = (struct sockaddr *)&destination;
    MICRO_CHECK(uv_udp_bind(udp, address, 0) == 0);
    MICRO_CHECK(uv_udp_getsockname(udp, address, &(int){sizeof destination}) == 0);
    MICRO_CHECK(uv_recv_buffer_size((uv_handle_t *)udp, &(int){KERNEL_BUFFER}) == 0);
    MICRO_CHECK(!on_datagram || uv_udp_recv_start(udp, lend, on_datagram) == 0);
}

static void exchange(struct micro *run, int burst_size, bool echoed, bool growing)
{
    traffic = (struct traffic){.size = (size_t)run->arg, .growing = growing};
    run->items = burst = burst_size;
    total = run->iterations * burst;
    uv_loop_t loop;
    uv_udp_t receiver;
    MICRO_CHECK(uv_loop_init(&loop) == 0);
    open_socket(&loop, &sender, echoed ? count : NULL);
    open_socket(&loop, &receiver, echoed ? echo : count);
    micro_start(run);
    send_burst();
    uv_run(&loop, UV_RUN_DEFAULT);
    micro_stop(run);
    MICRO_CHECK(traffic.received == total);
    uv_close((uv_handle_t *)&sender, NULL);
    uv_close((uv_handle_t *)&receiver, NULL);
    MICRO_CHECK(uv_run(&loop, UV_RUN_DEFAULT) == 0 && uv_loop_close(&loop) == 0);
}

static void bursts(struct micro *run)
{
    queued = true;
    exchange(run, BURST, false, false);
}

static void tried_bursts(struct micro *run)
{
    queued = false;
    exchange(run, BURST, false, false);
}

static void uneven_bursts(struct micro *run)
{
    queued = true;
    exchange(run, BURST, false, true);
}

static void round_trips(struct micro *run)
{
    queued = false;
    exchange(run, 1, true, false);
}

MICRO_CASE(.workload = "udp/burst", .rival = "libuv", .run = bursts, .args = {PAYLOAD_SIZES});
MICRO_CASE(.workload = "udp/burst", .rival = "libuv", .variant = "try", .run = tried_bursts,
           .args = {PAYLOAD_SIZES});
MICRO_CASE(.workload = "udp/uneven-burst", .rival = "libuv", .run = uneven_bursts,
           .args = {LARGEST_PAYLOAD});
MICRO_CASE(.workload = "udp/round-trip", .rival = "libuv", .run = round_trips,
           .args = {PAYLOAD_SIZES});
