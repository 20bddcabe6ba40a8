/* Which full names are tried, of which servers, and what their failures mean. */
#include "tests/support/kernel.h"
#include "tests/support/names.h"
#include "tests/support/private_etc.h"
#include "tests/support/resolving.h"

#include <stdio.h>

#define FAILS_WITH(error) \
    {.code = (error)},    \
    {                     \
        .code = (error)   \
    }

/* A looped test runs for each of these. */
static const int ways[] = {AF_UNSPEC, BY_CONNECTING, AF_INET};

static void serve_two_domains(const struct host *hosts, int timeout_ms)
{
    serve_with(hosts, (rota_lookup_options){.search = "staging.test prod.test",
                                            .timeout = rota_ms(timeout_ms),
                                            .attempts = 1});
    accept_connections();
}

static void serve_in_turn(const struct host *first, const struct host *second)
{
    char servers[300];
    serve(first);
    rota_address address;
    ck_ok(rota_address_parse(name_server.address.text, &address));
    int port = rota_address_port(&address);
    snprintf(servers, sizeof servers, "[::1]:%d", port);
    if (name_server_add(loop, servers, second) != 0)
        skip_test("the mock's port cannot be had on ::1");
    snprintf(servers, sizeof servers, "127.0.0.1:%d [::1]:%d", port, port);
    ck_ok(rota_lookup_configure(loop, &(rota_lookup_options){servers, .no_hosts_file = true}));
}

/* The address in staging comes late, so that prod's would win any race. */
START_TEST(both_families_come_from_one_domain)
{
    serve_two_domains(HOSTS({"db.staging.test", {"127.0.0.1", 20}}, {"db.prod.test", {0}, {"::1"}}),
                      0);
    expect_rota("db", ways[_i], "127.0.0.1");
    ck_assert_int_eq(name_server.questions, ways[_i] == AF_INET ? 1 : 2);
    expect_rota("db", AF_INET6, "::1");
}
END_TEST

START_TEST(a_server_failure_in_one_domain_does_not_hide_the_next)
{
    serve_two_domains(
        HOSTS({"db.staging.test", FAILS_WITH(SERVER_FAILURE)}, {"db.prod.test", {"127.0.0.1"}}), 0);
    expect_rota("db", ways[_i], "127.0.0.1");
}
END_TEST

START_TEST(a_failure_and_a_denial_do_not_make_a_missing_host)
{
    serve_two_domains(HOSTS({"first.test", {.code = SERVER_FAILURE}, {.delay_ms = 10}},
                            {"last.test", {.delay_ms = 10, .code = SERVER_FAILURE}},
                            {"db.staging.test", FAILS_WITH(SERVER_FAILURE)}),
                      0);
    expect_rota("first.test.", ways[_i], "no answer");
    expect_rota("last.test", ways[_i], "no answer");
    expect_rota("db", ways[_i], "no answer");
}
END_TEST

START_TEST(a_domain_that_is_refused_or_ignored_does_not_lead_to_the_next)
{
    serve_two_domains(HOSTS({"refused.staging.test", FAILS_WITH(REFUSED)},
                            {"rejected.staging.test", FAILS_WITH(FORMAT_ERROR)},
                            {"lame.staging.test", FAILS_WITH(LAME)},
                            {"silent.staging.test", SILENT, SILENT},
                            {"refused", FAILS_WITH(NO_SUCH_NAME)}, {"rejected"}, {"lame"},
                            {"silent"}, {"*", {"127.0.0.1"}}),
                      100);
    expect_rota("refused", ways[_i], "no answer");
    expect_rota("rejected", ways[_i], "no answer");
    expect_rota("lame", ways[_i], "no answer");
    expect_rota("silent", ways[_i], "no answer");
}
END_TEST

START_TEST(an_alias_ends_the_search_even_without_an_address)
{
    serve_two_domains(HOSTS({"db.staging.test", {.is_alias = true}, {.is_alias = true}},
                            {"db.prod.test", {"127.0.0.1"}}),
                      0);
    expect_rota("db", ways[_i], "no host");
}
END_TEST

START_TEST(a_server_that_fails_is_passed_over)
{
    static const int codes[] = {SERVER_FAILURE, REFUSED, NOT_IMPLEMENTED, LAME};
    serve_in_turn(HOSTS({"*", FAILS_WITH(codes[_i])}), HOSTS({"db.test", {"127.0.0.2"}}));
    expect_rota("db.test", AF_UNSPEC, "127.0.0.2");
    expect_rota("missing.test", AF_UNSPEC, "no host");
    ck_assert_int_eq(name_server.questions, 8);
}
END_TEST

START_TEST(every_lookup_begins_with_the_first_server)
{
    serve_in_turn(HOSTS({"broken.test", FAILS_WITH(SERVER_FAILURE)}, {"db.test", {"127.0.0.1"}}),
                  HOSTS({"*", {"127.0.0.2"}}));
    expect_rota("broken.test", AF_INET, "127.0.0.2");
    expect_rota("db.test", AF_INET, "127.0.0.1");
}
END_TEST

/* A wait for the timeout would outlast the test. */
START_TEST(a_closed_port_is_passed_over_at_once)
{
    /* A socket that has a peer refuses everyone else, and keeps others from taking its port. */
    rota_address closed;
    ck_ok(rota_address_parse("127.0.0.1:0", &closed));
    struct sockaddr *raw = (struct sockaddr *)&closed.storage;
    int holder = socket(AF_INET, SOCK_DGRAM, 0);
    ck_ok(bind(holder, raw, closed.length));
    ck_ok(getsockname(holder, raw, &closed.length));
    ck_ok(connect(holder, raw, closed.length));
    serve(HOSTS({"db.test", {"127.0.0.2"}, {"::1"}}));
    char servers[2 * sizeof(rota_address_text)];
    snprintf(servers, sizeof servers, "%s %s", rota_address_format(&closed).text,
             name_server.address.text);
    rota_lookup_options options = {servers, .timeout = rota_seconds(100), .no_hosts_file = true};
    ck_ok(rota_lookup_configure(loop, &options));
    expect_rota("db.test", AF_UNSPEC, "127.0.0.2 ::1");
    close(holder);
}
END_TEST

START_TEST(quick_answers_do_not_shorten_the_wait_for_a_slow_one)
{
    serve_two_domains(HOSTS({"slow.test", {"127.0.0.2", 400}}, {"*", {"127.0.0.1", 2}}), 10000);
    for (int i = 0; i < 5; i++)
        expect_rota("quick.test", AF_INET, "127.0.0.1");
    expect_rota("slow.test", AF_INET, "127.0.0.2");
}
END_TEST

START_TEST(no_answer_is_remembered)
{
    struct host hosts[2] = {{"db.test"}};
    serve(hosts);
    expect_rota("db.test", AF_INET, "no host");
    hosts[0].ipv4.addresses = "127.0.0.1";
    expect_rota("db.test", AF_INET, "127.0.0.1");
    hosts[0].ipv4.addresses = "127.0.0.2";
    expect_rota("db.test", AF_INET, "127.0.0.2");
}
END_TEST

START_TEST(an_onion_name_reaches_no_server)
{
    serve_two_domains(HOSTS({"*", {"127.0.0.1"}}), 0);
    expect_rota("secret.Onion", ways[_i], "no host");
    expect_rota("secret.onion.", ways[_i], "no host");
    ck_assert_int_eq(name_server.questions, 0);
}
END_TEST

START_TEST(a_name_too_long_for_its_domain_is_still_tried_alone)
{
    char name[256] = "";
    memset(name, 'a', 253);
    name[63] = name[127] = name[191] = '.';
    serve_two_domains(HOSTS({"db.test"}), 0);
    expect_rota(name, AF_INET, "no host");
    name[253] = '.';
    expect_rota(name, AF_INET, "no host");
    ck_assert_int_eq(name_server.questions, 2);
    name[253] = 'a';
    expect_rota(name, AF_INET, rota_strerror(-ROTA_EADDRESS));
}
END_TEST

START_TEST(addresses_are_in_the_order_of_rfc_6724)
{
    static const struct {
        const char *ipv4, *ipv6, *best;
    } cases[] = {
        {"127.0.0.1", "2001:db8:ffff::1", "127.0.0.1"},       /* one with a route */
        {"127.0.0.1", "::1", "::1"},                          /* by precedence */
        {"127.0.0.1", "2001:db8::1", "2001:db8::1"},          /* likewise */
        {"127.0.0.1", "fd00::1", "127.0.0.1"},                /* likewise */
        {"192.0.2.1 127.0.0.9 127.0.0.1", NULL, "127.0.0.9"}, /* or else as they came */
    };
    isolate_network();
    if (!network_is_isolated())
        skip_test("the routes are not the test's own");
    add_loopback_address("2001:db8::1");
    add_loopback_address("fd00::1");
    serve(HOSTS({"db.test", {cases[_i].ipv4}, {cases[_i].ipv6}}));
    struct meaning meaning;
    ask_rota("db.test", AF_UNSPEC, &meaning);
    RUN_UNTIL(meaning.is_known);
    ck_assert_str_eq(meaning.first, cases[_i].best);
}
END_TEST

void add_tests(void)
{
    add_loop_test(both_families_come_from_one_domain, 3);
    add_loop_test(a_server_failure_in_one_domain_does_not_hide_the_next, 3);
    add_loop_test(a_failure_and_a_denial_do_not_make_a_missing_host, 3);
    add_loop_test(a_domain_that_is_refused_or_ignored_does_not_lead_to_the_next, 3);
    add_loop_test(an_alias_ends_the_search_even_without_an_address, 3);
    add_loop_test(a_server_that_fails_is_passed_over, 4);
    add_test(every_lookup_begins_with_the_first_server);
    add_test(a_closed_port_is_passed_over_at_once);
    add_test(quick_answers_do_not_shorten_the_wait_for_a_slow_one);
    add_test(no_answer_is_remembered);
    add_loop_test(an_onion_name_reaches_no_server, 2);
    add_test(a_name_too_long_for_its_domain_is_still_tried_alone);
    add_loop_test(addresses_are_in_the_order_of_rfc_6724, 5);
}
