/* rota-bench itself, in runs too short to mean anything. */
#include "config.h"

#include "base/compiler.h"
#include "bench/common/clock.h"
#include "bench/common/pattern.h"
#include "bench/measure/load/wire.h"
#include "bench/measure/machine.h"
#include "bench/session.h"
#include "tests/bench/command.h"
#include "tests/support/harness.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__linux__)
#include <sys/prctl.h>
#define NATIVE "epoll"
#define FOREIGN "kqueue"
#else
#define NATIVE "kqueue"
#define FOREIGN "epoll"
#endif
#ifdef __FreeBSD__
#include <sys/procctl.h>
#endif

#define TOOL "exec bench/rota-bench --rounds 1 --duration 2ms "
#define MOCK                                      \
    TOOL "echo --connections 1 --backend " NATIVE \
         " --only servers --server tests/bench/mock_server "

static void expect_on_backend(const char *arguments)
{
    const char *backend = rota_loop_backend(loop);
    expect(line_of(TOOL "--only rota --backend %s %s", backend, arguments).text, 0,
           line_of("Only %s was measured", backend).text);
    ck_assert_msg(!strstr(output, "skipped:"), "%.1500s", output);
}

static void need_pinning(void)
{
    if (machine_describe().unpinned)
        skip_test("processes cannot be kept to one core here");
}

/* Of the first figure with that key in the JSON that was printed. */
static double median_of(const char *key)
{
    struct line before = line_of("\"%s\": {\"median\": ", key);
    const char *found = strstr(output, before.text);
    ck_assert_msg(found, "no %s in %.1500s", key, output);
    return strtod(found + strlen(before.text), NULL);
}

START_TEST(stream_workloads_run)
{
    expect_on_backend("echo pipeline fanout churn idle latency --connections 3 --idle 40");
}

START_TEST(large_and_mixed_messages_cross_both_transports)
{
    expect_on_backend("echo bulk --connections 2 --depth 2 --size 1+1M --transport tcp,unix");
}

/* The larger frames are split over several reads. */
#define FRAMES \
    "await --connections 2 --size 1,70001 --depth 5 --work 0,2x0+1us --transport tcp,unix"

START_TEST(frames_are_awaited_and_taken_by_callbacks)
{
    expect_on_backend(FRAMES);
    ck_assert_ptr_nonnull(
        strstr(output, line_of("rota/%s+callbacks", rota_loop_backend(loop)).text));
}

START_TEST(a_server_can_have_threads)
{
    expect_on_backend("echo churn --connections 4 --threads 2");
}

START_TEST(other_workloads_run)
{
    expect_on_backend("udp timers lateness posts files --timers 100");
}

START_TEST(bursts_cross_connections_or_share_one)
{
    expect_on_backend("bursts --burst 7 --connections 1,3,9 --work 2x1us+20us");
}

START_TEST(a_quiet_client_is_timed_beside_each_noise)
{
    need_pinning();
    expect_on_backend("neighbours beside-bulk accepts --connections 3 --depth 2 --cores 1");
    const char *table = output;
    for (int i = 0; i < 3; i++, table++)
        ck_assert_ptr_nonnull(table = strstr(table, "  longest"));
}

START_TEST(tls_workloads_run)
{
#ifndef HAVE_OPENSSL
    expect(TOOL "tls", 2, "built without OpenSSL");
#else
    need_pinning();
    expect_on_backend("tls handshakes --connections 3 --size 64,300k --cores 1");
#endif
}

START_TEST(proxies_watchers_and_udp_peers_run)
{
    expect_on_backend("proxy watchers --connections 2 --size 100+5M");
    expect_on_backend("udp --connections 5");
}

START_TEST(a_servers_cpu_and_memory_are_measured)
{
    expect_on_backend("idle --connections 1 --idle 40 --json -");
    static const char *const keys[] = {"cpu_ns", "idle_loop_bytes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        ck_assert_double_gt(median_of(keys[i]), 0);
}

START_TEST(the_peers_do_the_same_jobs)
{
    if (access("bench/peers/libev-peer", X_OK) < 0)
        skip_test("the peers are not built");
    expect(TOOL "neighbours tls proxy watchers --only libev,libuv --connections 2 --depth 2 "
                "--size 300k --cores 1",
           0, "  libev+splice");
    ck_assert_ptr_nonnull(strstr(output, "  libuv+batching"));
}

#define MICRO "exec bench/rota-micro --benchmark_repetitions=1 --benchmark_min_time=0.001 "

static void need_micro(void)
{
    if (access("bench/rota-micro", X_OK) < 0)
        skip_test("rota-micro is not built");
}

/* Every case that `filter` picks must give a figure. */
static void expect_micro(const char *filter, const char *text)
{
    need_micro();
    expect(line_of(MICRO "--benchmark_filter='%s'", filter).text, 0, text);
    ck_assert_msg(!strstr(output, "skipped"), "%.1500s", output);
}

static void expect_of_async_peer(const char *name)
{
    if (access(line_of("bench/peers/%s-peer", name).text, X_OK) < 0)
        skip_test("this peer is not built");
    expect(line_of(TOOL FRAMES " --only %s", name).text, 0, line_of("  %s ", name).text);
    ck_assert_msg(!strstr(output, "skipped"), "%.1500s", output);
    expect_micro(line_of("/(30000|1024|100|10)/%s", name).text, "suspended/memory/30000");
}

START_TEST(go_does_the_same_jobs)
{
    expect_of_async_peer("go");
}

START_TEST(tokio_does_the_same_jobs)
{
    expect_of_async_peer("tokio");
}

START_TEST(a_peer_that_is_asked_for_says_what_it_needs)
{
    expect(TOOL "await --only tokio --peers tests", 2, "with Cargo and tokio");
}

START_TEST(a_case_in_its_own_process_gives_a_figure_or_its_failure)
{
#if defined(WITH_ASAN) || defined(WITH_TSAN)
    skip_test("a sanitizer needs more address space than this allows");
#endif
    expect_micro("suspended/.*/30000/rota", " B ");
    expect("ulimit -v 1000000; " MICRO "--benchmark_filter=suspended/memory/30000/rota", 1,
           "FAILED: only ");
}

START_TEST(channels_permits_and_scopes_are_measured)
{
    expect_micro("^(channel|semaphore|scope)/.*/rota|unbuffered/rota", "channel/threads/1024");
}

START_TEST(a_million_functions_are_suspended_only_on_request)
{
    need_micro();
    expect(MICRO "--benchmark_list_tests --benchmark_filter=memory", 0, "memory/1000000/rota");
    expect(MICRO "--benchmark_list_tests", 0, "suspended/memory/30000/rota");
    ck_assert_ptr_null(strstr(output, "suspended/memory/1000000"));
}

/* Release 0.1.0 wrote it: rota-bench --only rota,libev --rounds 2 --duration 5ms --idle 100
 * --timers 100 --load 50 --cores 1 */
START_TEST(every_result_in_an_earlier_releases_file_is_compared)
{
#ifndef HAVE_JANSSON
    skip_test("compare needs jansson");
#endif
    expect("f=${srcdir:-..}/tests/bench/format-1.json; exec bench/rota-bench compare $f $f", 0,
           "\n40 compared, 0 regressed");
    ck_assert_ptr_null(strstr(output, "not measured"));
}

START_TEST(an_earlier_releases_scenarios_are_still_the_same_ones)
{
#ifndef HAVE_JANSSON
    skip_test("compare needs jansson");
#endif
    need_pinning();
    run("bench/rota-bench echo mixed pipeline bulk fanout churn idle latency load udp timers "
        "lateness posts files --only rota --backend " NATIVE
        " --rounds 1 --duration 2ms --idle 100 "
        "--timers 100 --load 50 --cores 1 --json - 2>/dev/null | sed s/kqueue/epoll/ | "
        "bench/rota-bench compare ${srcdir:-..}/tests/bench/format-1.json /dev/stdin");
    ck_assert_msg(strstr(output, "\n14 compared"), "%.1500s", output);
    ck_assert_ptr_null(strstr(output, "(not measured in both)"));
}

START_TEST(a_servers_fault_is_reported)
{
    expect(MOCK, 0, "requests/s");
    expect("export MOCK_FAULT=corrupts; " MOCK, 1, "FAILED: it sent back the wrong bytes");
    expect("export MOCK_FAULT=closes; " MOCK, 1, "FAILED: it closed a connection");
    expect("export MOCK_FAULT=refuses; " MOCK, 1, "FAILED: not today");
}

/* What the client says when it has sent `sent` bytes, and 8 come back from `offset`. */
static struct line check_reply(uint64_t sent, uint64_t offset)
{
    int ends[2];
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    ck_assert_int_eq(write(ends[1], pattern_at(offset), 8), 8);
    struct wire wire = {ends[0]};
    wire_stamp(&wire);
    uint64_t received = 0;
    struct line problem = {""};
    bool taken = wire_receive_pattern(&wire, &received, sent, &problem);
    ck_assert_uint_eq(received, taken ? 8 : 0);
    wire_close(&wire);
    close(ends[1]);
    return problem;
}

START_TEST(a_reply_must_be_the_connections_own_bytes_and_no_more)
{
    ck_assert_str_eq(check_reply(8, 0).text, "");
    ck_assert_str_eq(check_reply(8, pattern_start(1)).text, "it sent back the wrong bytes");
    ck_assert_str_eq(check_reply(7, 0).text, "it sent back the wrong bytes");
}

/* 1,000 requests come due in 100 ms, and each takes 5 ms: from its sending, none waits long. */
START_TEST(latency_counts_from_when_a_request_was_due)
{
    expect("export MOCK_FAULT=slow; " MOCK "--rate 10k --duration 100ms --json -", 0, "\"p50_ns\"");
    ck_assert_double_gt(median_of("p50_ns"), 40 * MILLISECOND);
}

START_TEST(an_unavailable_backend_is_listed_with_the_reason)
{
    expect(TOOL "echo --only rota --connections 1 --backend epoll,kqueue", 0, "rota/" FOREIGN);
    if (strstr(output, "  rota/" FOREIGN))
        skip_test(FOREIGN " works in this build");
    ck_assert_ptr_nonnull(strstr(output, "rota/" FOREIGN " is unavailable: "));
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
        {TOOL "await --size 17M", "16 MiB"},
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
#if defined(__linux__)
    ck_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
#elif defined(__FreeBSD__)
    ck_ok(procctl(P_PID, getpid(), PROC_REAP_ACQUIRE, NULL));
#else
    rmdir(directory);
    skip_test("a process cannot adopt orphans here");
#endif
    setenv("TMPDIR", directory, 1);
    struct command_run tool = start(TOOL "echo --transport unix --duration 20s");
    while (!has_entries(directory))
        sleep_ms(5);
    sleep_ms(100);
    int status = 0;
    kill(tool.pid, signal_number);
    waitpid(tool.pid, &status, 0);
    fclose(tool.file);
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
    add_test(frames_are_awaited_and_taken_by_callbacks);
    add_test(a_server_can_have_threads);
    add_test(other_workloads_run);
    add_test(bursts_cross_connections_or_share_one);
    add_test(a_quiet_client_is_timed_beside_each_noise);
    add_test(tls_workloads_run);
    add_test(proxies_watchers_and_udp_peers_run);
    add_test(a_servers_cpu_and_memory_are_measured);
    add_plain_test(the_peers_do_the_same_jobs);
    add_plain_test(go_does_the_same_jobs);
    add_plain_test(tokio_does_the_same_jobs);
    add_plain_test(a_peer_that_is_asked_for_says_what_it_needs);
    add_plain_test(a_case_in_its_own_process_gives_a_figure_or_its_failure);
    add_plain_test(channels_permits_and_scopes_are_measured);
    add_plain_test(a_million_functions_are_suspended_only_on_request);
    add_plain_test(every_result_in_an_earlier_releases_file_is_compared);
    add_plain_test(an_earlier_releases_scenarios_are_still_the_same_ones);
    add_plain_test(a_servers_fault_is_reported);
    add_plain_test(a_reply_must_be_the_connections_own_bytes_and_no_more);
    add_plain_test(latency_counts_from_when_a_request_was_due);
    add_plain_test(an_unavailable_backend_is_listed_with_the_reason);
    add_plain_test(what_cannot_run_gets_one_line);
    add_plain_test(an_interrupt_leaves_no_server_or_socket);
    add_plain_test(a_server_dies_with_a_killed_tool);
}
