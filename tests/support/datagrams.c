#include "datagrams.h"

#include <stdio.h>

static void record_datagram(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    struct station *station = arg;
    ck_assert(udp.id == station->udp.id && !station->closes);
    ck_assert_int_lt(station->received, MOST_RECORDED);
    check_pattern(datagram->data, station->received_bytes, datagram->size);
    station->received_bytes += datagram->size;
    station->sizes[station->received] = datagram->size;
    station->times[station->received] = datagram->received_at.ns;
    station->marks[station->received++] = datagram->ecn;
    station->peer = rota_address_format(datagram->peer);
    station->local = rota_address_format(datagram->local);
    station->truncated += datagram->truncated;
    if (station->then)
        station->then(station, datagram);
}

static void record_drain(rota_udp udp, void *arg)
{
    (void)udp;
    ((struct station *)arg)->drains++;
}

static void record_error(rota_udp udp, int error, void *arg)
{
    (void)udp;
    struct station *station = arg;
    station->errors++;
    station->error = error;
}

static void record_close(rota_udp udp, int status, size_t unsent, void *arg)
{
    struct station *station = arg;
    ck_assert_int_lt(rota_udp_fd(udp), 0);
    ck_assert_int_eq(station->closes++, 0);
    station->status = status;
    station->unsent = unsent;
}

rota_udp_options station_options(rota_udp_options options)
{
    options.on_datagram = record_datagram;
    options.on_drain = record_drain;
    options.on_error = record_error;
    options.on_close = record_close;
    return options;
}

void station_bind(struct station *station, const char *address, rota_udp_options options)
{
    *station = (struct station){0};
    options = station_options(options);
    ck_ok(rota_udp_bind(loop, address, &options, station, &station->udp));
    ck_ok(rota_udp_address(station->udp, &station->address));
}

void station_connect(struct station *station, const char *address, rota_udp_options options)
{
    *station = (struct station){0};
    options = station_options(options);
    ck_ok(rota_udp_connect(loop, address, &options, station, &station->udp));
    ck_ok(rota_udp_address(station->udp, &station->address));
}

void station_adopt(struct station *station, int fd, rota_udp_options options)
{
    *station = (struct station){0};
    options = station_options(options);
    ck_ok(rota_udp_adopt(loop, fd, &options, station, &station->udp));
    ck_ok(rota_udp_address(station->udp, &station->address));
}

int station_send(struct station *station, size_t size, const rota_address *to)
{
    static char bytes[1 << 16];
    fill_pattern(bytes, station->sent_bytes, size);
    int result = rota_udp_send(station->udp, bytes, size, to);
    if (result >= 0)
        station->sent_bytes += size;
    return result;
}

void station_set_option(const struct station *station, int level, int name, int value)
{
    if (setsockopt(rota_udp_fd(station->udp), level, name, &value, sizeof value) < 0)
        skip_test("this system lacks that socket option");
}

rota_address station_at(const struct station *station, const char *ip)
{
    char text[64];
    rota_address address;
    snprintf(text, sizeof text, "%s:%d", ip, rota_address_port(&station->address));
    ck_ok(rota_address_parse(text, &address));
    return address;
}
