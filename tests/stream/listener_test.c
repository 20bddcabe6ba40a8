/* Listeners: binding, accepting, their limits, and closing. */
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { MAX_CLIENTS = 500, HIGH_DESCRIPTOR = 100 };

static rota_listener listener;
static int clients[MAX_CLIENTS];
static int client_count;
static int opened, closed, errors, last_error, listener_closes, listener_status;

static void count_open(rota_stream stream, void *arg)
{
    (void)stream, (void)arg;
    opened++;
}

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    ck_ok(rota_stream_write(stream, data, size));
    return size;
}

static void count_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent, (void)arg;
    closed++;
}

static void count_error(rota_listener failing, int error, void *arg)
{
    (void)arg;
    ck_assert_uint_eq(failing.id, listener.id);
    errors++;
    last_error = error;
}

static void count_listener_close(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    listener_closes++;
    listener_status = status;
}

static rota_listener_options counting(void)
{
    return (rota_listener_options){
        .stream = {.on_open = count_open, .on_data = echo, .on_close = count_close},
        .on_error = count_error,
        .on_close = count_listener_close};
}

static rota_address_text start_listening(int family, rota_listener_options options)
{
    ck_ok(rota_listen(loop, listening_address(family).text, &options, NULL, &listener));
    return address_of(listener);
}

static void connect_clients(int count)
{
    rota_address_text address = address_of(listener);
    while (count--)
        clients[client_count++] = peer_connect(address.text);
}

static void close_clients(void)
{
    while (client_count)
        close(clients[--client_count]);
}

static void expect_echo(int fd)
{
    peer_send_text(fd, "ping");
    peer_expect(fd, "ping");
}

START_TEST(each_connection_is_accepted_and_served)
{
    start_listening(_i, counting());
    connect_clients(5);
    ck_assert_int_eq(opened, 0);
    for (int i = 0; i < 5; i++)
        expect_echo(clients[i]);
    close_clients();
    RUN_UNTIL(closed == 5);
    ck_assert_int_eq(opened, 5);
    ck_assert(fcntl(rota_listener_fd(listener), F_GETFD) & FD_CLOEXEC);
}
END_TEST

START_TEST(closing_frees_the_address_and_leaves_streams_open)
{
    rota_address_text address = start_listening(_i, counting());
    connect_clients(1);
    RUN_UNTIL(opened);
    ck_ok(rota_listener_close(listener));
    ck_assert_int_eq(listener_closes, 0);
    RUN_UNTIL(listener_closes);
    ck_ok(listener_status);
    expect_echo(clients[0]);
    close_clients();
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(closed, 1);
    ck_assert_int_eq(listener_closes, 1);
    ck_ok(rota_listen(loop, address.text, NULL, NULL, NULL));
}
END_TEST

static void expect_stale(rota_listener gone)
{
    rota_address address;
    ck_assert_int_eq(rota_listener_close(gone), -ESTALE);
    ck_assert_int_eq(rota_listener_address(gone, &address), -ESTALE);
    ck_assert_int_eq(rota_listener_fd(gone), -ESTALE);
    ck_assert_int_eq(rota_listener_ref(gone), -ESTALE);
    ck_assert_int_eq(rota_listener_unref(gone), -ESTALE);
}

START_TEST(a_closed_listener_is_stale_even_once_its_place_is_reused)
{
    expect_stale(listener);
    start_listening(OVER_IPV4, counting());
    rota_listener first = listener;
    ck_ok(rota_listener_close(first));
    expect_stale(first);
    RUN_UNTIL(listener_closes);
    start_listening(OVER_IPV4, counting());
    expect_stale(first);
}
END_TEST

START_TEST(bad_requests_are_refused_without_a_callback)
{
    rota_listener_options options = counting();
    ck_assert_int_eq(rota_listen(NULL, "127.0.0.1:0", &options, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_listen(loop, NULL, &options, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_listen(loop, "127.0.0.1:65536", &options, NULL, NULL), -ROTA_EADDRESS);
    ck_assert_int_eq(rota_listen(loop, "/no/such/place", &options, NULL, NULL), -ENOENT);
    ck_assert_int_eq(rota_listener_adopt(loop, -1, &options, NULL, NULL), -EBADF);
    options.stream.idle_timeout = rota_ms(-1);
    ck_assert_int_eq(rota_listen(loop, "127.0.0.1:0", &options, NULL, NULL), -EINVAL);
    options = counting();
    options.reserved[4] = 1;
    ck_assert_int_eq(rota_listen(loop, "127.0.0.1:0", &options, NULL, NULL), -ENOTSUP);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(listener_closes + errors, 0);
    start_listening(OVER_IPV4, counting());
    ck_assert_int_eq(rota_listener_address(listener, NULL), -EINVAL);
}
END_TEST

START_TEST(an_address_in_use_is_refused_and_stays_with_its_owner)
{
    rota_address_text address = start_listening(_i, counting());
    ck_assert_int_eq(rota_listen(loop, address.text, NULL, NULL, NULL), -EADDRINUSE);
    connect_clients(1);
    expect_echo(clients[0]);
    close_clients();
}
END_TEST

static int listen_at(const char *host, int port, rota_listener *result)
{
    char text[64];
    snprintf(text, sizeof text, "%s:%d", host, port);
    return rota_listen(loop, text, NULL, NULL, result);
}

static const struct {
    const char *first, *second;
    int result;
} neighbours[] = {
    {"0.0.0.0", "127.0.0.1", -EADDRINUSE},
    {"127.0.0.1", "0.0.0.0", -EADDRINUSE},
    {"[::]", "[::1]", -EADDRINUSE},
    {"[::1]", "[::]", -EADDRINUSE},
    {"[::]", "127.0.0.1", -EADDRINUSE},
    {"127.0.0.1", "[::]", -EADDRINUSE},
    {"[::]", "0.0.0.0", -EADDRINUSE},
    {"0.0.0.0", "[::]", -EADDRINUSE},
    {"0.0.0.0", "[::1]", 0},
    {"[::1]", "0.0.0.0", 0},
};

START_TEST(an_address_is_in_use_if_it_overlaps_a_listeners)
{
    listening_address(OVER_IPV6);
    rota_listener first;
    rota_address address;
    ck_ok(listen_at(neighbours[_i].first, 0, &first));
    ck_ok(rota_listener_address(first, &address));
    ck_assert_int_eq(listen_at(neighbours[_i].second, rota_address_port(&address), NULL),
                     neighbours[_i].result);
}
END_TEST

START_TEST(a_path_that_is_not_a_socket_is_left_alone)
{
    rota_address_text path = listening_address(OVER_UNIX);
    ck_ok(close(open(path.text, O_WRONLY | O_CREAT, 0600)));
    ck_assert_int_eq(rota_listen(loop, path.text, NULL, NULL, NULL), -EADDRINUSE);
    ck_ok(unlink(path.text));
}
END_TEST

START_TEST(listeners_that_agree_to_can_share_a_port)
{
    rota_listener_options options = counting();
    options.reuse_port = true;
    rota_address_text address = start_listening(_i, options);
    ck_ok(rota_listen(loop, address.text, &options, NULL, NULL));
    ck_assert_int_eq(rota_listen(loop, address.text, NULL, NULL, NULL), -EADDRINUSE);
    connect_clients(20);
    RUN_UNTIL(opened == 20);
    close_clients();
}
END_TEST

/* An IPv4-mapped address shows the option at work without listening beyond loopback. */
START_TEST(an_ipv6_listener_takes_ipv4_unless_told_not_to)
{
    listening_address(OVER_IPV6);
    rota_listener_options options = counting();
    ck_ok(rota_listen(loop, "[::ffff:127.0.0.1]:0", &options, NULL, &listener));
    rota_address bound;
    ck_ok(rota_listener_address(listener, &bound));
    char ipv4[32];
    snprintf(ipv4, sizeof ipv4, "127.0.0.1:%d", rota_address_port(&bound));
    far = peer_connect(ipv4);
    expect_echo(far);
    close(far);
    options.ipv6_only = true;
    ck_assert_int_lt(rota_listen(loop, "[::ffff:127.0.0.1]:0", &options, NULL, NULL), 0);
}
END_TEST

START_TEST(a_listening_socket_can_be_adopted)
{
    rota_address_text address;
    int fd = peer_listen(_i, &address);
    ck_ok(fcntl(fd, F_SETFL, 0));
    rota_listener_options options = counting();
    ck_ok(rota_listener_adopt(loop, fd, &options, NULL, &listener));
    ck_assert_int_eq(rota_listener_fd(listener), fd);
    rota_address_text reported = address_of(listener);
    ck_assert_str_eq(reported.text, address.text);
    connect_clients(1);
    expect_echo(clients[0]);
    close_clients();
}
END_TEST

START_TEST(a_socket_that_is_not_listening_is_refused_and_left_open)
{
    int fds[2];
    connected_pair(_i, fds);
    ck_assert_int_eq(rota_listener_adopt(loop, fds[0], NULL, NULL, NULL), -EINVAL);
    ck_ok(close(fds[0]));
    close(fds[1]);
}
END_TEST

START_TEST(an_unreferenced_listener_keeps_no_loop_alive_but_its_streams_do)
{
    start_listening(OVER_IPV4, counting());
    ck_ok(rota_listener_unref(listener));
    ck_ok(rota_listener_unref(listener));
    ck_ok(rota_loop_step(loop, rota_ms(0)));
    connect_clients(1);
    RUN_UNTIL(opened);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    close_clients();
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_listener_ref(listener));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
}
END_TEST

START_TEST(connections_past_the_limit_wait_their_turn)
{
    rota_listener_options options = counting();
    options.max_connections = 3;
    start_listening(_i, options);
    connect_clients(20);
    RUN_UNTIL(opened >= 3);
    expect_idle();
    for (int i = 0; i < 20; i++) {
        expect_echo(clients[i]);
        ck_assert_int_le(opened - closed, 3);
        close(clients[i]);
    }
    RUN_UNTIL(closed == 20);
}
END_TEST

/* On the manual clock, admitting takes no time, so no slice ends. */
START_TEST(a_queue_of_500_connections_is_taken_in_a_few_turns)
{
    need_backlog(500);
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    start_listening(OVER_IPV4, counting());
    connect_clients(500);
    for (int turns = 0; opened < 500; turns++) {
        ck_assert_int_lt(turns, 25);
        ck_assert_int_eq(rota_loop_step(loop, rota_seconds(1)), 1);
    }
    close_clients();
}
END_TEST

START_TEST(running_out_of_descriptors_neither_spins_nor_ends_the_listener)
{
    start_listening(OVER_IPV4, counting());
    connect_clients(120);
    for (int i = 0; i < client_count; i++) {
        int low = clients[i];
        clients[i] = fcntl(low, F_DUPFD, HIGH_DESCRIPTOR + client_count);
        close(low);
    }
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}));
    RUN_UNTIL(errors);
    ck_assert_int_eq(last_error, -EMFILE);
    expect_idle();
    ck_assert_int_lt(opened, 64);
    close_clients();
    RUN_UNTIL(closed == 120);
    connect_clients(1);
    expect_echo(clients[0]);
    close_clients();
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
}
END_TEST

static void close_failing_listener(rota_listener failing, int error, void *arg)
{
    count_error(failing, error, arg);
    ck_ok(rota_listener_close(failing));
}

START_TEST(a_listener_can_be_closed_from_its_error_callback)
{
    rota_listener_options options = counting();
    options.on_error = close_failing_listener;
    start_listening(OVER_IPV4, options);
    connect_clients(1);
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}));
    ck_ok(rota_loop_run(loop));
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    ck_assert_int_eq(errors, 1);
    ck_assert_int_eq(listener_closes, 1);
    close_clients();
}
END_TEST

static void close_listener_on_open(rota_stream stream, void *arg)
{
    count_open(stream, arg);
    ck_ok(rota_listener_close(listener));
}

START_TEST(closing_amid_a_burst_of_connections_opens_no_more_and_leaks_none)
{
    rota_listener_options options = counting();
    options.stream.on_open = close_listener_on_open;
    int descriptors = open_descriptors();
    start_listening(_i, options);
    connect_clients(50);
    RUN_UNTIL(listener_closes);
    close_clients();
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(opened, 1);
    ck_assert_int_eq(open_descriptors(), descriptors);
}
END_TEST

START_TEST(connections_reset_in_the_backlog_do_not_disturb_the_listener)
{
    rota_address_text address = start_listening(_i, counting());
    for (int i = 0; i < 20; i++)
        peer_reset(peer_connect(address.text));
    connect_clients(1);
    expect_echo(clients[0]);
    RUN_UNTIL(opened - closed == 1);
    ck_assert_int_eq(errors, 0);
    close_clients();
}
END_TEST

static _Noreturn void serve_one_connection(const char *address, int ready)
{
    rota_loop *own;
    rota_listener_options options = counting();
    if (rota_loop_new(NULL, &own) || rota_listen(own, address, &options, NULL, NULL) ||
        rota_loop_step(own, rota_ms(0)) != 1 || write(ready, "!", 1) != 1)
        _exit(1);
    while (!closed && rota_loop_step(own, rota_seconds(30)) == 1)
        continue;
    rota_loop_free(own);
    _exit(0);
}

START_TEST(a_port_is_free_at_once_after_a_clean_exit_and_soon_after_a_kill)
{
    rota_address_text address = refusing_address(OVER_IPV4);
    int ready[2];
    connected_pair(OVER_UNIX, ready);
    pid_t server = fork();
    if (server == 0)
        serve_one_connection(address.text, ready[1]);
    close(ready[1]);
    peer_expect(ready[0], "!");
    if (_i)
        kill(server, SIGKILL);
    else
        close(peer_connect(address.text));
    ck_assert_int_eq(waitpid(server, NULL, 0), server);
    int result;
    while ((result = rota_listen(loop, address.text, NULL, NULL, NULL)) == -EADDRINUSE && _i)
        sleep_ms(1);
    ck_ok(result);
    close(ready[0]);
}
END_TEST

START_TEST(a_path_left_by_a_server_that_has_gone_is_taken_over_and_removed)
{
    rota_address_text address = refusing_address(OVER_UNIX);
    const char *path = strchr(address.text, '/');
    ck_ok(access(path, F_OK));
    ck_ok(rota_listen(loop, path, NULL, NULL, &listener));
    ck_ok(rota_listener_close(listener));
    ck_assert_int_eq(access(path, F_OK), -1);
}
END_TEST

START_TEST(closing_leaves_a_successor_s_path_alone)
{
    rota_address_text path = listening_address(OVER_UNIX);
    rota_listener_options options = counting();
    ck_ok(rota_listen(loop, path.text, &options, NULL, &listener));
    ck_ok(unlink(path.text));
    ck_ok(rota_listen(loop, path.text, NULL, NULL, NULL));
    ck_ok(rota_listener_close(listener));
    RUN_UNTIL(listener_closes);
    ck_ok(access(path.text, F_OK));
}
END_TEST

void add_tests(void)
{
    add_loop_test(each_connection_is_accepted_and_served, FAMILY_COUNT);
    add_loop_test(closing_frees_the_address_and_leaves_streams_open, FAMILY_COUNT);
    add_test(a_closed_listener_is_stale_even_once_its_place_is_reused);
    add_test(bad_requests_are_refused_without_a_callback);
    add_loop_test(an_address_in_use_is_refused_and_stays_with_its_owner, FAMILY_COUNT);
    add_loop_test(an_address_is_in_use_if_it_overlaps_a_listeners,
                  sizeof neighbours / sizeof *neighbours);
    add_test(a_path_that_is_not_a_socket_is_left_alone);
    add_loop_test(listeners_that_agree_to_can_share_a_port, TCP_FAMILY_COUNT);
    add_test(an_ipv6_listener_takes_ipv4_unless_told_not_to);
    add_loop_test(a_listening_socket_can_be_adopted, FAMILY_COUNT);
    add_loop_test(a_socket_that_is_not_listening_is_refused_and_left_open, FAMILY_COUNT);
    add_test(an_unreferenced_listener_keeps_no_loop_alive_but_its_streams_do);
    add_loop_test(connections_past_the_limit_wait_their_turn, FAMILY_COUNT);
    add_test(a_queue_of_500_connections_is_taken_in_a_few_turns);
    add_test(running_out_of_descriptors_neither_spins_nor_ends_the_listener);
    add_test(a_listener_can_be_closed_from_its_error_callback);
    add_loop_test(closing_amid_a_burst_of_connections_opens_no_more_and_leaks_none, FAMILY_COUNT);
    add_loop_test(connections_reset_in_the_backlog_do_not_disturb_the_listener, FAMILY_COUNT);
    add_loop_test(a_port_is_free_at_once_after_a_clean_exit_and_soon_after_a_kill, 2);
    add_test(a_path_left_by_a_server_that_has_gone_is_taken_over_and_removed);
    add_test(closing_leaves_a_successor_s_path_alone);
}
