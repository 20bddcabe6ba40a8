/* A descriptor that others share is neither changed nor trusted. A call that blocks the loop's
 * thread shows as a test that runs out of time. */
#include "tests/support/core.h"
#include "tests/support/recorder.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <termios.h>

enum { A_PIPE, A_TERMINAL, A_MASTER, A_UNIX_SOCKET, A_TCP_SOCKET, SHARED_KINDS };

static void set_blocking(int fd)
{
    ck_ok(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK));
}

static bool is_blocking(int fd)
{
    return !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

static void make_terminal_raw(int fd)
{
    struct termios modes;
    ck_ok(tcgetattr(fd, &modes));
    cfmakeraw(&modes);
    ck_ok(tcsetattr(fd, TCSANOW, &modes));
}

/* Returns a blocking descriptor whose output `far` reads. */
static int blocking_output(int kind)
{
    int fds[2];
    if (kind == A_PIPE)
        return pipe_end(1);
    if (kind == A_TERMINAL)
        return open_terminal();
    if (kind == A_MASTER) {
        fds[1] = open_terminal();
        fds[0] = far;
        make_terminal_raw(fds[1]);
        set_nonblocking(fds[1]);
    } else {
        connected_pair(kind == A_UNIX_SOCKET ? OVER_UNIX : OVER_IPV4, fds);
        shrink_buffers(fds[0]);
        shrink_buffers(fds[1]);
    }
    far = fds[1];
    set_blocking(fds[0]);
    return fds[0];
}

static void write_in_every_way(void)
{
    int file = pattern_file(MIB);
    ck_assert_int_ge(write_pattern_file(&near, file, 300 * KIB), 0);
    ck_assert_int_ge(write_pattern(&near, 300 * KIB), 0);
    ck_assert_int_ge(write_pattern_ref(&near, 300 * KIB), 0);
    settle();
    ck_assert_int_gt(rota_stream_queued(near.stream), 0);
    peer_expect_pattern(far, 0, near.written);
    RUN_UNTIL(near.count[ON_RELEASE] == 2);
    close(file);
}

/* As standard output and standard error are, under 2>&1. */
START_TEST(closing_one_of_two_copies_does_not_make_the_other_block)
{
    int original = blocking_output(_i);
    rota_stream first;
    ck_ok(rota_stream_adopt(loop, dup(original), NULL, NULL, &first));
    adopt_writer(original);
    ck_ok(rota_stream_close(first));
    settle();
    write_in_every_way();
    close(far);
}
END_TEST

START_TEST(nor_does_anyone_else_who_clears_the_flag)
{
    int original = blocking_output(_i);
    set_nonblocking(original);
    adopt_writer(dup(original));
    settle();
    set_blocking(original);
    write_in_every_way();
    close(original);
    close(far);
}
END_TEST

START_TEST(a_read_does_not_block_when_another_reader_gets_there_first)
{
    static struct record rival;
    int fd = _i == A_PIPE ? pipe_end(0) : blocking_output(_i);
    rota_stream_options options = recording();
    ck_ok(rota_stream_adopt(loop, dup(fd), &options, &rival, &rival.stream));
    adopt_reader(fd);
    settle();
    for (size_t sent = 2; sent <= 20; sent += 2) {
        peer_send_text(far, "x\n");
        RUN_UNTIL(near.consumed + rival.consumed == sent);
        settle();
    }
    close(far);
}
END_TEST

START_TEST(others_see_no_change_while_a_stream_has_a_copy)
{
#ifdef __APPLE__
    if (_i >= A_UNIX_SOCKET)
        skip_test("macOS has no way to send without waiting, other than the shared flag");
#endif
    int original = blocking_output(_i);
    adopt_writer(dup(original));
    ck_ok(write_pattern(&near, 100));
    peer_expect_pattern(far, 0, 100);
    ck_assert(is_blocking(original));

    pid_t child = fork();
    if (child == 0) {
        static char bytes[256 * KIB];
        fill_pattern(bytes, 0, sizeof bytes);
        _exit(write(original, bytes, sizeof bytes) != sizeof bytes);
    }
    peer_expect_pattern(far, 0, 256 * KIB);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    close(original);
    close(far);
}
END_TEST

static int blocking_listener(rota_address_text *address)
{
    int fd = peer_listen(OVER_IPV4, address);
    set_blocking(fd);
    return fd;
}

static void count_and_close(rota_stream stream, void *count)
{
    ++*(int *)count;
    rota_stream_abort(stream);
}

START_TEST(a_listener_never_blocks_whatever_becomes_of_its_copies)
{
    rota_address_text address;
    int fd = blocking_listener(&address), accepted = 0;
    rota_listener_options options = {.stream.on_open = count_and_close};
    rota_listener first, second;
    ck_ok(rota_listener_adopt(loop, dup(fd), &options, &accepted, &first));
    ck_ok(rota_listener_adopt(loop, dup(fd), &options, &accepted, &second));
    for (int round = 1; round <= 6; round++) {
        if (round == 3)
            ck_ok(rota_listener_close(first));
        if (round == 5)
            set_blocking(fd);
        settle();
        int client = peer_connect(address.text);
        RUN_UNTIL(accepted == round);
        close(client);
    }
    ck_ok(rota_listener_close(second));
    settle();
    ck_assert(is_blocking(fd));
    close(fd);
}
END_TEST

enum { BY_CLOSING, BY_ABORTING, BY_FREEING, ENDINGS };

/* As when a supervisor gives a service a socket for its standard output. */
START_TEST(ending_a_stream_on_a_copy_of_a_socket_ends_only_the_copy)
{
    use_clock(ROTA_CLOCK_MANUAL);
    int original = blocking_output(A_UNIX_SOCKET + _i / ENDINGS);
    adopt_writer(dup(original));
    ck_ok(write_text(&near, "first "));
    peer_expect(far, "first ");
    RUN_UNTIL(undelivered_bytes(original) == 0); /* TCP's acknowledgement may be delayed */
    if (_i % ENDINGS == BY_CLOSING) {
        ck_ok(rota_stream_close(near.stream));
    } else if (_i % ENDINGS == BY_ABORTING) {
        ck_ok(rota_stream_abort(near.stream));
    } else {
        remake_loop((rota_loop_options){0});
    }
    RUN_UNTIL(near.count[ON_CLOSE]); /* with no time passing */
    ck_assert_int_eq(send(original, "second", 6, MSG_NOSIGNAL), 6);
    close(original);
    peer_expect(far, "second");
    peer_expect_end(far);
    close(far);
}
END_TEST

START_TEST(closing_a_copy_of_a_socket_leaves_its_input_for_the_others)
{
    int original = blocking_output(A_UNIX_SOCKET + _i);
    adopt_writer(dup(original));
    peer_send_text(far, "for the original");
    ck_ok(rota_stream_close(near.stream));
    EXPECT_CLOSE(near, 0);
    set_nonblocking(original);
    peer_expect(original, "for the original");
    close(original);
    close(far);
}
END_TEST

START_TEST(a_shutdown_does_end_a_shared_socket_since_it_can_mean_nothing_else)
{
    int original = blocking_output(A_UNIX_SOCKET + _i);
    adopt_writer(dup(original));
    ck_ok(rota_stream_shutdown(near.stream));
    peer_expect_end(far);
    close(original);
    close(far);
}
END_TEST

START_TEST(a_pipe_shuts_a_shared_socket_down_unless_it_is_a_standard_stream)
{
    int original = blocking_output(A_UNIX_SOCKET);
    if (_i)
        ck_assert_int_eq(dup2(original, STDIN_FILENO), STDIN_FILENO);
    adopt_writer(dup(original));
    rota_stream source;
    ck_ok(rota_stream_adopt(loop, pattern_file(10), NULL, NULL, &source));
    ck_ok(rota_stream_pipe(source, near.stream, NULL, NULL));
    peer_expect_pattern(far, 0, 10);
    settle();
    if (_i) {
        ck_assert(!peer_can_read(far));
        ck_ok(rota_stream_shutdown(near.stream));
    }
    peer_expect_end(far);
    close(original);
    close(far);
}
END_TEST

START_TEST(a_descriptor_that_a_stream_has_cannot_be_adopted_again)
{
    if (_i < KIND_COUNT)
        open_stream(_i, recording());
    else
        adopt_reader(pipe_end(0));
    int fd = rota_stream_fd(near.stream);
    rota_loop *other;
    ck_ok(rota_loop_new(NULL, &other));
    ck_assert_int_eq(rota_stream_adopt(loop, fd, NULL, NULL, NULL), -EEXIST);
    ck_assert_int_eq(rota_stream_adopt(other, fd, NULL, NULL, NULL), -EEXIST);
    rota_loop_free(other);
    peer_send_text(far, "still");
    RUN_UNTIL(near.consumed == 5);

    /* The number is free for another use once the stream has gone. */
    ck_ok(rota_stream_abort(near.stream));
    RUN_UNTIL(near.count[ON_CLOSE]);
    ck_assert_int_eq(dup2(far, fd), fd);
    ck_ok(rota_stream_adopt(loop, fd, NULL, NULL, NULL));
    close(far);
}
END_TEST

START_TEST(nor_can_a_listeners_or_a_udp_sockets)
{
    rota_listener listener;
    ck_ok(rota_listen(loop, listening_address(OVER_IPV4).text, NULL, NULL, &listener));
    ck_assert_int_eq(rota_listener_adopt(loop, rota_listener_fd(listener), NULL, NULL, NULL),
                     -EEXIST);
    rota_udp udp;
    ck_ok(rota_udp_bind(loop, "127.0.0.1:0", NULL, NULL, &udp));
    ck_assert_int_eq(rota_udp_adopt(loop, rota_udp_fd(udp), NULL, NULL, NULL), -EEXIST);
}
END_TEST

void add_tests(void)
{
    add_loop_test(closing_one_of_two_copies_does_not_make_the_other_block, SHARED_KINDS);
    add_loop_test(nor_does_anyone_else_who_clears_the_flag, SHARED_KINDS);
    add_loop_test(a_read_does_not_block_when_another_reader_gets_there_first, SHARED_KINDS);
    add_loop_test(others_see_no_change_while_a_stream_has_a_copy, SHARED_KINDS);
    add_test(a_listener_never_blocks_whatever_becomes_of_its_copies);
    add_loop_test(ending_a_stream_on_a_copy_of_a_socket_ends_only_the_copy, 2 * ENDINGS);
    add_loop_test(closing_a_copy_of_a_socket_leaves_its_input_for_the_others, 2);
    add_loop_test(a_shutdown_does_end_a_shared_socket_since_it_can_mean_nothing_else, 2);
    add_loop_test(a_pipe_shuts_a_shared_socket_down_unless_it_is_a_standard_stream, 2);
    add_loop_test(a_descriptor_that_a_stream_has_cannot_be_adopted_again, KIND_COUNT + 1);
    add_test(nor_can_a_listeners_or_a_udp_sockets);
}
