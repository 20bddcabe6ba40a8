#include "name_server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    HEADER_SIZE = 12,
    UDP_LIMIT = 512,
    MESSAGE_LIMIT = 4096,
    TYPE_A = 1,
    TYPE_CNAME = 5,
    TYPE_AAAA = 28,
    MOST_DELAYED = 512,
    MOST_SERVERS = 9,
    PORTS_TRIED = 20,
};

struct message {
    unsigned char bytes[MESSAGE_LIMIT];
    size_t size;
    rota_udp from;
    rota_address to;
};

struct name_server name_server;
static const struct host *zones[MOST_SERVERS];
static size_t server_count;

static void put(struct message *message, const void *bytes, size_t size)
{
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

/* `owner` is where in the message the record's name is. Returns where its data is. */
static size_t put_record(struct message *message, size_t owner, int type, const void *data,
                         size_t size)
{
    /* Class IN, and a time to live of a minute, so that any cache would show. */
    const uint16_t fields[] = {htons((uint16_t)(0xc000 | owner)),
                               htons((uint16_t)type),
                               htons(1),
                               0,
                               htons(60),
                               htons((uint16_t)size)};
    put(message, fields, sizeof fields);
    put(message, data, size);
    message->bytes[7]++;
    return message->size - size;
}

static void put_records(struct message *message, const struct reply *reply, bool ipv6)
{
    static const char target[] = "\6target\4test";
    size_t owner = HEADER_SIZE;
    if (reply->is_alias)
        owner = put_record(message, owner, TYPE_CNAME, target, sizeof target);
    char text[INET6_ADDRSTRLEN];
    const char *list = reply->addresses;
    for (int used; list && sscanf(list, "%45s%n", text, &used) == 1; list += used) {
        struct in6_addr ip;
        inet_pton(ipv6 ? AF_INET6 : AF_INET, text, &ip);
        put_record(message, owner, ipv6 ? TYPE_AAAA : TYPE_A, &ip, ipv6 ? 16 : 4);
    }
}

static const struct reply *find_reply(const struct host *hosts, const char *name, bool ipv6)
{
    static const struct reply unknown = {.code = NO_SUCH_NAME};
    for (const struct host *host = hosts; host->name; host++) {
        if (strcasecmp(host->name, name) == 0 || strcmp(host->name, "*") == 0)
            return ipv6 ? &host->ipv6 : &host->ipv4;
    }
    return &unknown;
}

/* Returns the delay. An answer that is too long for UDP is left out, and flagged as truncated. */
static int answer(const struct host *hosts, const char *query, bool over_udp,
                  struct message *message)
{
    char name[256] = "";
    size_t at = HEADER_SIZE;
    for (int length; (length = (unsigned char)query[at++]) != 0; at += length) {
        size_t used = strlen(name);
        snprintf(name + used, sizeof name - used, "%s%.*s", used ? "." : "", length, query + at);
    }
    bool ipv6 = query[at + 1] == TYPE_AAAA;
    const struct reply *reply = find_reply(hosts, name, ipv6);
    size_t question_end = at + 4;
    message->size = 0;
    put(message, query, question_end);
    message->bytes[2] = 0x81;
    message->bytes[3] = (unsigned char)(reply->code == LAME ? 0 : 0x80 | reply->code);
    memset(message->bytes + 6, 0, 6);
    put_records(message, reply, ipv6);
    if (over_udp && (message->size > UDP_LIMIT || reply->truncated)) {
        message->size = question_end;
        message->bytes[2] |= 2;
        message->bytes[7] = 0;
    }
    name_server.questions++;
    name_server.questions_with_edns += query[11] != 0;
    if (name_server.on_question)
        name_server.on_question(name, reply);
    return reply->delay_ms;
}

static void send_message(rota_loop *loop, void *arg)
{
    (void)loop;
    const struct message *message = arg;
    rota_udp_send(message->from, message->bytes, message->size, &message->to);
}

static void on_datagram(rota_udp socket, const rota_datagram *datagram, void *zone)
{
    static struct message messages[MOST_DELAYED];
    static size_t delayed;
    struct message *message = &messages[delayed % MOST_DELAYED];
    message->to = *datagram->peer;
    message->from = socket;
    int delay_ms = answer(*(const struct host **)zone, datagram->data, true, message);
    if (delay_ms == 0)
        send_message(socket.loop, message);
    if (delay_ms > 0 &&
        rota_timer_start(socket.loop, rota_ms(delay_ms), send_message, message, NULL) == 0)
        delayed++;
}

static size_t on_data(rota_stream stream, const char *data, size_t size, void *zone)
{
    uint16_t length = 0;
    if (size >= sizeof length)
        memcpy(&length, data, sizeof length);
    size_t whole = sizeof length + ntohs(length);
    if (size < whole)
        return 0;
    struct message message;
    answer(*(const struct host **)zone, data + sizeof length, false, &message);
    name_server.questions_over_tcp++;
    length = htons((uint16_t)message.size);
    rota_stream_write(stream, &length, sizeof length);
    rota_stream_write(stream, message.bytes, message.size);
    return whole;
}

static int open_sockets(rota_loop *loop, const char *where, const struct host *hosts,
                        rota_address_text *bound)
{
    if (server_count == MOST_SERVERS)
        return -E2BIG;
    void *zone = (void *)&zones[server_count];
    zones[server_count++] = hosts;
    rota_udp udp;
    int error = rota_udp_bind(loop, where, &(rota_udp_options){on_datagram}, zone, &udp);
    if (error)
        return error;
    rota_address address;
    rota_udp_unref(udp);
    rota_udp_address(udp, &address);
    *bound = rota_address_format(&address);
    rota_listener listener;
    rota_listener_options options = {.stream.on_data = on_data};
    error = rota_listen(loop, bound->text, &options, zone, &listener);
    return error ? error : rota_listener_unref(listener);
}

int name_server_start(rota_loop *loop, const struct host *hosts)
{
    name_server = (struct name_server){0};
    int error = -EADDRINUSE; /* the port that is free for UDP may be taken for TCP */
    for (int i = 0; i < PORTS_TRIED && error == -EADDRINUSE; i++) {
        server_count = 0;
        error = open_sockets(loop, "127.0.0.1:0", hosts, &name_server.address);
    }
    return error;
}

int name_server_add(rota_loop *loop, const char *address, const struct host *hosts)
{
    rota_address_text bound;
    return open_sockets(loop, address, hosts, &bound);
}
