/* Pipes as FreeBSD has them: both ends are open both ways, and a reader's going is reported once.
 * Linux is made to do the same. */
#include "faulty_poller.h"
#include "tests/support/recorder.h"

#include <fcntl.h>

const struct backend_row rota__backends[] = {
    {"faulty", &rota__readiness, &faulty_poller},
    {NULL, NULL, NULL},
};

#ifdef __linux__

#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifndef SYS_fcntl64
#define SYS_fcntl64 SYS_fcntl
#endif

/* This takes the place of the C library's. */
int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    int result = (int)syscall(SYS_fcntl64, fd, command, va_arg(arguments, long));
    va_end(arguments);
    struct stat status;
    bool is_pipe = command == F_GETFL && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
    return is_pipe ? (result & ~O_ACCMODE) | O_RDWR : result;
}

#endif

static void note_exit(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    ck_ok(status);
    note("exit");
}

START_TEST(a_childs_pipes_each_go_one_way)
{
    struct record input = {0}, output = {0};
    rota_stream_options callbacks = recording();
    rota_process_options options = {
        .input = {ROTA_STDIO_PIPE, .options = &callbacks, .arg = &input, .stream = &input.stream},
        .output = {ROTA_STDIO_PIPE, .options = &callbacks, .arg = &output,
                   .stream = &output.stream}};
    const char *const argv[] = {"cat", NULL};
    ck_ok(rota_process_spawn(loop, argv, &options, note_exit, NULL, NULL));
    ck_assert_int_eq(write_text(&output, "backwards"), -EPIPE);
    ck_ok(write_text(&input, "forwards"));
    ck_ok(rota_stream_shutdown(input.stream));
    EXPECT_CLOSE(input, 0);
    EXPECT_CLOSE(output, 0);
    ck_assert_uint_eq(output.consumed, strlen("forwards"));
    RUN_UNTIL(notes()[0]);
}

static void keep_events(rota_watcher watcher, int events, void *kept)
{
    (void)watcher;
    *(int *)kept = events;
}

enum { BEFORE_THE_WATCH, BEFORE_A_CHANGE, DURING_THE_WATCH, MOMENT_COUNT };

START_TEST(a_reader_that_has_left_is_reported_at_every_turn)
{
    int ends[2], events;
    ck_ok(pipe(ends));
    if (_i == BEFORE_THE_WATCH)
        close(ends[0]);
    rota_watcher watcher;
    rota_watcher_options options = {.on_ready = keep_events};
    int first = _i == BEFORE_A_CHANGE ? ROTA_READABLE : ROTA_WRITABLE;
    ck_ok(rota_watch(loop, ends[1], first, &options, &events, &watcher));
    if (_i != BEFORE_THE_WATCH)
        close(ends[0]);
    ck_ok(rota_watcher_set_events(watcher, ROTA_WRITABLE));
    for (int turn = 0; turn < 3; turn++) {
        events = 0;
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(1000)), 1);
        ck_assert_int_eq(events, ROTA_WRITABLE | ROTA_HANGUP);
    }
    ck_ok(rota_watcher_set_events(watcher, 0));
    expect_idle();
    ck_ok(rota_watcher_close(watcher));
    close(ends[1]);
}

void add_tests(void)
{
    add_test(a_childs_pipes_each_go_one_way);
    add_loop_test(a_reader_that_has_left_is_reported_at_every_turn, MOMENT_COUNT);
}
