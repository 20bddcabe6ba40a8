/* The descriptors that a child is given besides its standard streams. */
#include "tests/support/files.h"
#include "tests/support/kernel.h"
#include "tests/support/threads.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The numbers that every shell can name. */
enum { FIRST = 3, END = 10 };
static const char *const write_to_each[] = {
    "sh", "-c", "for n in 3 4 5 6 7 8 9; do (echo $n >&$n) 2>/dev/null; done; :", NULL};
static const char *const sleeper[] = {"sleep", "20", NULL};

static struct outcome got;

static int spawn(const char *const *argv, const rota_child_fd *fds, size_t count)
{
    rota_process_options options = {.fds = fds, .fd_count = count};
    return rota_process_spawn(loop, argv, &options, record_status, &got, NULL);
}

/* Each of this process's numbers that is to be open has a file of that name. */
static struct {
    bool is_open[END];
    rota_child_fd fds[END];
    size_t count;
} layout;

static const char *name_of(int number)
{
    static char name[2];
    name[0] = (char)('0' + number);
    return name;
}

static bool spawns_with_the_layout(void)
{
    for (int fd = FIRST; fd < END; fd++) {
        close(fd);
        /* The lowest free number is `fd`. The odd ones are close-on-exec. */
        if (open(name_of(fd), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | (fd % 2 ? O_CLOEXEC : 0),
                 0600) != fd)
            return false;
    }
    /* What rota opens for the spawn falls into the gaps, and so among the targets. */
    if (rota_loop_new(NULL, &loop) != 0)
        return false;
    for (int fd = FIRST; fd < END; fd++) {
        if (!layout.is_open[fd])
            close(fd);
    }
    const char *missing[] = {"./missing", NULL};
    return spawn(missing, layout.fds, layout.count) == -ENOENT &&
           spawn(write_to_each, layout.fds, layout.count) == 0 && rota_loop_run(loop) == 0 &&
           got.calls == 1 && got.status == 0;
}

static void check_layout(void)
{
    assert_in_child(spawns_with_the_layout);
    for (int fd = FIRST; fd < END; fd++) {
        char expected[2 * END + 1] = "", *end = expected;
        for (int target = FIRST; target < END; target++) {
            for (size_t i = 0; i < layout.count; i++) {
                if (layout.fds[i].fd == fd && layout.fds[i].child_fd == target)
                    end += snprintf(end, 3, "%d\n", target);
            }
        }
        ck_assert_str_eq(text_of(name_of(fd)), expected);
    }
}

START_TEST(descriptors_stay_swap_rotate_shift_and_double)
{
    static const rota_child_fd cases[][END] = {
        {{3, 3}, {4, 4}},
        {{3, 4}, {4, 3}},
        {{3, 4}, {4, 5}, {5, 6}, {6, 7}, {7, 8}, {8, 9}, {9, 3}},
        {{9, 8}, {8, 7}, {7, 6}},
        {{5, 9}, {5, 5}, {5, 3}},
        {{9, 3}, {9, 4}, {9, 5}, {9, 6}, {9, 7}, {9, 8}},
    };
    enter_scratch_directory();
    memcpy(layout.fds, cases[_i], sizeof layout.fds);
    for (; layout.fds[layout.count].fd; layout.count++)
        layout.is_open[layout.fds[layout.count].fd] = true;
    check_layout();
}

static int random_below(int limit)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (int)(state >> 16) % limit;
}

START_TEST(any_layout_arrives_and_nothing_else_does)
{
    enter_scratch_directory();
    for (int round = 0; round < 20; round++) {
        layout.count = 0;
        for (int fd = FIRST; fd < END; fd++)
            layout.is_open[fd] = random_below(3) != 0;
        for (int target = END - 1; target >= FIRST; target--) {
            int source = FIRST + random_below(END - FIRST);
            if (layout.is_open[source])
                layout.fds[layout.count++] = (rota_child_fd){source, target};
        }
        check_layout();
    }
}

START_TEST(a_standard_stream_can_be_passed_while_it_is_replaced)
{
    enter_scratch_directory();
    int saved = dup(STDOUT_FILENO), old = open_pattern("old", 0), new = open_pattern("new", 0);
    ck_assert_int_eq(dup2(old, STDOUT_FILENO), STDOUT_FILENO);
    rota_process_options options = {
        .output = {ROTA_STDIO_FD, new}, .fds = &(rota_child_fd){STDOUT_FILENO, 3}, .fd_count = 1};
    const char *argv[] = {"sh", "-c", "echo one; echo three >&3", NULL};
    int status =
        status_after(rota_process_spawn(loop, argv, &options, record_status, &got, NULL), &got);
    dup2(saved, STDOUT_FILENO);
    ck_ok(status);
    ck_assert_str_eq(text_of("new"), "one\n");
    ck_assert_str_eq(text_of("old"), "three\n");
    ck_assert(close(saved) == 0 && close(old) == 0 && close(new) == 0);
}

static bool has_no_writer(int fd, int wait_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, wait_ms) == 1;
}

START_TEST(the_highest_number_can_be_had_and_those_around_it_are_closed)
{
    enum { LIMIT = 200 };
    if (_i)
        deny_system_call("close_range", EPERM);
    int passed[2], other[2];
    need_descriptors(2 * LIMIT);
    ck_assert(pipe(passed) == 0 && pipe(other) == 0);
    int below = dup2(other[1], LIMIT - 2), above = dup2(other[1], LIMIT + 50);
    ck_assert(below >= 0 && above >= 0);
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    ck_assert_int_eq(spawn(sleeper, &(rota_child_fd){passed[1], LIMIT}, 1), -EBADF);
    ck_ok(spawn(sleeper, &(rota_child_fd){passed[1], LIMIT - 1}, 1));
    ck_assert(!close(passed[1]) && !close(other[1]) && !close(below) && !close(above));
    ck_assert(has_no_writer(other[0], 10000) && !has_no_writer(passed[0], 0));
    free_loop();
    ck_assert(has_no_writer(passed[0], 10000));
    ck_assert(close(passed[0]) == 0 && close(other[0]) == 0);
}

START_TEST(the_programs_own_descriptor_is_left_as_it_was)
{
    enter_scratch_directory();
    int fd = open("file", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const rota_child_fd fds[] = {{fd, fd}};
    ck_ok(status_after(spawn((const char *[]){"sh", "-c", ":", NULL}, fds, 1), &got));
    ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    ck_ok(close(fd));
}

START_TEST(bad_lists_are_refused)
{
    ck_assert_int_eq(spawn(sleeper, NULL, 1), -EINVAL);
    ck_assert_int_eq(spawn(sleeper, &(rota_child_fd){2, 2}, 1), -EINVAL);
    ck_assert_int_eq(spawn(sleeper, &(rota_child_fd){2, -1}, 1), -EINVAL);
    ck_assert_int_eq(spawn(sleeper, &(rota_child_fd){2, 3}, SIZE_MAX), -EINVAL);
    ck_assert_int_eq(spawn(sleeper, (rota_child_fd[]){{2, 3}, {2, 4}, {1, 3}}, 3), -EINVAL);
    ck_assert_int_eq(spawn(sleeper, &(rota_child_fd){-1, 3}, 1), -EBADF);
    ck_assert_int_eq(spawn(sleeper, &(rota_child_fd){2, INT32_MAX}, 1), -EBADF);
}

START_TEST(a_closed_number_is_not_taken_for_a_pipe_of_the_same_spawn)
{
    int closed = dup(STDERR_FILENO);
    ck_ok(close(closed));
    rota_stream input;
    rota_process_options options = {.input = {ROTA_STDIO_PIPE, .stream = &input},
                                    .fds = &(rota_child_fd){closed, 3},
                                    .fd_count = _i};
    if (!_i)
        options.output = (rota_stdio){ROTA_STDIO_FD, closed};
    ck_assert_int_eq(rota_process_spawn(loop, sleeper, &options, NULL, NULL, NULL), -EBADF);
}

void add_tests(void)
{
    add_loop_test(descriptors_stay_swap_rotate_shift_and_double, 6);
    add_plain_test(any_layout_arrives_and_nothing_else_does);
    add_plain_test(a_standard_stream_can_be_passed_while_it_is_replaced);
    add_loop_test(the_highest_number_can_be_had_and_those_around_it_are_closed, 2);
    add_plain_test(the_programs_own_descriptor_is_left_as_it_was);
    add_plain_test(bad_lists_are_refused);
    add_loop_test(a_closed_number_is_not_taken_for_a_pipe_of_the_same_spawn, 2);
}
