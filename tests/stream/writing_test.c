/* Streams: copies, references and file ranges, and when they are sent. */
#include "tests/support/recorder.h"

#include <netinet/in.h>
#ifdef __linux__
#include <linux/tcp.h>
#endif

START_TEST(a_write_is_copied_and_waits_for_the_poll)
{
    open_stream(_i, recording());
    char text[] = "hello";
    ck_ok(write_text(&near, text));
    text[0] = 'j';
    ck_assert_int_eq(rota_stream_queued(near.stream), 5);
    ck_assert(!peer_can_read(far));
    peer_expect(far, "hello");
    RUN_UNTIL(rota_stream_queued(near.stream) == 0);
    ck_assert_int_eq(near.count[ON_DRAIN], 0);
    close(far);
}
END_TEST

/* Nothing may step the loop, or that would send it. */
static void expect_sent_already(size_t size)
{
    rota_loop *held = loop;
    loop = NULL;
    peer_expect_pattern(far, 0, size);
    loop = held;
}

START_TEST(a_flush_sends_at_once)
{
    open_stream(_i, recording());
    ck_ok(rota_stream_flush(near.stream));
    ck_ok(write_pattern(&near, 10));
    ck_ok(write_pattern_ref(&near, 10));
    ck_ok(rota_stream_flush(near.stream));
    ck_assert_int_eq(near.count[ON_RELEASE], 0);
    expect_sent_already(20);
    RUN_UNTIL(near.count[ON_RELEASE]);
    close(far);
}
END_TEST

START_TEST(a_large_write_to_an_empty_queue_is_sent_at_once_without_a_copy)
{
    accept_stream(_i, recording());
    size_t allocations = allocations_made();
    ck_ok(write_pattern(&near, 16 * KIB));
    ck_assert_int_eq(rota_stream_queued(near.stream), 0);
    ck_assert_uint_eq(allocations_made(), allocations);
    expect_sent_already(16 * KIB);
    close(far);
}
END_TEST

START_TEST(gathered_writes_are_sent_once_they_pass_64_kib)
{
    accept_stream(_i, recording());
    for (int i = 0; i < 64; i++)
        ck_ok(write_pattern(&near, KIB));
    ck_assert(!peer_can_read(far));
    ck_ok(write_pattern(&near, KIB));
    expect_sent_already(KIB);
    peer_expect_pattern(far, KIB, 64 * KIB);
    close(far);
}
END_TEST

static void write_and_stop(rota_loop *running, void *record)
{
    ck_ok(write_pattern(record, 10));
    rota_loop_stop(running);
}

START_TEST(writes_are_sent_before_run_or_step_returns)
{
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_immediate_start(loop, write_and_stop, &near, NULL));
    ck_assert_int_ge(_i ? rota_loop_run(loop) : rota_loop_step(loop, rota_ms(0)), 0);
    expect_sent_already(10);
    close(far);
}
END_TEST

static size_t echo_one_request(struct record *record, const char *data, size_t size)
{
    ck_assert(!peer_can_read(far));
    return size < 64 ? 0 : consume_by_echoing(record, data, 64);
}

START_TEST(sixteen_pipelined_replies_cost_one_send)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL}); /* so that they take no time */
    near.consume = echo_one_request;
    accept_stream(_i, recording());
    const size_t batch = (size_t)16 * 64;
    for (unsigned round = 0; round < 20; round++) {
        ck_assert_uint_eq(tcp_figure(far, TCP_SEGMENTS_RECEIVED), round);
        peer_send_pattern(far, round * batch, batch);
        peer_expect_pattern(far, round * batch, batch);
    }
    ck_assert_int_eq(near.count[ON_DATA], 20 * 16);
    close(far);
}
END_TEST

START_TEST(copies_and_references_share_one_send)
{
    accept_stream(OVER_IPV4, recording());
    for (int i = 0; i < 4; i++) {
        ck_ok(write_pattern(&near, 100));
        ck_ok(write_pattern_ref(&near, 1000));
    }
    peer_expect_pattern(far, 0, near.written);
    ck_assert_uint_eq(tcp_figure(far, TCP_SEGMENTS_RECEIVED), 1);
    close(far);
}
END_TEST

START_TEST(a_reference_is_released_once_it_has_all_been_sent)
{
    open_stream(_i, recording());
    ck_assert_int_eq(write_pattern_ref(&near, 2 * MIB), 1);
    settle();
    ck_assert_int_eq(near.count[ON_RELEASE], 0);
    ck_assert_uint_lt(bytes_allocated(), MIB);
    peer_expect_pattern(far, 0, 2 * MIB);
    RUN_UNTIL(near.count[ON_DRAIN] && near.count[ON_RELEASE]);
    ck_assert_int_eq(near.count[ON_RELEASE], 1);
    ck_ok(near.release_status);
    close(far);
}
END_TEST

START_TEST(a_release_never_runs_inside_the_write)
{
    const size_t sizes[] = {0, 1, 20 * KIB};
    int file = pattern_file(64 * KIB);
    accept_stream(OVER_IPV4, recording());
    ck_ok(write_pattern_ref(&near, sizes[_i]));
    ck_ok(write_pattern_file(&near, file, sizes[_i]));
    ck_ok(rota_stream_flush(near.stream));
    ck_assert_int_eq(near.count[ON_RELEASE], 0);
    peer_expect_pattern(far, 0, near.written);
    RUN_UNTIL(near.count[ON_RELEASE] == 2);
    ck_ok(near.release_status);
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
    close(file);
    close(far);
}
END_TEST

static void note_release(rota_loop *unused, int status, void *word)
{
    (void)unused;
    ck_ok(status);
    note(word);
}

START_TEST(releases_run_in_order_and_are_optional)
{
    int file = pattern_file(10);
    accept_stream(_i, recording());
    ck_ok(rota_stream_write_ref(near.stream, "a", 1, note_release, (void *)"first"));
    ck_ok(rota_stream_write_ref(near.stream, "b", 1, NULL, NULL));
    ck_ok(rota_stream_write_file(near.stream, file, 0, 5, note_release, (void *)"second"));
    ck_ok(rota_stream_write_file(near.stream, file, 5, 5, NULL, NULL));
    ck_ok(rota_stream_write_ref(near.stream, "c", 1, note_release, (void *)"third"));
    peer_expect(far, "ab");
    peer_expect_pattern(far, 0, 10);
    peer_expect(far, "c");
    settle();
    ck_assert_str_eq(notes(), "first second third");
    close(file);
    close(far);
}
END_TEST

START_TEST(copies_references_and_file_ranges_keep_one_order)
{
    const size_t sizes[] = {1, 300 * KIB + 7, 13, 17 * KIB, 4095, 70 * KIB + 1, 2};
    int file = pattern_file(2 * MIB);
    open_stream(_i, recording());
    for (size_t i = 0; i < 7; i++) {
        ck_assert_int_ge(write_pattern(&near, sizes[i]), 0);
        ck_assert_int_ge(write_pattern_ref(&near, sizes[(i + 2) % 7]), 0);
        ck_assert_int_ge(write_pattern_file(&near, file, sizes[(i + 4) % 7]), 0);
    }
    ck_ok(rota_stream_shutdown(near.stream));
    peer_expect_pattern(far, 0, near.written);
    peer_expect_end(far);
    RUN_UNTIL(near.count[ON_RELEASE] == 14);
    ck_assert_int_eq(lseek(file, 0, SEEK_CUR), 0);
    ck_ok(close(file));
    close(far);
}
END_TEST

START_TEST(thousands_of_small_references_keep_their_order)
{
    accept_stream(_i, recording());
    for (int i = 0; i < 3000; i++)
        ck_assert_int_ge(write_pattern_ref(&near, 1 + i % 7), 0);
    peer_expect_pattern(far, 0, near.written);
    RUN_UNTIL(near.count[ON_RELEASE] == 3000);
    close(far);
}
END_TEST

START_TEST(a_file_range_beyond_4_gib_is_found)
{
    const uint64_t offset = (uint64_t)5 << 30;
    int file = pattern_file(0);
    if (pwrite(file, "distant", 7, (off_t)offset) != 7)
        skip_test("this file system has no large sparse files");
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_stream_write_file(near.stream, file, offset, 7, record_release, &near));
    peer_expect(far, "distant");
    RUN_UNTIL(near.count[ON_RELEASE]);
    close(file);
    close(far);
}
END_TEST

START_TEST(a_file_range_is_sent_without_passing_through_memory)
{
#if !defined(__linux__) && !defined(__FreeBSD__) && !defined(__APPLE__)
    skip_test("this system has no sendfile");
#endif
    int file = pattern_file(2 * MIB);
    accept_stream(_i, recording());
    /* The first loan makes room for the records of many. */
    ck_ok(write_pattern_ref(&near, 1));
    size_t before = bytes_allocated();
    ck_assert_int_ge(write_pattern_file(&near, file, 2 * MIB - 1), 0);
    for (size_t offset = 0; offset < 2 * MIB; offset += 4 * KIB) {
        peer_expect_pattern(far, offset, 4 * KIB);
        ck_assert_uint_lt(bytes_allocated(), before + 48 * KIB); /* a copy would take 64 KiB */
    }
    close(file);
    close(far);
}
END_TEST

START_TEST(a_file_that_shrinks_fails_the_stream_rather_than_leave_a_hole)
{
    int file = pattern_file(2 * MIB);
    accept_stream(_i, recording());
    ck_assert_int_eq(write_pattern_file(&near, file, 2 * MIB), 1);
    ck_assert_int_eq(write_text(&near, "after"), 1);
    ck_ok(ftruncate(file, MIB));
    size_t received;
    peer_drain(far, &received);
    ck_assert_uint_le(received, MIB);
    RUN_UNTIL(near.count[ON_CLOSE]);
    ck_assert_int_lt(near.status, 0);
    ck_assert_int_lt(near.release_status, 0);
    ck_assert_uint_eq(near.unsent, MIB + 5);
    close(file);
    close(far);
}
END_TEST

/* The peer vanishes without a word, so the reset is its answer to the first part of the range. */
START_TEST(a_reset_in_the_middle_of_a_file_range_is_not_taken_for_a_clean_end)
{
#ifdef TCP_REPAIR
    int file = pattern_file(2 * MIB);
    accept_stream(OVER_IPV4, recording());
    if (setsockopt(far, IPPROTO_TCP, TCP_REPAIR, &(int){1}, sizeof(int)) < 0)
        skip_test("a socket cannot be closed in silence without CAP_NET_ADMIN");
    close(far);
    ck_assert_int_ge(write_pattern_file(&near, file, 2 * MIB), 0);
    EXPECT_CLOSE(near, -ECONNRESET);
    ck_assert_int_eq(near.count[ON_END], 0);
    close(file);
#else
    skip_test("only Linux can close a socket in silence");
#endif
}
END_TEST

START_TEST(a_bad_write_is_refused_and_changes_nothing)
{
    int file = pattern_file(10);
    accept_stream(OVER_IPV4, recording());
    rota_stream stream = near.stream;
    ck_ok(rota_stream_write(stream, NULL, 0));
    ck_assert_int_eq(rota_stream_write(stream, NULL, 1), -EINVAL);
    ck_assert_int_eq(rota_stream_write_ref(stream, NULL, 1, record_release, &near), -EINVAL);
    ck_assert_int_eq(rota_stream_write_file(stream, -1, 0, 1, record_release, &near), -EBADF);
    ck_assert_int_eq(rota_stream_write_file(stream, file, UINT64_MAX, 2, NULL, NULL), -EOVERFLOW);
    ck_ok(write_text(&near, "fine"));
    peer_expect(far, "fine");
    ck_assert_int_eq(near.count[ON_RELEASE], 0);
    close(file);
    close(far);
}
END_TEST

static void write_after_release(struct record *record, enum event event)
{
    if (event == ON_RELEASE)
        write_pattern_ref(record, 1);
}

static void stop_writing(rota_loop *running, void *record)
{
    ((struct record *)record)->react = NULL;
    rota_loop_stop(running);
}

START_TEST(a_write_from_every_release_does_not_starve_timers)
{
    near.react = write_after_release;
    accept_stream(OVER_IPV4, recording());
    ck_ok(write_pattern_ref(&near, 1));
    ck_ok(rota_timer_start(loop, rota_ms(10), stop_writing, &near, NULL));
    ck_ok(rota_loop_run(loop));
    /* Far short of the full socket that would end the chain by itself. */
    ck_assert_uint_lt(near.written, 50000);
    peer_expect_pattern(far, 0, near.written);
    close(far);
}
END_TEST

START_TEST(a_slow_reader_gets_every_record_in_order)
{
    accept_stream(_i, recording());
    size_t received = 0;
    for (int i = 0; i < 1000; i++) {
        ck_assert_int_ge(write_pattern(&near, 1001), 0);
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
        peer_expect_pattern(far, received, 333);
        received += 333;
    }
    peer_expect_pattern(far, received, near.written - received);
    close(far);
}
END_TEST

static void write_ten(rota_loop *unused, void *record)
{
    (void)unused;
    ck_ok(write_pattern(record, 10));
}

START_TEST(output_sent_as_a_step_returns_is_no_longer_in_the_way)
{
    rota_stream_options options = recording();
    options.output_limit = MIB;
    accept_stream(OVER_IPV4, options);
    ck_ok(rota_immediate_start(loop, write_ten, &near, NULL));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    if (_i)
        ck_assert_int_eq(write_pattern(&near, 4 * MIB), 1);
    else
        ck_ok(write_pattern(&near, 10));
    ck_ok(rota_stream_flush(near.stream));
    expect_sent_already(20);
    close(far);
}
END_TEST

static void write_ten_and_post(rota_loop *running, void *record)
{
    write_ten(running, record);
    ck_ok(rota_task_post(running, ROTA_USER_VISIBLE, write_ten, record, NULL));
}

START_TEST(a_task_s_write_is_sent_before_the_step_returns_even_after_another)
{
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_immediate_start(loop, write_ten_and_post, &near, NULL));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    ck_assert_uint_eq(near.written, 20);
    expect_sent_already(20);
    close(far);
}
END_TEST

static void expect_ten_sent(rota_loop *running, void *unused)
{
    (void)running, (void)unused;
    expect_sent_already(10);
    note("task");
}

START_TEST(writes_are_sent_before_a_task_runs)
{
    accept_stream(OVER_IPV4, recording());
    ck_ok(rota_immediate_start(loop, write_ten, &near, NULL));
    ck_ok(rota_task_post(loop, ROTA_USER_VISIBLE, expect_ten_sent, NULL, NULL));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    ck_assert_str_eq(notes(), "task");
    close(far);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_write_is_copied_and_waits_for_the_poll, KIND_COUNT);
    add_loop_test(a_flush_sends_at_once, KIND_COUNT);
    add_loop_test(a_large_write_to_an_empty_queue_is_sent_at_once_without_a_copy, FAMILY_COUNT);
    add_loop_test(gathered_writes_are_sent_once_they_pass_64_kib, FAMILY_COUNT);
    add_loop_test(writes_are_sent_before_run_or_step_returns, 2);
    add_loop_test(sixteen_pipelined_replies_cost_one_send, TCP_FAMILY_COUNT);
    add_test(copies_and_references_share_one_send);
    add_loop_test(a_reference_is_released_once_it_has_all_been_sent, FAMILY_COUNT);
    add_loop_test(a_release_never_runs_inside_the_write, 3);
    add_loop_test(releases_run_in_order_and_are_optional, FAMILY_COUNT);
    add_loop_test(copies_references_and_file_ranges_keep_one_order, KIND_COUNT);
    add_loop_test(thousands_of_small_references_keep_their_order, FAMILY_COUNT);
    add_loop_test(a_file_range_is_sent_without_passing_through_memory, FAMILY_COUNT);
    add_test(a_file_range_beyond_4_gib_is_found);
    add_test(a_reset_in_the_middle_of_a_file_range_is_not_taken_for_a_clean_end);
    add_loop_test(a_file_that_shrinks_fails_the_stream_rather_than_leave_a_hole, FAMILY_COUNT);
    add_test(a_bad_write_is_refused_and_changes_nothing);
    add_test(a_write_from_every_release_does_not_starve_timers);
    add_loop_test(a_slow_reader_gets_every_record_in_order, FAMILY_COUNT);
    add_loop_test(output_sent_as_a_step_returns_is_no_longer_in_the_way, 2);
    add_test(a_task_s_write_is_sent_before_the_step_returns_even_after_another);
    add_test(writes_are_sent_before_a_task_runs);
}
