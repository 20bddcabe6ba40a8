/* `rota-bench serve` and `rota-bench --remote` on loopback: against each other, and each against a
 * stand-in for the other that misbehaves. */
#include "config.h"

#include "bench/remote/protocol.h"
#include "bench/session.h"
#include "tests/bench/command.h"
#include "tests/support/harness.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOOL "exec bench/rota-bench "
#define BRIEFLY "--rounds 1 --duration 2ms "
#define NEVER (now_ns() + 3600 * SECOND) /* the test's own time limit comes first */

static struct command_run server;
static struct endpoint address;
static struct channel channel;

static void expect_output(const char *text)
{
    ck_assert_msg(strstr(output, text), "no '%s' in: %.1500s", text, output);
}

static void serve(const char *arguments)
{
    server = start(line_of(TOOL "serve %s", arguments).text);
    for (read_output(server); !strchr(output, '\n'); read_output(server))
        sleep_ms(5);
    const char *rest = strtok(output, "\n");
    ck_assert_msg(take_word(&rest, "Serving at"), "%s", output);
    address = endpoint_from(rest);
}

static void expect_server_to_end(int status, const char *text)
{
    ck_assert_msg(finish(server) == status, "%.1500s", output);
    expect_output(text);
}

static struct line client(const char *arguments)
{
    return line_of(TOOL BRIEFLY "--remote '%s' %s", endpoint_text(&address).text, arguments);
}

/* -1 if nothing listens there. */
static int connect_to(struct endpoint endpoint)
{
    int fd = socket(endpoint.any.sa_family, SOCK_STREAM, 0);
    if (connect(fd, &endpoint.any, endpoint.length) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool is_listening(struct endpoint endpoint)
{
    int fd = connect_to(endpoint);
    return fd >= 0 && close(fd) == 0;
}

/* The kernel closes a ring's sockets some time after its process has ended. */
static void await_closing(struct endpoint endpoint)
{
    while (is_listening(endpoint))
        sleep_ms(5);
}

/* Both sides real */

static void expect_remote_run(const char *where, const char *arguments, const char *text)
{
    serve(where);
    expect(client(arguments).text, 0, text);
    ck_assert_msg(!strstr(output, "skipped:"), "%.1500s", output);
    expect_server_to_end(0, "The run is over");
}

static void expect_on_backend(const char *arguments, const char *text)
{
    const char *backend = rota_loop_backend(loop);
    expect_remote_run("127.0.0.1:0",
                      line_of("--only rota --backend %s %s", backend, arguments).text, text);
}

START_TEST(stream_workloads_run)
{
    expect_on_backend("echo mixed pipeline fanout churn idle watchers --connections 3 --idle 40",
                      "CPU/connection");
}

START_TEST(paced_workloads_and_variants_run)
{
    expect_on_backend("load bursts --connections 2 --load 50 --work 2x1us+20us --spin 10us",
                      "+spin ");
    expect_on_backend("await udp --connections 2 --depth 2", "+callbacks ");
}

START_TEST(a_storm_pauses_the_server)
{
    expect_on_backend("neighbours accepts --connections 3 --depth 2", "connections/s");
#ifdef HAVE_OPENSSL
    expect_on_backend("handshakes --connections 3", "handshakes/s");
#endif
}

static void need_ipv6(void)
{
    struct endpoint loopback = endpoint_from("[::1]:0");
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, &loopback.any, loopback.length) < 0)
        skip_test("there is no IPv6 loopback address");
    close(fd);
}

START_TEST(every_peer_listens_where_it_is_told)
{
    if (access("bench/peers/libev-peer", X_OK) < 0)
        skip_test("the peers are not built");
    need_ipv6();
    expect_remote_run("'[::1]:0'", "echo await udp --connections 1 --depth 1", "  libuv ");
}

START_TEST(localhost_is_an_address)
{
    serve("localhost:0");
    expect(line_of(TOOL BRIEFLY "echo --connections 1 --only rota --json - --remote LocalHost:%u",
                   endpoint_port(&address))
               .text,
           0, "\"remote\": {\"address\": \"LocalHost:");
    expect_output("\"cpu_ns\": {");
    expect_output("\nClient: ");
    expect_server_to_end(0, "The run is over");
}

START_TEST(the_servers_peers_are_the_ones_that_count)
{
    serve("127.0.0.1:0 --peers tests");
    expect(client("echo --only libev").text, 2, "libev is unavailable: not built");
    expect_server_to_end(0, "The run is over");
}

START_TEST(the_server_stops_if_nobody_comes)
{
    expect(TOOL "serve 127.0.0.1:0 --timeout 10ms", 1, "no client came in 10 ms");
}

static const char *const bad_addresses[][2] = {
    {"7000", "it has no port"},
    {"127.0.0.1", "it has no port"},
    {"[::1]", "it has no port"},
    {":7000", "it has no host"},
    {"*:7000", "it has no host"},
    {"127.0.0.1:65536", "its port is not a number"},
    {"127.0.0.1:http", "its port is not"},
    {"::1:7000", "it is not an address"},
    {"[::1:7000", "it is not an address"},
    {"/tmp/a:7000", "it is not an address"},
};

START_TEST(a_bad_address_gets_one_line)
{
    for (size_t i = 0; i < 2 * COUNT_OF(bad_addresses); i++) {
        const char *const *bad = bad_addresses[i / 2];
        expect(line_of(TOOL "%s '%s'", i % 2 ? "serve --timeout 1ms" : "--remote", bad[0]).text, 2,
               bad[1]);
        ck_assert_str_eq(strchr(output, '\n'), "\n");
    }
}

/* A stand-in for the client */

static bool greet(void)
{
    struct line problem;
    int fd = connect_to(address);
    channel.fd = -1;
    return fd >= 0 && protocol_greet(&channel, fd, NEVER, &problem);
}

/* Sends the requests, and returns the first reply that is not "ok", or else the last. */
static struct line converse(const char *requests)
{
    struct line reply = {"ok "};
    send(channel.fd, requests, strlen(requests), MSG_NOSIGNAL);
    for (const char *end = requests; (end = strchr(end, '\n')) && !strncmp(reply.text, "ok ", 3);
         end++)
        if (!channel_read(&channel, NEVER, &reply))
            return line_of("no reply");
    return reply;
}

/* Asks for rota on the test's backend, or for a variant of that. */
static struct line ask_to_start(const char *scenario, const char *variant)
{
    char requests[256];
    snprintf(requests, sizeof requests, "%sstart 0 0 rota/%s%s\n", scenario,
             rota_loop_backend(loop), variant);
    return converse(requests);
}

/* Has the server start a program, and sets where that listens. */
static bool start_echo(struct endpoint *endpoint)
{
    struct line reply = ask_to_start("workload echo\n", "");
    const char *rest = reply.text;
    int64_t port = 0;
    bool started = take_word(&rest, "ok") && take_number(&rest, 1, UINT16_MAX, &port);
    *endpoint = endpoint_with_port(address, (uint16_t)port);
    return started;
}

static const char *const bad_requests[][2] = {
    {"run true\n", "no such request"},
    {"ping now\n", "takes no arguments"},
    {"describe /bin/true\n", "no such program"},
    {"workload echo\nstart 0 0 /bin/true\n", "no such program"},
    {"workload echo\nstart 0 0 ../peers/libev\n", "no such program"},
    {"start 0 0 libev\n", "no workload has been chosen"},
    {"set size 1\n", "no workload with such a setting"},
    {"workload nothing\n", "no such workload"},
    {"workload files\n", "files cannot be remote"},
    {"workload proxy\n", "proxy cannot be remote"},
    {"workload echo\nset timers 1\n", "no workload with such a setting"},
    {"workload echo\nset threads 257\n", "from 1 to 256"},
    {"workload echo\nset size 1,2\n", "one value"},
    {"workload echo\nset transport unix\n", "cannot cross a network"},
    {"workload echo\nstart 1000000001 0 libev\n", "out of range"},
    {"workload echo\nstart 0 7200000000001 libev\n", "out of range"},
    {"workload echo\nstart -1 0 libev\n", "out of range"},
    {"pause\n", "no program is running"},
    {"\033[2J\xff\n", "'?[2J?': there is no such request"},
};

static void expect_refusal(const char *requests, const char *reason)
{
    struct line reply = converse(requests);
    ck_assert_msg(!strncmp(reply.text, "refused ", 8) && strstr(reply.text, reason), "%.60s: %s",
                  requests, reply.text);
    channel_close(&channel);
    expect_server_to_end(1, reason);
}

#define WITHOUT_PEERS "127.0.0.1:0 --peers tests"

START_TEST(a_bad_request_is_refused_and_ends_the_run)
{
    serve(WITHOUT_PEERS);
    ck_assert(greet());
    expect_refusal(bad_requests[_i][0], bad_requests[_i][1]);
}

START_TEST(the_end_of_a_long_line_is_not_taken_for_a_request)
{
    static char line[sizeof channel.unread + sizeof "ping\n"];
    memset(line, 'x', sizeof channel.unread);
    memcpy(line + sizeof channel.unread, "ping\n", sizeof "ping\n");
    serve(WITHOUT_PEERS);
    ck_assert(greet());
    expect_refusal(line, "too long");
}

START_TEST(the_server_applies_its_own_limits)
{
    serve(WITHOUT_PEERS);
    ck_assert(greet());
    struct line reply = ask_to_start("workload echo\nset connections 1M\nset size 64M\n", "");
    ck_assert_ptr_nonnull(strstr(reply.text, "failed on the server, the messages in flight"));
    reply = ask_to_start("workload udp\n", "+callbacks");
    ck_assert_str_eq(reply.text, "failed on the server, this program does not do this workload");
    ck_assert_str_eq(converse("bye\n").text, "ok ");
    channel_close(&channel);
    expect_server_to_end(0, "The run is over");
}

START_TEST(there_is_one_client_and_one_program_at_a_time)
{
    struct endpoint program;
    serve(WITHOUT_PEERS);
    ck_assert(greet() && start_echo(&program));
    expect(client("echo").text, 2, "cannot reach 'rota-bench serve' at 127.0.0.1:");
    expect_output(strerror(ECONNREFUSED));
    expect_refusal("start 0 0 libev\n", "a program is running");
}

START_TEST(a_client_that_leaves_takes_even_a_paused_program_with_it)
{
    struct endpoint program;
    serve(WITHOUT_PEERS);
    ck_assert(greet() && start_echo(&program) && is_listening(program));
    ck_assert_str_eq(converse("pause\n").text, "ok ");
    channel_close(&channel);
    expect_server_to_end(1, "the client went away");
    await_closing(program);
}

/* The limit grows until this machine is quick enough to start a program within it. */
START_TEST(the_server_stops_if_its_client_falls_silent)
{
    struct endpoint program;
    bool started = false;
    for (int limit_ms = 200; !started; limit_ms *= 3) {
        serve(line_of(WITHOUT_PEERS " --timeout %dms", limit_ms).text);
        started = greet() && start_echo(&program);
        ck_assert_int_eq(finish(server), 1);
        channel_close(&channel);
    }
    expect_output("the client was silent for");
    await_closing(program);
}

START_TEST(a_stranger_is_turned_away_and_the_server_waits_on)
{
    static const char *const greetings[] = {"GET /\033 HTTP/1.0\r\n", "rota-bench 0.0.9\n"};
    serve(WITHOUT_PEERS);
    for (size_t i = 0; i < COUNT_OF(greetings); i++) {
        channel = (struct channel){connect_to(address)};
        ck_assert_ptr_nonnull(strstr(converse(greetings[i]).text, "rota-bench "));
        channel_close(&channel);
    }
    expect(client("echo --connections 1").text, 0, "requests/s");
    expect_server_to_end(0, "it is not rota-bench: it said 'GET /? HTTP/1.0?'");
    expect_output("it is rota-bench 0.0.9, and this is rota-bench ");
}

/* A stand-in for the server */

static struct command_run accept_client(const char *arguments)
{
    address = endpoint_from("0");
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ck_ok(bind(listener, &address.any, address.length));
    ck_ok(getsockname(listener, &address.any, &address.length));
    ck_ok(listen(listener, 1));
    struct command_run running = start(client(arguments).text);
    channel = (struct channel){accept(listener, NULL, NULL)};
    close(listener);
    return running;
}

#define MARKUP "<b>\"\\\033[2J\xff"

/* Answers as a server whose one program never starts, except that `request` gets `reply`. Where
 * that is NULL, it hangs up. Returns the client's exit status. */
static int play_server(const char *arguments, const char *request, const char *reply)
{
    const char *const script[][2] = {
        {request, reply},
        {"machine", "ok kernel" MARKUP "\nok cpu" MARKUP "\nok 2 1000000000 100000 128 50 0\n"},
        {"describe", "ok 1\nok version" MARKUP "\nok echo\nok \n"},
        {"start", "failed failure" MARKUP "\n"},
        {"", "ok \n"},
    };
    struct command_run running = accept_client(line_of("echo --only libev %s", arguments).text);
    struct line line;
    ck_assert(protocol_greet(&channel, channel.fd, NEVER, &line));
    while (channel_read(&channel, NEVER, &line)) {
        size_t i = 0;
        while (strncmp(line.text, script[i][0], strlen(script[i][0])) != 0)
            i++;
        if (!script[i][1])
            break;
        send(channel.fd, script[i][1], strlen(script[i][1]), MSG_NOSIGNAL);
    }
    channel_close(&channel);
    return finish(running);
}

START_TEST(what_the_server_says_stays_text)
{
    static const char *const forms[][2] = {
        {"", "<b>\"\\?[2J?"},
        {"--json - 2>/dev/null", "<b>\\\"\\\\?[2J?\""},
        {"--html - 2>/dev/null", "&#60;b&#62;&#34;\\?[2J?"},
    };
    static const char *const fields[] = {"kernel", "cpu", "version", "failure"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        ck_assert_int_eq(play_server(forms[i][0], "bye", "ok \n"), 1);
        ck_assert_ptr_null(strpbrk(output, "\033\xff"));
        for (size_t j = 0; j < COUNT_OF(fields); j++)
            expect_output(line_of("%s%s", fields[j], forms[i][1]).text);
    }
    ck_assert_int_eq(play_server("--svg - 2>/dev/null", "bye", "ok \n"), 1);
    expect_output("Server: kernel&#60;b");
}

START_TEST(a_bad_reply_ends_the_run_with_no_figures)
{
    static const char *const cases[][3] = {
        {"machine", "ok a\nok b\nok 0 1 1 1 1\n", "makes no sense: '0 1"},
        {"machine", "ok a\nok b\nok 1 1 1 0 1\n", "makes no sense: '0 1"},
        {"describe", "what?\n", "makes no sense: 'what?'"},
        {"describe", NULL, "the connection was lost"},
        {"set", "refused not that\n", "it refused a request: not that"},
        {"start", "ok 65536\n", "makes no sense: '65536'"},
        {"start", NULL, "the connection was lost"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_int_eq(play_server("--json -", cases[i][0], cases[i][1]), 2);
        expect_output(cases[i][2]);
        ck_assert_ptr_null(strstr(output, "echo"));
    }
}

START_TEST(another_version_or_service_is_named)
{
    static const char *const cases[][2] = {
        {"rota-bench 9.0.0, protocol 7\n", "it is rota-bench 9.0.0, protocol 7, and this is"},
        {"SSH-2.0\r\n", "it is not rota-bench: it said 'SSH-2.0?'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command_run running = accept_client("echo");
        converse(cases[i][0]);
        ck_assert_int_eq(finish(running), 2);
        channel_close(&channel);
        expect_output(cases[i][1]);
    }
}

void add_tests(void)
{
    add_test(stream_workloads_run);
    add_test(paced_workloads_and_variants_run);
    add_test(a_storm_pauses_the_server);
    add_plain_test(every_peer_listens_where_it_is_told);
    add_plain_test(localhost_is_an_address);
    add_plain_test(the_servers_peers_are_the_ones_that_count);
    add_plain_test(the_server_stops_if_nobody_comes);
    add_plain_test(a_bad_address_gets_one_line);
    add_loop_test(a_bad_request_is_refused_and_ends_the_run, COUNT_OF(bad_requests));
    add_plain_test(the_end_of_a_long_line_is_not_taken_for_a_request);
    add_test(the_server_applies_its_own_limits);
    add_test(there_is_one_client_and_one_program_at_a_time);
    add_test(a_client_that_leaves_takes_even_a_paused_program_with_it);
    add_test(the_server_stops_if_its_client_falls_silent);
    add_plain_test(a_stranger_is_turned_away_and_the_server_waits_on);
    add_plain_test(what_the_server_says_stays_text);
    add_plain_test(a_bad_reply_ends_the_run_with_no_figures);
    add_plain_test(another_version_or_service_is_named);
}
