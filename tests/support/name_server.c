#include "name_server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    HEADER_SIZE = 12,
    UDP_LIMIT = 512,
    MESSAGE_LIMIT = 4096,
    TYPE_AAAA = 28,
    MOST_DELAYED = 256,
    PORTS_TRIED = 20,
};

struct message {
    unsigned char bytes[MESSAGE_LIMIT];
    size_t size;
    rota_address to;
};

struct name_server name_server;
static const struct host *known_hosts;
static rota_udp udp;

static void put(struct message *message, const void *bytes, size_t size)
{
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void put_addresses(struct message *message, const char *list, bool ipv6)
{
    char text[INET6_ADDRSTRLEN];
    for (int used; list && sscanf(list, "%45s%n", text, &used) == 1; list += used) {
        unsigned char size = ipv6 ? 16 : 4;
        /* The question's name, its type, class IN, a time to live of 0 and the address's size. */
        const unsigned char record[] = {0xc0, HEADER_SIZE, 0,   ipv6 ? TYPE_AAAA : 1, 0, 1, 0, 0, 0,
                                        0,    0,           size};
        struct in6_addr ip;
        inet_pton(ipv6 ? AF_INET6 : AF_INET, text, &ip);
        put(message, record, sizeof record);
        put(message, &ip, size);
        message->bytes[7]++;
    }
}

static const struct reply *find_reply(const char *name, bool ipv6)
{
    static const struct reply unknown = {.code = NO_SUCH_NAME};
    for (const struct host *host = known_hosts; host->name; host++) {
        if (strcasecmp(host->name, name) == 0 || strcmp(host->name, "*") == 0)
            return ipv6 ? &host->ipv6 : &host->ipv4;
    }
    return &unknown;
}

/* Returns the delay. An answer past `limit` is left out, and flagged as truncated. */
static int answer(const char *query, size_t limit, struct message *message)
{
    char name[256] = "";
    size_t at = HEADER_SIZE;
    for (int length; (length = (unsigned char)query[at++]) != 0; at += length) {
        size_t used = strlen(name);
        snprintf(name + used, sizeof name - used, "%s%.*s", used ? "." : "", length, query + at);
    }
    bool ipv6 = query[at + 1] == TYPE_AAAA;
    const struct reply *reply = find_reply(name, ipv6);
    size_t question_end = at + 4;
    message->size = 0;
    put(message, query, question_end);
    message->bytes[2] = 0x81;
    message->bytes[3] = (unsigned char)(0x80 | reply->code);
    memset(message->bytes + 6, 0, 6);
    put_addresses(message, reply->addresses, ipv6);
    if (message->size > limit) {
        message->size = question_end;
        message->bytes[2] |= 2;
        message->bytes[7] = 0;
    }
    name_server.questions++;
    return reply->delay_ms;
}

static void send_message(rota_loop *loop, void *arg)
{
    (void)loop;
    const struct message *message = arg;
    rota_udp_send(udp, message->bytes, message->size, &message->to);
}

static void on_datagram(rota_udp socket, const rota_datagram *datagram, void *arg)
{
    (void)arg;
    static struct message messages[MOST_DELAYED];
    static size_t delayed;
    struct message *message = &messages[delayed % MOST_DELAYED];
    message->to = *datagram->peer;
    int delay_ms = answer(datagram->data, UDP_LIMIT, message);
    if (delay_ms == 0)
        send_message(socket.loop, message);
    if (delay_ms > 0 &&
        rota_timer_start(socket.loop, rota_ms(delay_ms), send_message, message, NULL) == 0)
        delayed++;
}

static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    uint16_t length = 0;
    if (size >= sizeof length)
        memcpy(&length, data, sizeof length);
    size_t whole = sizeof length + ntohs(length);
    if (size < whole)
        return 0;
    struct message message;
    answer(data + sizeof length, MESSAGE_LIMIT, &message);
    name_server.questions_over_tcp++;
    length = htons((uint16_t)message.size);
    rota_stream_write(stream, &length, sizeof length);
    rota_stream_write(stream, message.bytes, message.size);
    return whole;
}

static int open_sockets(rota_loop *loop)
{
    rota_address address;
    rota_listener listener;
    int error = rota_udp_bind(loop, "127.0.0.1:0", &(rota_udp_options){on_datagram}, NULL, &udp);
    if (error)
        return error;
    rota_udp_unref(udp);
    rota_udp_address(udp, &address);
    name_server = (struct name_server){rota_address_format(&address)};
    rota_listener_options options = {.stream.on_data = on_data};
    error = rota_listen(loop, name_server.address.text, &options, NULL, &listener);
    return error ? error : rota_listener_unref(listener);
}

int name_server_start(rota_loop *loop, const struct host *hosts)
{
    known_hosts = hosts;
    int error = -EADDRINUSE; /* the port that is free for UDP may be taken for TCP */
    for (int i = 0; i < PORTS_TRIED && error == -EADDRINUSE; i++)
        error = open_sockets(loop);
    return error;
}
