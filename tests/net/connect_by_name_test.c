/* Happy Eyeballs, against a mock name server. Every address is loopback, at one port that the test
 * holds on all of them that the system has. */
#include "tests/support/names.h"

#include <netinet/in.h>
#include <stdio.h>

/* What each address does with a connection. The test is skipped unless it can accept or stall as it
 * is told to. One that is only to fail may be missing. */
enum conduct { FAILS, ACCEPTS, STALLS, STALLS_OR_FAILS };
enum { V6, V4, V4_SECOND, V4_THIRD, PLACES };

static const char *const ips[PLACES] = {"[::1]", "127.0.0.1", "127.0.0.2", "127.0.0.3"};
static int sockets[PLACES];
static int port;

static struct {
    rota_stream stream;
    int64_t started;
    int64_t opened_after;
    rota_address_text peer;
    int opens;
    int closes;
    int status;
    size_t unsent;
} client;

static rota_address_text at_port(const char *host)
{
    rota_address_text result;
    snprintf(result.text, sizeof result.text, "%s:%d", host, port);
    return result;
}

/* Returns false if the port is taken. */
static bool bind_place(int place, enum conduct conduct)
{
    rota_address address;
    ck_ok(rota_address_parse(at_port(ips[place]).text, &address));
    struct sockaddr *raw = (struct sockaddr *)&address.storage;
    int fd = sockets[place] = socket(raw->sa_family, SOCK_STREAM, 0);
    if (bind(fd, raw, address.length) < 0) {
        bool is_missing = errno != EADDRINUSE;
        if (is_missing && (conduct == ACCEPTS || conduct == STALLS))
            skip_test("a loopback address is missing");
        return is_missing;
    }
    ck_ok(getsockname(fd, raw, &address.length));
    port = rota_address_port(&address);
    set_nonblocking(fd);
    return true;
}

static void open_places(const enum conduct conducts[PLACES])
{
    for (int bound = port = 0; bound < PLACES;) {
        int place = bound++;
        if (bind_place(place, conducts[place]))
            continue;
        for (port = 0; bound > 0;)
            close(sockets[--bound]);
    }
    for (int i = 0; i < PLACES; i++) {
        if (conducts[i] == ACCEPTS)
            ck_ok(listen(sockets[i], 128));
        else if (conducts[i] != FAILS && !start_stalling(sockets[i]) && conducts[i] == STALLS)
            skip_test("a socket of that family cannot be made to ignore connections here");
    }
}
#define OPEN_PLACES(...) open_places((const enum conduct[PLACES]){__VA_ARGS__})

static void close_places(void)
{
    for (int i = 0; i < PLACES; i++)
        close(sockets[i]);
}

static void on_open(rota_stream stream, void *arg)
{
    (void)arg;
    rota_address address;
    ck_ok(rota_stream_peer_address(stream, &address));
    client.peer = rota_address_format(&address);
    client.opened_after = monotonic_ns() - client.started;
    ck_assert_int_eq(client.opens++, 0);
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream;
    (void)arg;
    ck_assert_int_eq(client.closes++, 0);
    client.status = status;
    client.unsent = unsent;
}

static int try_connect(const char *host, rota_duration timeout)
{
    memset(&client, 0, sizeof client);
    client.started = monotonic_ns();
    rota_stream_options options = {on_open, .on_close = on_close, .connect_timeout = timeout};
    return rota_connect(loop, at_port(host).text, &options, NULL, &client.stream);
}

static void connect_to(const char *host)
{
    ck_ok(try_connect(host, rota_forever()));
}

static void expect_winner(int place, int not_before_ms)
{
    RUN_UNTIL(client.opens || client.closes);
    ck_ok(client.status);
    rota_address_text expected = at_port(ips[place]);
    ck_assert_str_eq(client.peer.text, expected.text);
    ck_assert_int_ge(client.opened_after, rota_ms(not_before_ms).ns);
}

static void expect_failure(int error)
{
    RUN_UNTIL(client.closes);
    ck_assert_int_eq(client.status, error);
    ck_assert_int_eq(client.opens, 0);
}

START_TEST(what_is_written_before_the_name_is_known_arrives)
{
    OPEN_PLACES([V4] = ACCEPTS);
    serve(HOSTS({"host.test", {"127.0.0.1", 5}}));
    connect_to("host.test");
    ck_ok(rota_stream_write(client.stream, "early", 5));
    ck_ok(_i ? rota_stream_close(client.stream) : rota_stream_shutdown(client.stream));
    int fd = peer_accept(sockets[V4]);
    peer_expect(fd, "early");
    peer_expect_end(fd);
    close(fd);
    close_places();
}
END_TEST

START_TEST(closed_ports_are_passed_over_without_waiting)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    enum conduct conducts[PLACES] = {FAILS};
    int winner = _i ? V4_THIRD : V4;
    conducts[winner] = ACCEPTS;
    open_places(conducts);
    serve(HOSTS({"host.test", {"127.0.0.1 127.0.0.2 127.0.0.3"}, {"::1"}}));
    connect_to("host.test");
    expect_winner(winner, 0);
    close_places();
}
END_TEST

/* The clock stands still, so the resolution delay never ends. */
START_TEST(ipv6_is_waited_for_and_preferred)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    OPEN_PLACES(ACCEPTS, ACCEPTS);
    serve(HOSTS({"host.test", {"127.0.0.1"}, {"::1", 49}}));
    connect_to("host.test");
    RUN_UNTIL(name_server.questions == 2);
    run_for_ms(20);
    ck_ok(rota_advance_clock(loop, rota_ms(49)));
    expect_winner(V6, 0);
    ck_assert(!peer_can_read(sockets[V4]));
    close_places();
}
END_TEST

START_TEST(a_missing_ipv4_answer_is_not_waited_for)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    OPEN_PLACES(ACCEPTS);
    serve_with(HOSTS({"host.test", SILENT, {"::1"}}),
               (rota_lookup_options){.timeout = rota_seconds(100)});
    connect_to("host.test");
    expect_winner(V6, 0);
    close_places();
}
END_TEST

START_TEST(a_missing_ipv6_answer_costs_the_resolution_delay)
{
    OPEN_PLACES(ACCEPTS, ACCEPTS);
    serve_with(HOSTS({"host.test", {"127.0.0.1"}, SILENT}),
               (rota_lookup_options){.timeout = rota_seconds(100)});
    connect_to("host.test");
    expect_winner(V4, 50);
    close_places();
}
END_TEST

START_TEST(a_late_answer_joins_the_race)
{
    OPEN_PLACES(ACCEPTS, FAILS);
    serve(HOSTS({"host.test", {"127.0.0.1"}, {"::1", 100}}));
    connect_to("host.test");
    expect_winner(V6, 100);
    close_places();
}
END_TEST

/* The second IPv6 address is a mapped one, which would accept if its turn came first. */
START_TEST(a_stalled_address_has_a_head_start_and_then_the_other_family_is_tried)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    OPEN_PLACES(STALLS, ACCEPTS, ACCEPTS);
    serve(HOSTS({"host.test", {"127.0.0.1"}, {"::1 ::ffff:127.0.0.2"}}));
    int descriptors = descriptors_between_lookups();
    connect_to("host.test");
    RUN_UNTIL(name_server.questions == 2);
    run_for_ms(20);
    ck_ok(rota_advance_clock(loop, rota_ms(249)));
    run_for_ms(10);
    ck_assert_int_eq(client.opens, 0);
    while (!client.opens) {
        ck_ok(rota_advance_clock(loop, rota_ms(1)));
        run_for_ms(1);
    }
    expect_winner(V4, 0);
    RUN_UNTIL(open_descriptors() <= descriptors + 1);
    close_places();
}
END_TEST

START_TEST(a_slow_first_address_wins_after_the_second_has_refused)
{
    OPEN_PLACES([V4] = STALLS);
    serve(HOSTS({"host.test", {"127.0.0.1 127.0.0.2"}}));
    connect_to("host.test");
    run_for_ms(400);
    ck_assert_int_eq(client.opens + client.closes, 0);
    stop_stalling(sockets[V4]);
    expect_winner(V4, 400);
    close_places();
}
END_TEST

START_TEST(the_close_callback_says_why_no_address_worked)
{
    OPEN_PLACES(FAILS);
    serve(HOSTS({"closed.test", {"127.0.0.1"}, {"::1"}},
                {"half-broken.test", {.code = SERVER_FAILURE}}));
    connect_to("closed.test");
    expect_failure(-ECONNREFUSED);
    connect_to("half-broken.test");
    expect_failure(-ROTA_EDNS);
    connect_to("missing.test");
    ck_ok(rota_stream_write(client.stream, "lost", 4));
    expect_failure(-ROTA_ENOHOST);
    ck_assert_uint_eq(client.unsent, 4);
    close_places();
}
END_TEST

START_TEST(the_timeout_covers_the_lookup_and_the_dials)
{
    OPEN_PLACES(STALLS_OR_FAILS, STALLS);
    serve(HOSTS({"silent.test", SILENT, SILENT}, {"stalled.test", {"127.0.0.1"}, {"::1"}}));
    int descriptors = descriptors_between_lookups();
    ck_ok(try_connect(_i ? "silent.test" : "stalled.test", rota_ms(30)));
    expect_failure(-ETIMEDOUT);
    ck_assert_int_ge(monotonic_ns() - client.started, rota_ms(30).ns);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(open_descriptors(), descriptors);
    close_places();
}
END_TEST

/* Each step moves the clock on, so the stages run from nothing sent to three dials at once. */
START_TEST(the_stream_can_be_ended_at_any_stage)
{
    static const struct host hosts[] = {{"host.test", {"127.0.0.1 127.0.0.2"}, {"::1", 400}}, {0}};
    OPEN_PLACES(STALLS_OR_FAILS, STALLS, STALLS_OR_FAILS);
    for (int steps = 0; steps < 20; steps++) {
        remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
        serve(hosts);
        int descriptors = descriptors_between_lookups();
        connect_to("host.test");
        for (int i = 0; i < steps; i++) {
            ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
            ck_ok(rota_advance_clock(loop, rota_ms(60)));
        }
        if (_i == 2)
            free_loop();
        else
            ck_ok(_i ? rota_stream_abort(client.stream) : rota_stream_close(client.stream));
        expect_failure(_i == 2 ? -ECANCELED : _i ? -ECONNABORTED : 0);
        RUN_UNTIL(!loop || open_descriptors() <= descriptors);
    }
    close_places();
}
END_TEST

START_TEST(an_unreferenced_stream_does_not_wait_for_its_name)
{
    serve_with(HOSTS({"*", SILENT, SILENT}), (rota_lookup_options){.timeout = rota_seconds(100)});
    connect_to("host.test");
    ck_ok(rota_stream_unref(client.stream));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(client.closes, 0);
}
END_TEST

START_TEST(localhost_reaches_either_loopback_address)
{
    OPEN_PLACES(_i == V6 ? ACCEPTS : FAILS, _i == V4 ? ACCEPTS : FAILS);
    ck_ok(name_server_start(loop, HOSTS({"*"})));
    int error = rota_lookup_configure(
        loop, &(rota_lookup_options){name_server.address.text, .no_hosts_file = true});
    ck_assert(error == 0 || error == -ENOTSUP);
    connect_to("localhost");
    expect_winner(_i, 0);
    ck_assert_int_eq(name_server.questions, 0);
    close_places();
}
END_TEST

START_TEST(a_hosts_file_entry_is_not_overtaken_by_the_other_family)
{
    OPEN_PLACES(ACCEPTS, ACCEPTS);
    const char *path = use_hosts_file("127.0.0.1 host.test\n");
    serve(HOSTS({"host.test", {0}, {"::1"}}));
    connect_to("host.test");
    unlink(path);
    expect_winner(V4, 0);
    ck_assert_int_eq(name_server.questions, 0);
    close_places();
}
END_TEST

START_TEST(every_allocation_may_fail)
{
    static const struct host hosts[] = {{"host.test", {"127.0.0.1"}}, {0}};
    OPEN_PLACES([V4] = ACCEPTS);
    size_t n = 0;
    for (bool failed = true; failed;) {
        remake_loop((rota_loop_options){0});
        serve_with(hosts, (rota_lookup_options){.timeout = rota_ms(30), .attempts = 8});
        fail_allocation(++n);
        int error = try_connect("host.test", rota_seconds(20));
        RUN_UNTIL(error || client.opens || client.closes);
        failed = allocation_failed();
        fail_allocation(0);
        if (!client.opens)
            ck_assert(failed && (error ? error : client.status) == -ENOMEM);
        free_loop();
        ck_assert_int_eq(client.closes, !error);
    }
    ck_assert_uint_gt(n, 5);
    close_places();
}
END_TEST

void add_tests(void)
{
    add_loop_test(what_is_written_before_the_name_is_known_arrives, 2);
    add_loop_test(closed_ports_are_passed_over_without_waiting, 2);
    add_test(ipv6_is_waited_for_and_preferred);
    add_test(a_missing_ipv4_answer_is_not_waited_for);
    add_test(a_missing_ipv6_answer_costs_the_resolution_delay);
    add_test(a_late_answer_joins_the_race);
    add_test(a_stalled_address_has_a_head_start_and_then_the_other_family_is_tried);
    add_test(a_slow_first_address_wins_after_the_second_has_refused);
    add_test(the_close_callback_says_why_no_address_worked);
    add_loop_test(the_timeout_covers_the_lookup_and_the_dials, 2);
    add_loop_test(the_stream_can_be_ended_at_any_stage, 3);
    add_test(an_unreferenced_stream_does_not_wait_for_its_name);
    add_loop_test(localhost_reaches_either_loopback_address, 2);
    add_test(a_hosts_file_entry_is_not_overtaken_by_the_other_family);
    add_test(every_allocation_may_fail);
}
