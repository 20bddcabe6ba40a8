/* When a datagram was received, and what else its control messages must still say. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"
#include "tests/support/kernel.h"

#include <netinet/in.h>
#include <time.h>

#ifdef __linux__
#include <linux/net_tstamp.h>
#include <sys/syscall.h>
#endif

enum { WAIT_MS = 10 };
enum route { IPV4, IPV6, IPV4_ON_BOTH, IPV6_ON_BOTH, ROUTES };

static const rota_udp_options timed = {.receive_times = true};
static struct station server, client;
static rota_address destination;

/* Linux begins to stamp a moment after the first socket asks. This one keeps it stamping. */
static void await_stamping(void)
{
    static struct station probe;
    station_bind(&probe, "127.0.0.1:0", timed);
    int64_t read_from;
    do {
        int before = probe.received;
        ck_ok(station_send(&probe, 1, &probe.address));
        ck_ok(rota_udp_flush(probe.udp));
        sleep_ms(2);
        read_from = monotonic_ns();
        RUN_UNTIL(probe.received > before);
    } while (probe.times[probe.received - 1] >= read_from);
}

static void open_pair(enum route route, rota_udp_options options)
{
    bool ipv6 = route == IPV6 || route == IPV6_ON_BOTH;
    rota_address_text loopback = listening_address(ipv6 ? OVER_IPV6 : OVER_IPV4);
    options.ipv6_only = route == IPV6;
    station_bind(&server, route == IPV4 ? "0.0.0.0:0" : "[::]:0", options);
    station_bind(&client, loopback.text, (rota_udp_options){0});
    destination = station_at(&server, ipv6 ? "[::1]" : "127.0.0.1");
}

/* Sends marked datagrams, as one run where the kernel can. Returns a time before they left. */
static int64_t send_marked(int count)
{
    int64_t start = rota_now(loop).ns;
    char bytes[100];
    rota_datagram datagram = {bytes, sizeof bytes, &destination, .ecn = ROTA_ECN_ECT0};
    for (int i = 0; i < count; i++, client.sent_bytes += sizeof bytes) {
        fill_pattern(bytes, client.sent_bytes, sizeof bytes);
        ck_ok(rota_udp_send_datagram(client.udp, &datagram));
    }
    ck_ok(rota_udp_flush(client.udp));
    return start;
}

/* Leaves what has been sent in the kernel for a while. Returns a time before it can be read. */
static int64_t let_it_wait(void)
{
    sleep_ms(WAIT_MS);
    return rota_now(loop).ns;
}

static void expect_time(const struct station *station, int index, int64_t sent, int64_t read_from)
{
    RUN_UNTIL(station->received > index);
    ck_assert_int_ge(station->times[index], sent);
    ck_assert_int_lt(station->times[index], read_from);
}

static void expect_every_field(struct station *station)
{
    enum { RUN = 5 };
    int first = station->received;
    int64_t sent = send_marked(RUN);
    int64_t read_from = let_it_wait();
    for (int i = first; i < first + RUN; i++) {
        expect_time(station, i, sent, read_from);
        ck_assert_uint_eq(station->sizes[i], 100);
        ck_assert_int_eq(station->marks[i], ROTA_ECN_ECT0);
    }
    ck_assert_str_eq(station->local.text, rota_address_format(&destination).text);
}

START_TEST(a_run_has_its_time_with_its_mark_and_local_address)
{
    await_stamping();
    open_pair((enum route)_i, timed);
    expect_every_field(&server);
}

static void pause_once(struct station *station, const rota_datagram *datagram)
{
    (void)datagram;
    station->then = NULL;
    ck_ok(rota_udp_pause(station->udp));
}

START_TEST(each_datagram_of_a_batch_keeps_its_own_time_through_a_pause)
{
    await_stamping();
    open_pair(IPV4, timed);
    server.then = pause_once;
    int64_t sent[3], read_from[3];
    for (int i = 0; i < 3; i++) {
        sent[i] = send_marked(2);
        read_from[i] = let_it_wait();
    }
    RUN_UNTIL(server.received);
    ck_ok(rota_udp_resume(server.udp));
    for (int i = 0; i < 6; i++)
        expect_time(&server, i, sent[i / 2], read_from[i / 2]);
}

static const int forms[] = {
    SO_TIMESTAMP,
#ifdef SO_TIMESTAMP_NEW
    SO_TIMESTAMPNS,
    SO_TIMESTAMP_NEW,
    SO_TIMESTAMPNS_NEW,
#endif
};

static bool has_form(int form)
{
    int on = 0;
    getsockopt(rota_udp_fd(server.udp), SOL_SOCKET, form, &on, &(socklen_t){sizeof on});
    return on != 0;
}

START_TEST(without_the_option_there_is_no_time_even_if_the_kernel_gives_one)
{
    open_pair(IPV4, (rota_udp_options){0});
    for (int i = 0; i < COUNT_OF(forms); i++)
        ck_assert(!has_form(forms[i]));
    station_set_option(&server, SOL_SOCKET, SO_TIMESTAMP, 1);
    send_marked(1);
    RUN_UNTIL(server.received);
    ck_assert_int_eq(server.times[0], 0);
}

static void send_back(struct station *station, const rota_datagram *datagram)
{
    ck_assert_int_gt(datagram->received_at.ns, 0);
    ck_ok(rota_udp_send_datagram(station->udp, datagram));
}

START_TEST(a_datagram_with_a_time_can_be_sent_as_it_is)
{
    open_pair(IPV4, timed);
    server.then = send_back;
    send_marked(1);
    RUN_UNTIL(client.received);
    ck_assert_int_eq(client.marks[0], ROTA_ECN_ECT0);
}

START_TEST(a_clock_that_is_not_real_gives_its_own_time_of_reading)
{
    use_clock(_i ? ROTA_CLOCK_VIRTUAL : ROTA_CLOCK_MANUAL);
    open_pair(IPV4, timed);
    server.then = pause_once;
    ck_ok(rota_advance_clock(loop, rota_ms(7)));
    send_marked(2);
    let_it_wait();
    while (!server.received)
        step_now();
    ck_ok(rota_advance_clock(loop, rota_ms(100)));
    ck_ok(rota_udp_resume(server.udp));
    RUN_UNTIL(server.received == 2);
    ck_assert_int_eq(server.times[0], 7 * MS);
    ck_assert_int_eq(server.times[1], 7 * MS);
}

static void adopt_server(struct station *heir, rota_udp_options options)
{
    ck_ok(rota_udp_pause(server.udp));
    station_adopt(heir, dup(rota_udp_fd(server.udp)), options);
}

START_TEST(a_datagram_from_before_stamping_is_not_older_than_it_is)
{
    static struct station heir;
    open_pair(IPV4, (rota_udp_options){0});
    int64_t sent = send_marked(1);
    adopt_server(&heir, timed);
    RUN_UNTIL(heir.received);
    expect_time(&heir, 0, sent, rota_now(loop).ns + 1);
    await_stamping();
    expect_every_field(&heir);
}

START_TEST(a_datagram_without_a_stamp_has_its_time_of_reading)
{
    open_pair(IPV4, timed);
    station_set_option(&server, SOL_SOCKET, SO_TIMESTAMP, 0);
    send_marked(1);
    int64_t read_from = let_it_wait();
    RUN_UNTIL(server.received);
    expect_time(&server, 0, read_from, rota_now(loop).ns + 1);
}

START_TEST(another_holders_form_of_stamp_is_used_and_kept)
{
    static struct station heir;
    await_stamping();
    open_pair(IPV4, (rota_udp_options){0});
    station_set_option(&server, SOL_SOCKET, forms[_i], 1);
    adopt_server(&heir, timed);
    expect_every_field(&heir);
    ck_assert(has_form(forms[_i]));
}

#ifdef __linux__

#ifdef SO_TIMESTAMPING_NEW
START_TEST(another_holders_new_layout_is_kept)
{
    static struct station heir;
    await_stamping();
    open_pair(IPV4, (rota_udp_options){0});
    station_set_option(&server, SOL_SOCKET, SO_TIMESTAMPING_NEW, SOF_TIMESTAMPING_SOFTWARE);
    if (!has_form(SO_TIMESTAMPING_NEW))
        skip_test("this kernel does not say which layout a socket has");
    adopt_server(&heir, timed);
    expect_every_field(&heir);
    ck_assert(has_form(SO_TIMESTAMPING_NEW));
}
#endif

/* Those that this kernel or this family lacks are passed over. */
static int ask_for_everything(int fd, void *arg)
{
    (void)arg;
    static const struct {
        int level, name;
    } options[] = {
        {SOL_SOCKET, SO_TIMESTAMP},
        {SOL_SOCKET, SO_RXQ_OVFL},
#ifdef SO_RCVMARK
        {SOL_SOCKET, SO_RCVMARK},
#endif
        {IPPROTO_IP, IP_RECVTTL},
        {IPPROTO_IP, IP_RECVOPTS},
        {IPPROTO_IP, IP_RECVORIGDSTADDR},
        {IPPROTO_IP, IP_CHECKSUM},
        {IPPROTO_IP, IP_RECVERR},
        {IPPROTO_IPV6, IPV6_RECVHOPLIMIT},
        {IPPROTO_IPV6, IPV6_RECVORIGDSTADDR},
        {IPPROTO_IPV6, IPV6_2292PKTINFO},
        {IPPROTO_IPV6, IPV6_2292HOPLIMIT},
        {IPPROTO_IPV6, IPV6_RECVERR},
    };
    for (int i = 0; i < COUNT_OF(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &(int){1}, sizeof(int));
    int stamping = SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE;
    setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPING, &stamping, sizeof stamping);
    return 0;
}

START_TEST(the_programs_own_control_messages_displace_no_field_and_no_error)
{
    await_stamping();
    open_pair((enum route)_i,
              (rota_udp_options){.receive_times = true, .configure_socket = ask_for_everything});
    expect_every_field(&server);

    ck_ok(rota_udp_close(client.udp));
    RUN_UNTIL(client.closes);
    ck_ok(station_send(&server, 1, &client.address));
    RUN_UNTIL(server.errors);
    ck_assert_int_eq(server.error, -ECONNREFUSED);
}

/* A test must not set the machine's clock, so the suite stands in for clock_gettime(2). The
 * kernel's stamps are then those of a wall clock for which this is 0. */
static time_t wall_error_s;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = read_kernel_clock(clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += wall_error_s;
    return result;
}

START_TEST(a_step_of_the_wall_clock_during_a_wait_changes_no_time)
{
    enum { SEVERAL_BATCHES = 100 };
    await_stamping();
    open_pair(IPV4, timed);
    int64_t sent = rota_now(loop).ns;
    for (int i = 0; i < SEVERAL_BATCHES; i++)
        send_marked(1);
    int64_t read_from = let_it_wait();
    wall_error_s = _i ? 3600 : -3600;
    for (int i = 0; i < SEVERAL_BATCHES; i++)
        expect_time(&server, i, sent, read_from);
}

START_TEST(a_step_of_the_wall_clock_before_an_arrival_changes_no_time)
{
    await_stamping();
    wall_error_s = _i ? 3600 : -3600;
    open_pair(IPV4, timed);
    wall_error_s = 0;
    expect_every_field(&server);
    expect_every_field(&server);
}

#endif

/* Linux stops stamping a moment after the last socket that asked has closed, which can be after the
 * next test has found it on. So one stays open for the whole suite. */
static void keep_stamping(void)
{
    setsockopt(socket(AF_INET, SOCK_DGRAM, 0), SOL_SOCKET, SO_TIMESTAMP, &(int){1}, sizeof(int));
}

void add_tests(void)
{
    keep_stamping();
    add_loop_test(a_run_has_its_time_with_its_mark_and_local_address, ROUTES);
    add_test(each_datagram_of_a_batch_keeps_its_own_time_through_a_pause);
    add_test(without_the_option_there_is_no_time_even_if_the_kernel_gives_one);
    add_test(a_datagram_with_a_time_can_be_sent_as_it_is);
    add_loop_test(a_clock_that_is_not_real_gives_its_own_time_of_reading, 2);
    add_test(a_datagram_from_before_stamping_is_not_older_than_it_is);
    add_test(a_datagram_without_a_stamp_has_its_time_of_reading);
    add_loop_test(another_holders_form_of_stamp_is_used_and_kept, COUNT_OF(forms));
#ifdef SO_TIMESTAMPING_NEW
    add_test(another_holders_new_layout_is_kept);
#endif
#ifdef __linux__
    add_loop_test(the_programs_own_control_messages_displace_no_field_and_no_error, ROUTES);
    add_loop_test(a_step_of_the_wall_clock_during_a_wait_changes_no_time, 2);
    add_loop_test(a_step_of_the_wall_clock_before_an_arrival_changes_no_time, 2);
#endif
}
