/* Passing descriptors over Unix sockets. */
#include "tests/support/recorder.h"

#include <fcntl.h>

/* Each 'F' comes with a pipe, into which it writes its position. */
static size_t answer_through_fds(struct record *record, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] != 'F')
            continue;
        int fd = rota_stream_take_fd(record->stream);
        ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
        char position = (char)('0' + record->consumed + i);
        ck_assert_int_eq(write(fd, &position, 1), 1);
        close(fd);
    }
    return size;
}

/* Returns the stream that writes to `near`. */
static rota_stream open_fd_channel(void)
{
    rota_stream sender;
    rota_stream_options options = recording();
    options.receive_fds = true;
    near.consume = answer_through_fds;
    adopt_stream(OVER_UNIX, options);
    ck_ok(rota_stream_adopt(loop, far, NULL, NULL, &sender));
    return sender;
}

START_TEST(descriptors_arrive_in_order_with_their_bytes)
{
    rota_stream sender = open_fd_channel();
    int pipes[3][2];
    for (int i = 0; i < 3; i++) {
        ck_ok(pipe(pipes[i]));
        set_nonblocking(pipes[i][0]);
        ck_ok(rota_stream_write(sender, "-", 1));
        ck_ok(rota_stream_write_fd(sender, "F-", 2, pipes[i][1]));
        close(pipes[i][1]);
    }
    static const char *const positions[] = {"1", "4", "7"};
    for (int i = 0; i < 3; i++) {
        peer_expect(pipes[i][0], positions[i]);
        peer_expect_end(pipes[i][0]);
        close(pipes[i][0]);
    }
    ck_assert_int_eq(rota_stream_take_fd(near.stream), -ENOENT);
}

START_TEST(descriptors_that_nobody_takes_are_bounded_and_closed)
{
    rota_stream sender = open_fd_channel();
    for (int i = 0; i < 300; i++)
        ck_assert_int_ge(rota_stream_write_fd(sender, "x", 1, STDERR_FILENO), 0);
    EXPECT_CLOSE(near, -ETOOMANYREFS);
    ck_assert_uint_eq(near.consumed, 256);
}

START_TEST(a_descriptor_needs_a_byte_and_a_unix_socket)
{
    rota_stream sender = open_fd_channel();
    rota_stream tcp;
    int fds[2];
    connected_pair(OVER_IPV4, fds);
    ck_ok(rota_stream_adopt(loop, fds[0], NULL, NULL, &tcp));
    ck_assert_int_eq(rota_stream_write_fd(sender, "", 0, STDERR_FILENO), -EINVAL);
    ck_assert_int_eq(rota_stream_write_fd(sender, "x", 1, -1), -EBADF);
    ck_assert_int_eq(rota_stream_write_fd(tcp, "x", 1, STDERR_FILENO), -ENOTSUP);
    ck_ok(rota_stream_write_fd(sender, "x", 1, STDERR_FILENO)); /* never sent, and not leaked */
    close(fds[1]);
}

void add_tests(void)
{
    add_test(descriptors_arrive_in_order_with_their_bytes);
    add_test(descriptors_that_nobody_takes_are_bounded_and_closed);
    add_test(a_descriptor_needs_a_byte_and_a_unix_socket);
}
