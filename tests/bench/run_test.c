/* rota-bench itself, in runs too short to mean anything. */
#include "bench/common/clock.h"
#include "bench/session.h"
#include "tests/support/harness.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOOL "exec bench/rota-bench --rounds 1 --duration 2ms "
#define MOCK \
    TOOL "echo --connections 1 --backend epoll --only servers --server tests/bench/mock_server "

static char output[65536];

static pid_t start(const char *command, int out)
{
    pid_t pid = fork();
    if (pid == 0) {
        dup2(out, STDOUT_FILENO);
        dup2(out, STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    return pid;
}

/* Returns the exit status, and fills `output`. */
static int run(const char *command)
{
    FILE *file = tmpfile();
    int status = 0;
    waitpid(start(command, fileno(file)), &status, 0);
    rewind(file);
    output[fread(output, 1, sizeof output - 1, file)] = '\0';
    fclose(file);
    ck_assert(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void expect(const char *command, int status, const char *text)
{
    ck_assert_msg(run(command) == status && strstr(output, text), "%s: %.1500s", command, output);
}

static void expect_on_backend(const char *arguments)
{
    const char *backend = rota_loop_backend(loop);
    expect(line_of(TOOL "--only rota --backend %s %s", backend, arguments).text, 0,
           line_of("Only %s was measured", backend).text);
    ck_assert_msg(!strstr(output, "skipped"), "%.1500s", output);
}

START_TEST(stream_workloads_run)
{
    expect_on_backend("echo pipeline fanout churn idle latency --connections 3 --idle 40");
}

START_TEST(large_and_mixed_messages_cross_both_transports)
{
    expect_on_backend("echo bulk --connections 2 --depth 2 --size 1+1M --transport tcp,unix");
}

START_TEST(a_server_can_have_threads)
{
    expect_on_backend("echo churn --connections 4 --threads 2");
}

START_TEST(other_workloads_run)
{
    expect_on_backend("udp timers lateness posts files --timers 100");
}

START_TEST(a_servers_fault_is_reported)
{
    expect(MOCK, 0, "requests/s");
    expect("export MOCK_FAULT=corrupts; " MOCK, 1, "FAILED: it sent back the wrong bytes");
    expect("export MOCK_FAULT=closes; " MOCK, 1, "FAILED: it closed a connection");
    expect("export MOCK_FAULT=refuses; " MOCK, 1, "FAILED: not today");
}

/* 1,000 requests come due in 100 ms, and each takes 5 ms: from its sending, none waits long. */
START_TEST(latency_counts_from_when_a_request_was_due)
{
    expect("export MOCK_FAULT=slow; " MOCK "--rate 10k --duration 100ms --json /dev/fd/1", 0,
           "\"p50_ns\"");
    const char *median = strchr(strstr(output, "\"p50_ns\": {\"median\"") + 12, ':');
    ck_assert_double_gt(strtod(median + 1, NULL), 40 * MILLISECOND);
}

START_TEST(an_unavailable_backend_is_listed_with_the_reason)
{
    expect(TOOL "echo --only rota --connections 1 --backend epoll,kqueue", 0, "rota/kqueue");
    if (strstr(output, "  rota/kqueue"))
        skip_test("kqueue works in this build");
    ck_assert_ptr_nonnull(strstr(output, "rota/kqueue is unavailable: "));
}

START_TEST(what_cannot_run_gets_one_line)
{
    static const char *const cases[][2] = {
        {TOOL "--sise 4", "--sise"},
        {TOOL "--only libvu", "'libvu'"},
        {TOOL "--backend select", "'select'"},
        {TOOL "--server ./missing", "./missing"},
        {TOOL "--json missing/file", "--json: missing/file"},
        {TOOL "udp --size 1M", "65507"},
        {"ulimit -n 100; " TOOL "echo --connections 500", "ulimit -n 564"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect(cases[i][0], 2, cases[i][1]);
        ck_assert_str_eq(strchr(output, '\n'), "\n");
    }
}

static bool has_entries(const char *path)
{
    DIR *directory = opendir(path);
    ck_assert_ptr_nonnull(directory);
    const struct dirent *entry = NULL;
    while ((entry = readdir(directory)) && strncmp(entry->d_name, "rota-bench-", 11) != 0)
        continue;
    closedir(directory);
    return entry != NULL;
}

/* Orphans come to this process, so a server that outlived the tool would be a child of it. */
static void interrupt_a_run(int signal_number, const char *directory)
{
    ck_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
    setenv("TMPDIR", directory, 1);
    pid_t tool = start(TOOL "echo --transport unix --duration 20s >/dev/null", STDERR_FILENO);
    while (!has_entries(directory))
        sleep_ms(5);
    sleep_ms(100);
    int status = 0;
    kill(tool, signal_number);
    waitpid(tool, &status, 0);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == signal_number);
}

START_TEST(an_interrupt_leaves_no_server_or_socket)
{
    char directory[] = "/tmp/rota-test-XXXXXX";
    interrupt_a_run(SIGINT, mkdtemp(directory));
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
    ck_ok(rmdir(directory));
}

START_TEST(a_server_dies_with_a_killed_tool)
{
    char directory[] = "/tmp/rota-test-XXXXXX";
    interrupt_a_run(SIGKILL, mkdtemp(directory));
    while (wait(NULL) > 0)
        continue;
    ck_ok(run(line_of("rm -r %s", directory).text));
}

void add_tests(void)
{
    add_test(stream_workloads_run);
    add_test(large_and_mixed_messages_cross_both_transports);
    add_test(a_server_can_have_threads);
    add_test(other_workloads_run);
    add_plain_test(a_servers_fault_is_reported);
    add_plain_test(latency_counts_from_when_a_request_was_due);
    add_plain_test(an_unavailable_backend_is_listed_with_the_reason);
    add_plain_test(what_cannot_run_gets_one_line);
    add_plain_test(an_interrupt_leaves_no_server_or_socket);
    add_plain_test(a_server_dies_with_a_killed_tool);
}
