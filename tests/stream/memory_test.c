/* Streams: what they allocate, and what happens when they cannot. */
#include "tests/support/recorder.h"

enum { FRAME = 30000, FRAMES = 8, CONVERSATION = FRAME * FRAMES };

static size_t echo_frame(struct record *record, const char *data, size_t size)
{
    if (size < FRAME)
        return 0;
    check_pattern(data, record->consumed, FRAME);
    if (rota_stream_write(record->stream, data, FRAME) < 0)
        rota_stream_abort(record->stream);
    return FRAME;
}

/* Returns how many releases are owed. A refused write may be followed by one that is taken. */
static int write_conversation(struct record *client, int file)
{
    int loans = 0;
    for (int i = 0; i < 2 * FRAMES && client->written < CONVERSATION; i++) {
        if (i % 3 == 0)
            write_pattern(client, FRAME);
        else if (i % 3 == 1)
            loans += write_pattern_ref(client, FRAME) >= 0;
        else
            loans += write_pattern_file(client, file, FRAME) >= 0;
    }
    rota_stream_shutdown(client->stream);
    return loans;
}

static void converse(int family, int file)
{
    static struct record server;
    server = (struct record){.consume = echo_frame};
    near = (struct record){.consume = consume_pattern};
    rota_listener_options options = {.stream = recording()};
    options.stream.on_end = NULL;
    options.stream.idle_timeout = rota_seconds(1000);
    rota_listener listener;
    int error = rota_listen(loop, listening_address(family).text, &options, &server, &listener);
    if (!error)
        error = rota_connect(loop, address_of(listener).text, &options.stream, &near, &near.stream);
    if (error) {
        ck_assert_int_eq(error, -ENOMEM);
        return;
    }
    int loans = write_conversation(&near, file);
    RUN_UNTIL(near.count[ON_CLOSE]);
    ck_assert_int_eq(near.count[ON_RELEASE], loans);
    if (!allocation_failed()) {
        ck_ok(near.status);
        ck_assert_uint_eq(near.consumed, CONVERSATION);
    }
}

START_TEST(any_allocation_may_fail_without_a_leak_a_hang_or_a_wrong_byte)
{
    int file = pattern_file(CONVERSATION);
    size_t n = 0;
    for (bool reached = true; reached;) {
        fail_allocation(++n);
        converse(_i, file);
        reached = allocation_failed();
        fail_allocation(0);
        free_loop();
        ck_assert_msg(bytes_allocated() == 0, "failing allocation %zu leaked", n);
        remake_loop((rota_loop_options){0});
    }
    ck_assert_uint_gt(n, 3);
    close(file);
}
END_TEST

START_TEST(a_failure_to_adopt_leaves_the_descriptor_with_the_caller)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    rota_stream_options options = recording();
    int error = -ENOMEM;
    for (size_t n = 1; error == -ENOMEM; n++) {
        remake_loop((rota_loop_options){0});
        ck_assert_int_eq(near.count[ON_CLOSE], 0);
        peer_send_text(fds[0], "open");
        fail_allocation(n);
        error = rota_stream_adopt(loop, fds[0], &options, &near, &near.stream);
        fail_allocation(0);
    }
    ck_ok(error);
    close(fds[1]);
}
END_TEST

/* Each request arrives in two parts, so that input is kept, and is answered in two ways. */
static size_t answer_request(struct record *record, const char *data, size_t size)
{
    if (size < 8)
        return 0;
    ck_ok(rota_stream_write(record->stream, data, 8));
    ck_ok(rota_stream_write_ref(record->stream, "!", 1, record_release, record));
    return 8;
}

static void make_requests(int count)
{
    while (count--) {
        peer_send_text(far, "half");
        settle();
        peer_send_text(far, "done");
        peer_expect(far, "halfdone!");
    }
}

START_TEST(requests_allocate_nothing_in_the_steady_state)
{
    rota_stream_options options = recording();
    options.idle_timeout = rota_seconds(1000);
    near.consume = answer_request;
    accept_stream(_i, options);
    make_requests(10);
    size_t allocations = allocations_made();
    make_requests(300);
    /* A trim of spare memory may fall within the run. */
    ck_assert_uint_lt(allocations_made() - allocations, 10);
    close(far);
}
END_TEST

static void connect_and_leave(const char *address, int count)
{
    while (count--) {
        near = (struct record){.consume = consume_by_echoing};
        far = peer_connect(address);
        peer_send_text(far, "ping");
        peer_expect(far, "ping");
        close(far);
        EXPECT_CLOSE(near, 0);
    }
}

START_TEST(connections_allocate_nothing_in_the_steady_state)
{
    rota_listener_options options = {.stream = recording()};
    options.stream.on_end = NULL;
    rota_listener listener;
    ck_ok(rota_listen(loop, listening_address(_i).text, &options, &near, &listener));
    connect_and_leave(address_of(listener).text, 10);
    size_t allocations = allocations_made();
    connect_and_leave(address_of(listener).text, 200);
    ck_assert_uint_lt(allocations_made() - allocations, 10);
}
END_TEST

START_TEST(a_write_refused_for_want_of_memory_does_not_look_like_a_clean_end)
{
    accept_stream(OVER_IPV4, recording());
    fail_allocation(1);
    ck_assert_int_eq(write_pattern(&near, 5 * KIB), -ENOMEM);
    EXPECT_CLOSE(near, -ENOMEM);
    ck_assert_int_eq(peer_drain(far, NULL), -ECONNRESET);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(any_allocation_may_fail_without_a_leak_a_hang_or_a_wrong_byte, FAMILY_COUNT);
    add_test(a_failure_to_adopt_leaves_the_descriptor_with_the_caller);
    add_loop_test(requests_allocate_nothing_in_the_steady_state, FAMILY_COUNT);
    add_loop_test(connections_allocate_nothing_in_the_steady_state, FAMILY_COUNT);
    add_test(a_write_refused_for_want_of_memory_does_not_look_like_a_clean_end);
}
