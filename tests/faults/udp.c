/* A UDP socket that sends to itself. A datagram may be lost, but not changed or repeated. */
#include "driver.h"

#include <string.h>

enum { MOST_DATAGRAMS = 200, LARGEST = 1400 };

static struct {
    enum { UNUSED, OPEN, CLOSING } state;
    rota_udp udp;
    bool paused;
    size_t sent;
    size_t sizes[MOST_DATAGRAMS]; /* by number, which is the first byte; 0 once it has arrived */
} station;

static void on_datagram(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    (void)udp, (void)arg;
    called_back();
    EXPECT(station.state == OPEN && !station.paused && datagram->size > 0);
    size_t number = (unsigned char)datagram->data[0];
    EXPECT(number < station.sent && datagram->size == station.sizes[number]);
    EXPECT(memcmp(datagram->data + 1, pattern + number, datagram->size - 1) == 0);
    station.sizes[number] = 0;
    react();
}

static void on_drain(rota_udp udp, void *arg)
{
    (void)udp, (void)arg;
    called_back();
    EXPECT(station.state == OPEN);
    react();
}

static void on_close(rota_udp udp, int status, size_t unsent, void *arg)
{
    (void)udp, (void)arg;
    called_back();
    EXPECT(station.state != UNUSED && unsent <= station.sent);
    EXPECT(rough || (station.state == CLOSING && status == 0 && unsent == 0));
    station.state = UNUSED;
    react();
}

static void open_station(void)
{
    rota_udp_options options = {on_datagram, on_drain, .on_close = on_close,
                                .high_water = choose(4) * LARGEST,
                                .linger_timeout = rota_forever()};
    if (!started(rota_udp_bind(run.loop, "127.0.0.1:0", &options, NULL, &station.udp)))
        return;
    station.state = OPEN;
    station.paused = false;
    station.sent = 0;
    rota_address self;
    EXPECT(rota_udp_address(station.udp, &self) == 0 && rota_udp_set_peer(station.udp, &self) == 0);
}

/* Datagrams of one size may travel as one. */
static void send_burst(void)
{
    char data[LARGEST];
    size_t size = choose_size(LARGEST);
    for (size_t count = 1 + choose(6); count > 0 && station.sent < MOST_DATAGRAMS; count--) {
        data[0] = (char)station.sent;
        memcpy(data + 1, pattern + station.sent, size - 1);
        int result = rota_udp_send(station.udp, data, size, NULL);
        EXPECT(station.state == OPEN ? result >= 0 || rough : result < 0);
        if (result >= 0)
            station.sizes[station.sent++] = size;
    }
}

static void close_station(void)
{
    if (station.state == OPEN && rota_udp_close(station.udp) == 0)
        station.state = CLOSING;
}

static void act(void)
{
    if (station.state == UNUSED) {
        open_station();
    } else if (one_in(8)) {
        close_station();
    } else if (one_in(4)) {
        if ((station.paused ? rota_udp_resume : rota_udp_pause)(station.udp) == 0)
            station.paused = !station.paused;
    } else if (one_in(4)) {
        rota_udp_flush(station.udp);
    } else {
        send_burst();
    }
}

static void check(void)
{
    EXPECT(station.state == UNUSED);
}

const struct subject udp_subject = {act, close_station, check};
