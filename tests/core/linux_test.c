/* Linux at its least helpful: denied system calls, tight limits and a wall clock that jumps. */
#include "tests/support/core.h"
#include "tests/support/files.h"
#include "tests/support/kernel.h"
#include "tests/support/names.h"
#include "tests/support/recorder.h"
#include "tests/support/resolving.h"
#include "tests/support/threads.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

enum { NOBODY = 65534, HOUR = 3600 };

static const char *denied_call;
static int denial;

/* It hears a descriptor, and sleeps until a timer that is no whole number of milliseconds. The
 * kernel wakes the thread once for each ring that the thread has closed, at some later moment. */
static void expect_working_loop(int closed_rings)
{
    struct probe probe;
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    make_readable(&probe);
    int64_t start = monotonic_ns();
    ck_assert_int_le(turns_until_timer(rota_us(1500)), 5 + closed_rings);
    ck_assert_int_ge(monotonic_ns() - start, 3 * MS / 2);
    ck_assert_int_eq(probe.calls, 1);
    close_probe(&probe);
}

static void fall_back(void)
{
    free_loop();
    deny_system_call(denied_call, denial);
    int descriptors = open_descriptors();
    rota_loop_options forced = {.backend = "io_uring", .allocator = counting_allocator};
    ck_assert_int_eq(rota_loop_new(&forced, &loop), -denial);
    ck_assert_int_eq(open_descriptors(), descriptors);
    ck_assert_uint_eq(bytes_allocated(), 0);

    remake_loop((rota_loop_options){0});
    ck_assert_str_eq(rota_loop_backend(loop), "epoll");
    const char *reason = rota_loop_fallback_reason(loop);
    ck_assert_msg(reason && strstr(reason, denied_call) && strstr(reason, strerror(denial)), "%s",
                  reason);
    expect_working_loop(2);
}

static void choose_freely(void)
{
    unsetenv("ROTA_BACKEND");
    remake_loop((rota_loop_options){0});
}

START_TEST(a_denied_ring_falls_back_with_a_reason_unless_it_was_asked_for)
{
    const char *const calls[] = {"io_uring_setup", "io_uring_enter", "io_uring_register"};
    /* Only some kernels charge a ring to the memlock limit, so their ENOMEM is injected too. */
    const int errors[] = {EPERM, ENOSYS, ENOMEM};
    choose_freely();
    if (strcmp(rota_loop_backend(loop), "io_uring") != 0)
        skip_test("io_uring is not available");
    for (int i = 0; i < COUNT_OF(calls) * COUNT_OF(errors); i++) {
        denied_call = calls[i / COUNT_OF(errors)];
        denial = errors[i % COUNT_OF(errors)];
        run_in_child(fall_back);
    }
}
END_TEST

static void refuse_to_make_a_loop(void)
{
    free_loop();
    deny_system_call("timerfd_create", denial);
    int descriptors = open_descriptors();
    rota_loop_options options = {.backend = "epoll", .allocator = counting_allocator};
    ck_assert_int_eq(rota_loop_new(&options, &loop), -denial);
    ck_assert_int_eq(open_descriptors(), descriptors);
    ck_assert_uint_eq(bytes_allocated(), 0);
}

static void refuse_to_wait(void)
{
    remake_loop((rota_loop_options){.backend = "epoll"});
    deny_system_call("timerfd_settime", denial);
    ck_ok(rota_timer_start(loop, rota_seconds(HOUR), must_not_run, NULL, NULL));
    ck_assert_int_eq(rota_loop_run(loop), -denial);
}

START_TEST(epoll_without_its_timer_gives_an_error_rather_than_spin_or_hang)
{
    const int errors[] = {EPERM, ENOSYS};
    for (int i = 0; i < COUNT_OF(errors); i++) {
        denial = errors[i];
        run_in_child(refuse_to_make_a_loop);
        run_in_child(refuse_to_wait);
    }
}
END_TEST

static void give_up_root(void)
{
    if (getuid() == 0 && setuid(NOBODY) != 0)
        skip_test("root is exempt from the limit, and cannot be given up here");
}

static void make_loops_with_little_locked_memory(void)
{
    rota_loop *loops[32];
    free_loop();
    ck_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){65536, 65536}));
    give_up_root();
    for (int i = 0; i < COUNT_OF(loops); i++) {
        ck_ok(rota_loop_new(NULL, &loops[i]));
        loop = loops[i];
        expect_working_loop(i + 1); /* a ring that meets the limit half made is closed again */
    }
    for (int i = 0; i < COUNT_OF(loops); i++)
        rota_loop_free(loops[i]);
}

START_TEST(many_loops_work_under_a_small_memlock_limit)
{
    choose_freely();
    run_in_child(make_loops_with_little_locked_memory);
}
END_TEST

/* The usual limit has room for about 120 rings, and the kernel releases them in its own time. */
static void remake_loops_faster_than_rings_are_released(void)
{
    enum { LOOPS = 400 };
    free_loop();
    give_up_root();
    for (int i = 0; i < LOOPS; i++)
        remake_loop((rota_loop_options){.backend = "io_uring"});
    expect_working_loop(LOOPS);
}

START_TEST(freed_loops_do_not_keep_a_named_backend_from_opening)
{
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_MEMLOCK, &limit));
    if (strcmp(rota_loop_backend(loop), "io_uring") != 0)
        skip_test("io_uring is not available");
    if (limit.rlim_cur < 8 << 20)
        skip_test("the locked-memory limit is lower than usual");
    run_in_child(remake_loops_faster_than_rings_are_released);
}
END_TEST

START_TEST(idle_loops_start_no_threads)
{
    rota_loop *loops[100];
    skip_on_libkqueue("libkqueue has a thread of its own");
    int before = count_threads();
    for (int i = 0; i < COUNT_OF(loops); i++) {
        ck_ok(rota_loop_new(NULL, &loops[i]));
        ck_ok(rota_timer_start(loops[i], rota_seconds(HOUR), must_not_run, NULL, NULL));
        ck_assert_int_eq(rota_loop_step(loops[i], rota_us(10)), 1);
    }
    ck_assert_int_eq(count_threads(), before);
    for (int i = 0; i < COUNT_OF(loops); i++)
        rota_loop_free(loops[i]);
}
END_TEST

/* Whether, at some moment in two seconds, no task on the machine is counted as waiting for I/O. */
static bool iowait_clears(void)
{
    for (int sample = 0; sample < 200; sample++) {
        char line[256];
        bool clear = false;
        sleep_ms(10);
        FILE *stat = fopen("/proc/stat", "r");
        while (stat && fgets(line, sizeof line, stat))
            clear |= strcmp(line, "procs_blocked 0\n") == 0;
        if (stat)
            fclose(stat);
        if (clear)
            return true;
    }
    return false;
}

static void *sample_then_stop(void *cleared)
{
    sleep_ms(50);
    *(bool *)cleared = iowait_clears();
    rota_loop_stop(loop);
    return NULL;
}

static bool iowait_clears_while_the_loop_waits(void)
{
    pthread_t sampler;
    bool cleared = false;
    ck_ok(pthread_create(&sampler, NULL, sample_then_stop, &cleared));
    ck_ok(rota_loop_run(loop));
    ck_ok(pthread_join(sampler, NULL));
    return cleared;
}

/* The count is the whole machine's, so the loop is blamed only if it follows the loop three times.
 */
START_TEST(an_idle_loop_is_not_counted_as_iowait)
{
    struct probe probe;
    if (strcmp(rota_loop_backend(loop), "io_uring") == 0 && !kernel_is_at_least(6, 15))
        skip_test("io_uring has NO_IOWAIT only from Linux 6.15");
    open_probe(&probe, ROTA_READABLE);
    adopt_stream(OVER_UNIX, recording());
    for (int tries = 1; !iowait_clears_while_the_loop_waits(); tries++) {
        if (!iowait_clears())
            skip_test("something else on the machine is waiting for I/O");
        ck_assert_int_lt(tries, 3);
    }
    close_probe(&probe);
    close(far);
}
END_TEST

static _Atomic time_t wall_clock_shift;
static _Atomic time_t tick_delay; /* by which the fine wall clock is ahead of the coarse one */
static _Atomic int clock_readings;

/* Stands in for the C library's, in the library too. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = read_kernel_clock(clock, now);
    clock_readings++;
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        now->tv_sec += wall_clock_shift + (clock == CLOCK_REALTIME ? tick_delay : 0);
    return result;
}

static void shift_wall_clock(rota_loop *running, void *shift)
{
    (void)running;
    wall_clock_shift = *(time_t *)shift;
}

START_TEST(a_jump_of_the_wall_clock_does_not_move_a_timer)
{
    time_t shift = _i ? HOUR : -HOUR;
    int64_t start = monotonic_ns();
    ck_ok(rota_timer_start(loop, rota_ms(10), shift_wall_clock, &shift, NULL));
    ck_ok(rota_timer_start(loop, rota_ms(100), note_arg, WORD("fired"), NULL));
    clock_readings = 0;
    ck_ok(rota_loop_run(loop));
    ck_assert_msg(clock_readings > 0, "the library does not read the clock that was shifted");
    ck_assert_int_ge(monotonic_ns() - start, 100 * MS);
    ck_assert_str_eq(notes(), "fired");
}
END_TEST

/* This can fail only where a file may change and keep a date that has been read, as on Linux 6.1.
 */
START_TEST(a_late_timer_interrupt_hides_no_change_to_the_hosts_file)
{
    const char *path = use_hosts_file("");
    serve(HOSTS({"other.test"}));
    tick_delay = 5;
    for (int i = 100; i < 250; i++) {
        char line[32];
        snprintf(line, sizeof line, "127.0.0.%d db.test\n", i);
        put_text(path, line);
        expect_rota("db.test", AF_INET, strtok(line, " "));
    }
    ck_ok(unlink(path));
}
END_TEST

static bool stop_inside_wait;

/* Stands in for the C library's, so that a stop can land just as the loop enters the kernel. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int epoll_wait(int fd, struct epoll_event *events, int capacity, int timeout)
{
    if (stop_inside_wait)
        rota_loop_stop(loop);
    stop_inside_wait = false;
    return epoll_pwait(fd, events, capacity, timeout, NULL);
}

START_TEST(a_stop_that_races_with_the_timeout_keeps_a_host_awake)
{
    remake_loop((rota_loop_options){.backend = "epoll"});
    stop_inside_wait = true;
    int timeout = rota_loop_timeout(loop);
    ck_assert_msg(!stop_inside_wait, "the library did not call epoll_wait");
    ck_assert(timeout == 0 || poll(&(struct pollfd){rota_loop_fd(loop), POLLIN, 0}, 1, 0) == 1);
}
END_TEST

/* A host that is asleep learns only of what wakes it, as does an epoll set that has been emptied.
 */
static void expect_host_to_wake(int host, int fd)
{
    struct epoll_event event;
    RUN_UNTIL(rota_loop_timeout(loop) != 0);
    ck_assert_int_eq(epoll_wait(host, &event, 1, 0), 0);
    if (fd >= 0)
        peer_send_text(fd, "x");
    else
        rota_loop_stop(loop);
    ck_assert_int_eq(epoll_wait(host, &event, 1, 0), 1);
    step_now();
}

START_TEST(a_host_is_woken_without_delay)
{
    struct probe probe;
    skip_on_libkqueue("libkqueue's descriptor never polls readable");
    bool has_run_before = _i;
    if (!has_run_before)
        ask_for_loop_fd();
    adopt_stream(OVER_UNIX, recording());
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    settle();
    int host = epoll_create1(0);
    ck_ok(epoll_ctl(host, EPOLL_CTL_ADD, rota_loop_fd(loop), &(struct epoll_event){EPOLLIN}));
    /* What the loop was waiting for before it had a host may be late once. */
    if (has_run_before) {
        peer_send_text(far, "x");
        make_readable(&probe);
        RUN_UNTIL(near.consumed && probe.calls);
    }
    for (int round = 1; round <= 3; round++) {
        expect_host_to_wake(host, far);
        expect_host_to_wake(host, probe.peer);
        expect_host_to_wake(host, -1);
        ck_assert_int_eq(near.consumed, round + has_run_before);
        ck_assert_int_eq(probe.calls, round + has_run_before);
    }
    close_probe(&probe);
    close(host);
    close(far);
}
END_TEST

void add_tests(void)
{
    add_plain_test(a_denied_ring_falls_back_with_a_reason_unless_it_was_asked_for);
    add_plain_test(epoll_without_its_timer_gives_an_error_rather_than_spin_or_hang);
    add_plain_test(many_loops_work_under_a_small_memlock_limit);
    add_plain_test(freed_loops_do_not_keep_a_named_backend_from_opening);
    add_test(idle_loops_start_no_threads);
    add_test(an_idle_loop_is_not_counted_as_iowait);
    add_loop_test(a_jump_of_the_wall_clock_does_not_move_a_timer, 2);
    add_test(a_late_timer_interrupt_hides_no_change_to_the_hosts_file);
    add_plain_test(a_stop_that_races_with_the_timeout_keeps_a_host_awake);
    add_loop_test(a_host_is_woken_without_delay, 2);
}
