/* The trace, read back with a real JSON parser. */
#include "tests/support/harness.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char path[64];
static char second_path[sizeof path + 2];

static void remove_files(void)
{
    unlink(path);
    unlink(second_path);
}

static void choose_path(void)
{
    snprintf(path, sizeof path, "/tmp/rota-trace-XXXXXX");
    close(mkstemp(path));
    snprintf(second_path, sizeof second_path, "%s.2", path);
    atexit(remove_files);
}

static void work(rota_loop *own, void *then_tick)
{
    if (then_tick)
        ck_ok(rota_next_tick(own, work, NULL));
    sleep_ms(2);
}

static void run_a_timer(rota_loop *own)
{
    ck_ok(rota_timer_start(own, rota_ms(1), work, own, NULL));
    ck_ok(rota_loop_run(own));
}

struct span {
    double start, end;
    int count;
};

/* The longest event of that name. */
static struct span find(const char *file, const char *name)
{
    json_error_t error;
    json_t *events = json_load_file(file, 0, &error);
    ck_assert_msg(json_is_array(events), "%s", error.text);
    struct span found = {0};
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        if (strcmp(json_string_value(json_object_get(event, "name")), name) != 0)
            continue;
        double start = json_number_value(json_object_get(event, "ts"));
        double duration = json_number_value(json_object_get(event, "dur"));
        if (found.count++ == 0 || duration > found.end - found.start)
            found = (struct span){start, start + duration, found.count};
        bool is_callback =
            strcmp(json_string_value(json_object_get(event, "cat")), "callback") == 0;
        ck_assert(is_callback ==
                  json_is_string(json_object_get(json_object_get(event, "args"), "function")));
    }
    json_decref(events);
    return found;
}

START_TEST(callbacks_nest_in_phases_and_the_file_is_whole_before_it_is_closed)
{
    choose_path();
    remake_loop((rota_loop_options){.trace_file = path});
    run_a_timer(loop);
    struct span timer = find(path, "timer");
    struct span tick = find(path, "tick");
    struct span phase = find(path, "timers");
    ck_assert(timer.count == 1 && tick.count == 1 && find(path, "drain").count == 1);
    ck_assert_double_ge(timer.end - timer.start, 2000);
    ck_assert(phase.start <= timer.start && timer.end <= tick.start + 0.01 &&
              tick.end <= phase.end + 0.01);
    ck_assert_int_ge(find(path, "poll").count, 1);
}

START_TEST(the_environment_gives_each_loop_a_file)
{
    choose_path();
    setenv("ROTA_TRACE", path, 1);
    remake_loop((rota_loop_options){0});
    rota_loop *second;
    ck_ok(rota_loop_new(NULL, &second));
    run_a_timer(second);
    rota_loop_free(second);
    ck_assert_int_eq(find(path, "timer").count, 0);
    ck_assert_int_eq(find(second_path, "timer").count, 1);

    setenv("ROTA_TRACE", "/no/such/directory/trace", 1);
    ck_assert_int_eq(rota_loop_new(NULL, &second), -ENOENT);
    unsetenv("ROTA_TRACE");
}

static void chain(rota_loop *unused, void *left)
{
    (void)unused;
    if (--*(int *)left > 0)
        ck_ok(rota_immediate_start(loop, chain, left, NULL));
}

START_TEST(a_trace_stops_at_its_limit_and_says_so)
{
    enum { LIMIT = 200000 };
    choose_path();
    ck_ok(rota_trace_start(loop, path, LIMIT));
    ck_assert_int_eq(rota_trace_start(loop, path, 0), -EBUSY);
    int left = 10000;
    chain(loop, &left);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_trace_stop(loop), -EFBIG);
    ck_assert_int_eq(rota_trace_stop(loop), -ENOENT);
    struct stat status;
    ck_ok(stat(path, &status));
    ck_assert(status.st_size <= LIMIT && status.st_size > LIMIT - 2048);
    ck_assert_int_eq(find(path, "the trace is full").count, 1);
}

static void stop_trace(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    ck_ok(rota_trace_stop(loop));
}

static void start_trace(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    ck_ok(rota_trace_start(loop, path, 0));
    ck_ok(rota_immediate_start(loop, work, NULL, NULL));
    ck_ok(rota_immediate_start(loop, stop_trace, NULL, NULL));
    ck_ok(rota_immediate_start(loop, work, NULL, NULL));
}

START_TEST(a_trace_can_start_and_stop_in_callbacks)
{
    choose_path();
    ck_ok(rota_next_tick(loop, start_trace, NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(find(path, "immediate").count, 1);
}

START_TEST(a_forked_child_leaves_the_file_alone)
{
    choose_path();
    ck_ok(rota_trace_start(loop, path, 0));
    int fds[2];
    ck_ok(pipe(fds));
    pid_t child = fork();
    if (child == 0) {
        char go;
        bool told = read(fds[0], &go, 1) == 1;
        rota_loop_free(loop);
        _exit(!told);
    }
    run_a_timer(loop);
    ck_assert_int_eq(write(fds[1], "", 1), 1);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    ck_assert_int_eq(find(path, "timer").count, 1);
    close(fds[0]);
    close(fds[1]);
}

void add_tests(void)
{
    add_test(callbacks_nest_in_phases_and_the_file_is_whole_before_it_is_closed);
    add_test(the_environment_gives_each_loop_a_file);
    add_test(a_trace_stops_at_its_limit_and_says_so);
    add_test(a_trace_can_start_and_stop_in_callbacks);
    add_test(a_forked_child_leaves_the_file_alone);
}
