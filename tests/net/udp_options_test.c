/* What a UDP socket's options put in the IP header, as a plain socket receives it. */
#include "tests/support/datagrams.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

/* The type under which a field of the IPv4 header arrives. */
#ifdef __linux__
#define RECEIVED(field) IP_##field
#else
#define RECEIVED(field) IP_RECV##field
#endif

#define GROUP "239.255.77.2"

static struct station receiver, sender;

static int option_of(const struct station *station, int level, int name)
{
    int value = -1;
    socklen_t size = sizeof value;
    ck_ok(getsockopt(rota_udp_fd(station->udp), level, name, &value, &size));
    return value;
}

static bool takes_ipv4_options(const struct station *station)
{
    return getsockopt(rota_udp_fd(station->udp), IPPROTO_IP, IP_TTL, &(int){0},
                      &(socklen_t){sizeof(int)}) == 0;
}

/* Takes the next datagram from the paused receiver, and returns one field of its IP header. */
static int field_received(int level, int type)
{
    char byte;
    _Alignas(max_align_t) char control[256];
    struct iovec vector = {&byte, 1};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    RUN_UNTIL(recvmsg(rota_udp_fd(receiver.udp), &message, 0) >= 0);
    for (struct cmsghdr *at = CMSG_FIRSTHDR(&message); at; at = CMSG_NXTHDR(&message, at)) {
        if (at->cmsg_level != level || at->cmsg_type != type)
            continue;
        int value = *CMSG_DATA(at);
        if (at->cmsg_len == CMSG_LEN(sizeof value))
            memcpy(&value, CMSG_DATA(at), sizeof value);
        return value;
    }
    return -1;
}

enum { IPV4, IPV6, IPV4_ON_IPV6, ROUTES };

START_TEST(the_dscp_is_sent_with_and_without_an_ecn_mark)
{
    enum { EXPEDITED = 46 };
#ifndef IP_RECVTOS
#define IP_RECVTOS 0
    skip_test("this system does not report an IPv4 datagram's class");
#endif
    rota_address_text loopback = listening_address(_i == IPV6 ? OVER_IPV6 : OVER_IPV4);
    station_bind(&receiver, loopback.text, (rota_udp_options){0});
    ck_ok(rota_udp_pause(receiver.udp));
    station_bind(&sender, _i == IPV4_ON_IPV6 ? ":0" : loopback.text,
                 (rota_udp_options){.dscp = EXPEDITED});
    for (int ecn = 0; ecn <= ROTA_ECN_CE; ecn++) {
        rota_datagram datagram = {"x", 1, &receiver.address, .ecn = (rota_ecn)ecn};
        ck_ok(rota_udp_send_datagram(sender.udp, &datagram));
        int class = _i == IPV6 ? field_received(IPPROTO_IPV6, IPV6_TCLASS)
                               : field_received(IPPROTO_IP, RECEIVED(TOS));
        ck_assert_int_eq(class, EXPEDITED << 2 | ecn);
    }
}

START_TEST(multicast_hops_is_the_time_to_live)
{
    static const uint8_t asked[] = {0, 7, 255};
    station_bind(&receiver, "0.0.0.0:0", (rota_udp_options){0});
    if (rota_udp_join(receiver.udp, GROUP, LOOPBACK) != 0)
        skip_test("the loopback interface has no multicast");
    ck_ok(rota_udp_pause(receiver.udp));
    ck_ok(setsockopt(rota_udp_fd(receiver.udp), IPPROTO_IP, IP_RECVTTL, &(int){1}, sizeof(int)));
    station_bind(&sender, "127.0.0.1:0",
                 (rota_udp_options){.multicast_hops = asked[_i], .multicast_interface = LOOPBACK});
    rota_address group = station_at(&receiver, GROUP);
    ck_ok(station_send(&sender, 1, &group));
    ck_assert_int_eq(field_received(IPPROTO_IP, RECEIVED(TTL)), _i ? asked[_i] : 1);
}

/* The loopback interface brings a datagram back whatever this says, so the socket is asked. */
START_TEST(multicast_options_reach_both_protocols)
{
    listening_address(OVER_IPV6);
    station_bind(&sender, ":0", (rota_udp_options){.no_multicast_loop = _i, .multicast_hops = 9});
    if (takes_ipv4_options(&sender))
        ck_assert_int_eq(option_of(&sender, IPPROTO_IP, IP_MULTICAST_LOOP), !_i);
    ck_assert_int_eq(option_of(&sender, IPPROTO_IPV6, IPV6_MULTICAST_LOOP), !_i);
    ck_assert_int_eq(option_of(&sender, IPPROTO_IPV6, IPV6_MULTICAST_HOPS), 9);
}

START_TEST(what_cannot_apply_to_ipv4_on_an_ipv6_socket_is_refused)
{
    listening_address(OVER_IPV6);
    station_bind(&receiver, ":0", (rota_udp_options){0});
    bool applies = takes_ipv4_options(&receiver);
    rota_udp_options options = {.dont_fragment = true};
    ck_assert_int_eq(rota_udp_bind(loop, ":0", &options, NULL, NULL), applies ? 0 : -ENOTSUP);
    ck_ok(rota_udp_bind(loop, "[::1]:0", &options, NULL, NULL));
    options.ipv6_only = true;
    ck_ok(rota_udp_bind(loop, ":0", &options, NULL, NULL));
    if (!applies)
        ck_assert_int_eq(rota_udp_join(receiver.udp, GROUP, LOOPBACK), -ENOTSUP);
}

void add_tests(void)
{
    add_test(what_cannot_apply_to_ipv4_on_an_ipv6_socket_is_refused);
    add_loop_test(the_dscp_is_sent_with_and_without_an_ecn_mark, ROUTES);
    add_loop_test(multicast_hops_is_the_time_to_live, 3);
    add_loop_test(multicast_options_reach_both_protocols, 2);
}
