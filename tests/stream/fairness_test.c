/* Streams share the loop: when replies leave, and how backlogged work is cut into slices. The clock
 * is manual, and a request's work moves it on, so everything here is counted and nothing timed. */
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <stdlib.h>

enum { MOST_CLIENTS = 120, QUIET = 0, SLICE_US = 600, SHORT_RUN_US = 100 };

/* A request is one byte, and so is its reply. */
static struct client {
    rota_stream stream;
    int fd;
    int served;
    int replies_read;
    int closes;
    int status;
} clients[MOST_CLIENTS];

static int opened, served, work_us, open_work_us;
static uint64_t buffer_limit; /* with one, requests get no replies, so that only input counts */
/* Runs for each request, before its work. */
static void (*look)(struct client *client);

static void work(int us)
{
    ck_ok(rota_advance_clock(loop, rota_us(us)));
}

static struct client *client_of(rota_stream stream)
{
    struct client *client = clients;
    while (client->stream.id != stream.id)
        client++;
    return client;
}

static void on_open(rota_stream stream, void *arg)
{
    (void)arg;
    clients[opened++].stream = stream;
    work(open_work_us);
}

static void answer(rota_stream stream, char request)
{
    struct client *client = client_of(stream);
    check_pattern(&request, (uint64_t)client->served, 1);
    if (look)
        look(client);
    work(work_us);
    client->served++;
    served++;
    if (!buffer_limit)
        ck_ok(rota_stream_write(stream, &request, 1));
}

static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)size, (void)arg;
    answer(stream, data[0]);
    return 1;
}

static void serve_awaiting(rota_stream stream, void *arg)
{
    (void)arg;
    for (rota_value request; rota_await(rota_stream_read(stream, 1), &request) > 0;) {
        answer(stream, *(const char *)request.data);
        rota_value_free(&request);
    }
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)unsent, (void)arg;
    client_of(stream)->closes++;
    client_of(stream)->status = status;
}

enum { WITH_CALLBACKS, WITH_AWAIT, STYLES };

static rota_stream_options in_style(int style)
{
    rota_stream_options options = {on_open, .on_close = on_close};
    if (style == WITH_AWAIT)
        options.on_open_async = serve_awaiting;
    else
        options.on_data = on_data;
    return options;
}

/* The clients are left in the backlog. */
static rota_listener queue_clients(int count, rota_stream_options stream)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL, .buffer_limit = buffer_limit});
    rota_listener listener;
    rota_listener_options options = {stream};
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    for (int i = 0; i < count; i++)
        clients[i].fd = peer_connect(address_of(listener).text);
    return listener;
}

static rota_listener open_clients(int count, rota_stream_options stream)
{
    rota_listener listener = queue_clients(count, stream);
    RUN_UNTIL(opened == count);
    settle();
    return listener;
}

static void close_clients(void)
{
    look = NULL;
    for (int i = 0; i < opened; i++)
        close(clients[i].fd);
}

static void ask(struct client *client, int requests)
{
    char *bytes = new_pattern((uint64_t)client->served, (size_t)requests);
    ck_assert_uint_eq(peer_send_some(client->fd, bytes, (size_t)requests), requests);
    free(bytes);
}

static void step(void)
{
    ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
}

/* The replies that the server has written and has yet to send. */
static int replies_held(void)
{
    int held = 0;
    await_loopback();
    for (struct client *client = clients; client < clients + opened; client++) {
        char replies[4096];
        ssize_t size = read(client->fd, replies, sizeof replies);
        if (size > 0) {
            check_pattern(replies, (uint64_t)client->replies_read, (size_t)size);
            client->replies_read += (int)size;
        }
        held += client->served - client->replies_read;
    }
    return held;
}

static int most_held, sends_seen;

static void count_held(struct client *client)
{
    (void)client;
    static int read_before;
    int held = replies_held();
    most_held = held > most_held ? held : most_held;
    sends_seen += served - held > read_before;
    read_before = served - held;
}

/* Lets the loop learn what requests cost. */
static void warm_up(void)
{
    for (int i = 1; i <= 40; i++) {
        ask(&clients[0], 1);
        RUN_UNTIL(served == i);
    }
    settle();
}

static void ask_all(int first, int requests)
{
    for (int i = first; i < opened; i++)
        ask(&clients[i], requests);
}

START_TEST(a_reply_does_not_wait_for_other_clients_work)
{
    work_us = _i / STYLES ? 300 : 15;
    open_clients(24, in_style(_i % STYLES));
    warm_up();
    look = count_held;
    ask_all(0, 1);
    RUN_UNTIL(served == 40 + 24);
    ck_assert_int_eq(most_held, 0);
    close_clients();
}
END_TEST

START_TEST(nor_for_long_in_the_first_dear_burst_after_cheap_ones)
{
    open_clients(24, in_style(WITH_CALLBACKS));
    warm_up();
    work_us = 300;
    look = count_held;
    ask_all(0, 1);
    RUN_UNTIL(served == 40 + 24);
    ck_assert_int_eq(most_held, 0);
    close_clients();
}
END_TEST

START_TEST(cheap_replies_leave_together)
{
    work_us = 1;
    open_clients(16, in_style(_i));
    warm_up();
    look = count_held;
    ask_all(0, 1);
    RUN_UNTIL(served == 40 + 16);
    ck_assert_int_eq(most_held, 15);
    close_clients();
}
END_TEST

START_TEST(pipelined_replies_wait_for_each_other_only_while_that_pays)
{
    static const struct {
        int work_us, most_held, most_sends;
    } cases[] = {{1, 15, 0}, {15, 2, 10}, {300, 0, 15}};
    work_us = cases[_i / STYLES].work_us;
    open_clients(1, in_style(_i % STYLES));
    warm_up();
    count_held(NULL);
    sends_seen = 0;
    look = count_held;
    ask(&clients[0], 16);
    RUN_UNTIL(served == 40 + 16);
    ck_assert_int_le(most_held, cases[_i / STYLES].most_held);
    ck_assert_int_le(sends_seen, cases[_i / STYLES].most_sends);
    close_clients();
}
END_TEST

static int log_sends;

static void write_to_log(struct client *client)
{
    (void)client;
    char lines[MOST_CLIENTS];
    log_sends += read(far, lines, sizeof lines) > 0;
    ck_ok(write_text(&near, "x"));
    count_held(NULL);
}

START_TEST(a_stream_that_every_request_writes_to_still_gathers)
{
    work_us = 10;
    open_clients(60, in_style(WITH_CALLBACKS));
    warm_up();
    adopt_writer(pipe_end(1));
    look = write_to_log;
    ask_all(0, 1);
    RUN_UNTIL(served == 40 + 60);
    ck_assert_int_le(most_held, 1);
    ck_assert_int_le(log_sends, 20);
    close_clients();
    close(far);
}
END_TEST

static void answer_later(rota_loop *unused, void *client)
{
    (void)unused;
    char request;
    fill_pattern(&request, (uint64_t)((struct client *)client)->served, 1);
    answer(((struct client *)client)->stream, request);
}

START_TEST(replies_from_other_callbacks_do_not_wait_either)
{
    work_us = 300;
    open_clients(12, in_style(WITH_CALLBACKS));
    look = count_held;
    rota_sender *sender;
    ck_ok(rota_sender_new(loop, &sender));
    for (struct client *client = clients; client < clients + opened; client++) {
        ck_ok(_i == 0   ? rota_immediate_start(loop, answer_later, client, NULL)
              : _i == 1 ? rota_timer_start(loop, rota_ms(1), answer_later, client, NULL)
                        : rota_post(sender, answer_later, client));
    }
    rota_sender_release(sender);
    work(1000);
    RUN_UNTIL(served == 12);
    ck_assert_int_eq(most_held, 0);
    close_clients();
}
END_TEST

enum { FLOODERS = 10, FLOOD = 2000, FLOOD_WORK_US = 3, PER_SLICE = SLICE_US / FLOOD_WORK_US + 8 };

/* Returns once each has had the slice that it gets at once. */
static void start_flood(rota_stream_options options)
{
    work_us = FLOOD_WORK_US;
    open_clients(1 + FLOODERS, options);
    ask_all(1, FLOOD);
    RUN_UNTIL(served > FLOODERS * PER_SLICE);
}

START_TEST(a_flood_is_served_in_slices_in_rotation_and_in_order)
{
    start_flood(in_style(_i));
    while (served < FLOODERS * FLOOD) {
        int before = served;
        step();
        ck_assert_int_gt(served, before);
        ck_assert_int_le(served - before, 2 * PER_SLICE);
        for (int i = 2; i <= FLOODERS; i++)
            ck_assert_int_le(abs(clients[i].served - clients[1].served), 2 * PER_SLICE);
    }
    RUN_UNTIL(replies_held() == 0);
    expect_idle();
    close_clients();
}
END_TEST

START_TEST(a_quiet_client_goes_ahead_of_a_flood)
{
    start_flood(in_style(_i));
    for (int request = 1; request <= 40; request++) {
        int before = served;
        ask(&clients[QUIET], 1);
        RUN_UNTIL(clients[QUIET].served == request);
        ck_assert_int_le(served - before, 1 + PER_SLICE);
        await_loopback();
        ck_assert(peer_can_read(clients[QUIET].fd));
        replies_held();
    }
    ck_assert_int_lt(served, FLOODERS * FLOOD);
    close_clients();
}
END_TEST

static void resume_client(rota_loop *unused, void *client)
{
    (void)unused;
    rota_stream_resume(((struct client *)client)->stream);
}

static void pause_for_a_turn(struct client *client)
{
    ck_ok(rota_stream_pause(client->stream));
    ck_ok(rota_immediate_start(loop, resume_client, client, NULL));
}

START_TEST(floods_take_turns_though_the_server_pauses_for_each_request)
{
    enum { PAUSERS = 60, EACH = 100 };
    work_us = SLICE_US / 2;
    open_clients(PAUSERS, in_style(WITH_CALLBACKS));
    look = pause_for_a_turn;
    ask_all(0, EACH);
    RUN_UNTIL(served > 5 * PAUSERS);
    while (served < PAUSERS * EACH / 2) {
        int before = served;
        step();
        ck_assert_int_le(served - before, PAUSERS / 6);
    }
    RUN_UNTIL(served == PAUSERS * EACH);
    close_clients();
}
END_TEST

static void toggle_pauses(rota_loop *unused, void *is_paused)
{
    (void)unused;
    bool pauses = *(bool *)is_paused = !*(bool *)is_paused;
    for (int i = 0; i < opened; i++)
        ck_ok((pauses ? rota_stream_pause : rota_stream_resume)(clients[i].stream));
}

/* A round of the rotation is longer than the time between the pauses. */
START_TEST(pausing_every_flood_now_and_then_starves_none)
{
    enum { PAUSED = 60, EACH = 4000 };
    static bool is_paused;
    int before[PAUSED] = {0};
    rota_timer timer;
    work_us = SHORT_RUN_US;
    open_clients(PAUSED, in_style(WITH_CALLBACKS));
    ask_all(0, EACH);
    ck_ok(rota_timer_repeat(loop, rota_ms(10), toggle_pauses, &is_paused, &timer));
    for (int turn = 0; turn < 1500; turn++) {
        for (int i = 0; turn == 500 && i < PAUSED; i++)
            before[i] = clients[i].served;
        work(is_paused ? 500 : 1);
        step();
    }
    for (int i = 0; i < PAUSED; i++)
        ck_assert_int_gt(clients[i].served, before[i]);
    ck_ok(rota_timer_cancel(timer));
    close_clients();
}
END_TEST

enum { PAGE_REQUEST = 4000 };

/* All but the quiet client ask again as soon as they have been served. */
static size_t answer_page(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    struct client *client = client_of(stream);
    if (size < PAGE_REQUEST)
        return 0;
    work(work_us);
    client->served++;
    served++;
    if (client != &clients[QUIET])
        ck_assert_uint_eq(peer_send_some(client->fd, data, PAGE_REQUEST), PAGE_REQUEST);
    return PAGE_REQUEST;
}

/* On io_uring, as many of these as fit in the cache take less than a slice. */
START_TEST(a_quiet_client_goes_ahead_of_requests_of_a_few_kilobytes)
{
    enum { REQUESTS = 10 };
    work_us = 20;
    open_clients(MOST_CLIENTS, (rota_stream_options){on_open, answer_page});
    ask_all(1, PAGE_REQUEST);
    RUN_UNTIL(served > 10 * MOST_CLIENTS);
    int before = served;
    for (int request = 1; request <= REQUESTS; request++) {
        ask(&clients[QUIET], PAGE_REQUEST);
        await_loopback();
        RUN_UNTIL(clients[QUIET].served == request);
    }
    ck_assert_int_le(served - before, REQUESTS * MOST_CLIENTS / 2);
    close_clients();
}
END_TEST

/* It asks for several times an equal share, but never for more than a slice at once. */
START_TEST(so_does_one_that_asks_for_more_than_its_share_in_small_pieces)
{
    start_flood(in_style(_i));
    RUN_UNTIL(served > 3 * FLOODERS * PER_SLICE);
    for (int request = 0; request < 10; request++) {
        int before = served, wanted = clients[QUIET].served + 150;
        ask(&clients[QUIET], 150);
        RUN_UNTIL(clients[QUIET].served == wanted);
        ck_assert_int_le(served - before, 150 + 3 * PER_SLICE);
    }
    ck_assert_int_lt(served, FLOODERS * FLOOD);
    close_clients();
}
END_TEST

static int asked[MOST_CLIENTS];

/* Each but the quiet client asks again as soon as it has had all its replies. */
static void keep_asking(int depth)
{
    replies_held();
    for (int i = 1; i < opened; i++) {
        if (asked[i] == clients[i].served) {
            asked[i] += depth;
            ask(&clients[i], depth);
        }
    }
}

static void ask_again(void)
{
    keep_asking(1);
}

/* Returns how much of the others' work, in microseconds, one request has waited for. */
static int quiet_wait(int depth)
{
    int before = served, wanted = clients[QUIET].served + 1;
    keep_asking(depth);
    ask(&clients[QUIET], 1);
    for (step(); clients[QUIET].served < wanted; step())
        keep_asking(depth);
    return (served - before - 1) * work_us;
}

static void let_them_ask(int depth, int turns)
{
    for (; turns > 0; turns--) {
        keep_asking(depth);
        step();
    }
}

enum { SHALLOW_WORK_US = 12, SHALLOW_DEPTHS = 4 };

/* A visit to each of them takes more than a slice, though none asks for a slice at once. */
START_TEST(and_ahead_of_shallow_clients_that_never_pause)
{
    static const struct {
        int clients, depth;
    } cases[SHALLOW_DEPTHS] = {{MOST_CLIENTS, 1}, {MOST_CLIENTS, 2}, {25, 8}, {25, 32}};
    int depth = cases[_i / STYLES].depth;
    work_us = SHALLOW_WORK_US;
    open_clients(cases[_i / STYLES].clients, in_style(_i % STYLES));
    let_them_ask(depth, 20);
    for (int request = 0; request < 100; request++) {
        ck_assert_int_le(quiet_wait(depth), SHORT_RUN_US + depth * work_us);
        let_them_ask(depth, 2);
    }
    for (int i = 2; i < opened; i++)
        ck_assert_int_ge(2 * clients[i].served, clients[1].served);
    close_clients();
}
END_TEST

START_TEST(a_client_that_was_busy_goes_ahead_again_once_it_has_paused)
{
    work_us = SHALLOW_WORK_US;
    open_clients(MOST_CLIENTS, in_style(_i));
    let_them_ask(1, 20);
    int wait = 0;
    for (int request = 0; request < 30; request++)
        wait = quiet_wait(1);
    ck_assert_int_gt(wait, SLICE_US);
    let_them_ask(1, 3);
    ck_assert_int_le(quiet_wait(1), SHORT_RUN_US + work_us);
    close_clients();
}
END_TEST

/* The loop polls only between the others' requests, so no poll finds this client without one. */
static size_t answer_quiet_client_cheaply(rota_stream stream, const char *data, size_t size,
                                          void *arg)
{
    work_us = client_of(stream) == &clients[QUIET] ? 20 : 2000;
    return on_data(stream, data, size, arg);
}

START_TEST(one_that_asks_for_far_less_than_the_others_need_not_pause)
{
    open_clients(11, (rota_stream_options){on_open, answer_quiet_client_cheaply});
    let_them_ask(1, 20);
    for (int request = 1; request <= 100; request++) {
        ask(&clients[QUIET], 1);
        let_them_ask(1, 1);
        ck_assert_int_eq(clients[QUIET].served, request);
    }
    close_clients();
}
END_TEST

enum { LARGE = 40000, LARGE_WORK_US = 150 };

static size_t answer_large_request(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    struct client *client = client_of(stream);
    size_t wanted = client == &clients[QUIET] ? 1 : LARGE;
    if (size < wanted)
        return 0;
    check_pattern(data, (uint64_t)client->served, wanted);
    answer(stream, data[0]);
    return wanted;
}

static void keep_asking_at_length(void)
{
    replies_held();
    for (int i = 1; i < opened; i++) {
        if (asked[i] == clients[i].served) {
            asked[i]++;
            ask(&clients[i], LARGE);
        }
    }
}

START_TEST(large_requests_wait_with_the_kernel)
{
    work_us = LARGE_WORK_US;
    open_clients(41, (rota_stream_options){on_open, answer_large_request, .on_close = on_close});
    for (; served < 400; step())
        keep_asking_at_length();
    for (int request = 1; request <= 20; request++) {
        for (int until = served + 20; served < until; step())
            keep_asking_at_length();
        keep_asking_at_length();
        int before = served;
        ask(&clients[QUIET], 1);
        RUN_UNTIL(clients[QUIET].served == request);
        ck_assert_int_le(served - before, 1 + SLICE_US / LARGE_WORK_US);
        rota_stats stats;
        ck_ok(rota_loop_stats(loop, &stats));
        ck_assert_uint_le(stats.bytes_received, (uint64_t)(served + 2) * LARGE);
    }
    for (int i = 1; i < opened; i++) {
        ck_ok(shutdown(clients[i].fd, SHUT_WR));
        RUN_UNTIL(clients[i].closes);
        ck_assert_int_eq(clients[i].served, asked[i]);
    }
    close_clients();
}
END_TEST

START_TEST(and_ahead_of_clients_whose_single_requests_are_dear)
{
    work_us = 300;
    open_clients(41, in_style(_i));
    for (int request = 1; request <= 5; request++) {
        for (int until = served + 100; served < until; step())
            ask_again();
        int before = served;
        ask(&clients[QUIET], 1);
        RUN_UNTIL(clients[QUIET].served == request);
        ck_assert_int_le(served - before, 3);
    }
    for (int i = 2; i < opened; i++)
        ck_assert_int_le(abs(clients[i].served - clients[1].served), 2);
    close_clients();
}
END_TEST

START_TEST(one_busy_client_keeps_up_beside_many_that_each_ask_less)
{
    work_us = 300;
    open_clients(41, in_style(_i));
    for (; served < 200; step())
        ask_again();
    int before = served;
    ask(&clients[0], 100);
    for (; clients[0].served < 100; step())
        ask_again();
    /* An equal share would have it wait for 4,000 others. */
    ck_assert_int_le(served - before, 100 + 400);
    close_clients();
}
END_TEST

START_TEST(an_end_of_input_waits_behind_the_backlog)
{
    start_flood(in_style(_i));
    for (int i = 1; i <= FLOODERS; i++)
        ck_ok(shutdown(clients[i].fd, SHUT_WR));
    for (int i = 1; i <= FLOODERS; i++) {
        peer_expect_pattern(clients[i].fd, 0, FLOOD);
        peer_expect_end(clients[i].fd);
    }
    close_clients();
}
END_TEST

START_TEST(a_stream_that_waits_for_a_slice_closes_without_it)
{
    start_flood(in_style(_i));
    for (int i = 1; i <= FLOODERS; i++)
        ck_ok(rota_stream_abort(clients[i].stream));
    int before = served;
    settle();
    for (int i = 1; i <= FLOODERS; i++)
        ck_assert_int_eq(clients[i].closes, 1);
    ck_assert_int_eq(served, before);
    close_clients();
}
END_TEST

START_TEST(waiting_for_a_slice_is_not_idleness)
{
    rota_stream_options options = in_style(_i);
    options.idle_timeout = options.read_timeout = rota_ms(2);
    work_us = 300;
    open_clients(30, options);
    ask_all(0, 4);
    for (int i = 0; i < opened; i++)
        peer_expect_pattern(clients[i].fd, 0, 4);
    close_clients();
}
END_TEST

static void close_when_told(rota_stream stream, void *arg)
{
    (void)arg;
    rota_stream_close(stream);
}

START_TEST(a_shutdown_serves_the_requests_that_wait_for_a_slice)
{
    rota_stream_options options = in_style(_i);
    options.on_server_shutdown = close_when_told;
    work_us = 300;
    rota_listener listener = open_clients(MOST_CLIENTS, options);
    ask_all(0, 3);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int i = 0; i < opened; i++) {
        peer_expect_pattern(clients[i].fd, 0, 3);
        peer_expect_end(clients[i].fd);
    }
    close_clients();
}
END_TEST

static bool is_told[MOST_CLIENTS];

static void note_telling(rota_stream stream, void *arg)
{
    (void)arg;
    is_told[client_of(stream) - clients] = true;
    if (client_of(stream)->served == 4)
        rota_stream_close(stream);
}

static void reply_in_dear_pieces(rota_stream stream, void *arg)
{
    (void)arg;
    struct client *client = client_of(stream);
    for (rota_value request;
         !is_told[client - clients] && rota_await(rota_stream_read(stream, 1), &request) > 0;) {
        rota_value_free(&request);
        for (int piece = 0; piece < 4; piece++) {
            work(work_us);
            ck_ok(rota_await(rota_stream_write_async(stream, "x", 1), NULL));
        }
        client->served++;
    }
}

START_TEST(and_those_behind_a_reply_that_has_given_way)
{
    work_us = (_i + 2) * SLICE_US / 6;
    rota_listener listener = open_clients(
        10, (rota_stream_options){on_open, .on_open_async = reply_in_dear_pieces,
                                  .on_server_shutdown = note_telling, .on_close = on_close});
    ask_all(0, 4);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int i = 0; i < opened; i++) {
        RUN_UNTIL(is_told[i]);
        peer_expect(clients[i].fd, "xxxxxxxxxxxxxxxx");
        peer_expect_end(clients[i].fd);
        ck_assert_int_eq(clients[i].served, 4);
    }
    close_clients();
}
END_TEST

enum { ROWS = 200 };

static void reply_in_rows(rota_stream stream, void *arg)
{
    (void)arg;
    struct client *client = client_of(stream);
    while (!is_told[client - clients] && rota_await(rota_stream_read(stream, 1), NULL) > 0) {
        for (int row = 0; row < ROWS; row++) {
            rota_advance_clock(stream.loop, rota_us(100));
            if (rota_await(rota_stream_write_async(stream, "x", 1), NULL) < 0)
                return;
        }
        client->served++;
    }
}

START_TEST(many_long_replies_are_neither_idle_nor_cut_short_by_a_shutdown)
{
    rota_listener listener = open_clients(
        20,
        (rota_stream_options){on_open, .on_open_async = reply_in_rows, .idle_timeout = rota_ms(5),
                              .on_server_shutdown = note_telling, .on_close = on_close});
    ask_all(0, 2);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int i = 0; i < opened; i++) {
        char replies[2 * ROWS];
        peer_receive(clients[i].fd, replies, sizeof replies);
    }
    close_clients();
}
END_TEST

static rota_channel gossip;
static rota_stream log_stream;

static void gossip_and_reply(rota_stream stream, void *arg)
{
    (void)arg;
    while (!is_told[0] && rota_await(rota_stream_read(stream, 1), NULL) > 0) {
        for (int i = 0; i < 200; i++) {
            rota_advance_clock(stream.loop, rota_us(10));
            if (log_stream.loop)
                rota_await(rota_stream_write_async(log_stream, "x", 1), NULL);
            else
                rota_promise_drop(rota_channel_send(gossip, rota_result(0)));
        }
        rota_await(rota_stream_write_async(stream, "x", 1), NULL);
    }
}

START_TEST(a_shutdown_waits_for_a_function_that_has_given_way_elsewhere)
{
    rota_listener listener = open_clients(
        1, (rota_stream_options){on_open, .on_open_async = gossip_and_reply,
                                 .on_server_shutdown = note_telling, .on_close = on_close});
    ck_ok(rota_channel_new(loop, SIZE_MAX, &gossip));
    int log[2];
    connected_pair(OVER_IPV4, log);
    if (_i)
        ck_ok(rota_stream_adopt(loop, dup(log[0]), NULL, NULL, &log_stream));
    close(log[0]);
    ask_all(0, 20);
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    peer_expect(clients[0].fd, "xxxxxxxxxxxxxxxxxxxx");
    close(log[1]);
    close_clients();
}
END_TEST

static int served_at_last_piece;

static void yield_between_pieces(rota_stream stream, void *arg)
{
    if (client_of(stream) != &clients[QUIET]) {
        serve_awaiting(stream, arg);
        return;
    }
    rota_await(rota_stream_read(stream, 1), NULL);
    for (int piece = 0; piece < 3; piece++) {
        ck_ok(rota_await(rota_stream_write_async(stream, "x", 1), NULL));
        ck_ok(rota_await(rota_yield(stream.loop, ROTA_USER_VISIBLE), NULL));
    }
    served_at_last_piece = served;
}

START_TEST(a_writer_is_not_charged_for_slices_that_run_while_it_waits)
{
    work_us = 100;
    open_clients(60, (rota_stream_options){on_open, .on_open_async = yield_between_pieces,
                                           .on_close = on_close});
    ask_all(QUIET + 1, 100);
    RUN_UNTIL(served > 600);
    peer_send_text(clients[QUIET].fd, "?");
    int before = served;
    RUN_UNTIL(served_at_last_piece);
    ck_assert_int_lt(served_at_last_piece - before, 120);
    close_clients();
}
END_TEST

enum { LARGE_ROW = 100000 };

static void write_large_rows(rota_stream stream, void *arg)
{
    (void)arg;
    static const char row[LARGE_ROW];
    int room = 32 * 1024;
    ck_ok(setsockopt(rota_stream_fd(stream), SOL_SOCKET, SO_SNDBUF, &room, sizeof room));
    while (rota_await(rota_stream_write_async(stream, row, sizeof row), NULL) == 0) {
        rota_advance_clock(stream.loop, rota_us(300));
        served++;
    }
}

START_TEST(writers_that_get_room_together_take_turns)
{
    open_clients(40, (rota_stream_options){on_open, .on_open_async = write_large_rows,
                                           .high_water = 1, .on_close = on_close});
    while (served < 4 * opened) {
        static char sink[LARGE_ROW];
        for (int i = 0; i < opened; i++)
            (void)!read(clients[i].fd, sink, sizeof sink);
        int before = served;
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(1)), 0);
        ck_assert_int_le(served - before, opened / 2);
    }
    close_clients();
}
END_TEST

static void feed_for_ever(rota_stream stream, void *reads_first)
{
    if (reads_first)
        rota_await(rota_stream_read(stream, 1), NULL);
    while (rota_await(rota_stream_write_async(stream, "x", 1), NULL) == 0)
        rota_advance_clock(stream.loop, rota_us(100));
}

static void read_then_feed(rota_stream stream, void *arg)
{
    feed_for_ever(stream, &arg);
}

static int64_t pair_age;

static size_t take_pairs(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)data, (void)arg;
    client_of(stream)->served += size >= 2;
    rota_duration age;
    ck_ok(rota_stream_input_age(stream, &age));
    pair_age = age.ns;
    return size >= 2 ? 2 : 0;
}

/* The feed has given way several times on return. */
static rota_listener open_fed_client(rota_stream_options options)
{
    options.on_open = on_open;
    options.on_close = on_close;
    options.on_open_async = options.on_open_async ? options.on_open_async : feed_for_ever;
    rota_listener listener = open_clients(1, options);
    peer_send_text(clients[0].fd, "abc");
    peer_expect(clients[0].fd, "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx");
    return listener;
}

START_TEST(a_feed_does_not_hide_a_silent_peer)
{
    open_fed_client((rota_stream_options){.on_data = take_pairs, .read_timeout = rota_ms(200)});
    int64_t began = rota_now(loop).ns;
    while (!clients[0].closes && rota_now(loop).ns - began < rota_ms(400).ns)
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    ck_assert_int_eq(clients[0].status, -ETIMEDOUT);
    close_clients();
}
END_TEST

START_TEST(a_feed_with_input_left_over_is_told_of_a_shutdown)
{
    rota_listener listener =
        open_fed_client((rota_stream_options){.on_data = take_pairs,
                                              .on_open_async = _i ? read_then_feed : NULL,
                                              .on_server_shutdown = close_when_told});
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    ck_ok(peer_drain(clients[0].fd, NULL));
    close_clients();
}
END_TEST

START_TEST(input_that_a_feed_makes_whole_is_fresh)
{
    open_fed_client((rota_stream_options){.on_data = take_pairs});
    RUN_UNTIL(clients[0].served == 1 && rota_now(loop).ns > rota_ms(100).ns);
    pair_age = -1;
    peer_send_text(clients[0].fd, "d");
    RUN_UNTIL(clients[0].served == 2);
    ck_assert_int_ge(pair_age, 0);
    ck_assert_int_lt(pair_age, rota_ms(10).ns);
    close_clients();
}
END_TEST

START_TEST(a_fed_terminal_is_still_heard)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0 || grantpt(master) != 0 || unlockpt(master) != 0)
        skip_test("there are no pseudo-terminals here");
    set_nonblocking(master);
    rota_stream_options options = {on_open, .on_open_async = feed_for_ever, .on_data = take_pairs};
    ck_ok(rota_stream_adopt(loop, open(ptsname(master), O_RDWR | O_NOCTTY), &options, NULL, NULL));
    for (int keys = 1; keys <= 5; keys++) {
        char output[256];
        peer_send_text(master, "q\n");
        while (clients[0].served < keys)
            peer_receive_some(master, output, sizeof output);
    }
    free_loop();
    close(master);
}
END_TEST

static int told;

static void count_telling(rota_stream stream, void *arg)
{
    (void)stream, (void)arg;
    told++;
}

START_TEST(clients_that_keep_asking_do_not_put_off_being_told)
{
    rota_stream_options options = in_style(_i);
    options.on_server_shutdown = count_telling;
    work_us = 300;
    rota_listener listener = open_clients(MOST_CLIENTS, options);
    for (; served < 3 * MOST_CLIENTS; step())
        ask_again();
    int before = served;
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (; told < MOST_CLIENTS; step()) {
        ask_again();
        ck_assert_int_le(served - before, 3 * MOST_CLIENTS);
    }
    close_clients();
}
END_TEST

enum { IN_FLIGHT = 64 };

static void ask_for_one_more(struct client *client)
{
    char *request = new_pattern((uint64_t)client->served + IN_FLIGHT, 1);
    ck_assert_uint_eq(peer_send_some(client->fd, request, 1), 1);
    free(request);
}

static int served_when_told[MOST_CLIENTS];

static void note_served(rota_stream stream, void *arg)
{
    served_when_told[client_of(stream) - clients] = client_of(stream)->served;
    count_telling(stream, arg);
}

START_TEST(nor_do_those_whose_pipeline_never_empties)
{
    rota_stream_options options = in_style(_i % STYLES);
    options.on_server_shutdown = note_served;
    work_us = 100;
    rota_listener listener = open_clients(_i / STYLES ? 10 : 1, options);
    look = ask_for_one_more;
    ask_all(0, IN_FLIGHT);
    RUN_UNTIL(served > 3 * IN_FLIGHT * opened);
    await_loopback();
    int arrived[MOST_CLIENTS] = {0};
    for (int i = 0; i < opened; i++)
        arrived[i] = clients[i].served + IN_FLIGHT;
    ck_ok(rota_listener_shutdown(listener, rota_forever()));
    for (int limit = served + 4 * IN_FLIGHT * opened; told < opened; step())
        ck_assert_int_le(served, limit);
    for (int i = 0; i < opened; i++)
        ck_assert_int_ge(served_when_told[i], arrived[i]);
    RUN_UNTIL(clients[0].served > arrived[0] + 5 * IN_FLIGHT);
    close_clients();
}
END_TEST

START_TEST(a_backlog_does_not_keep_an_unreferenced_stream_alive)
{
    work_us = 300;
    rota_listener listener = open_clients(1, in_style(WITH_CALLBACKS));
    ask(&clients[0], 100);
    RUN_UNTIL(served > 1);
    ck_assert_int_eq(rota_loop_timeout(loop), 0);
    ck_ok(rota_listener_close(listener));
    ck_ok(rota_stream_unref(clients[0].stream));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_lt(served, 100);
    close_clients();
}
END_TEST

static void produce(rota_stream stream, void *arg)
{
    (void)arg;
    for (char byte; served < FLOOD; served++) {
        work(20);
        fill_pattern(&byte, (uint64_t)served, 1);
        ck_ok(rota_await(rota_stream_write_async(stream, &byte, 1), NULL));
    }
}

START_TEST(a_producer_that_awaits_its_writes_gives_way)
{
    queue_clients(1, (rota_stream_options){on_open, .on_open_async = produce});
    while (served < FLOOD) {
        int before = served;
        step();
        ck_assert_int_le(served - before, 3 * SLICE_US / 20);
    }
    peer_expect_pattern(clients[0].fd, 0, FLOOD);
    close_clients();
}
END_TEST

static size_t note_request(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    clients[0].served++;
    return size;
}

START_TEST(and_its_own_input_is_still_offered)
{
    queue_clients(1, (rota_stream_options){on_open, note_request, .on_open_async = produce});
    for (int request = 1; request <= 5; request++) {
        ask(&clients[0], 1);
        RUN_UNTIL(clients[0].served == request);
    }
    ck_assert_int_lt(served, FLOOD);
    RUN_UNTIL(served == FLOOD);
    close_clients();
}
END_TEST

START_TEST(a_burst_of_clients_is_admitted_in_slices)
{
    open_work_us = 50;
    rota_listener listener = queue_clients(MOST_CLIENTS, in_style(WITH_CALLBACKS));
    if (_i)
        ck_ok(rota_listener_shutdown(listener, rota_forever()));
    while (opened < MOST_CLIENTS) {
        int before = opened;
        step();
        ck_assert_int_le(opened - before, SLICE_US / 50 + 1);
    }
    ask_all(0, 1);
    for (int i = 0; i < opened; i++)
        peer_expect_pattern(clients[i].fd, 0, 1);
    expect_idle();
    close_clients();
}
END_TEST

START_TEST(clients_whose_first_requests_are_dear_are_admitted_a_few_at_a_time)
{
    work_us = 100;
    queue_clients(MOST_CLIENTS, in_style(_i));
    for (int i = 0; i < MOST_CLIENTS; i++)
        ask(&clients[i], 1);
    RUN_UNTIL(served);
    ck_assert_int_lt(opened, MOST_CLIENTS);
    for (int learnt = opened; served < MOST_CLIENTS;) {
        int before = opened;
        step();
        if (served >= learnt)
            ck_assert_int_le(opened - before, 2 * SLICE_US / work_us);
    }
    close_clients();
}
END_TEST

START_TEST(a_large_backlog_is_left_with_the_kernel_until_it_can_be_served)
{
    open_work_us = 50;
    queue_clients(MOST_CLIENTS, in_style(WITH_CALLBACKS));
    int first_free = dup(0);
    close(first_free);
    while (opened < MOST_CLIENTS) {
        step();
        int next_free = dup(0);
        close(next_free);
        ck_assert_int_le(next_free - first_free, opened + 1);
    }
    close_clients();
}
END_TEST

START_TEST(floods_that_begin_together_get_only_a_short_run_before_the_next_poll)
{
    open_clients(FLOODERS, in_style(_i));
    work_us = FLOOD_WORK_US;
    warm_up();
    int before = served;
    ask_all(0, FLOOD);
    step();
    ck_assert_int_gt(served, before);
    ck_assert_int_le(served - before, FLOODERS * (SHORT_RUN_US / work_us + 2) + 2 * PER_SLICE);
    close_clients();
}
END_TEST

static void serve_awaiting_writes_too(rota_stream stream, void *arg)
{
    (void)arg;
    for (rota_value request; rota_await(rota_stream_read(stream, 1), &request) > 0;) {
        answer(stream, *(const char *)request.data);
        rota_value_free(&request);
        rota_await(rota_stream_write_async(stream, "", 0), NULL);
    }
}

/* The floods add up to five times the limit, and go on arriving while the streams wait. */
START_TEST(input_that_only_waits_for_its_turn_does_not_exhaust_the_buffer_limit)
{
    enum { SENDERS = 40, ROUNDS = 4, EACH = 2048 };
    buffer_limit = SENDERS * ROUNDS * EACH / 5;
    work_us = 5;
    rota_stream_options options = in_style(_i ? WITH_AWAIT : WITH_CALLBACKS);
    if (_i == STYLES)
        options.on_open_async = serve_awaiting_writes_too;
    open_clients(SENDERS, options);
    char *requests = new_pattern(0, (size_t)ROUNDS * EACH);
    for (size_t round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < SENDERS; i++)
            ck_assert_uint_eq(peer_send_some(clients[i].fd, requests + round * EACH, EACH), EACH);
        await_loopback();
        step();
    }
    free(requests);
    while (served < SENDERS * ROUNDS * EACH) {
        for (int i = 0; i < SENDERS; i++)
            ck_assert_int_eq(clients[i].status, 0);
        step();
    }
    close_clients();
}
END_TEST

static size_t refuse_input(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)size, (void)arg;
    return 0;
}

/* The floods take 70% of the limit, and the message then takes 80%. */
START_TEST(input_that_waits_for_its_turn_makes_room_for_a_large_message)
{
    enum { SENDERS = 35, PIECE = 4096, PIECES = 10 };
    buffer_limit = UINT64_C(50) * PIECE;
    work_us = 5;
    open_clients(SENDERS + 1, in_style(WITH_CALLBACKS));
    rota_stream_options options = {.on_data = refuse_input, .on_close = on_close};
    ck_ok(rota_stream_set_options(clients[SENDERS].stream, &options));
    for (int i = 0; i < SENDERS; i++)
        ask(&clients[i], PIECE);
    for (int i = 0; i < PIECES; i++) {
        ask(&clients[SENDERS], 4 * PIECE);
        await_loopback();
        step();
        ck_assert_int_eq(clients[SENDERS].closes, 0);
    }
    RUN_UNTIL(served == SENDERS * PIECE);
    close_clients();
}
END_TEST

void add_tests(void)
{
    add_test(a_quiet_client_goes_ahead_of_requests_of_a_few_kilobytes);
    add_test(pausing_every_flood_now_and_then_starves_none);
    add_test(floods_take_turns_though_the_server_pauses_for_each_request);
    add_loop_test(input_that_only_waits_for_its_turn_does_not_exhaust_the_buffer_limit, STYLES + 1);
    add_test(input_that_waits_for_its_turn_makes_room_for_a_large_message);
    add_loop_test(a_reply_does_not_wait_for_other_clients_work, 2 * STYLES);
    add_test(nor_for_long_in_the_first_dear_burst_after_cheap_ones);
    add_loop_test(cheap_replies_leave_together, STYLES);
    add_loop_test(pipelined_replies_wait_for_each_other_only_while_that_pays, 3 * STYLES);
    add_test(a_stream_that_every_request_writes_to_still_gathers);
    add_loop_test(replies_from_other_callbacks_do_not_wait_either, 3);
    add_loop_test(a_flood_is_served_in_slices_in_rotation_and_in_order, STYLES);
    add_loop_test(a_quiet_client_goes_ahead_of_a_flood, STYLES);
    add_loop_test(so_does_one_that_asks_for_more_than_its_share_in_small_pieces, STYLES);
    add_loop_test(and_ahead_of_shallow_clients_that_never_pause, SHALLOW_DEPTHS * STYLES);
    add_loop_test(a_client_that_was_busy_goes_ahead_again_once_it_has_paused, STYLES);
    add_test(one_that_asks_for_far_less_than_the_others_need_not_pause);
    add_test(large_requests_wait_with_the_kernel);
    add_loop_test(and_ahead_of_clients_whose_single_requests_are_dear, STYLES);
    add_loop_test(one_busy_client_keeps_up_beside_many_that_each_ask_less, STYLES);
    add_loop_test(an_end_of_input_waits_behind_the_backlog, STYLES);
    add_loop_test(a_stream_that_waits_for_a_slice_closes_without_it, STYLES);
    add_loop_test(waiting_for_a_slice_is_not_idleness, STYLES);
    add_loop_test(a_shutdown_serves_the_requests_that_wait_for_a_slice, STYLES);
    add_loop_test(and_those_behind_a_reply_that_has_given_way, 6);
    add_test(many_long_replies_are_neither_idle_nor_cut_short_by_a_shutdown);
    add_test(a_writer_is_not_charged_for_slices_that_run_while_it_waits);
    add_loop_test(a_shutdown_waits_for_a_function_that_has_given_way_elsewhere, 2);
    add_test(writers_that_get_room_together_take_turns);
    add_test(a_feed_does_not_hide_a_silent_peer);
    add_loop_test(a_feed_with_input_left_over_is_told_of_a_shutdown, 2);
    add_test(input_that_a_feed_makes_whole_is_fresh);
    add_test(a_fed_terminal_is_still_heard);
    add_loop_test(clients_that_keep_asking_do_not_put_off_being_told, STYLES);
    add_loop_test(nor_do_those_whose_pipeline_never_empties, 2 * STYLES);
    add_test(a_backlog_does_not_keep_an_unreferenced_stream_alive);
    add_test(a_producer_that_awaits_its_writes_gives_way);
    add_test(and_its_own_input_is_still_offered);
    add_loop_test(a_burst_of_clients_is_admitted_in_slices, 2);
    add_loop_test(clients_whose_first_requests_are_dear_are_admitted_a_few_at_a_time, STYLES);
    add_test(a_large_backlog_is_left_with_the_kernel_until_it_can_be_served);
    add_loop_test(floods_that_begin_together_get_only_a_short_run_before_the_next_poll, STYLES);
}
