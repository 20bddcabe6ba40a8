/* Child processes. */
#include "tests/support/files.h"
#include "tests/support/kernel.h"
#include "tests/support/threads.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL(script) ((const char *[]){"sh", "-c", script, NULL})
#define SLEEPER ((const char *[]){"sleep", "20", NULL})

struct capture {
    size_t size;
    int closes;
    char text[PATTERN_SIZE + 1];
};

static struct outcome got;
static struct capture output, errors;

static size_t capture_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream;
    struct capture *capture = arg;
    ck_assert_uint_lt(capture->size + size, sizeof capture->text);
    memcpy(capture->text + capture->size, data, size);
    capture->size += size;
    return size;
}

static void capture_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent;
    ((struct capture *)arg)->closes++;
}

static const rota_stream_options capturing = {.on_data = capture_data, .on_close = capture_close};
#define CAPTURE(into) ((rota_stdio){ROTA_STDIO_PIPE, .options = &capturing, .arg = (into)})

static int spawn(const char *const *argv, rota_process_options options, rota_process *process)
{
    return rota_process_spawn(loop, argv, &options, record_status, &got, process);
}

/* Captures its output, and returns its status. */
static int run(const char *const *argv, rota_process_options options)
{
    options.output = CAPTURE(&output);
    return status_after(spawn(argv, options, NULL), &got);
}

static bool has_no_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD;
}

/* The size that was released: three streams, two pointers, a flag and eight words. */
struct released_options {
    rota_stdio streams[3];
    void *pointers[2];
    bool flag;
    uint64_t words[8];
};
_Static_assert(sizeof(rota_process_options) == sizeof(struct released_options),
               "new options come out of the reserved words");
_Static_assert(offsetof(rota_process_options, fds) == offsetof(struct released_options, words),
               "no new option lies in padding, which an older program need not have cleared");

START_TEST(the_exit_code_or_the_signal_is_reported)
{
    ck_ok(
        status_after(rota_process_spawn(loop, SHELL(":"), NULL, record_status, &got, NULL), &got));
    ck_assert_int_eq(run(SHELL("exit 255"), (rota_process_options){0}), 255);
    rota_process process;
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, &process));
    ck_assert_int_eq(status_after(rota_process_kill(process, SIGTERM), &got),
                     ROTA_SIGNALLED + SIGTERM);
    ck_assert_int_eq(rota_process_kill(process, SIGTERM), -ESTALE);
    ck_assert(has_no_children());
}

START_TEST(output_and_errors_are_apart_or_merged)
{
    rota_process_options options = {.errors = CAPTURE(&errors)};
    if (_i)
        options.errors = (rota_stdio){ROTA_STDIO_OUTPUT};
    ck_ok(run(SHELL("echo one; echo two >&2"), options));
    ck_assert_str_eq(output.text, _i ? "one\ntwo\n" : "one\n");
    ck_assert_str_eq(errors.text, _i ? "" : "two\n");
    ck_assert_int_eq(output.closes, 1);
}

START_TEST(megabytes_pass_through_a_child_unchanged)
{
    rota_stream input;
    rota_process_options options = {{ROTA_STDIO_PIPE, .stream = &input}, CAPTURE(&output)};
    ck_ok(spawn((const char *[]){"cat", NULL}, options, NULL));
    ck_assert_int_ge(rota_stream_write(input, pattern_bytes(), PATTERN_SIZE), 0);
    ck_ok(status_after(rota_stream_close(input), &got));
    ck_assert(output.size == PATTERN_SIZE && !memcmp(output.text, pattern_bytes(), PATTERN_SIZE));
}

START_TEST(writing_to_a_child_that_has_gone_raises_no_signal)
{
    rota_stream input;
    ck_ok(spawn(SHELL(":"), (rota_process_options){{ROTA_STDIO_PIPE, .stream = &input}}, NULL));
    ck_assert_int_ge(rota_stream_write(input, pattern_bytes(), PATTERN_SIZE), 0);
    ck_ok(status_after(0, &got));
}

START_TEST(streams_can_be_null_or_the_programs_descriptors)
{
    enter_scratch_directory();
    int fd = open_pattern("log", 0);
    rota_process_options options = {{ROTA_STDIO_NULL}, {ROTA_STDIO_FD, fd}, {ROTA_STDIO_NULL}};
    ck_ok(status_after(spawn(SHELL("cat && echo kept && echo lost >&2"), options, NULL), &got));
    ck_assert_str_eq(text_of("log"), "kept\n");
    ck_ok(close(fd));
}

static bool swaps_output_and_errors(void)
{
    rota_process_options options = {.output = {ROTA_STDIO_FD, 2}, .errors = {ROTA_STDIO_FD, 1}};
    return dup2(creat("1", 0600), 1) == 1 && dup2(creat("2", 0600), 2) == 2 &&
           !rota_loop_new(NULL, &loop) && !spawn(SHELL("echo out; echo err >&2"), options, NULL) &&
           !rota_loop_run(loop);
}

START_TEST(standard_streams_can_change_places)
{
    enter_scratch_directory();
    assert_in_child(swaps_output_and_errors);
    ck_assert_str_eq(text_of("1"), "err\n");
    ck_assert_str_eq(text_of("2"), "out\n");
}

START_TEST(pipes_work_when_the_program_has_closed_its_input)
{
    int saved = dup(STDIN_FILENO);
    close(STDIN_FILENO);
    ck_ok(run(SHELL("cat; echo done"), (rota_process_options){{ROTA_STDIO_NULL}}));
    ck_assert_str_eq(output.text, "done\n");
    dup2(saved, STDIN_FILENO);
    close(saved);
}

START_TEST(arguments_directory_and_environment_arrive_as_given)
{
    enter_scratch_directory();
    put_text("marker", "here\n");
    char directory[4096];
    ck_assert(getcwd(directory, sizeof directory) && chdir("/") == 0);
    setenv("PRIVATE", "leaked", 1);
    const char *argv[] = {"sh", "-c", "read w <marker; echo \"$w $A$PRIVATE $0\"", "$(x); *", NULL};
    const char *environment[] = {"A=b c", NULL};
    ck_ok(run(argv, (rota_process_options){.directory = directory, .environment = environment}));
    ck_assert_str_eq(output.text, "here b c $(x); *\n");
    ck_ok(run(SHELL("test \"$PRIVATE\" = leaked"), (rota_process_options){0}));
}

START_TEST(blocked_and_ignored_signals_do_not_reach_the_child)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    if (_i)
        pthread_sigmask(SIG_BLOCK, &signals, NULL);
    else
        signal(SIGTERM, SIG_IGN);
    rota_process process;
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, &process));
    ck_assert_int_eq(status_after(rota_process_kill(process, SIGTERM), &got),
                     ROTA_SIGNALLED + SIGTERM);
}

START_TEST(the_child_inherits_no_other_descriptor)
{
    int fds[2];
    ck_ok(pipe(fds));
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, NULL));
    close(fds[1]);
    struct pollfd end = {.fd = fds[0], .events = POLLIN};
    ck_assert_int_eq(poll(&end, 1, 10000), 1);
    close(fds[0]);
}

START_TEST(a_program_that_cannot_start_is_reported_at_once)
{
    enter_scratch_directory();
    put_text("plain", "");
    rota_process_options options = {.output = CAPTURE(&output)};
    ck_assert_int_eq(spawn((const char *[]){"./missing", NULL}, options, NULL), -ENOENT);
    ck_assert_int_eq(spawn((const char *[]){"./plain", NULL}, options, NULL), -EACCES);
    options.directory = "missing";
    ck_assert_int_eq(spawn(SHELL(":"), options, NULL), -ENOENT);
    ck_ok(rota_loop_run(loop));
    ck_assert(got.calls == 0 && output.closes == 0 && has_no_children());
}

START_TEST(the_search_passes_what_cannot_run_and_uses_no_shell)
{
    enter_scratch_directory();
    ck_assert(mkdir("denied", 0700) == 0 && mkdir("found", 0700) == 0);
    put_text("denied/tool", "#!/bin/sh\nexit 1\n");
    put_text("found/tool", "#!/bin/sh\nexit 2\n");
    put_text("tool", "#!/bin/sh\nexit 3\n");
    put_text("text", "exit 4\n");
    ck_assert(!chmod("found/tool", 0700) && !chmod("tool", 0700) && !chmod("text", 0700));
    const char *tool[] = {"tool", NULL}, *other_path[] = {"PATH=denied", NULL};
    rota_process_options options = {.environment = other_path};

    setenv("PATH", "missing:text:denied:found:", 1);
    ck_assert_int_eq(run(tool, options), 2);
    ck_assert_int_eq(spawn((const char *[]){"text", NULL}, options, NULL), -ENOEXEC);
    ck_assert_int_eq(spawn((const char *[]){"", NULL}, options, NULL), -ENOENT);
    static char long_first[8192];
    snprintf(long_first, sizeof long_first, "%0*d::found", 8000, 0);
    setenv("PATH", long_first, 1);
    ck_assert_int_eq(run(tool, options), 3);
    setenv("PATH", "denied:missing", 1);
    ck_assert_int_eq(spawn(tool, options, NULL), -EACCES);
    unsetenv("PATH");
    ck_assert_int_eq(spawn(tool, options, NULL), -ENOENT);
    ck_assert_int_eq(run(SHELL("exit 5"), options), 5);
}

START_TEST(bad_arguments_are_refused)
{
    ck_assert_int_eq(spawn(NULL, (rota_process_options){0}, NULL), -EINVAL);
    ck_assert_int_eq(spawn((const char *[]){NULL}, (rota_process_options){0}, NULL), -EINVAL);
    ck_assert_int_eq(spawn(SLEEPER, (rota_process_options){{ROTA_STDIO_OUTPUT}}, NULL), -EINVAL);
    ck_assert_int_eq(spawn(SLEEPER, (rota_process_options){{ROTA_STDIO_PIPE}}, NULL), -EINVAL);
    ck_assert_int_eq(spawn(SLEEPER, (rota_process_options){{ROTA_STDIO_FD, -1}}, NULL), -EBADF);
    ck_assert_int_eq(spawn(SLEEPER, (rota_process_options){.reserved = {1}}, NULL), -ENOTSUP);
    ck_assert(has_no_children());
}

START_TEST(cancelling_or_freeing_the_loop_kills_and_reaps)
{
    rota_process process;
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, &process));
    ck_ok(rota_process_unref(process));
    ck_ok(rota_loop_run(loop));
    int64_t start = monotonic_ns();
    if (_i) {
        ck_ok(rota_process_cancel(process));
        ck_ok(rota_loop_run(loop));
    } else {
        free_loop();
    }
    ck_assert(got.calls == 1 && got.status == -ECANCELED && has_no_children());
    ck_assert_int_lt(monotonic_ns() - start, rota_seconds(15).ns);
}

START_TEST(a_detached_child_runs_on_and_is_still_reaped)
{
    rota_process process;
    ck_ok(spawn(SLEEPER, (rota_process_options){.detached = true}, &process));
    pid_t child = rota_process_id(process);
    WAIT_UNTIL(getpgid(child) == child);
    if (_i)
        ck_assert_int_eq(status_after(rota_process_cancel(process), &got), -ECANCELED);
    free_loop();
    sleep_ms(10);
    ck_ok(kill(child, SIGKILL));
    WAIT_UNTIL(has_no_children());
}

START_TEST(only_a_detached_child_has_a_session_of_its_own)
{
    rota_process process;
    rota_process_options options = {.detached = _i, .output = CAPTURE(&output)};
    ck_ok(spawn(SHELL("echo started; exec sleep 20"), options, &process));
    RUN_UNTIL(output.size);
    pid_t child = rota_process_id(process);
    pid_t session = getsid(child), group = getpgid(child);
    ck_assert_int_eq(status_after(rota_process_kill(process, SIGKILL), &got),
                     ROTA_SIGNALLED + SIGKILL);
    ck_assert_int_eq(session, _i ? child : getsid(0));
    ck_assert_int_eq(group, _i ? child : getpgid(0));
}

static bool frees_the_loop(void)
{
    free_loop();
    return got.status == -ECANCELED;
}

START_TEST(a_fork_that_frees_the_loop_leaves_its_siblings_alone)
{
    rota_process process;
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, &process));
    run_for_ms(1);
    let_threads_rest();
    assert_in_child(frees_the_loop);
    ck_assert_int_eq(status_after(rota_process_kill(process, SIGTERM), &got),
                     ROTA_SIGNALLED + SIGTERM);
}

static volatile sig_atomic_t child_signals;

static void count_child_signal(int number)
{
    (void)number;
    child_signals++;
}

START_TEST(the_programs_sigchld_handler_is_left_intact)
{
    signal(SIGCHLD, count_child_signal);
    ck_assert_int_eq(run(SHELL("exit 3"), (rota_process_options){0}), 3);
    WAIT_UNTIL(child_signals > 0);
    ck_assert(signal(SIGCHLD, SIG_IGN) == count_child_signal);
    ck_assert_int_eq(run(SHELL("exit 3"), (rota_process_options){0}), -ECHILD);
}

enum { BROOD = 8 };

/* Counts, in *first, the children that exit with their own codes, which start from *first. */
static void *spawn_brood(void *first)
{
    struct outcome outcomes[BROOD] = {0};
    int code = *(int *)first, right = 0;
    rota_loop *own;
    if (rota_loop_new(NULL, &own) != 0)
        return NULL;
    for (int i = 0; i < BROOD; i++) {
        char script[32];
        snprintf(script, sizeof script, "exit %d", code + i);
        rota_process_spawn(own, SHELL(script), NULL, record_status, &outcomes[i], NULL);
    }
    rota_loop_run(own);
    rota_loop_free(own);
    for (int i = 0; i < BROOD; i++)
        right += outcomes[i].status == code + i;
    *(int *)first = right;
    return NULL;
}

START_TEST(threads_and_a_plain_fork_each_get_their_own_statuses)
{
    pid_t plain = fork();
    if (plain == 0)
        _exit(99);
    pthread_t threads[2];
    int broods[] = {10, 50}, status;
    for (int i = 0; i < 2; i++)
        ck_ok(pthread_create(&threads[i], NULL, spawn_brood, &broods[i]));
    for (int i = 0; i < 2; i++)
        ck_ok(pthread_join(threads[i], NULL));
    ck_assert(broods[0] == BROOD && broods[1] == BROOD);
    ck_assert(waitpid(plain, &status, 0) == plain && WEXITSTATUS(status) == 99);
}

START_TEST(exits_arrive_where_pidfds_are_denied)
{
    deny_system_call("pidfd_open", _i ? EPERM : ENOSYS);
    int brood = 10;
    spawn_brood(&brood);
    ck_assert_int_eq(brood, BROOD);
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, NULL));
    free_loop();
    ck_assert(has_no_children());
}

/* Returns whether it succeeded. */
static bool spawn_with_pipes_or_fail_cleanly(int expected)
{
    rota_process_options options = {.output = CAPTURE(&output), .errors = CAPTURE(&output)};
    got.calls = output.closes = 0;
    int error = spawn(SHELL(":"), options, NULL);
    fail_allocation(0);
    ck_ok(rota_loop_run(loop));
    ck_assert(error ? error == expected && !got.calls && !output.closes : got.calls == 1);
    ck_assert(has_no_children());
    return !error;
}

START_TEST(a_failed_allocation_leaves_no_child_and_no_callback)
{
    size_t n = 0;
    do {
        remake_loop((rota_loop_options){0});
        fail_allocation(++n);
    } while (!spawn_with_pipes_or_fail_cleanly(-ENOMEM));
    ck_assert_uint_gt(n, 3);
}

START_TEST(running_out_of_descriptors_leaves_no_child_and_no_callback)
{
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    rlim_t start = (rlim_t)dup(STDERR_FILENO);
    close((int)start);
    limit.rlim_cur = start;
    do {
        limit.rlim_cur++;
        ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    } while (!spawn_with_pipes_or_fail_cleanly(-EMFILE));
    ck_assert_uint_ge(limit.rlim_cur, start + 4);
}

static long page_faults(void)
{
    struct rusage usage;
    ck_ok(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_minflt;
}

static bool vfork_shares_memory(void)
{
#ifdef __APPLE__
    return false;
#else
    static volatile bool shared;
    /* NOLINTBEGIN(clang-analyzer-*fork) */
    pid_t child = vfork();
    if (child == 0) {
        shared = true;
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    return shared;
#endif
}

/* A fork, whose stall grows with memory, would make each page fault on its next write. */
START_TEST(spawning_copies_none_of_the_programs_memory)
{
    enum { PAGE = 4096, PAGES = 16384 };
    if (!vfork_shares_memory())
        skip_test("vfork copies memory here");
    if (_i && geteuid() != 0)
        skip_test("only root can give a child another identity");
    rota_process_options as_nobody = {.user = &(uid_t){65534}, .group = &(gid_t){65534}};
    volatile char *memory =
        mmap(NULL, (size_t)PAGE * PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    ck_assert(memory != MAP_FAILED);
#ifdef MADV_NOHUGEPAGE
    madvise((void *)memory, (size_t)PAGE * PAGES, MADV_NOHUGEPAGE);
#endif
    for (size_t i = 0; i < PAGES; i++)
        memory[i * PAGE] = 1;
    ck_ok(run(SHELL(":"), _i ? as_nobody : (rota_process_options){0}));
    long before = page_faults();
    for (size_t i = 0; i < PAGES; i++)
        memory[i * PAGE] = 2;
    ck_assert_int_lt(page_faults() - before, PAGES / 8);
}

static void close_descriptor(rota_watcher watcher, int events, void *fd)
{
    (void)events;
    ck_ok(rota_watcher_close(watcher));
    close(*(int *)fd);
}

/* kqueue names descriptors and processes by numbers of one type. */
START_TEST(closing_the_descriptor_with_a_childs_number_does_not_lose_its_exit)
{
    rota_process process;
    siginfo_t info;
    int fds[2];
    ck_ok(spawn(SLEEPER, (rota_process_options){0}, &process));
    int number = rota_process_id(process);
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    ck_ok(pipe(fds));
    if (fcntl(fds[0], F_DUPFD, number) != number) {
        free_loop();
        skip_test("no descriptor can have the child's number");
    }
    rota_watcher_options options = {.on_ready = close_descriptor};
    ck_ok(rota_watch(loop, number, ROTA_READABLE, &options, &number, NULL));
    run_for_ms(1);
    close(fds[0]);
    close(fds[1]);
    ck_ok(rota_process_kill(process, SIGTERM));
    ck_ok(waitid(P_PID, (id_t)number, &info, WEXITED | WNOWAIT));
    ck_ok(rota_loop_run(loop));
    ck_assert(got.calls == 1 && got.status == ROTA_SIGNALLED + SIGTERM);
    ck_assert_int_lt(fcntl(number, F_GETFD), 0);
}

void add_tests(void)
{
    add_test(the_exit_code_or_the_signal_is_reported);
    add_loop_test(output_and_errors_are_apart_or_merged, 2);
    add_test(megabytes_pass_through_a_child_unchanged);
    add_test(writing_to_a_child_that_has_gone_raises_no_signal);
    add_test(streams_can_be_null_or_the_programs_descriptors);
    add_test(standard_streams_can_change_places);
    add_test(pipes_work_when_the_program_has_closed_its_input);
    add_test(arguments_directory_and_environment_arrive_as_given);
    add_loop_test(blocked_and_ignored_signals_do_not_reach_the_child, 2);
    add_test(the_child_inherits_no_other_descriptor);
    add_test(a_program_that_cannot_start_is_reported_at_once);
    add_plain_test(the_search_passes_what_cannot_run_and_uses_no_shell);
    add_plain_test(bad_arguments_are_refused);
    add_loop_test(cancelling_or_freeing_the_loop_kills_and_reaps, 2);
    add_loop_test(only_a_detached_child_has_a_session_of_its_own, 2);
    add_loop_test(a_detached_child_runs_on_and_is_still_reaped, 2);
    add_test(a_fork_that_frees_the_loop_leaves_its_siblings_alone);
    add_test(the_programs_sigchld_handler_is_left_intact);
    add_test(threads_and_a_plain_fork_each_get_their_own_statuses);
    add_loop_test(exits_arrive_where_pidfds_are_denied, 2);
    add_test(a_failed_allocation_leaves_no_child_and_no_callback);
    add_test(running_out_of_descriptors_leaves_no_child_and_no_callback);
    add_loop_test(spawning_copies_none_of_the_programs_memory, 2);
    add_test(closing_the_descriptor_with_a_childs_number_does_not_lose_its_exit);
}
