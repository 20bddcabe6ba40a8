/* examples/echo and examples/echo-await, run as programs, against awkward clients. */
#include "tests/support/recorder.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static const char *const programs[] = {"examples/echo", "examples/echo-await"};
enum { PROGRAM_COUNT = sizeof programs / sizeof *programs };

static rota_address_text address;
static pid_t server;
static int output;

/* The program gets its backend from ROTA_BACKEND, as the test does. */
static void start_program(const char *program)
{
    int fds[2];
    ck_ok(pipe(fds));
    server = fork();
    if (server == 0) {
        dup2(fds[1], STDOUT_FILENO);
        dup2(fds[1], STDERR_FILENO);
        execl(program, program, strchr(address.text, ':') + 1, (char *)NULL);
        _exit(127);
    }
    close(fds[1]);
    output = fds[0];
}

static void start_server(const char *program)
{
    address = refusing_address(OVER_IPV4);
    start_program(program);
    peer_expect(output, "ready\n");
}

static int await_exit(void)
{
    int status;
    ck_assert_int_eq(waitpid(server, &status, 0), server);
    close(output);
    return status;
}

/* Checks that the server is still serving, and has had nothing to say. */
static void stop_server(void)
{
    int client = peer_connect(address.text);
    peer_send_text(client, "still there?");
    peer_expect(client, "still there?");
    close(client);
    ck_ok(kill(server, SIGTERM));
    peer_expect_end(output);
    int status = await_exit();
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
}

START_TEST(a_client_that_half_closes_gets_everything_back)
{
    start_server(programs[_i]);
    far = peer_connect(address.text);
    peer_send_pattern(far, 0, 200 * KIB);
    shutdown(far, SHUT_WR);
    peer_expect_pattern(far, 0, 200 * KIB);
    peer_expect_end(far);
    close(far);
    stop_server();
}
END_TEST

/* Returns how much was sent before the server stopped taking any. */
static size_t send_without_reading(void)
{
    static char chunk[64 * KIB];
    far = peer_connect(address.text);
    shrink_buffers(far);
    size_t total = 0;
    for (int refusals = 0; refusals < 20;) {
        fill_pattern(chunk, total, sizeof chunk);
        size_t sent = peer_send_some(far, chunk, sizeof chunk);
        total += sent;
        ck_assert_msg(total < 60 * MIB, "the server never stopped reading");
        refusals = sent ? 0 : refusals + 1;
        sleep_ms(sent ? 0 : 5);
    }
    return total;
}

START_TEST(a_client_that_never_reads_is_held_back_and_holds_up_nobody)
{
    start_server(programs[_i]);
    send_without_reading();
    stop_server();
    close(far);
}
END_TEST

START_TEST(a_client_that_reads_only_after_half_closing_loses_nothing)
{
    start_server(programs[_i]);
    size_t sent = send_without_reading();
    shutdown(far, SHUT_WR);
    peer_expect_pattern(far, 0, sent);
    peer_expect_end(far);
    close(far);
    stop_server();
}
END_TEST

START_TEST(a_client_that_resets_with_replies_waiting_does_no_harm)
{
    start_server(programs[_i]);
    send_without_reading();
    peer_reset(far);
    stop_server();
}
END_TEST

START_TEST(several_clients_get_megabytes_back)
{
    static struct record clients[4];
    start_server(programs[_i]);
    rota_stream_options options = recording();
    for (int i = 0; i < 4; i++) {
        clients[i].consume = consume_pattern;
        ck_ok(rota_connect(loop, address.text, &options, &clients[i], &clients[i].stream));
        ck_assert_int_ge(write_pattern(&clients[i], 8 * MIB + i), 0);
        ck_ok(rota_stream_shutdown(clients[i].stream));
    }
    for (int i = 0; i < 4; i++) {
        EXPECT_CLOSE(clients[i], 0);
        ck_assert_uint_eq(clients[i].consumed, 8 * MIB + i);
    }
    stop_server();
}
END_TEST

START_TEST(a_port_in_use_is_explained)
{
    int listening = peer_listen(OVER_IPV4, &address);
    start_program(programs[_i]);
    peer_expect(output, strchr(programs[_i], '/') + 1);
    peer_expect(output, ": ");
    peer_expect(output, address.text);
    peer_expect(output, ": ");
    peer_expect(output, rota_strerror(-EADDRINUSE));
    ck_ok(peer_drain(output, NULL));
    int status = await_exit();
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    close(listening);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_client_that_half_closes_gets_everything_back, PROGRAM_COUNT);
    add_loop_test(a_client_that_never_reads_is_held_back_and_holds_up_nobody, PROGRAM_COUNT);
    add_loop_test(a_client_that_reads_only_after_half_closing_loses_nothing, PROGRAM_COUNT);
    add_loop_test(a_client_that_resets_with_replies_waiting_does_no_harm, PROGRAM_COUNT);
    add_loop_test(several_clients_get_megabytes_back, PROGRAM_COUNT);
    add_loop_test(a_port_in_use_is_explained, PROGRAM_COUNT);
}
