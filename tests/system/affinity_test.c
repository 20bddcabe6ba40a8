/* What a pinned loop starts has the cores of the whole process. */
#include "tests/support/core.h"
#include "tests/support/kernel.h"
#include "tests/support/threads.h"

#include <dirent.h>
#include <sched.h>
#include <stdlib.h>

static cpu_set_t all, pinned, afterwards;
static int (*start_something)(rota_loop *own);
static atomic_bool started;
static pid_t child;
static atomic_int threads_run;

static int start_on_the_pinned_loop(rota_loop *own, unsigned index, void **arg)
{
    (void)index, (void)arg;
    REQUIRE(sched_getaffinity(0, sizeof pinned, &pinned) == 0);
    REQUIRE(start_something(own) == 0);
    REQUIRE(sched_getaffinity(0, sizeof afterwards, &afterwards) == 0);
    started = true;
    return 0;
}

static void start_pinned(int (*start)(rota_loop *own))
{
    ck_ok(sched_getaffinity(0, sizeof all, &all));
    if (CPU_COUNT(&all) == 1)
        skip_test("with one core, no pin shows");
    start_something = start;
    rota_group_options options = {.loops = 1, .pin = true, .on_start = start_on_the_pinned_loop};
    ck_ok(rota_group_start(loop, &options, NULL, NULL));
    WAIT_UNTIL(started);
    ck_assert_int_eq(CPU_COUNT(&pinned), 1);
    ck_assert(CPU_EQUAL(&afterwards, &pinned));
}

static bool has_all_cores(pid_t id)
{
    cpu_set_t cores;
    REQUIRE(sched_getaffinity(id, sizeof cores, &cores) == 0);
    return CPU_EQUAL(&cores, &all);
}

static int count_pinned_threads(void)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        skip_test("there is no /proc to list the threads");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;)
        count += entry->d_name[0] != '.' && !has_all_cores((pid_t)strtol(entry->d_name, NULL, 10));
    closedir(threads);
    return count;
}

static int spawn_sleeper(rota_loop *own)
{
    rota_process process;
    const char *argv[] = {"sleep", "30", NULL};
    int error = rota_process_spawn(own, argv, NULL, NULL, NULL, &process);
    child = error ? 0 : rota_process_id(process);
    return error;
}

START_TEST(a_child_has_all_the_cores)
{
    if (_i)
        deny_system_call("pidfd_open", ENOSYS); /* so a thread waits for it */
    start_pinned(spawn_sleeper);
    ck_assert(has_all_cores(child));
    ck_assert_int_eq(count_pinned_threads(), 1);
}

static int spawn_nothing(rota_loop *own)
{
    rota_process_spawn(own, (const char *[]){"/no/such/program", NULL}, NULL, NULL, NULL, NULL);
    return 0;
}

START_TEST(a_failure_to_spawn_leaves_the_loop_pinned)
{
    start_pinned(spawn_nothing);
}

static int run_job(void *arg)
{
    (void)arg;
    threads_run++;
    return 0;
}

static int run_worker(rota_worker self, void *arg)
{
    (void)self;
    return run_job(arg);
}

static int run_member(rota_loop *own, unsigned index, void **arg)
{
    (void)own, (void)index;
    return run_job(arg);
}

static int start_threads(rota_loop *own)
{
    const rota_group_options group = {.loops = 1, .on_start = run_member};
    return rota_job_start(own, run_job, NULL, NULL, NULL) ||
           rota_worker_start(own, &(rota_worker_options){.on_start = run_worker}, NULL, NULL) ||
           rota_group_start(own, &group, NULL, NULL);
}

START_TEST(jobs_workers_and_groups_have_all_the_cores)
{
    start_pinned(start_threads);
    WAIT_UNTIL(threads_run == 3);
    ck_assert_int_eq(count_pinned_threads(), 1);
}

void add_tests(void)
{
    add_loop_test(a_child_has_all_the_cores, 2);
    add_test(a_failure_to_spawn_leaves_the_loop_pinned);
    add_test(jobs_workers_and_groups_have_all_the_cores);
}
