/* File requests that are cancelled, starved of memory, or outlive their loop. */
#include "tests/support/files.h"
#include "tests/support/sockets.h"
#include "tests/support/threads.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KINDS = 10, CLOSE_KIND = KINDS - 1 };

static struct outcome got;
static int fd;

static void record_and_close(rota_loop *unused, int status, void *arg)
{
    record_status(unused, status, arg);
    if (status >= 0)
        close(status);
}

static void make_files(void)
{
    enter_scratch_directory();
    fd = open_pattern("file", 1 << 20);
    evict(fd);
}

/* Every kind can be repeated. */
static int start_kind(int kind, struct outcome *outcome, rota_file_request *request)
{
    switch (kind) {
    case 0:
        return rota_file_open(loop, "file", O_RDONLY, 0, record_and_close, outcome, request);
    case 1:
        return rota_file_open(loop, "new", O_RDWR | O_CREAT, 0600, record_and_close, outcome,
                              request);
    case 2:
        return rota_file_read(loop, fd, 1 << 20, 0, record_data, outcome, request);
    case 3:
        return rota_file_read_all(loop, "file", SIZE_MAX, record_data, outcome, request);
    case 4:
        return rota_file_stat(loop, "/dev/null", record_info, outcome, request);
    case 5:
        return rota_file_list(loop, ".", record_list, outcome, request);
    case 6:
        return rota_file_write(loop, fd, pattern_bytes(), 4096, 0, record_status, outcome, request);
    case 7:
        return rota_file_sync(loop, fd, record_status, outcome, request);
    case 8:
        return rota_file_rename(loop, "file", "file", record_status, outcome, request);
    default: {
        int copy = dup(fd);
        int error = rota_file_close(loop, copy, record_status, outcome, request);
        if (error)
            close(copy);
        return error;
    }
    }
}

static void take_steps(int count)
{
    for (int i = 0; i < count; i++)
        rota_loop_step(loop, rota_ms(0));
}

START_TEST(a_request_cancelled_at_any_moment_ends_once)
{
    make_files();
    for (int round = 0; round < 40; round++) {
        rota_file_request request;
        got = (struct outcome){0};
        ck_ok(start_kind(_i, &got, &request));
        take_steps(round % 4);
        if (round % 8 >= 4)
            usleep(100);
        bool over = got.calls;
        ck_assert_int_eq(rota_file_cancel(request), over ? -ESTALE : 0);
        ck_assert_int_eq(got.calls, over);
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(got.calls, 1);
        if (_i == CLOSE_KIND)
            ck_ok(got.status);
        else if (round % 4 == 0 || (!over && _i < 6))
            ck_assert_int_eq(got.status, -ECANCELED);
        else
            ck_assert(got.status >= 0 || got.status == -ECANCELED);
    }
    close(fd);
}

START_TEST(a_cancelled_change_says_truly_whether_it_happened)
{
    enter_scratch_directory();
    for (int round = 0; round < 100; round++) {
        rota_file_request request;
        ck_ok(rota_file_mkdir(loop, "folder", 0700, record_status, &got, &request));
        take_steps(round % 3);
        rota_file_cancel(request);
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(got.status, rmdir("folder") == 0 ? 0 : -ECANCELED);
    }
}

/* The read is short, so it takes a second call to find the end of the file. */
START_TEST(a_cancelled_read_delivers_what_it_took_from_the_position)
{
    enter_scratch_directory();
    fd = open_pattern("file", 100);
    for (int round = 0; round < 60; round++) {
        rota_file_request request;
        ck_assert_int_eq(lseek(fd, 0, SEEK_SET), 0);
        ck_ok(rota_file_read(loop, fd, 200, ROTA_FILE_POSITION, record_data, &got, &request));
        take_steps(round % 3);
        if (round % 2)
            usleep(500);
        rota_file_cancel(request);
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(lseek(fd, 0, SEEK_CUR), got.status ? 0 : got.size);
    }
    close(fd);
}

START_TEST(cancelling_a_waiting_request_lets_the_rest_go_on)
{
    enter_scratch_directory();
    fd = open_pattern("file", 0);
    rota_file_request requests[5];
    for (int i = 0; i < 5; i++)
        ck_ok(rota_file_write(loop, fd, &"abcde"[i], 1, ROTA_FILE_POSITION, record_status, &got,
                              &requests[i]));
    for (int i = 4; i >= 0; i -= 2)
        ck_ok(rota_file_cancel(requests[i]));
    ck_ok(rota_file_close(loop, fd, NULL, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(got.calls, 5);
    ck_assert_str_eq(text_of("file"), "bd");
}

static void *free_the_loop(void *unused)
{
    free_loop();
    return unused;
}

static void free_on_another_thread(void)
{
    pthread_t thread;
    ck_ok(pthread_create(&thread, NULL, free_the_loop, NULL));
    ck_ok(pthread_join(thread, NULL));
}

START_TEST(freeing_the_loop_ends_every_request_once)
{
    make_files();
    for (int steps = 0; steps < 4; steps++) {
        struct outcome outcomes[KINDS] = {0};
        bool over[KINDS];
        remake_loop((rota_loop_options){0});
        for (int kind = 0; kind < KINDS; kind++)
            ck_ok(start_kind(kind, &outcomes[kind], NULL));
        take_steps(steps);
        for (int kind = 0; kind < KINDS; kind++)
            over[kind] = outcomes[kind].calls;
        (_i ? free_on_another_thread : free_loop)();
        for (int kind = 0; kind < KINDS; kind++) {
            ck_assert_int_eq(outcomes[kind].calls, 1);
            ck_assert(over[kind] || outcomes[kind].status == -ECANCELED);
        }
    }
    close(fd);
}

enum { BORROWED_SIZE = 32 << 20 };
static char borrowed[BORROWED_SIZE];

/* From the end, which a write that was still going on would reach last. */
static void spoil_borrowed(rota_loop *unused, int status, void *arg)
{
    record_status(unused, status, arg);
    for (size_t end = BORROWED_SIZE; end > 0; end -= 4096)
        borrowed[end - 1] = 'x';
}

START_TEST(the_kernel_has_let_go_of_borrowed_bytes_when_a_freed_loop_calls_back)
{
    enter_scratch_directory();
    fd = open_pattern("file", 0);
    ck_ok(rota_file_write_ref(loop, fd, borrowed, BORROWED_SIZE, 0, spoil_borrowed, &got, NULL));
    take_steps(1);
    WAIT_UNTIL(lseek(fd, 0, SEEK_END) > 0);
    (_i ? free_on_another_thread : free_loop)();
    ck_assert_int_eq(got.calls, 1);
    sleep_ms(50);
    ssize_t size = pread(fd, borrowed, BORROWED_SIZE, 0);
    ck_assert(size > 0 && !memchr(borrowed, 'x', (size_t)size));
    close(fd);
}

static struct outcome across_fork[KINDS];

static bool frees_and_hears_of_each(void)
{
    bool refused = rota_file_sync(loop, fd, NULL, NULL, NULL) == -ECHILD;
    free_loop();
    for (int kind = 0; kind < KINDS; kind++)
        refused &= across_fork[kind].calls == 1;
    return refused;
}

START_TEST(a_forked_child_frees_the_loop_without_disturbing_its_requests)
{
    make_files();
    for (int kind = 0; kind < KINDS; kind++)
        ck_ok(start_kind(kind, &across_fork[kind], NULL));
    take_steps(1);
    let_threads_rest();
    assert_in_child(frees_and_hears_of_each);
    ck_ok(rota_loop_run(loop));
    for (int kind = 0; kind < KINDS; kind++)
        ck_assert(across_fork[kind].calls == 1 && across_fork[kind].status >= 0);
    close(fd);
}

START_TEST(a_failed_allocation_is_reported_once)
{
    make_files();
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        got = (struct outcome){0};
        fail_allocation(n);
        int error = start_kind(_i, &got, NULL);
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(got.calls, !error);
        int status = error ? error : got.status;
        ck_assert(status >= 0 || (status == -ENOMEM && allocation_failed()));
        if (!allocation_failed())
            break;
    }
    close(fd);
}

static bool is_refused_after_dropping_privileges(void)
{
    rota_loop *own;
    struct outcome warm = {0}, removed = {0};
    /* Any thread that file work needs now exists, and began as root. */
    if (rota_loop_new(NULL, &own) || rota_file_sync(own, fd, NULL, NULL, NULL) ||
        rota_file_open(own, "file", O_RDWR | O_CREAT, 0, record_and_close, &warm, NULL) ||
        rota_loop_run(own) || warm.status < 0 || setgid(65534) || setuid(65534))
        return false;
    rota_file_open(own, "file", O_RDONLY, 0, record_and_close, &got, NULL);
    rota_file_unlink(own, "file", record_status, &removed, NULL);
    rota_loop_run(own);
    rota_loop_free(own);
    return got.status == -EACCES && removed.status == -EACCES;
}

START_TEST(dropped_privileges_stay_dropped)
{
    if (geteuid() != 0)
        skip_test("needs root");
    make_files();
    ck_ok(chmod(".", 0755));
    let_threads_rest();
    assert_in_child(is_refused_after_dropping_privileges);
    close(fd);
}

START_TEST(a_virtual_clock_waits_for_file_work)
{
    make_files();
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL});
    ck_ok(rota_timer_start(loop, rota_ms(1), note_arg, (void *)"timer", NULL));
    ck_ok(start_kind(_i, &got, NULL));
    while (!got.calls) {
        ck_assert_int_eq(rota_now(loop).ns, 0);
        rota_loop_step(loop, rota_forever());
    }
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "timer");
    close(fd);
}

static atomic_bool may_finish;

static int wait_for_leave(void *arg)
{
    (void)arg;
    WAIT_UNTIL(may_finish);
    return 0;
}

START_TEST(jobs_that_block_do_not_hold_up_file_work)
{
    make_files();
    for (int i = 0; i < 100; i++)
        ck_ok(rota_job_start(loop, wait_for_leave, NULL, NULL, NULL));
    for (int kind = 0; kind < KINDS; kind++)
        ck_ok(start_kind(kind, &got, NULL));
    RUN_UNTIL(got.calls == KINDS);
    may_finish = true;
    close(fd);
}

/* Closing a socket that lingers over unsent data blocks until its peer goes. */
START_TEST(file_work_that_blocks_does_not_hold_up_jobs)
{
    int fds[2];
    connected_pair(OVER_IPV4, fds);
    shrink_buffers(fds[0]);
    while (peer_send_some(fds[0], pattern_bytes(), PATTERN_SIZE) > 0)
        continue;
    ck_ok(
        setsockopt(fds[0], SOL_SOCKET, SO_LINGER, &(struct linger){1, 25}, sizeof(struct linger)));
    ck_ok(rota_pool_configure(loop, &(rota_pool_options){.file_threads = 1}));
    ck_ok(rota_file_close(loop, fds[0], record_status, &got, NULL));
    run_for_ms(20);
    if (got.calls)
        skip_test("closing does not linger here");

    struct outcome job = {0};
    may_finish = true;
    ck_ok(rota_job_start(loop, wait_for_leave, record_status, &job, NULL));
    RUN_UNTIL(job.calls);
    ck_assert_int_eq(got.calls, 0);
    peer_reset(fds[1]);
    ck_ok(status_after(0, &got));
}

static void note_read(rota_loop *unused, int status, const char *data, size_t size, void *word)
{
    (void)status, (void)data, (void)size;
    note_arg(unused, word);
}

START_TEST(a_large_cached_read_leaves_turns_for_other_work)
{
    enter_scratch_directory();
    fd = open_pattern("file", PATTERN_SIZE);
    ck_ok(rota_file_read(loop, fd, PATTERN_SIZE, 0, note_read, (void *)"read", NULL));
    ck_ok(rota_prepare_start(loop, note_arg, (void *)"turn", NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(strncmp(notes(), "turn", 4), 0);
    close(fd);
}

void add_tests(void)
{
    add_loop_test(a_request_cancelled_at_any_moment_ends_once, KINDS);
    add_test(a_cancelled_change_says_truly_whether_it_happened);
    add_test(a_cancelled_read_delivers_what_it_took_from_the_position);
    add_test(cancelling_a_waiting_request_lets_the_rest_go_on);
    add_loop_test(freeing_the_loop_ends_every_request_once, 2);
    add_loop_test(the_kernel_has_let_go_of_borrowed_bytes_when_a_freed_loop_calls_back, 2);
    add_test(a_forked_child_frees_the_loop_without_disturbing_its_requests);
    add_loop_test(a_failed_allocation_is_reported_once, KINDS);
    add_test(dropped_privileges_stay_dropped);
    add_loop_test(a_virtual_clock_waits_for_file_work, KINDS);
    add_test(jobs_that_block_do_not_hold_up_file_work);
    add_test(file_work_that_blocks_does_not_hold_up_jobs);
    add_test(a_large_cached_read_leaves_turns_for_other_work);
}
