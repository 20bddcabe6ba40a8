/* Addresses and names with a line end or spaces around them, as a file or a command gives them. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"
#include "tests/support/kernel.h"
#include "tests/support/names.h"

#include <errno.h>
#include <stdio.h>

static const char *const paddings[][2] = {{"", "\n"}, {"", "\r\n"}, {" ", " "}, {"\t", ""}};
static const char *const *padding;
static const struct host zone[] = {{"peer.test", {"127.0.0.1"}}, {0}};

/* It lasts until the next call. */
static const char *padded(const char *text)
{
    static char result[256];
    snprintf(result, sizeof result, "%s%s%s", padding[0], text, padding[1]);
    return result;
}

static const char *padded_name(const rota_address *address)
{
    char name[32];
    snprintf(name, sizeof name, "peer.test:%d", rota_address_port(address));
    return padded(name);
}

static void count_open(rota_stream stream, void *opened)
{
    (void)stream;
    ++*(int *)opened;
}

START_TEST(streams_listen_and_connect)
{
    static int opened;
    padding = paddings[_i];
    serve(zone);
    const rota_listener_options options = {.stream.on_open = count_open};
    rota_listener listener;
    rota_address address;
    ck_ok(rota_listen(loop, padded("127.0.0.1:0"), &options, &opened, &listener));
    ck_ok(rota_listener_address(listener, &address));
    ck_ok(rota_connect(loop, padded(address_of(listener).text), &options.stream, &opened, NULL));
    ck_ok(rota_connect(loop, padded_name(&address), &options.stream, &opened, NULL));
    RUN_UNTIL(opened == 4);
}

START_TEST(udp_sockets_bind_and_connect)
{
    static struct station server, client;
    padding = paddings[_i];
    serve(zone);
    station_bind(&server, padded("127.0.0.1:0"), (rota_udp_options){0});
    station_connect(&client, padded_name(&server.address), (rota_udp_options){0});
    ck_ok(station_send(&client, 10, NULL));
    RUN_UNTIL(server.received);
}

START_TEST(groups_are_joined_and_left)
{
    static struct station member;
    padding = paddings[_i];
    need_only_loopback();
    rota_udp_options options = {.multicast_interface = padded(LOOPBACK)};
    int error = rota_udp_bind(loop, "0.0.0.0:0", &options, NULL, &member.udp);
    if (error == -ENOPROTOOPT)
        skip_test("this system cannot choose an interface for multicast");
    ck_ok(error);
    ck_ok(rota_udp_join(member.udp, padded("239.255.77.1"), LOOPBACK));
    ck_ok(rota_udp_leave(member.udp, "239.255.77.1", padded(LOOPBACK)));
}

static void note_first(rota_loop *unused, int status, const rota_address *addresses, size_t count,
                       void *calls)
{
    (void)unused, (void)count;
    ck_ok(status);
    note(rota_address_format(addresses).text);
    ++*(int *)calls;
}

START_TEST(names_are_looked_up)
{
    static const char *const names[] = {"peer.test", "peer.test:1", "127.0.0.1", "::1"};
    padding = paddings[_i];
    serve(zone);
    int calls = 0;
    for (int i = 0; i < COUNT_OF(names); i++) {
        ck_ok(rota_lookup_start(loop, padded(names[i]), AF_UNSPEC, note_first, &calls, NULL));
        RUN_UNTIL(calls > i);
    }
    ck_assert_str_eq(notes(), "127.0.0.1:0 127.0.0.1:1 127.0.0.1:0 [::1]:0");
    ck_assert_int_eq(rota_lookup_start(loop, padded(""), AF_UNSPEC, note_first, &calls, NULL),
                     -ROTA_EADDRESS);
}

void add_tests(void)
{
    add_loop_test(streams_listen_and_connect, COUNT_OF(paddings));
    add_loop_test(udp_sockets_bind_and_connect, COUNT_OF(paddings));
    add_loop_test(groups_are_joined_and_left, COUNT_OF(paddings));
    add_loop_test(names_are_looked_up, COUNT_OF(paddings));
}
