#include "tests/support/core.h"
#include "tests/support/sockets.h"
#include "tests/support/threads.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#ifdef __FreeBSD__
#include <pthread_np.h>
#endif

enum { LOOPS = 3 };
enum { SHARED_IPV4, SHARED_IPV6, DEALT_TCP, DEALT_UNIX, DEALT_ADOPTED, WAYS };

struct local {
    char name;
    int opened;
    int closed;
    int shutdowns;
};

static rota_group group;
static rota_address_text address;
static struct local locals[LOOPS];
static atomic_int starts;
static int loop_closes;
static int closes;
static int close_status;

static int use_local(rota_loop *own, unsigned index, void **arg)
{
    (void)own;
    locals[index] = (struct local){.name = (char)('0' + index)};
    *arg = &locals[index];
    starts++;
    return 0;
}

static void say_name(rota_stream stream, void *arg)
{
    struct local *local = arg;
    local->opened++;
    rota_stream_write(stream, &local->name, 1);
}

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    rota_stream_write(stream, data, size);
    return size;
}

static void count_stream_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream;
    (void)status;
    (void)unsent;
    ((struct local *)arg)->closed++;
}

static atomic_int shutdowns;

static void count_shutdown(rota_loop *own, void *arg)
{
    (void)own;
    ((struct local *)arg)->shutdowns++;
    shutdowns++;
}

static void check_loop_close(rota_loop *parent, int status, void *arg)
{
    (void)status;
    const struct local *local = arg;
    ck_assert(parent == loop && closes == 0 && local->opened == local->closed);
    loop_closes++;
}

static void record_close(rota_loop *parent, int status, void *arg)
{
    ck_assert(parent == loop && arg == &group);
    close_status = status;
    closes++;
}

static rota_listener_options serving = {
    .stream = {.on_open = say_name, .on_data = echo, .on_close = count_stream_close}};

static int try_start(rota_group_options options)
{
    options.loops = LOOPS;
    options.on_start = options.on_start ? options.on_start : use_local;
    options.on_shutdown = count_shutdown;
    options.on_loop_close = check_loop_close;
    options.on_close = record_close;
    options.loop.allocator = counting_allocator;
    return rota_group_start(loop, &options, &group, &group);
}

static void serve(int way, rota_group_options options)
{
    int family = way == SHARED_IPV6 ? OVER_IPV6 : way == DEALT_UNIX ? OVER_UNIX : OVER_IPV4;
    address = listening_address(family);
    options.hand_off = way == DEALT_TCP;
    ck_ok(try_start(options));
    if (way == DEALT_ADOPTED) {
        ck_ok(rota_group_adopt(group, peer_listen(family, &address), &serving));
        return;
    }
    rota_address bound;
    ck_ok(rota_group_listen(group, address.text, &serving, &bound));
    address = rota_address_format(&bound);
}

/* Returns the index of the loop that took the connection. */
static int visit(int *fd)
{
    char name;
    *fd = peer_connect(address.text);
    peer_receive(*fd, &name, 1);
    ck_assert(name >= '0' && name < '0' + LOOPS);
    return name - '0';
}

static void assert_closes_with(int status)
{
    if (loop)
        ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(closes, 1);
    ck_assert_int_eq(close_status, status);
    ck_assert_int_eq(loop_closes, starts);
}

START_TEST(connections_are_spread_over_every_loop)
{
    enum { CLIENTS = 90 };
    int fds[CLIENTS];
    int shares[LOOPS] = {0};
    serve(_i, (rota_group_options){0});
    ck_assert_int_eq(rota_group_size(group), LOOPS);
    for (int i = 0; i < CLIENTS; i++)
        shares[visit(&fds[i])]++;
    for (int i = 0; i < LOOPS; i++)
        ck_assert_int_ge(shares[i], _i >= DEALT_TCP ? CLIENTS / LOOPS : 1);
    for (int i = 0; i < CLIENTS; i++)
        close(fds[i]);
    ck_ok(rota_group_shutdown(group));
    assert_closes_with(0);
    for (int i = 0; i < LOOPS; i++)
        ck_assert_int_eq(locals[i].shutdowns, 1);
    ck_assert(is_refused(address.text));
    ck_assert_int_eq(rota_group_shutdown(group), -ESTALE);
}
END_TEST

START_TEST(a_shutdown_stops_listening_and_waits_for_open_streams)
{
    int fd;
    serve(_i, (rota_group_options){0});
    visit(&fd);
    ck_ok(rota_group_shutdown(group));
    ck_ok(rota_group_shutdown(group));
    ck_assert_int_eq(rota_group_listen(group, "127.0.0.1:0", &serving, NULL), -ESHUTDOWN);
    RUN_UNTIL(loop_closes == LOOPS - 1 && is_refused(address.text));
    peer_send_text(fd, "still there");
    peer_expect(fd, "still there");
    ck_assert_int_eq(closes, 0);
    close(fd);
    assert_closes_with(0);
}
END_TEST

static void say_goodbye(rota_stream stream, void *arg)
{
    (void)arg;
    rota_stream_write(stream, "bye", 3);
    rota_stream_close(stream);
}

START_TEST(each_stream_hears_of_a_shutdown)
{
    int fds[8];
    serving.stream.on_server_shutdown = say_goodbye;
    serve(_i, (rota_group_options){0});
    for (int i = 0; i < 8; i++)
        visit(&fds[i]);
    ck_ok(rota_group_shutdown(group));
    for (int i = 0; i < 8; i++) {
        peer_expect(fds[i], "bye");
        peer_expect_end(fds[i]);
        close(fds[i]);
    }
    assert_closes_with(0);
}
END_TEST

START_TEST(a_shutdown_that_takes_too_long_is_cut_short)
{
    int fd;
    serve(SHARED_IPV4, (rota_group_options){.shutdown_timeout = rota_ms(30)});
    visit(&fd);
    int64_t start = monotonic_ns();
    ck_ok(rota_group_shutdown(group));
    assert_closes_with(-ETIMEDOUT);
    ck_assert_int_ge(monotonic_ns() - start, rota_ms(30).ns);
    close(fd);
}
END_TEST

static size_t answer_slowly(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)size, (void)arg;
    usleep(10000);
    return 1;
}

START_TEST(a_stream_that_is_still_being_served_then_hears_of_it)
{
    int fd;
    static const char requests[2000];
    serving.stream.on_data = answer_slowly;
    serving.stream.on_server_shutdown = say_goodbye;
    serve(SHARED_IPV4, (rota_group_options){.shutdown_timeout = rota_ms(30)});
    visit(&fd);
    ck_assert_uint_eq(peer_send_some(fd, requests, sizeof requests), sizeof requests);
    await_loopback();
    ck_ok(rota_group_shutdown(group));
    peer_expect(fd, "bye");
    assert_closes_with(-ETIMEDOUT);
    close(fd);
}
END_TEST

START_TEST(a_group_that_is_cut_short_leaks_no_connection)
{
    bool by_freeing_the_loop = _i % 2;
    int fds[20];
    serve(_i / 2, (rota_group_options){0});
    visit(&fds[0]);
    for (int i = 1; i < 20; i++)
        fds[i] = peer_connect(address.text);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    if (by_freeing_the_loop)
        free_loop();
    else
        ck_ok(rota_group_abort(group));
    assert_closes_with(-ECANCELED);
    ck_assert(is_refused(address.text));
    for (int i = 0; i < 20; i++)
        close(fds[i]);
}
END_TEST

START_TEST(connections_past_the_limit_wait_for_a_loop_with_room)
{
    int fds[LOOPS];
    int last = 0;
    serving.max_connections = 1;
    serve(DEALT_UNIX, (rota_group_options){0});
    for (int i = 0; i < LOOPS; i++)
        last = visit(&fds[i]);
    int waiting = peer_connect(address.text);
    run_for_ms(30);
    ck_assert(!peer_can_read(waiting));
    close(fds[LOOPS - 1]);
    fds[LOOPS - 1] = waiting;
    peer_expect(waiting, (char[]){(char)('0' + last), '\0'});
    for (int i = 0; i < LOOPS; i++)
        close(fds[i]);
}
END_TEST

START_TEST(a_second_server_cannot_take_the_port_unless_it_asks_to_share)
{
    rota_group second;
    serving.reuse_port = true;
    serve(SHARED_IPV4, (rota_group_options){0});
    ck_ok(rota_group_start(loop, &(rota_group_options){.loops = 2}, NULL, &second));
    rota_listener_options options = {0};
    ck_assert_int_eq(rota_group_listen(second, address.text, &options, NULL), -EADDRINUSE);
    options.reuse_port = true;
    ck_ok(rota_group_listen(second, address.text, &options, NULL));
}
END_TEST

static int fail_second(rota_loop *own, unsigned index, void **arg)
{
    return index == 1 ? -EACCES : use_local(own, index, arg);
}

START_TEST(a_loop_that_fails_to_start_shuts_the_group_down)
{
    serve(_i, (rota_group_options){.on_start = fail_second});
    assert_closes_with(-EACCES);
    ck_assert_int_eq(shutdowns, LOOPS - 1);
    ck_assert(is_refused(address.text));
}
END_TEST

#if defined(__linux__) || defined(__FreeBSD__)
static cpu_set_t loop_cores[LOOPS];
static cpu_set_t job_cores[LOOPS];

static int read_cores(void *cores)
{
    return pthread_getaffinity_np(pthread_self(), sizeof(cpu_set_t), cores);
}

static int record_cores(rota_loop *own, unsigned index, void **arg)
{
    read_cores(&loop_cores[index]);
    rota_job_start(own, read_cores, NULL, &job_cores[index], NULL);
    return use_local(own, index, arg);
}
#endif

START_TEST(pinned_loops_have_a_core_each_and_their_jobs_have_all)
{
#if defined(__linux__) || defined(__FreeBSD__)
    cpu_set_t all;
    ck_ok(read_cores(&all));
    ck_ok(try_start((rota_group_options){.pin = true, .on_start = record_cores}));
    ck_ok(rota_group_shutdown(group));
    assert_closes_with(0);
    for (int i = 0; i < LOOPS; i++) {
        ck_assert_int_eq(CPU_COUNT(&loop_cores[i]), 1);
        ck_assert(CPU_EQUAL(&job_cores[i], &all));
    }
    ck_assert_int_eq(CPU_EQUAL(&loop_cores[0], &loop_cores[1]), CPU_COUNT(&all) == 1);
#else
    skip_test("the test can read a thread's cores only on Linux and FreeBSD");
#endif
}
END_TEST

START_TEST(the_default_size_is_no_more_than_the_cores)
{
    ck_ok(rota_group_start(loop, NULL, NULL, &group));
    ck_assert_int_ge(rota_group_size(group), 1);
    ck_assert_int_le(rota_group_size(group), sysconf(_SC_NPROCESSORS_ONLN));
    ck_ok(rota_group_unref(group));
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_group_ref(group));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    ck_assert_int_eq(rota_group_start(loop, &(rota_group_options){.loops = 1025}, NULL, NULL),
                     -EINVAL);
    ck_assert_int_eq(try_start((rota_group_options){.reserved = {1}}), -ENOTSUP);
    ck_assert_int_eq(try_start((rota_group_options){.loop.backend = "none"}), -ROTA_EBACKEND);
    ck_ok(try_start((rota_group_options){0}));
    ck_assert_int_eq(rota_group_listen(group, "127.0.0.1", &serving, NULL), -ROTA_EADDRESS);
    ck_assert_int_eq(rota_group_listen(group, "127.0.0.1:0", NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_group_adopt(group, -1, &serving), -EBADF);
    serving.stream.reserved[0] = 1;
    ck_assert_int_eq(rota_group_listen(group, "127.0.0.1:0", &serving, NULL), -ENOTSUP);
}
END_TEST

START_TEST(a_start_that_runs_out_of_memory_calls_nothing_back)
{
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        fail_allocation(n);
        int error = try_start((rota_group_options){0});
        fail_allocation(0);
        if (!error)
            break;
        ck_assert_int_eq(error, -ENOMEM);
        if (n % 2)
            ck_ok(rota_loop_run(loop));
        free_loop();
        ck_assert_int_eq(starts + closes + loop_closes, 0);
    }
}
END_TEST

static void frees_its_loop(void)
{
    REQUIRE(rota_group_shutdown(group) == -ECHILD);
    free_loop();
    REQUIRE(closes == 1 && close_status == -ECANCELED);
}

START_TEST(a_forked_child_leaves_the_parents_group_serving)
{
    int fd;
    serve(_i, (rota_group_options){0});
    WAIT_UNTIL(starts == LOOPS);
    let_threads_rest();
    run_in_child(frees_its_loop);
    visit(&fd);
    close(fd);
}
END_TEST

void add_tests(void)
{
    add_loop_test(connections_are_spread_over_every_loop, WAYS);
    add_loop_test(a_shutdown_stops_listening_and_waits_for_open_streams, WAYS);
    add_loop_test(each_stream_hears_of_a_shutdown, WAYS);
    add_test(a_shutdown_that_takes_too_long_is_cut_short);
    add_test(a_stream_that_is_still_being_served_then_hears_of_it);
    add_loop_test(a_group_that_is_cut_short_leaks_no_connection, 2 * WAYS);
    add_test(connections_past_the_limit_wait_for_a_loop_with_room);
    add_test(a_second_server_cannot_take_the_port_unless_it_asks_to_share);
    add_loop_test(a_loop_that_fails_to_start_shuts_the_group_down, WAYS);
    add_plain_test(pinned_loops_have_a_core_each_and_their_jobs_have_all);
    add_plain_test(the_default_size_is_no_more_than_the_cores);
    add_plain_test(bad_arguments_are_refused);
    add_test(a_start_that_runs_out_of_memory_calls_nothing_back);
    add_loop_test(a_forked_child_leaves_the_parents_group_serving, WAYS);
}
