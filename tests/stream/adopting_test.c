/* Streams on descriptors that the program already has: pipes, files, terminals, standard input. */
#include "tests/support/core.h"
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

START_TEST(a_pipe_is_read_to_its_end)
{
    near.consume = consume_pattern;
    adopt_reader(pipe_end(0));
    peer_send_pattern(far, 0, MIB);
    expect_idle();
    close(far);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_uint_eq(near.consumed, MIB);
    ck_assert_int_eq(near.count[ON_OPEN], 1);
    rota_stream_close(near.stream);
    EXPECT_CLOSE(near, 0);
}
END_TEST

START_TEST(a_pipe_being_read_closes_without_waiting_for_its_writer)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    adopt_reader(pipe_end(0));
    settle();
    ck_ok(rota_stream_close(near.stream));
    EXPECT_CLOSE(near, 0);
    close(far);
}
END_TEST

START_TEST(a_pipe_takes_every_kind_of_write_and_then_ends)
{
    int file = pattern_file(MIB);
    adopt_writer(pipe_end(1));
    ck_assert_int_ge(write_pattern(&near, 300 * KIB), 0);
    ck_assert_int_eq(write_pattern_file(&near, file, 300 * KIB), 1);
    ck_assert_int_eq(write_pattern_ref(&near, 300 * KIB), 1);
    expect_idle();
    ck_ok(_i ? rota_stream_shutdown(near.stream) : rota_stream_close(near.stream));
    peer_expect_pattern(far, 0, near.written);
    peer_expect_end(far);
    EXPECT_CLOSE(near, 0);
    close(file);
    close(far);
}
END_TEST

START_TEST(input_callbacks_on_a_write_only_pipe_do_no_harm)
{
    adopt_reader(pipe_end(1));
    expect_idle();
    ck_ok(write_text(&near, "hello"));
    peer_expect(far, "hello");
    close(far);
}
END_TEST

START_TEST(writing_to_a_pipe_without_a_reader_raises_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    int file = pattern_file(MIB);
    adopt_writer(pipe_end(1));
    close(far);
    if (_i == 2)
        write_pattern_file(&near, file, MIB);
    else
        write_pattern(&near, _i ? MIB : 1);
    EXPECT_CLOSE(near, -EPIPE);
    ck_assert(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    close(file);
}
END_TEST

START_TEST(a_reader_that_leaves_ends_a_blocked_pipe)
{
    adopt_writer(pipe_end(1));
    ck_assert_int_eq(write_pattern(&near, MIB), 1);
    settle();
    close(far);
    EXPECT_CLOSE(near, -EPIPE);
}
END_TEST

START_TEST(a_shared_descriptor_gets_its_flags_back)
{
    int fds[2];
    ck_ok(_i % 2 ? socketpair(AF_UNIX, SOCK_STREAM, 0, fds) : pipe(fds));
    int copy = dup(fds[0]);
    int flags = fcntl(copy, F_GETFL);
    adopt_reader(fds[0]);
    settle();
    if (_i / 2) {
        free_loop();
    } else {
        ck_ok(rota_stream_abort(near.stream));
        EXPECT_CLOSE(near, -ECONNABORTED);
    }
    ck_assert_int_eq(fcntl(copy, F_GETFL), flags);
    close(copy);
    close(fds[1]);
}
END_TEST

START_TEST(a_copy_of_a_closed_descriptor_causes_no_events)
{
    int fd = pipe_end(0);
    int copy = dup(fd);
    adopt_reader(fd);
    settle();
    ck_ok(rota_stream_abort(near.stream));
    EXPECT_CLOSE(near, -ECONNABORTED);
    peer_send_text(far, "for the copy");
    expect_idle();
    peer_expect(copy, "for the copy");
    close(copy);
    close(far);
}
END_TEST

START_TEST(a_named_pipe_ends_when_its_writer_leaves)
{
    rota_address_text path = listening_address(OVER_UNIX);
    ck_ok(mkfifo(path.text, 0600));
    int fd = open(path.text, O_RDONLY | O_NONBLOCK);
    far = open(path.text, O_WRONLY);
    adopt_reader(fd);
    peer_send_text(far, "hello");
    close(far);
    RUN_UNTIL(near.count[ON_END] || near.count[ON_CLOSE]);
    if (near.status == -ENOTSUP)
        skip_test("this kernel does not report the end of a named pipe, so it is refused");
    ck_assert_uint_eq(near.consumed, 5);
    ck_assert_int_eq(near.count[ON_END], 1);
}
END_TEST

static size_t consume_pattern_and_pause(struct record *record, const char *data, size_t size)
{
    ck_ok(rota_stream_pause(record->stream));
    return consume_pattern(record, data, size);
}

START_TEST(a_file_is_read_from_its_position_and_can_be_paused)
{
    int file = pattern_file(MIB);
    near.consumed = (size_t)lseek(file, 1000, SEEK_SET);
    near.consume = consume_pattern_and_pause;
    adopt_reader(file);
    RUN_UNTIL(near.count[ON_DATA]);
    expect_idle();
    ck_assert_int_eq(near.count[ON_DATA], 1);
    near.consume = consume_pattern;
    ck_ok(rota_stream_resume(near.stream));
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_uint_eq(near.consumed, MIB);
    expect_idle();
}
END_TEST

START_TEST(a_file_takes_every_kind_of_write)
{
    int source = pattern_file(MIB);
    int file = pattern_file(0);
    ck_ok(fcntl(file, F_SETFL, _i ? O_APPEND : 0));
    adopt_writer(dup(file));
    ck_assert_int_ge(write_pattern(&near, 10), 0);
    ck_assert_int_ge(write_pattern_file(&near, source, 300 * KIB), 0);
    ck_assert_int_ge(write_pattern_ref(&near, 300 * KIB), 0);
    ck_ok(rota_stream_close(near.stream));
    EXPECT_CLOSE(near, 0);
    ck_ok(lseek(file, 0, SEEK_SET));
    peer_expect_pattern(file, 0, near.written);
    peer_expect_end(file);
    close(file);
    close(source);
}
END_TEST

START_TEST(standard_input_may_be_a_file_a_pipe_or_nothing)
{
    const size_t size = _i == 2 ? 0 : 4000;
    int source = _i == 0 ? pattern_file(size) : _i == 1 ? pipe_end(0) : open("/dev/null", O_RDONLY);
    if (_i == 1) {
        peer_send_pattern(far, 0, size);
        close(far);
    }
    int saved = dup(STDIN_FILENO);
    ck_assert_int_eq(dup2(source, STDIN_FILENO), STDIN_FILENO);
    close(source);

    rota_stream_options options = recording();
    options.on_end = NULL;
    near.consume = consume_pattern;
    ck_ok(rota_stream_adopt(loop, STDIN_FILENO, &options, &near, &near.stream));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(near.count[ON_CLOSE], 1);
    ck_ok(near.status);
    ck_assert_uint_eq(near.consumed, size);
    dup2(saved, STDIN_FILENO);
    close(saved);
}
END_TEST

/* Returns the program's side of a new terminal, and makes the user's side `far`. */
START_TEST(a_terminal_gives_every_line_and_ends_at_control_d)
{
    near.consume = consume_by_echoing;
    adopt_reader(open_terminal());
    peer_send_text(far, "one\ntwo\nthree\n");
    peer_expect(far, "one\ntwo\nthree\n");
    peer_send_text(far, "\004");
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_int_ge(write_pattern(&near, 200 * KIB), 0);
    peer_expect_pattern(far, 0, 200 * KIB);
    ck_ok(rota_stream_close(near.stream));
    EXPECT_CLOSE(near, 0);
    close(far);
}
END_TEST

START_TEST(a_terminal_that_hangs_up_ends_the_stream)
{
    adopt_reader(open_terminal());
    settle();
    close(far);
    RUN_UNTIL(near.count[ON_END] || near.count[ON_CLOSE]);
    expect_idle();
}
END_TEST

START_TEST(socket_calls_on_a_pipe_say_that_it_is_not_one)
{
    int fd = pipe_end(0);
    adopt_reader(fd);
    rota_address address;
    ck_assert_int_eq(rota_stream_fd(near.stream), fd);
    ck_assert_int_eq(rota_stream_local_address(near.stream, &address), -ENOTSOCK);
    ck_assert_int_eq(rota_stream_peer_address(near.stream, &address), -ENOTSOCK);
    ck_assert_int_eq(rota_stream_set_nodelay(near.stream, true), -ENOTSOCK);
    ck_assert_int_eq(rota_stream_set_keepalive(near.stream, rota_seconds(1)), -ENOTSOCK);
    close(far);
}
END_TEST

START_TEST(what_cannot_be_a_stream_is_refused_and_left_as_it_was)
{
    rota_stream_options options = recording();
    ck_assert_int_eq(rota_stream_adopt(loop, -1, &options, &near, NULL), -EBADF);
    ck_assert_int_eq(rota_stream_adopt(loop, 4000, &options, &near, NULL), -EBADF);
    const int fds[] = {socket(AF_UNIX, SOCK_DGRAM, 0), open("/", O_RDONLY), pattern_file(0)};
    rota_loop *const loops[] = {loop, loop, NULL};
    const int errors[] = {-EPROTOTYPE, -EISDIR, -EINVAL};
    for (size_t i = 0; i < 3; i++) {
        ck_assert_int_eq(rota_stream_adopt(loops[i], fds[i], &options, &near, NULL), errors[i]);
        ck_assert(!(fcntl(fds[i], F_GETFL) & O_NONBLOCK));
        ck_ok(close(fds[i]));
    }
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(near.count[ON_CLOSE], 0);
}
END_TEST

START_TEST(a_socket_of_messages_is_refused_since_reads_would_cut_them_short)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) < 0)
        skip_test("this kernel has no SOCK_SEQPACKET");
    ck_assert_int_eq(rota_stream_adopt(loop, fds[0], NULL, NULL, NULL), -EPROTOTYPE);
    close(fds[0]);
    close(fds[1]);
}
END_TEST

static void adopt_controlling_terminal(void)
{
    remake_loop((rota_loop_options){0});
    ck_assert_int_ge(setsid(), 0);
    int terminal = open_terminal();
    ck_ok(ioctl(terminal, TIOCSCTTY, 0));
    rota_stream_options options = recording();
    near.consume = consume_by_echoing;
    int fd = open("/dev/tty", O_RDWR);
    ck_assert_int_ge(fd, 0);
    int error = rota_stream_adopt(loop, fd, &options, &near, &near.stream);
    peer_send_text(far, "typed\n");
    RUN_UNTIL(error || near.consumed || near.count[ON_CLOSE]);
#ifdef __APPLE__ /* whose kqueue rejects /dev/tty */
    if (error < 0 || near.status < 0)
        return;
#endif
    ck_assert_uint_eq(near.consumed, 6);
    peer_expect(far, "typed\n");
}

START_TEST(dev_tty_is_served_or_on_macos_refused_with_an_error)
{
    free_loop();
    run_in_child(adopt_controlling_terminal);
}
END_TEST

void add_tests(void)
{
    add_test(a_pipe_is_read_to_its_end);
    add_test(a_pipe_being_read_closes_without_waiting_for_its_writer);
    add_loop_test(a_pipe_takes_every_kind_of_write_and_then_ends, 2);
    add_test(input_callbacks_on_a_write_only_pipe_do_no_harm);
    add_loop_test(writing_to_a_pipe_without_a_reader_raises_no_signal, 3);
    add_test(a_reader_that_leaves_ends_a_blocked_pipe);
    add_loop_test(a_shared_descriptor_gets_its_flags_back, 4);
    add_test(a_copy_of_a_closed_descriptor_causes_no_events);
    add_test(a_named_pipe_ends_when_its_writer_leaves);
    add_test(a_file_is_read_from_its_position_and_can_be_paused);
    add_loop_test(a_file_takes_every_kind_of_write, 2);
    add_loop_test(standard_input_may_be_a_file_a_pipe_or_nothing, 3);
    add_test(a_terminal_gives_every_line_and_ends_at_control_d);
    add_test(a_terminal_that_hangs_up_ends_the_stream);
    add_test(socket_calls_on_a_pipe_say_that_it_is_not_one);
    add_test(what_cannot_be_a_stream_is_refused_and_left_as_it_was);
    add_test(a_socket_of_messages_is_refused_since_reads_would_cut_them_short);
    add_test(dev_tty_is_served_or_on_macos_refused_with_an_error);
}
