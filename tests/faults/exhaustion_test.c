/* Every feature at once, while each allocation in turn fails, and then each descriptor. Whatever
 * was started must finish, with an error or without, and the loop must be as good as new. */
#include "config.h"

#include "tests/support/harness.h"

#ifdef HAVE_OPENSSL
#include "tests/support/certificates.h"

#include <rota-tls.h>
#endif

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static char directory[] = "/tmp/rota-exhaustion-XXXXXX";
static char trace_file[sizeof directory + 8];
static rota_filter *client_filter, *server_filter;
static rota_listener plain_listener, secure_listener;
static int outstanding;
static int errors;
static int last_error;

static bool succeeded(int64_t result)
{
    errors += result < 0;
    last_error = result < 0 ? (int)result : last_error;
    return result >= 0;
}

/* For a call that promises one call of finished(). */
static bool begun(int result)
{
    outstanding += result >= 0;
    return succeeded(result);
}

static void finished(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    ck_assert_int_gt(outstanding--, 0);
    succeeded(status);
}

static void ran(rota_loop *unused, void *arg)
{
    finished(unused, 0, arg);
}

static void ran_at(rota_loop *unused, rota_duration time, void *arg)
{
    (void)time;
    ran(unused, arg);
}

static void on_records(rota_observer observer, const void *records, size_t count, void *arg)
{
    (void)records, (void)count, (void)arg;
    ck_ok(rota_observer_close(observer));
}

static void use_scheduling(void)
{
    begun(rota_timer_start(loop, rota_ms(1), ran, NULL, NULL));
    begun(rota_immediate_start(loop, ran, NULL, NULL));
    begun(rota_next_tick(loop, ran, NULL));
    begun(rota_microtask(loop, ran, NULL));
    begun(rota_task_post(loop, ROTA_BACKGROUND, ran, NULL, NULL));
    succeeded(rota_frame_set_rate(loop, 1000));
    begun(rota_frame_request(loop, ran_at, NULL, NULL));
    begun(rota_idle_request(loop, rota_ms(1), ran_at, NULL, NULL));
    rota_observer observer;
    rota_observer_options options = {on_records, finished, sizeof errors};
    if (begun(rota_observer_new(loop, &options, NULL, &observer)) &&
        !succeeded(rota_observer_queue(observer, &errors)))
        ck_ok(rota_observer_close(observer));
}

/* Awaited streams: one exchange with a server that echoes. */

static int64_t exchange(rota_stream client, rota_stream server)
{
    static char message[100 * 1024] = "hello";
    rota_value reply;
    int64_t result = rota_stream_pipe(server, server, NULL, NULL);
    if (result >= 0)
        result = rota_await(rota_stream_write_async(client, message, sizeof message), NULL);
    if (result < 0)
        return result;
    result = rota_await(rota_stream_read_exactly(client, sizeof message), &reply);
    if (result > 0)
        ck_assert_mem_eq(reply.data, message, sizeof message);
    rota_value_free(&reply);
    return result ? result : -ROTA_EEOF;
}

/* These two end the wait for a connection that will not come. */
static void on_client_close(rota_stream stream, int status, size_t unsent, void *listener)
{
    (void)stream, (void)status, (void)unsent;
    rota_listener_close(*(rota_listener *)listener);
}

static void on_accept_error(rota_listener listener, int error, void *arg)
{
    (void)error, (void)arg;
    ck_ok(rota_listener_close(listener));
}

static int64_t talk_through(rota_listener *listener, rota_filter *filter)
{
    rota_address address;
    rota_stream client;
    rota_value server;
    rota_stream_options options = {.on_close = on_client_close, .filter = filter};
    ck_ok(rota_listener_address(*listener, &address));
    int64_t result =
        rota_connect(loop, rota_address_format(&address).text, &options, listener, &client);
    if (result < 0)
        return result;
    result = rota_await(rota_timeout(rota_accept(*listener), rota_seconds(60)), &server);
    if (result >= 0)
        result = exchange(client, server.stream);
    rota_stream_abort(client);
    rota_value_free(&server);
    return result;
}

static rota_value talk(rota_loop *unused, void *arg)
{
    rota_listener *listener = arg;
    bool secure = listener == &secure_listener;
    rota_listener_options options = {{.filter = secure ? server_filter : NULL}, on_accept_error};
    int64_t result = rota_listen(loop, "127.0.0.1:0", &options, NULL, listener);
    if (result == 0) {
        result = talk_through(listener, secure ? client_filter : NULL);
        rota_listener_close(*listener);
    }
    finished(unused, (int)result, NULL);
    return rota_result(0);
}

static int do_nothing(void *arg)
{
    (void)arg;
    return 0;
}

static rota_value use_files_and_children(rota_loop *unused, void *arg)
{
    const char *const argv[] = {"sh", "-c", ":", NULL};
    rota_process_options options = {.input.mode = ROTA_STDIO_NULL};
    rota_promise all[] = {
        rota_file_list_async(loop, directory),
        rota_file_stat_async(loop, directory),
        rota_file_open_async(loop, "/dev/null", O_RDONLY, 0),
        rota_file_read_all_async(loop, "/dev/null", 10),
        rota_job_start_async(loop, do_nothing, NULL),
        rota_process_spawn_async(loop, argv, &options, NULL),
        rota_lookup_start_async(loop, "127.0.0.1", AF_INET),
    };
    finished(unused, (int)rota_await(rota_all(loop, all, COUNT_OF(all)), NULL), arg);
    return rota_result(0);
}

/* An async function may finish before the call that starts it returns. */
static void start_async(rota_async_fn *fn, void *arg)
{
    outstanding++;
    outstanding -= !succeeded(rota_async_start(loop, fn, arg));
}

static void on_datagram(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    (void)arg;
    ck_assert_uint_eq(datagram->size, 1);
    ck_ok(rota_udp_close(udp));
}

static void on_udp_close(rota_udp udp, int status, size_t unsent, void *arg)
{
    (void)unsent;
    finished(udp.loop, status, arg);
}

static void use_udp(void)
{
    rota_udp udp;
    rota_address self;
    rota_udp_options options = {on_datagram, .on_close = on_udp_close};
    if (!begun(rota_udp_bind(loop, "127.0.0.1:0", &options, NULL, &udp)))
        return;
    ck_ok(rota_udp_address(udp, &self));
    if (!succeeded(rota_udp_send(udp, "", 1, &self)))
        ck_ok(rota_udp_close(udp));
}

static void on_signal(rota_signal watcher, int number, void *arg)
{
    (void)number, (void)arg;
    ck_ok(rota_signal_close(watcher));
}

static void on_change(rota_file_watcher watcher, int events, const char *name, void *arg)
{
    (void)events, (void)name, (void)arg;
    ck_ok(rota_file_watcher_close(watcher));
}

static void use_notices(void)
{
    if (begun(rota_signal_watch(loop, SIGUSR1, &(rota_signal_options){on_signal, finished}, NULL,
                                NULL)))
        ck_ok(raise(SIGUSR1));
    rota_file_watcher_options options = {on_change, finished};
    if (begun(rota_file_watch(loop, directory, &options, NULL, NULL)))
        ck_ok(chmod(directory, S_IRWXU));
}

static void use_threads(void)
{
    rota_sender *sender;
    if (succeeded(rota_sender_new(loop, &sender))) {
        begun(rota_post(sender, ran, NULL));
        rota_sender_release(sender);
    }
    rota_worker worker;
    rota_worker_options working = {.on_close = finished, .loop.allocator = counting_allocator};
    if (begun(rota_worker_start(loop, &working, NULL, &worker)))
        ck_ok(rota_worker_shutdown(worker));
    rota_group group;
    rota_group_options grouping = {.on_close = finished, .loops = 2, .loop = working.loop};
    if (!begun(rota_group_start(loop, &grouping, NULL, &group)))
        return;
    succeeded(rota_group_listen(group, "127.0.0.1:0", &(rota_listener_options){0}, NULL));
    ck_ok(rota_group_shutdown(group));
}

static void on_unhandled(rota_loop *unused, const rota_value *reason, void *arg)
{
    (void)unused, (void)arg;
    succeeded(reason->result);
}

/* Returns the number of errors that came back. */
static int use_everything(void)
{
    errors = 0;
    succeeded(rota_on_unhandled_rejection(loop, on_unhandled, NULL));
    bool tracing = succeeded(rota_trace_start(loop, trace_file, 0));
    use_scheduling();
    start_async(talk, &plain_listener);
    start_async(talk, &secure_listener);
    start_async(use_files_and_children, NULL);
    use_udp();
    use_notices();
    use_threads();
    for (int result; (result = rota_loop_run(loop)) != 0; errors++)
        ck_assert_int_eq(result, -ROTA_EUNHANDLED);
    if (tracing)
        succeeded(rota_trace_stop(loop));
    ck_assert_int_eq(outstanding, 0);
    return errors;
}

static void set_up(void)
{
    ck_assert_ptr_nonnull(mkdtemp(directory));
    snprintf(trace_file, sizeof trace_file, "%s/trace", directory);
#ifdef HAVE_OPENSSL
    const struct certificate *authority = new_certificate(NULL, NULL, 0);
    const struct certificate *leaf = new_certificate(authority, "IP:127.0.0.1", 0);
    ck_ok(rota_tls_client(&(rota_tls_options){.trust_file = authority->file}, &client_filter));
    ck_ok(rota_tls_server(&(rota_tls_options){{leaf->file}}, &server_filter));
#endif
}

static void tear_down(void)
{
#ifdef HAVE_OPENSSL
    rota_tls_free(client_filter);
    rota_tls_free(server_filter);
#endif
    ck_ok(unlink(trace_file));
    ck_ok(rmdir(directory));
}

/* The allocations are dealt among this many tests, so that a slow machine has time for each. */
enum { SHARES = 8 };

START_TEST(any_allocation_may_fail)
{
    int runs_with_errors = 0;
    set_up();
    for (size_t n = 1 + (size_t)_i, reached = true; reached; n += SHARES) {
        remake_loop((rota_loop_options){0});
        fail_allocation(n);
        int failures = use_everything();
        reached = allocation_failed();
        fail_allocation(0);
        ck_assert_msg(reached || failures == 0, "errors with nothing failing");
        ck_assert_msg(use_everything() == 0, "%s, after allocation %zu had failed",
                      rota_strerror(last_error), n);
        free_loop();
        ck_assert_msg(bytes_allocated() == 0, "leak when allocation %zu fails", n);
        runs_with_errors += failures > 0;
    }
    ck_assert_int_gt(runs_with_errors, 20 / SHARES);
    tear_down();
}
END_TEST

START_TEST(descriptors_may_run_out_anywhere)
{
    struct rlimit usual;
    rlim_t spare = 0;
    set_up();
    ck_ok(getrlimit(RLIMIT_NOFILE, &usual));
    for (int failures = 1; failures > 0; spare++) {
        remake_loop((rota_loop_options){0});
        int lowest = dup(STDERR_FILENO);
        close(lowest);
        ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest + spare, usual.rlim_max}));
        failures = use_everything();
        ck_ok(setrlimit(RLIMIT_NOFILE, &usual));
        ck_assert_msg(use_everything() == 0, "%s, after a limit of %d more",
                      rota_strerror(last_error), (int)spare);
    }
    ck_assert_uint_gt(spare, 10);
    tear_down();
}
END_TEST

void add_tests(void)
{
    add_loop_test(any_allocation_may_fail, SHARES);
    add_test(descriptors_may_run_out_anywhere);
}
