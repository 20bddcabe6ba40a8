/* Source-specific groups. Each test makes a network of its own, with a tunnel that leads nowhere,
 * because the loopback interface carries no IPv6 multicast. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"
#include "tests/support/kernel.h"

#ifdef __linux__

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/ipv6.h>

#define TUNNEL "tunnel"

enum { HOSTS = 3 };
enum { FIRST = 1, SECOND = 2, THIRD = 4 };

static const struct plan {
    int family;
    const char *bound, *group, *hosts[HOSTS];
} plans[] = {
    {AF_INET, "0.0.0.0:0", "232.1.2.3", {"192.0.2.1", "192.0.2.2", "192.0.2.3"}},
    {AF_INET, "[::]:0", "232.1.2.3", {"192.0.2.1", "192.0.2.2", "192.0.2.3"}},
    {AF_INET6, "[::]:0", "ff35::8000:1", {"2001:db8::1", "2001:db8::2", "2001:db8::3"}},
};

/* Each plan runs with the interface named, and with the system choosing it. */
enum { CASES = 2 * COUNT_OF(plans) };

static const struct plan *plan;
static const char *interface;
static int tunnel;
static struct station member, witness, senders[HOSTS];
static int heard;

static void configure(int family, int command, void *request)
{
    int fd = socket(family, SOCK_DGRAM, 0);
    REQUIRE(ioctl(fd, command, request) == 0);
    close(fd);
}

static void add_host(int index)
{
    if (plan->family == AF_INET6) {
        struct in6_ifreq request = {.ifr6_prefixlen = 64,
                                    .ifr6_ifindex = (int)if_nametoindex(TUNNEL)};
        inet_pton(AF_INET6, plan->hosts[index], &request.ifr6_addr);
        configure(AF_INET6, SIOCSIFADDR, &request);
        return;
    }
    struct ifreq request = {0};
    struct sockaddr_in address = {.sin_family = AF_INET};
    inet_pton(AF_INET, plan->hosts[index], &address.sin_addr);
    memcpy(&request.ifr_addr, &address, sizeof address);
    snprintf(request.ifr_name, sizeof request.ifr_name, TUNNEL ":%c", 'a' + index);
    configure(AF_INET, SIOCSIFADDR, &request);
}

static void require_group_options(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct group_req nothing = {0};
    bool is_unknown = setsockopt(fd, IPPROTO_IP, MCAST_LEAVE_GROUP, &nothing, sizeof nothing) < 0 &&
                      errno == ENOPROTOOPT;
    close(fd);
    if (is_unknown)
        skip_test("this system lacks the MCAST_ socket options");
}

static void make_network(void)
{
    require_group_options();
    isolate_network();
    if (!network_is_isolated())
        skip_test("multicast is sent only in a network of the test's own, which needs root");
    listening_address(OVER_IPV6);
    struct ifreq request = {.ifr_name = TUNNEL, .ifr_flags = IFF_TUN};
    tunnel = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (tunnel < 0 || ioctl(tunnel, TUNSETIFF, &request) < 0)
        skip_test("a tunnel cannot be made here");
    request.ifr_flags = IFF_UP | IFF_MULTICAST | IFF_NOARP;
    configure(AF_INET, SIOCSIFFLAGS, &request);
    for (int i = 0; i < HOSTS; i++)
        add_host(i);
    struct rtentry everywhere = {.rt_dst.sa_family = AF_INET,
                                 .rt_genmask.sa_family = AF_INET,
                                 .rt_flags = RTF_UP,
                                 .rt_dev = request.ifr_name};
    configure(AF_INET, SIOCADDRT, &everywhere);
}

static rota_address_text with_port(const char *ip, int port)
{
    rota_address_text result;
    snprintf(result.text, sizeof result.text, plan->family == AF_INET ? "%s:%d" : "[%s]:%d", ip,
             port);
    return result;
}

static void note_sender(struct station *station, const rota_datagram *datagram)
{
    (void)datagram;
    for (int i = 0; i < HOSTS; i++)
        heard |= !strcmp(station->peer.text, rota_address_format(&senders[i].address).text) << i;
}

/* The witness shares the member's port, and hears every source. */
static void open_case(int index)
{
    plan = &plans[index / 2];
    interface = index % 2 ? NULL : TUNNEL;
    make_network();
    const rota_udp_options shared = {.reuse_port = true};
    station_bind(&member, plan->bound, shared);
    member.then = note_sender;
    station_bind(&witness, rota_address_format(&member.address).text, shared);
    ck_ok(rota_udp_join(witness.udp, plan->group, TUNNEL));
    for (int i = 0; i < HOSTS; i++) {
        /* A new IPv6 address can be bound only once the kernel's worker has approved it. */
        rota_udp probe;
        rota_address_text host = with_port(plan->hosts[i], 0);
        RUN_UNTIL(rota_udp_bind(loop, host.text, NULL, NULL, &probe) == 0);
        ck_ok(rota_udp_close(probe));
        station_bind(&senders[i], host.text, (rota_udp_options){.multicast_interface = TUNNEL});
    }
}

/* Every host sends to the group. Returns a bit for each that the member heard. */
static int hosts_heard(void)
{
    rota_address group;
    rota_address_text text = with_port(plan->group, rota_address_port(&member.address));
    ck_ok(rota_address_parse(text.text, &group));
    heard = 0;
    int expected = witness.received + HOSTS;
    for (int i = 0; i < HOSTS; i++)
        ck_ok(station_send(&senders[i], 0, &group));
    RUN_UNTIL(witness.received == expected);
    run_for_ms(1);
    if (heard)
        ck_assert_str_eq(member.local.text, text.text);
    return heard;
}

static int join(int host)
{
    return rota_udp_join_source(member.udp, plan->group, plan->hosts[host], interface);
}

static int leave(int host)
{
    return rota_udp_leave_source(member.udp, plan->group, plan->hosts[host], interface);
}

START_TEST(only_the_sources_that_are_joined_are_heard)
{
    open_case(_i);
    ck_assert_int_eq(leave(0), -EADDRNOTAVAIL);
    ck_ok(join(0));
    ck_assert_int_eq(hosts_heard(), FIRST);
    ck_ok(join(2));
    ck_assert_int_eq(join(2), -EADDRINUSE);
    ck_assert_int_eq(leave(1), -EADDRNOTAVAIL);
    ck_assert_int_eq(hosts_heard(), FIRST | THIRD);
    ck_ok(leave(0));
    ck_assert_int_eq(hosts_heard(), THIRD);
    ck_ok(leave(2));
    ck_assert_int_eq(hosts_heard(), 0);
    ck_assert_int_eq(rota_udp_leave(member.udp, plan->group, interface), -EADDRNOTAVAIL);
    close(tunnel);
}

START_TEST(the_two_kinds_of_membership_do_not_mix)
{
    open_case(_i);
    ck_ok(rota_udp_join(member.udp, plan->group, interface));
    ck_assert_int_eq(join(0), -EADDRINUSE);
    ck_assert_int_eq(leave(0), -EADDRNOTAVAIL);
    ck_assert_int_eq(hosts_heard(), FIRST | SECOND | THIRD);
    ck_ok(rota_udp_leave(member.udp, plan->group, interface));

    ck_ok(join(0));
    ck_ok(join(1));
    ck_assert_int_eq(rota_udp_join(member.udp, plan->group, interface), -EADDRINUSE);
    ck_assert_int_eq(hosts_heard(), FIRST | SECOND);
    ck_ok(rota_udp_leave(member.udp, plan->group, interface));
    ck_assert_int_eq(hosts_heard(), 0);
    close(tunnel);
}

START_TEST(each_interface_has_its_own_sources)
{
    open_case(2 * _i);
    ck_ok(rota_udp_join_source(member.udp, plan->group, plan->hosts[0], "lo"));
    ck_ok(join(1));
    ck_assert_int_eq(leave(0), -EADDRNOTAVAIL);
    ck_ok(rota_udp_leave_source(member.udp, plan->group, plan->hosts[0], "lo"));
    ck_assert_int_eq(hosts_heard(), SECOND);
    close(tunnel);
}

START_TEST(one_source_too_many_is_refused_and_the_rest_stay)
{
    open_case(2 * _i);
    ck_ok(join(0));
    int error = 0;
    for (int i = 1; i < 250 && !error; i++) {
        char source[32];
        snprintf(source, sizeof source,
                 plan->family == AF_INET ? "198.51.100.%d" : "2001:db8:1::%d", i);
        error = rota_udp_join_source(member.udp, plan->group, source, interface);
    }
    ck_assert_int_eq(error, -ENOBUFS);
    ck_assert_int_eq(hosts_heard(), FIRST);
    close(tunnel);
}

START_TEST(a_join_that_finds_no_room_leaves_no_membership)
{
    open_case(CASES - 2);
    char group[32];
    /* These are smaller, and so vary whether it is the group or its source that finds no room. */
    for (int i = 0; i < _i; i++) {
        snprintf(group, sizeof group, "ff05::9000:%d", i);
        ck_ok(rota_udp_join(member.udp, group, interface));
    }
    int error = 0;
    for (int i = 0; i < 5000 && !error; i++) {
        snprintf(group, sizeof group, "ff35::9000:%d", i);
        error = rota_udp_join_source(member.udp, group, plan->hosts[0], interface);
    }
    if (!error)
        skip_test("a socket may have very many groups here");
    ck_assert(error == -ENOBUFS || error == -ENOMEM);
    ck_assert_int_eq(rota_udp_leave(member.udp, group, interface), -EADDRNOTAVAIL);
    close(tunnel);
}

START_TEST(mistakes_get_errors)
{
    static const struct {
        const char *group, *source, *interface;
        int error;
    } mistakes[] = {
        {NULL, "192.0.2.1", TUNNEL, -EINVAL},
        {"192.0.2.2", "192.0.2.1", TUNNEL, -EINVAL},
        {"232.1.2.3", NULL, TUNNEL, -EINVAL},
        {"232.1.2.3", "192.0.2.1:5", TUNNEL, -EINVAL},
        {"232.1.2.3", "0.0.0.0", TUNNEL, -EINVAL},
        {"232.1.2.3", "232.1.2.4", TUNNEL, -EINVAL},
        {"232.1.2.3", "255.255.255.255", TUNNEL, -EINVAL},
        {"232.1.2.3", "2001:db8::1", TUNNEL, -EAFNOSUPPORT},
        {"ff35::8000:1", "2001:db8::1", TUNNEL, -EAFNOSUPPORT},
        {"232.1.2.3", "192.0.2.1", "?", -ENODEV},
    };
    open_case(0);
    int (*call)(rota_udp, const char *, const char *, const char *) =
        _i ? rota_udp_leave_source : rota_udp_join_source;
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        ck_assert_int_eq(
            call(member.udp, mistakes[i].group, mistakes[i].source, mistakes[i].interface),
            mistakes[i].error);
    ck_ok(rota_udp_join_source(member.udp, " 232.1.2.3\n", " 192.0.2.1\n", TUNNEL "\n"));
    ck_ok(rota_udp_close(member.udp));
    ck_assert_int_eq(call(member.udp, "232.1.2.3", "192.0.2.1", TUNNEL), -ESTALE);
    close(tunnel);
}

void add_tests(void)
{
    add_loop_test(only_the_sources_that_are_joined_are_heard, CASES);
    add_loop_test(the_two_kinds_of_membership_do_not_mix, CASES);
    add_loop_test(each_interface_has_its_own_sources, COUNT_OF(plans));
    add_loop_test(one_source_too_many_is_refused_and_the_rest_stay, COUNT_OF(plans));
    add_loop_test(a_join_that_finds_no_room_leaves_no_membership, 3);
    add_loop_test(mistakes_get_errors, 2);
}

#else

START_TEST(source_specific_groups)
{
    skip_test("multicast is sent only in a network of the test's own, which needs Linux");
}

void add_tests(void)
{
    add_plain_test(source_specific_groups);
}

#endif
