/* No client is lost to a restart or a limit, and its fate is the same on every backend. */
#include "tests/support/core.h"
#include "tests/support/outcome.h"
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

enum { CLIENTS = 10 };

/* A server answers one request with its name, and closes. */
struct server {
    char name;
    atomic_int open, most_open, errors;
    int closes, status;
};

static struct server old = {'o'}, successor = {'s'};
static int clients[CLIENTS];

static void count_open(rota_stream stream, void *arg)
{
    (void)stream;
    struct server *server = arg;
    int open = ++server->open;
    if (open > server->most_open)
        server->most_open = open;
}

static size_t answer(rota_stream stream, const char *data, size_t size, void *server)
{
    (void)data;
    rota_stream_write(stream, &((struct server *)server)->name, 1);
    rota_stream_close(stream);
    return size;
}

static void hang_up(rota_stream stream, void *arg)
{
    (void)arg;
    rota_stream_close(stream);
}

static void count_close(rota_stream stream, int status, size_t unsent, void *server)
{
    (void)stream, (void)status, (void)unsent;
    ((struct server *)server)->open--;
}

static void count_error(rota_listener listener, int error, void *server)
{
    (void)listener, (void)error;
    ((struct server *)server)->errors++;
}

static void record_close(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    struct server *server = arg;
    server->closes++;
    server->status = status;
}

static rota_listener_options serving(size_t max_connections)
{
    return (rota_listener_options){
        .stream = {count_open, answer, .on_close = count_close, .on_server_shutdown = hang_up},
        .on_error = count_error,
        .on_close = record_close,
        .max_connections = max_connections};
}

/* The loop does not run meanwhile. */
static void queue_clients(rota_address_text address, bool with_requests)
{
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = peer_connect(address.text);
        if (with_requests)
            ck_assert_uint_eq(peer_send_some(clients[i], "?", 1), 1);
    }
}

/* Returns how many the old server answered. Fails unless one or the other answered each. */
static int collect_answers(void)
{
    int by_old = 0;
    for (int left = CLIENTS; left > 0;) {
        for (int i = 0; i < CLIENTS; i++) {
            char name;
            if (clients[i] < 0 || !peer_can_read(clients[i]))
                continue;
            ck_assert_int_eq(read(clients[i], &name, 1), 1);
            by_old += name == old.name;
            close(clients[i]);
            clients[i] = -1;
            left--;
        }
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(1)), 0);
    }
    return by_old;
}

static void expect_old_to_close(void)
{
    RUN_UNTIL(old.closes);
    ck_assert_int_eq(old.status, 0);
    ck_assert_int_eq(old.open, 0);
}

/* Leaves room for this many more descriptors, and returns the limit as it was. */
static struct rlimit allow_descriptors(int more)
{
    struct rlimit before, limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &before));
    limit = before;
    for (limit.rlim_cur = 0; more > 0; limit.rlim_cur++)
        more -= fcntl((int)limit.rlim_cur, F_GETFD) < 0;
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    return before;
}

START_TEST(a_shutdown_serves_the_backlog_within_its_limit)
{
    size_t limit = _i / FAMILY_COUNT ? 2 : 0;
    rota_listener_options options = serving(limit);
    rota_listener listener;
    ck_ok(rota_listen(loop, listening_address(_i % FAMILY_COUNT).text, &options, &old, &listener));
    queue_clients(address_of(listener), true);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    if (limit)
        ck_assert_int_le(old.most_open, 2);
}
END_TEST

START_TEST(so_it_does_beside_a_successor_that_shares_the_port)
{
    rota_listener_options options = serving(0);
    options.reuse_port = true;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    rota_address_text address = address_of(listener);
    queue_clients(address, true);
    ck_ok(rota_listen(loop, address.text, &options, &successor, NULL));
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    queue_clients(address, true);
    ck_assert_int_eq(collect_answers(), 0);
}
END_TEST

static rota_value accept_all(rota_loop *unused, void *listener)
{
    (void)unused;
    rota_value client;
    int64_t result;
    while ((result = rota_await(rota_accept(*(rota_listener *)listener), &client)) == 0)
        continue;
    note(result == -ECANCELED ? "cancelled" : "failed");
    return rota_result(0);
}

START_TEST(an_accepting_loop_is_given_the_backlog_before_it_is_cancelled)
{
    rota_listener_options options = serving(_i ? 2 : 0);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    ck_ok(rota_async_start(loop, accept_all, &listener));
    settle();
    queue_clients(address_of(listener), true);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    ck_assert_str_eq(notes(), "cancelled");
}
END_TEST

static rota_value serve_one_at_a_time(rota_loop *own, void *listener)
{
    rota_value client;
    while (rota_await(rota_accept(*(rota_listener *)listener), &client) == 0) {
        rota_await(rota_stream_read(client.stream, 1), NULL);
        rota_await(rota_sleep(own, rota_ms(1)), NULL);
        answer(client.stream, "", 0, &old);
    }
    return rota_result(0);
}

START_TEST(so_is_one_that_serves_each_client_before_it_asks_again)
{
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &(rota_listener_options){.on_close = record_close}, &old,
                      &listener));
    ck_ok(rota_async_start(loop, serve_one_at_a_time, &listener));
    queue_clients(address_of(listener), true);
    step_now();
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
}
END_TEST

START_TEST(even_if_one_of_them_resets_while_it_is_being_served)
{
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &(rota_listener_options){.on_close = record_close}, &old,
                      &listener));
    ck_ok(rota_async_start(loop, serve_one_at_a_time, &listener));
    int quitter = peer_connect(address_of(listener).text);
    queue_clients(address_of(listener), true);
    settle();
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    settle();
    peer_reset(quitter);
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
}
END_TEST

START_TEST(a_shutdown_does_not_wait_for_ever_for_an_accepting_loop_that_has_ended)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &(rota_listener_options){.on_close = record_close}, &old,
                      &listener));
    int first = peer_connect(address_of(listener).text);
    rota_value accepted = value_of(rota_accept(listener));
    ck_ok(rota_stream_abort(accepted.stream));
    int second = peer_connect(address_of(listener).text);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    settle();
    ck_assert_int_eq(old.closes, 0);
    ck_ok(rota_advance_clock(loop, rota_seconds(6)));
    RUN_UNTIL(old.closes);
    ck_assert_int_eq(old.status, -ETIMEDOUT);
    close(first);
    close(second);
}
END_TEST

static rota_address_text flooded;

static void find_the_port_closed(rota_stream stream, void *arg)
{
    ck_assert(is_refused(flooded.text));
    count_open(stream, arg);
}

/* Otherwise clients that come faster than they are served would keep it open. */
START_TEST(a_shutdown_frees_the_port_before_it_serves_the_backlog)
{
    rota_listener_options options = serving(CLIENTS / 2);
    options.stream.on_open = find_the_port_closed;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    settle();
    flooded = address_of(listener);
    queue_clients(flooded, true);
    /* More than half of the descriptors are in use, and the backlog still fits. */
    int hoard[80];
    for (int i = 0; i < COUNT_OF(hoard); i++)
        hoard[i] = dup(STDERR_FILENO);
    struct rlimit ample = allow_descriptors(5 * CLIENTS);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    for (int i = 0; i < COUNT_OF(hoard); i++)
        close(hoard[i]);
}
END_TEST

START_TEST(an_accept_that_has_timed_out_takes_nobody_from_a_shared_socket)
{
    rota_address_text address;
    int copy = peer_listen(OVER_IPV4, &address);
    rota_listener listener;
    ck_ok(rota_listener_adopt(loop, dup(copy), NULL, NULL, &listener));
    ck_result(rota_timeout(rota_accept(listener), rota_ms(1)), -ETIMEDOUT);
    queue_clients(address, true);
    expect_idle();
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    rota_listener_options options = serving(0);
    ck_ok(rota_listener_adopt(loop, copy, &options, &successor, NULL));
    ck_assert_int_eq(collect_answers(), 0);
}
END_TEST

START_TEST(a_socket_that_is_taken_back_has_its_backlog_served_and_its_file_removed)
{
    rota_address_text address = listening_address(_i);
    rota_listener_options options = serving(2);
    rota_listener listener;
    ck_ok(rota_listen(loop, address.text, &options, &old, &listener));
    ck_assert_int_ge(rota_listener_share(listener), 0);
    ck_ok(rota_listener_unshare(listener));
    queue_clients(address_of(listener), true);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    ck_assert(_i != OVER_UNIX || access(strchr(address.text, '/'), F_OK) < 0);
}
END_TEST

START_TEST(a_backlog_that_finds_no_room_in_time_is_dropped)
{
    rota_listener_options options = serving(1);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    queue_clients(address_of(listener), false);
    ck_ok(rota_listener_shutdown(listener, rota_ms(20)));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(old.status, -ETIMEDOUT);
    for (int i = 0; i < CLIENTS; i++) {
        peer_drain(clients[i], NULL);
        close(clients[i]);
    }
}
END_TEST

enum { ADOPTED, SHARED, COPIED, WAYS_TO_SHARE };

START_TEST(the_backlog_of_a_shared_socket_is_left_for_the_successor)
{
    int family = _i % FAMILY_COUNT, way = _i / FAMILY_COUNT, copy;
    if (way == COPIED && family == OVER_UNIX)
        family = OVER_IPV4; /* only rota_listener_share() spares the file */
    rota_listener_options options = serving(2);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    rota_address_text address = listening_address(family);
    if (way == ADOPTED) {
        copy = peer_listen(family, &address);
        ck_ok(rota_listener_adopt(loop, dup(copy), &options, &old, &listener));
    } else {
        ck_ok(rota_listen(loop, address.text, &options, &old, &listener));
        copy = dup((way == SHARED ? rota_listener_share : rota_listener_fd)(listener));
    }
    address = address_of(listener);
    queue_clients(address, false);
    settle();
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    settle();
    ck_ok(rota_listener_adopt(loop, copy, &options, &successor, NULL));
    for (int i = 0; i < CLIENTS; i++)
        peer_send_text(clients[i], "?");
    ck_assert_int_eq(collect_answers(), 2);
    expect_old_to_close();
    queue_clients(address, true);
    ck_assert_int_eq(collect_answers(), 0);
}
END_TEST

START_TEST(clients_past_the_limit_take_no_descriptor)
{
    rota_listener_options options = serving(2);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    settle();
    int before = open_descriptors();
    queue_clients(address_of(listener), false);
    settle();
    ck_assert_int_eq(open_descriptors(), before + CLIENTS + 2);
    for (int i = 0; i < CLIENTS; i++)
        peer_send_text(clients[i], "?");
    ck_assert_int_eq(collect_answers(), CLIENTS);
}
END_TEST

START_TEST(a_limit_on_descriptors_that_is_raised_after_listening_is_the_one_that_counts)
{
    rota_listener_options options = serving(0);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    struct rlimit ample = allow_descriptors(2);
    if (_i)
        ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    settle();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    queue_clients(address_of(listener), true);
    ck_assert_int_eq(collect_answers(), CLIENTS);
    ck_assert_int_eq(old.errors, 0);
}
END_TEST

static void open_upstream(rota_stream stream, void *arg)
{
    int upstream = dup(STDERR_FILENO);
    ck_assert_int_ge(upstream, 0);
    close(upstream);
    count_open(stream, arg);
}

START_TEST(a_burst_near_the_limit_on_descriptors_leaves_each_client_one_for_its_own_use)
{
    rota_listener_options options = serving(2);
    options.stream.on_open = open_upstream;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    queue_clients(address_of(listener), true);
    struct rlimit ample = allow_descriptors(3);
    ck_assert_int_eq(collect_answers(), CLIENTS);
    ck_assert_int_eq(old.errors, 0);
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
}
END_TEST

START_TEST(a_shutdown_that_is_short_of_descriptors_still_serves_everyone)
{
    rota_listener_options options = serving(_i ? 2 : 0);
    options.stream.on_open = _i ? open_upstream : count_open;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    settle();
    queue_clients(address_of(listener), true);
    struct rlimit ample = allow_descriptors(4);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
}
END_TEST

START_TEST(so_it_does_when_the_free_descriptors_are_the_low_ones)
{
    enum { FREE = 5, HELD = 100 };
    rota_listener_options options = serving(2);
    options.stream.on_open = open_upstream;
    rota_listener listener;
    ck_ok(rota_listen(loop, listening_address(_i).text, &options, &old, &listener));
    queue_clients(address_of(listener), true);
    int held[HELD];
    for (int i = 0; i < HELD; i++)
        held[i] = dup(STDERR_FILENO);
    struct rlimit ample = allow_descriptors(1);
    for (int i = 0; i < FREE; i++)
        close(held[i]);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    for (int i = FREE; i < HELD; i++)
        close(held[i]);
}
END_TEST

START_TEST(and_nobody_joins_the_backlog_of_a_unix_socket_meanwhile)
{
#ifndef __linux__
    skip_test("only Linux can refuse new clients and keep a backlog");
#endif
    rota_address_text address;
    rota_listener_options options = serving(1);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    snprintf(address.text, sizeof address.text, "unix:@rota-draining-%d", (int)getpid());
    ck_ok(rota_listen(loop, address.text, &options, &old, &listener));
    queue_clients(address, false);
    struct rlimit ample = allow_descriptors(4);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    expect_idle();
    ck_assert(is_refused(address.text));
    for (int i = 0; i < CLIENTS; i++)
        peer_send_text(clients[i], "?");
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
}
END_TEST

START_TEST(but_a_supervisors_copy_of_one_goes_on_working)
{
    rota_address_text address;
    int copy = peer_listen(OVER_UNIX, &address);
    rota_listener_options options = serving(1);
    rota_listener listener;
    ck_ok(rota_listener_adopt(loop, dup(copy), &options, &old, &listener));
    ck_ok(rota_listener_unshare(listener));
    queue_clients(address, true);
    struct rlimit ample = allow_descriptors(4);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    ck_ok(rota_listener_adopt(loop, copy, &options, &successor, NULL));
    queue_clients(address, true);
    ck_assert_int_eq(collect_answers(), 0);
}
END_TEST

START_TEST(a_backlog_that_is_too_large_to_hold_is_still_admitted_several_at_a_time)
{
    rota_listener_options options = serving(0);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    queue_clients(address_of(listener), false);
    struct rlimit ample = allow_descriptors(2 * CLIENTS);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int turn = 0; turn < CLIENTS / 2; turn++)
        step_now();
    ck_assert_int_eq(old.open, CLIENTS);
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    for (int i = 0; i < CLIENTS; i++)
        close(clients[i]);
}
END_TEST

START_TEST(so_it_is_once_descriptors_come_free_after_the_shutdown_has_begun)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_listener_options options = serving(0);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    queue_clients(address_of(listener), false);
    struct rlimit ample = allow_descriptors(1);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    settle();
    ck_assert_int_eq(old.open, 1);
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    ck_ok(rota_advance_clock(loop, rota_ms(60)));
    for (int turn = 0; turn < 3; turn++)
        step_now();
    ck_assert_int_eq(old.open, CLIENTS);
    for (int i = 0; i < CLIENTS; i++)
        close(clients[i]);
}
END_TEST

START_TEST(an_accepting_loop_gets_such_a_backlog_as_fast_as_descriptors_allow)
{
    enum { MANY = 10 * CLIENTS };
    use_clock(ROTA_CLOCK_MANUAL);
    rota_listener_options options = serving(0);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    ck_ok(rota_async_start(loop, accept_all, &listener));
    settle();
    int many[MANY];
    for (int i = 0; i < MANY; i++)
        many[i] = peer_connect(address_of(listener).text);
    struct rlimit ample = allow_descriptors(3 * MANY);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int turn = 0; turn < 5; turn++)
        step_now();
    ck_assert_int_eq(old.open, MANY);
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    for (int i = 0; i < MANY; i++)
        close(many[i]);
}
END_TEST

START_TEST(the_port_is_freed_when_descriptors_are_even_if_no_stream_ends)
{
    use_clock(ROTA_CLOCK_MANUAL);
    rota_listener_options options = serving(1);
    options.stream.on_server_shutdown = NULL;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    rota_address_text address = address_of(listener);
    queue_clients(address, false);
    struct rlimit ample = allow_descriptors(8);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    settle();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    ck_assert_int_eq(rota_listen(loop, address.text, NULL, NULL, NULL), -EADDRINUSE);
    ck_ok(rota_advance_clock(loop, rota_seconds(1)));
    settle();
    ck_ok(rota_listen(loop, address.text, NULL, NULL, NULL));
    for (int i = 0; i < CLIENTS; i++)
        close(clients[i]);
}
END_TEST

START_TEST(listeners_that_shut_down_together_share_one_allowance)
{
    enum { LISTENERS = 4, FREE = 24 };
    rota_listener listeners[LISTENERS];
    int queued[LISTENERS][CLIENTS];
    rota_listener_options options = serving(1);
    options.stream.on_server_shutdown = NULL;
    for (int i = 0; i < LISTENERS; i++) {
        ck_ok(rota_listen(loop, listening_address(OVER_UNIX).text, &options, &old, &listeners[i]));
        queue_clients(address_of(listeners[i]), false);
        memcpy(queued[i], clients, sizeof clients);
    }
    int before = open_descriptors();
    struct rlimit ample = allow_descriptors(FREE);
    for (int i = 0; i < LISTENERS; i++)
        ck_ok(rota_listener_shutdown(listeners[i], rota_forever()));
    settle();
    ck_ok(setrlimit(RLIMIT_NOFILE, &ample));
    ck_assert_int_le(open_descriptors(), before + LISTENERS + FREE / 4);
    for (int i = 0; i < LISTENERS * CLIENTS; i++)
        close(queued[i / CLIENTS][i % CLIENTS]);
}
END_TEST

/* Groups. */

enum { LOOPS = 2 };
enum { OWN_SOCKETS, HANDED_OFF, OVER_A_PATH, WAYS_TO_SPREAD };

static rota_group start_group(struct server *server, unsigned loops, int way)
{
    rota_group group;
    rota_group_options options = {
        .on_close = record_close, .loops = loops, .hand_off = way == HANDED_OFF};
    ck_ok(rota_group_start(loop, &options, server, &group));
    return group;
}

/* One connection at a time for each loop, and each waits for its request. */
static rota_listener_options patient(void)
{
    rota_listener_options options = serving(1);
    options.on_close = NULL;
    options.stream.on_server_shutdown = NULL;
    return options;
}

static rota_address_text open_port(rota_group group, int way)
{
    rota_listener_options options = patient();
    rota_address bound;
    ck_ok(rota_group_listen(group,
                            listening_address(way == OVER_A_PATH ? OVER_UNIX : OVER_IPV4).text,
                            &options, &bound));
    return rota_address_format(&bound);
}

static void send_requests(void)
{
    for (int i = 0; i < CLIENTS; i++)
        peer_send_text(clients[i], "?");
}

START_TEST(a_groups_shutdown_serves_the_backlog_within_its_limit)
{
    int way = _i % WAYS_TO_SPREAD, sockets[LOOPS];
    rota_group group = start_group(&old, LOOPS, way);
    rota_address_text address = open_port(group, way);
    queue_clients(address, false);
    run_for_ms(20);
    struct rlimit ample = {0};
    if (_i / WAYS_TO_SPREAD == 1)
        ample = allow_descriptors(4);
    if (_i / WAYS_TO_SPREAD == 2) {
        ck_assert_int_gt(rota_group_share(group, address.text, sockets, LOOPS), 0);
        ck_ok(rota_group_unshare(group, address.text));
    }
    ck_ok(rota_group_shutdown(group));
    run_for_ms(20);
    send_requests();
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
    ck_assert_int_le(old.most_open, LOOPS);
    ck_assert(ample.rlim_cur == 0 || setrlimit(RLIMIT_NOFILE, &ample) == 0);
}
END_TEST

START_TEST(a_request_in_the_backlog_is_offered_before_its_stream_is_told)
{
    rota_group group = start_group(&old, LOOPS, HANDED_OFF);
    rota_listener_options options = serving(0);
    options.on_close = NULL;
    rota_address bound;
    ck_ok(rota_group_listen(group, "127.0.0.1:0", &options, &bound));
    queue_clients(rota_address_format(&bound), true);
    ck_ok(rota_group_shutdown(group));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();
}
END_TEST

/* A busy kernel may deliver on loopback well after the send has returned. The loop does not run. */
static void await_arrival(int fd)
{
    while (undelivered_bytes(fd) > 0)
        sleep_ms(1);
}

START_TEST(so_it_is_in_a_burst_that_one_poll_cannot_deliver)
{
    enum { MANY = 300 };
    int many[MANY];
    need_backlog(MANY);
    rota_listener_options options = serving(0);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    for (int i = 0; i < MANY; i++) {
        many[i] = peer_connect(address_of(listener).text);
        ck_assert_uint_eq(peer_send_some(many[i], "?", 1), 1);
    }
    for (int i = 0; i < MANY; i++)
        await_arrival(many[i]);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int i = 0; i < MANY; i++) {
        peer_expect(many[i], "o");
        close(many[i]);
    }
    expect_old_to_close();
}
END_TEST

/* Requests of the larger size take over a hundred polls on io_uring. */
START_TEST(so_it_is_for_streams_that_opened_just_before_the_shutdown)
{
    static int many[5000];
    static const char request[2000];
    const int count = _i ? 5000 : 700;
    const size_t size = _i ? sizeof request : 1;
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = 2 * (rlim_t)count + 100;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        skip_test("the limit on descriptors is too low");
    rota_listener_options options = serving(0);
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    rota_address_text address = address_of(listener);
    for (int i = 0; i < count; i++) {
        many[i] = peer_connect(address.text);
        RUN_UNTIL(i - old.open < 100);
    }
    RUN_UNTIL(old.open == count);
    for (int i = 0; i < count; i++)
        ck_assert_uint_eq(peer_send_some(many[i], request, size), size);
    for (int i = 0; i < count; i++)
        await_arrival(many[i]);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int i = 0; i < count; i++) {
        peer_expect(many[i], "o");
        close(many[i]);
    }
    expect_old_to_close();
}
END_TEST

START_TEST(each_of_those_clients_is_told_of_the_shutdown)
{
    rota_group group = start_group(&old, LOOPS, _i);
    rota_listener_options options = patient();
    options.stream.on_server_shutdown = hang_up;
    rota_address bound;
    ck_ok(rota_group_listen(group, "127.0.0.1:0", &options, &bound));
    queue_clients(rota_address_format(&bound), false);
    ck_ok(rota_group_shutdown(group));
    for (int i = 0; i < CLIENTS; i++) {
        peer_expect_end(clients[i]);
        close(clients[i]);
    }
    expect_old_to_close();
}
END_TEST

static int latecomer;

static void adopt_latecomer(rota_loop *own, void *server)
{
    rota_stream_options options = serving(0).stream;
    rota_stream_adopt_accepted(own, latecomer, &options, server, NULL);
}

static void adopt_in_a_moment(rota_loop *own, void *server)
{
    rota_immediate_start(own, adopt_latecomer, server, NULL);
}

START_TEST(so_is_a_connection_that_moves_to_a_loop_during_the_shutdown)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    latecomer = fds[0];
    rota_group group;
    rota_group_options options = {
        .on_shutdown = adopt_in_a_moment, .on_close = record_close, .loops = 1};
    ck_ok(rota_group_start(loop, &options, &old, &group));
    ck_ok(rota_group_shutdown(group));
    peer_expect_end(fds[1]);
    close(fds[1]);
    expect_old_to_close();
}
END_TEST

START_TEST(one_port_of_a_group_can_close_while_the_others_serve)
{
    rota_group group = start_group(&old, LOOPS, _i);
    rota_address_text first = open_port(group, _i), second = open_port(group, _i);
    queue_clients(first, false);
    ck_ok(rota_group_close_port(group, first.text));
    ck_assert_int_eq(rota_group_close_port(group, first.text), -ENOENT);
    ck_assert_int_eq(rota_group_close_port(group, "nonsense"), -ROTA_EADDRESS);
    RUN_UNTIL(is_refused(first.text));
    send_requests();
    ck_assert_int_eq(collect_answers(), CLIENTS);
    queue_clients(second, true);
    ck_assert_int_eq(collect_answers(), CLIENTS);

    rota_listener_options options = patient();
    RUN_UNTIL(rota_group_listen(group, first.text, &options, NULL) == 0);
    queue_clients(first, true);
    ck_assert_int_eq(collect_answers(), CLIENTS);
    ck_assert_int_eq(old.closes, 0);
}
END_TEST

START_TEST(a_group_hands_its_sockets_to_a_successor_of_any_size)
{
    int way = _i % WAYS_TO_SPREAD;
    rota_group group = start_group(&old, LOOPS, way);
    rota_address_text address = open_port(group, way);
    queue_clients(address, false);

    int sockets[LOOPS];
    int count = rota_group_share(group, address.text, NULL, 0);
    ck_assert_int_eq(rota_group_share(group, address.text, sockets, (size_t)count - 1), -ERANGE);
    ck_assert_int_eq(rota_group_share(group, address.text, sockets, LOOPS), count);
    rota_listener_options options = patient();
    rota_group next = start_group(&successor, 1 + (unsigned)_i / WAYS_TO_SPREAD, way);
    ck_assert_int_eq(rota_group_adopt_all(next, sockets, (size_t)count, &options), -EEXIST);
    for (int i = 0; i < count; i++)
        sockets[i] = dup(sockets[i]);
    ck_ok(rota_group_shutdown(group));
    run_for_ms(20);
    ck_ok(rota_group_adopt_all(next, sockets, (size_t)count, &options));
    ck_assert_int_eq(sockets[count - 1], -1);

    send_requests();
    ck_assert_int_lt(collect_answers(), CLIENTS);
    expect_old_to_close();
    queue_clients(address, true);
    ck_assert_int_eq(collect_answers(), 0);
}
END_TEST

static rota_rate_limit empty_limit;

static void limit_reading(rota_stream stream, void *server)
{
    count_open(stream, server);
    ck_ok(rota_stream_set_rate_limit(stream, empty_limit));
}

/* The clock stands still, so the limit has a token for one client only. In the second round the
 * others are already waiting for tokens when the shutdown begins. */
START_TEST(a_rate_limit_does_not_cost_the_requests_that_had_arrived)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    ck_ok(rota_rate_limit_new(loop, &(rota_rate_limit_options){.read_rate = 1}, &empty_limit));
    rota_listener_options options = serving(0);
    options.stream.on_open = limit_reading;
    rota_listener listener;
    rota_address address;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &old, &listener));
    ck_ok(rota_listener_address(listener, &address));
    queue_clients(rota_address_format(&address), false);
    RUN_UNTIL(old.open == CLIENTS);
    for (int i = 0; i < CLIENTS; i++)
        ck_assert_uint_eq(peer_send_some(clients[i], "?", 1), 1);
    sleep_ms(20);
    if (_i)
        run_for_ms(2);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_assert_int_eq(collect_answers(), CLIENTS);
    expect_old_to_close();

    /* Nor has it left the limit in debt: the next token serves the next request. */
    int fds[2];
    rota_stream later;
    connected_pair(OVER_UNIX, fds);
    ck_ok(rota_stream_adopt(loop, fds[0], &(rota_stream_options){.on_data = answer}, &old, &later));
    ck_ok(rota_stream_set_rate_limit(later, empty_limit));
    peer_send_text(fds[1], "?");
    ck_ok(rota_advance_clock(loop, rota_seconds(2)));
    RUN_UNTIL(peer_can_read(fds[1]));
    close(fds[1]);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_rate_limit_does_not_cost_the_requests_that_had_arrived, 2);
    add_loop_test(a_shutdown_serves_the_backlog_within_its_limit, 2 * FAMILY_COUNT);
    add_test(so_it_does_beside_a_successor_that_shares_the_port);
    add_loop_test(an_accepting_loop_is_given_the_backlog_before_it_is_cancelled, 2);
    add_test(a_backlog_that_finds_no_room_in_time_is_dropped);
    add_loop_test(the_backlog_of_a_shared_socket_is_left_for_the_successor,
                  WAYS_TO_SHARE * FAMILY_COUNT);
    add_test(clients_past_the_limit_take_no_descriptor);
    add_loop_test(a_limit_on_descriptors_that_is_raised_after_listening_is_the_one_that_counts, 2);
    add_test(a_burst_near_the_limit_on_descriptors_leaves_each_client_one_for_its_own_use);
    add_loop_test(a_shutdown_that_is_short_of_descriptors_still_serves_everyone, 2);
    add_test(so_is_one_that_serves_each_client_before_it_asks_again);
    add_test(even_if_one_of_them_resets_while_it_is_being_served);
    add_test(a_shutdown_does_not_wait_for_ever_for_an_accepting_loop_that_has_ended);
    add_test(a_shutdown_frees_the_port_before_it_serves_the_backlog);
    add_loop_test(so_it_does_when_the_free_descriptors_are_the_low_ones, FAMILY_COUNT);
    add_test(and_nobody_joins_the_backlog_of_a_unix_socket_meanwhile);
    add_test(but_a_supervisors_copy_of_one_goes_on_working);
    add_test(a_backlog_that_is_too_large_to_hold_is_still_admitted_several_at_a_time);
    add_test(listeners_that_shut_down_together_share_one_allowance);
    add_test(so_it_is_once_descriptors_come_free_after_the_shutdown_has_begun);
    add_test(an_accepting_loop_gets_such_a_backlog_as_fast_as_descriptors_allow);
    add_test(the_port_is_freed_when_descriptors_are_even_if_no_stream_ends);
    add_test(an_accept_that_has_timed_out_takes_nobody_from_a_shared_socket);
    add_loop_test(a_socket_that_is_taken_back_has_its_backlog_served_and_its_file_removed,
                  FAMILY_COUNT);
    add_loop_test(a_groups_shutdown_serves_the_backlog_within_its_limit, 3 * WAYS_TO_SPREAD);
    add_test(a_request_in_the_backlog_is_offered_before_its_stream_is_told);
    add_test(so_it_is_in_a_burst_that_one_poll_cannot_deliver);
    add_loop_test(so_it_is_for_streams_that_opened_just_before_the_shutdown, 2);
    add_loop_test(each_of_those_clients_is_told_of_the_shutdown, HANDED_OFF + 1);
    add_test(so_is_a_connection_that_moves_to_a_loop_during_the_shutdown);
    add_loop_test(one_port_of_a_group_can_close_while_the_others_serve, WAYS_TO_SPREAD);
    add_loop_test(a_group_hands_its_sockets_to_a_successor_of_any_size, 3 * WAYS_TO_SPREAD);
}
