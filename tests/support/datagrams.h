/* A UDP socket that records what happens to it. */
#ifndef TESTS_DATAGRAMS_H
#define TESTS_DATAGRAMS_H

#include "sockets.h"

enum { MOST_RECORDED = 2048 };

/* Every datagram that it receives must continue the pattern from the one before. */
struct station {
    rota_udp udp;
    rota_address address;
    /* Runs after the datagram is recorded; may be NULL. */
    void (*then)(struct station *station, const rota_datagram *datagram);

    uint64_t sent_bytes;
    uint64_t received_bytes;
    int received;
    size_t sizes[MOST_RECORDED];
    rota_ecn marks[MOST_RECORDED];
    int64_t times[MOST_RECORDED]; /* received_at */
    rota_address_text peer;       /* of the latest */
    rota_address_text local;
    int truncated;

    int drains;
    int errors;
    int error;
    int closes;
    int status;
    size_t unsent;
};

/* The options with the station's callbacks, whose arg is the station. */
rota_udp_options station_options(rota_udp_options options);
void station_bind(struct station *station, const char *address, rota_udp_options options);
void station_connect(struct station *station, const char *address, rota_udp_options options);
/* The station then owns `fd`. */
void station_adopt(struct station *station, int fd, rota_udp_options options);
/* Sends the next `size` bytes of the pattern, and returns the send's result. */
int station_send(struct station *station, size_t size, const rota_address *to);
/* Sets an option of its socket, or skips the test if the system lacks it. */
void station_set_option(const struct station *station, int level, int name, int value);
/* Another IP address, with the station's port. */
rota_address station_at(const struct station *station, const char *ip);

#endif
