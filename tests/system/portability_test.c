/* Cases that some kernel or C library treats in a way of its own. */
#include "tests/support/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PENDING = 1, TOO_MANY_FDS = 40 };

static void send_copies(int socket, int fd)
{
    int fds[TOO_MANY_FDS];
    for (int i = 0; i < TOO_MANY_FDS; i++)
        fds[i] = fd;
    _Alignas(struct cmsghdr) char control[sizeof fds + 64] = {0};
    struct iovec vector = {&(char){'x'}, 1};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(sizeof fds)};
    struct cmsghdr *part = CMSG_FIRSTHDR(&message);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(sizeof fds);
    memcpy(CMSG_DATA(part), fds, sizeof fds);
    ck_assert_int_eq(sendmsg(socket, &message, 0), 1);
}

static size_t consume(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    return size;
}

static void keep_status(rota_stream stream, int status, size_t unsent, void *kept)
{
    (void)stream, (void)unsent;
    *(int *)kept = status;
}

START_TEST(too_many_descriptors_in_a_message_are_all_closed)
{
    int pair[2], pipe_ends[2], status = PENDING;
    connected_pair(OVER_UNIX, pair);
    ck_ok(pipe(pipe_ends));
    set_nonblocking(pipe_ends[0]);
    rota_stream_options options = {
        .on_data = consume, .on_close = keep_status, .receive_fds = true};
    ck_ok(rota_stream_adopt(loop, pair[0], &options, &status, NULL));
    send_copies(pair[1], pipe_ends[1]);
    close(pipe_ends[1]);
    RUN_UNTIL(status != PENDING);
    ck_assert_int_eq(status, -EMFILE);
    peer_expect_end(pipe_ends[0]);
    close(pipe_ends[0]);
    close(pair[1]);
}

static void keep_events(rota_watcher watcher, int events, void *kept)
{
    *(int *)kept = events;
    ck_ok(rota_watcher_close(watcher));
}

START_TEST(a_pipe_with_no_reader_is_writable)
{
    int ends[2], events = 0;
    ck_ok(pipe(ends));
    close(ends[0]);
    rota_watcher_options options = {.on_ready = keep_events};
    ck_ok(rota_watch(loop, ends[1], ROTA_WRITABLE, &options, &events, NULL));
    RUN_UNTIL(events);
    ck_assert(events & ROTA_WRITABLE);
    close(ends[1]);
}

static void keep_result(rota_loop *unused, int status, void *kept)
{
    (void)unused;
    *(int *)kept = status;
}

START_TEST(a_relative_program_is_found_from_the_childs_directory)
{
    int status = PENDING;
    const char *const argv[] = {"./sh", "-c", "exit 7", NULL};
    rota_process_options options = {.directory = "/bin"};
    ck_ok(rota_process_spawn(loop, argv, &options, keep_result, &status, NULL));
    RUN_UNTIL(status != PENDING);
    ck_assert_int_eq(status, 7);
}

#ifdef F_SETLEASE

START_TEST(opening_a_leased_file_waits_for_the_lease)
{
    char path[] = "/tmp/rota-lease-XXXXXX";
    close(mkstemp(path));
    int holder = open(path, O_RDONLY);
    signal(SIGIO, SIG_IGN);
    if (fcntl(holder, F_SETLEASE, F_RDLCK) < 0) {
        unlink(path);
        skip_test("the file system gives no leases");
    }
    int fd = INT_MIN;
    ck_ok(rota_file_open(loop, path, O_WRONLY, 0, keep_result, &fd, NULL));
    run_for_ms(50);
    close(holder);
    RUN_UNTIL(fd != INT_MIN);
    unlink(path);
    ck_assert_int_ge(fd, 0);
    close(fd);
}

#endif

void add_tests(void)
{
#ifdef F_SETLEASE
    add_test(opening_a_leased_file_waits_for_the_lease);
#endif
    add_test(too_many_descriptors_in_a_message_are_all_closed);
    add_test(a_pipe_with_no_reader_is_writable);
    add_test(a_relative_program_is_found_from_the_childs_directory);
}
