/* Streams: stale handles, closing from callbacks, threads, forks and freeing the loop. */
#include "tests/support/recorder.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>

static void expect_every_call_but_abort_to_give(rota_stream stream, int error)
{
    rota_address address;
    ck_assert_int_eq(rota_stream_write(stream, "x", 1), error);
    ck_assert_int_eq(rota_stream_write_ref(stream, "x", 1, NULL, NULL), error);
    ck_assert_int_eq(rota_stream_write_file(stream, 0, 0, 1, NULL, NULL), error);
    ck_assert_int_eq(rota_stream_flush(stream), error);
    ck_assert_int_eq(rota_stream_queued(stream), error);
    ck_assert_int_eq(rota_stream_pause(stream), error);
    ck_assert_int_eq(rota_stream_resume(stream), error);
    ck_assert_int_eq(rota_stream_shutdown(stream), error);
    ck_assert_int_eq(rota_stream_close(stream), error);
    ck_assert_int_eq(rota_stream_set_arg(stream, NULL), error);
    ck_assert_ptr_null(rota_stream_get_arg(stream));
    ck_assert_int_eq(rota_stream_set_options(stream, NULL), error);
    ck_assert_int_eq(rota_stream_unref(stream), error);
    ck_assert_int_eq(rota_stream_ref(stream), error);
    ck_assert_int_eq(rota_stream_local_address(stream, &address), error);
    ck_assert_int_eq(rota_stream_peer_address(stream, &address), error);
    ck_assert_int_eq(rota_stream_set_nodelay(stream, true), error);
    ck_assert_int_eq(rota_stream_set_keepalive(stream, rota_seconds(1)), error);
    ck_assert_int_eq(rota_stream_fd(stream), error);
}

static void expect_stale(rota_stream stream)
{
    expect_every_call_but_abort_to_give(stream, -ESTALE);
    ck_assert_int_eq(rota_stream_abort(stream), -ESTALE);
}

START_TEST(a_closed_stream_is_stale_even_once_its_place_is_reused)
{
    expect_stale(near.stream);
    adopt_stream(OVER_IPV4, recording());
    rota_stream first = near.stream;
    ck_ok(rota_stream_close(first));
    expect_every_call_but_abort_to_give(first, -ESTALE);
    close(far);
    EXPECT_CLOSE(near, 0);
    near = (struct record){0};
    adopt_stream(OVER_IPV4, recording());
    expect_stale(first);
    ck_ok(rota_stream_abort(near.stream));
    expect_stale(near.stream);
    close(far);
}
END_TEST

START_TEST(a_stream_keeps_its_loop_alive_except_while_unreferenced)
{
    open_stream(_i, recording());
    settle();
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    ck_ok(rota_stream_unref(near.stream));
    ck_ok(rota_stream_unref(near.stream));
    ck_ok(rota_loop_run(loop));
    peer_send_text(far, "heard");
    RUN_UNTIL(near.consumed == 5);
    ck_ok(rota_stream_ref(near.stream));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    close(far);
}
END_TEST

enum ending { BY_CLOSING, BY_ABORTING, BY_FREEING, ENDING_COUNT };

static enum event trigger;
static enum ending ending;
static bool ended;

static size_t consume_one_byte(struct record *record, const char *data, size_t size)
{
    (void)record, (void)data, (void)size;
    return 1;
}

static void end_at_trigger(struct record *record, enum event event)
{
    if (event == ON_CLOSE) {
        expect_stale(record->stream);
    } else if (ended) {
        ck_assert(event == ON_RELEASE || ending == BY_FREEING);
    } else if (event == trigger) {
        ended = true;
        if (ending == BY_FREEING)
            rota_loop_free(loop);
        else
            ck_ok((ending == BY_CLOSING ? rota_stream_close : rota_stream_abort)(record->stream));
    }
}

START_TEST(a_stream_can_be_ended_from_each_callback)
{
    trigger = _i % ON_CLOSE;
    ending = _i / ON_CLOSE;
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    rota_stream_options options = recording();
    options.high_water = 10;
    near.consume = consume_one_byte;
    near.react = end_at_trigger;
    ck_ok(rota_stream_adopt(loop, fds[0], &options, &near, &near.stream));
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(write_pattern_ref(&near, 100), 1);
    peer_send_text(fds[1], "input");
    shutdown(fds[1], SHUT_WR);

    ck_ok(rota_loop_run(loop));
    if (ending == BY_FREEING)
        loop = NULL;
    const int statuses[] = {0, -ECONNABORTED, -ECANCELED};
    ck_assert_int_eq(near.count[ON_CLOSE], 1);
    ck_assert_int_eq(near.status, statuses[ending]);
    ck_assert_int_eq(near.count[ON_RELEASE], 3);
    peer_expect_pattern(fds[1], 0, near.written - near.unsent);
    close(fds[1]);
}
END_TEST

static void abort_stream(rota_loop *unused, void *record)
{
    (void)unused;
    ck_ok(rota_stream_abort(((struct record *)record)->stream));
}

static size_t abort_in_a_tick(struct record *record, const char *data, size_t size)
{
    ck_ok(rota_next_tick(loop, abort_stream, record));
    return consume_one_byte(record, data, size);
}

START_TEST(a_tick_can_abort_a_stream_between_offers)
{
    near.consume = abort_in_a_tick;
    accept_stream(_i, recording());
    peer_send_text(far, "input");
    EXPECT_CLOSE(near, -ECONNABORTED);
    ck_assert_int_eq(near.count[ON_DATA], 1);
    close(far);
}
END_TEST

enum { CROWD = 6 };

static struct record crowd[CROWD];
static int peers[CROWD];

static void adopt_member(int i)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    peers[i] = fds[1];
    rota_stream_options options = recording();
    ck_ok(rota_stream_adopt(loop, fds[0], &options, &crowd[i], &crowd[i].stream));
}

static void close_peers(int count)
{
    while (count--)
        close(peers[count]);
}

static void replace_the_other(struct record *record, enum event event)
{
    if (event != ON_DATA)
        return;
    ck_ok(rota_stream_abort(crowd[record == crowd].stream));
    adopt_member(2);
}

START_TEST(a_stream_closed_while_ready_passes_its_event_to_nobody)
{
    for (int i = 0; i < 2; i++) {
        adopt_member(i);
        crowd[i].react = replace_the_other;
    }
    settle();
    peer_send_text(peers[0], "a");
    peer_send_text(peers[1], "b");
    RUN_UNTIL(crowd[2].count[ON_OPEN]);
    settle();
    ck_assert_int_eq(crowd[0].count[ON_DATA] + crowd[1].count[ON_DATA], 1);
    ck_assert_int_eq(crowd[2].count[ON_DATA] + crowd[2].count[ON_END], 0);
    close_peers(3);
}
END_TEST

static rota_address_text crowd_address;

static void note_cancelled(rota_loop *dying, int status, void *arg)
{
    (void)arg;
    ck_assert_int_eq(status, -ECANCELED);
    ck_assert_int_lt(rota_connect(dying, crowd_address.text, NULL, NULL, NULL), 0);
    note("listener");
}

/* A listener with a connection waiting, and streams that are reading, holding input, blocked,
 * closing, about to send, and not yet open. */
static void open_everything(void)
{
    rota_listener listener;
    rota_listener_options options = {.on_close = note_cancelled};
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    crowd_address = address_of(listener);
    for (int i = 0; i < CROWD - 1; i++)
        adopt_member(i);
    crowd[1].consume = consume_nothing;
    peer_send_text(peers[1], "kept");
    ck_assert_int_eq(write_pattern_ref(&crowd[2], 2 * MIB), 1);
    ck_ok(rota_stream_close(crowd[3].stream));
    settle();
    ck_ok(write_pattern_ref(&crowd[4], 10));
    peers[5] = peer_connect(crowd_address.text);
    options.stream = recording();
    ck_ok(rota_connect(loop, crowd_address.text, &options.stream, &crowd[5], &crowd[5].stream));
}

static bool everything_was_cancelled(void)
{
    for (int i = 0; i < CROWD; i++)
        if (crowd[i].count[ON_CLOSE] != 1 || crowd[i].status != -ECANCELED)
            return false;
    return crowd[2].release_status == -ECANCELED && crowd[4].release_status == -ECANCELED &&
           crowd[4].unsent == 10 && strcmp(notes(), "listener") == 0 && bytes_allocated() == 0;
}

static void *free_loop_on_thread(void *unused)
{
    free_loop();
    return unused;
}

START_TEST(freeing_the_loop_on_any_thread_cancels_everything_once)
{
    open_everything();
    if (_i) {
        pthread_t thread;
        ck_ok(pthread_create(&thread, NULL, free_loop_on_thread, NULL));
        ck_ok(pthread_join(thread, NULL));
    } else {
        free_loop();
    }
    ck_assert(everything_was_cancelled());
    for (int i = 0; i < CROWD; i++)
        peer_drain(peers[i], NULL);
    close_peers(CROWD);
}
END_TEST

START_TEST(a_forked_child_cannot_use_streams_and_frees_them_without_harm)
{
    accept_stream(OVER_IPV4, recording());
    open_everything();
    pid_t child = fork();
    if (child == 0) {
        bool refused = write_text(&near, "child") < 0 && rota_stream_abort(near.stream) < 0;
        free_loop();
        _exit(!refused + 2 * !everything_was_cancelled());
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_ok(status);

    peer_send_text(peers[0], "heard");
    RUN_UNTIL(crowd[0].consumed == 5 && crowd[5].count[ON_OPEN]);
    peer_expect_pattern(peers[2], 0, 2 * MIB);
    peer_expect_pattern(peers[4], 0, 10);
    ck_assert(!peer_can_read(peers[4]));
    ck_ok(write_text(&near, "parent"));
    ck_ok(rota_stream_close(near.stream));
    peer_expect(far, "parent");
    peer_expect_end(far);
    close(far);
    close_peers(CROWD);
}
END_TEST

START_TEST(closing_while_a_child_holds_copies_leaves_nothing_behind)
{
    adopt_member(0);
    settle();
    int leash[2];
    ck_ok(pipe(leash));
    pid_t child = fork();
    if (child == 0) {
        close(leash[1]);
        _exit((int)read(leash[0], &(char){0}, 1));
    }
    ck_ok(rota_stream_abort(crowd[0].stream));
    EXPECT_CLOSE(crowd[0], -ECONNABORTED);
    send(peers[0], "late", 4, MSG_NOSIGNAL);
    expect_idle();
    close(leash[0]);
    close(leash[1]);
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    close_peers(1);
}
END_TEST

static void *run_loop_on_thread(void *result)
{
    *(int *)result = rota_loop_run(loop);
    return NULL;
}

START_TEST(streams_can_be_set_up_on_one_thread_and_run_on_another)
{
    adopt_member(0);
    ck_ok(write_pattern(&crowd[0], 10));
    ck_ok(rota_stream_flush(crowd[0].stream));
    ck_ok(write_pattern(&crowd[0], 10));
    ck_ok(rota_stream_shutdown(crowd[0].stream));
    shutdown(peers[0], SHUT_WR);
    pthread_t thread;
    int result;
    ck_ok(pthread_create(&thread, NULL, run_loop_on_thread, &result));
    ck_ok(pthread_join(thread, NULL));
    ck_ok(result);
    free_loop();
    peer_expect_pattern(peers[0], 0, 20);
    close_peers(1);
}
END_TEST

enum { SCRIBBLE = 0x5a, MOST_KEPT = 256 };

static struct {
    unsigned char *start;
    size_t size;
} blocks[MOST_KEPT];
static int block_count;

/* It reuses nothing, and scribbles on each block that it is given back. */
static void *reallocate_and_keep(void *block, size_t size, void *arg)
{
    (void)arg;
    void *fresh = NULL;
    if (size) {
        ck_assert_int_lt(block_count, MOST_KEPT);
        blocks[block_count].size = size;
        fresh = blocks[block_count++].start = malloc(size);
    }
    for (int i = 0; i < block_count; i++) {
        if (blocks[i].start != block)
            continue;
        if (fresh)
            memcpy(fresh, block, size < blocks[i].size ? size : blocks[i].size);
        memset(block, SCRIBBLE, blocks[i].size);
    }
    return fresh;
}

START_TEST(input_that_follows_the_freeing_of_a_loop_touches_none_of_its_memory)
{
    int fds[2];
    rota_stream_options options = recording();
    free_loop();
    ck_ok(rota_loop_new(&(rota_loop_options){.allocator = {reallocate_and_keep}}, &loop));
    connected_pair(_i, fds);
    ck_ok(rota_stream_adopt(loop, dup(fds[0]), &options, &near, &near.stream));
    peer_send_text(fds[1], "armed");
    RUN_UNTIL(near.consumed);
    settle();
    free_loop();
    send(fds[1], "too late", 8, MSG_NOSIGNAL);
    sleep_ms(20);
    for (int i = 0; i < block_count; i++) {
        unsigned char *start = blocks[i].start;
        ck_assert(start[0] == SCRIBBLE && memcmp(start, start + 1, blocks[i].size - 1) == 0);
        free(start);
    }
    close(fds[0]);
    close(fds[1]);
}
END_TEST

void add_tests(void)
{
    add_test(a_closed_stream_is_stale_even_once_its_place_is_reused);
    add_loop_test(a_stream_keeps_its_loop_alive_except_while_unreferenced, KIND_COUNT);
    add_loop_test(a_stream_can_be_ended_from_each_callback, (int)ON_CLOSE * ENDING_COUNT);
    add_loop_test(a_tick_can_abort_a_stream_between_offers, FAMILY_COUNT);
    add_test(a_stream_closed_while_ready_passes_its_event_to_nobody);
    add_loop_test(freeing_the_loop_on_any_thread_cancels_everything_once, 2);
    add_test(a_forked_child_cannot_use_streams_and_frees_them_without_harm);
    add_test(closing_while_a_child_holds_copies_leaves_nothing_behind);
    add_test(streams_can_be_set_up_on_one_thread_and_run_on_another);
    add_loop_test(input_that_follows_the_freeing_of_a_loop_touches_none_of_its_memory,
                  FAMILY_COUNT);
}
