/* The main() of every suite, and the fixture around each test. */
#include "harness.h"

#include "kernel.h"
#include "loopback.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BACKENDS = 4, TIME_LIMIT_S = 30, DESCRIPTORS_CHECKED = 4096 };
enum { EXIT_SKIPPED = 77 }; /* as Automake has it */

rota_loop *loop;

static const char *backend_names[MAX_BACKENDS];
static TCase *backend_cases[MAX_BACKENDS];
static TCase *repeat_cases[MAX_BACKENDS]; /* NULL unless they are asked for */
static size_t backend_count;
static TCase *plain_case;
static int descriptors_before;
static bool emulated;
/* Shared with the processes that run the tests. A test's children may each skip it. */
static struct {
    int count;
    bool this_test;
} * skips;
static char log_text[4096];

void add_loop_test(const TTest *test, int count)
{
    for (size_t i = 0; i < backend_count; i++) {
        tcase_add_loop_test(backend_cases[i], test, 0, count);
        if (repeat_cases[i])
            tcase_add_loop_test(repeat_cases[i], test, 0, count);
    }
}

void add_test(const TTest *test)
{
    add_loop_test(test, 1);
}

void add_plain_test(const TTest *test)
{
    tcase_add_test(plain_case, test);
}

void skip_test(const char *reason)
{
    printf("SKIP: %s: %s\n", tcase_name(), reason);
    fflush(stdout);
    skips->count += !skips->this_test;
    skips->this_test = true;
    _exit(0);
}

void skip_on_libkqueue(const char *reason)
{
    if (emulated)
        skip_test(reason);
}

void free_loop(void)
{
    rota_loop_free(loop);
    loop = NULL;
}

void remake_loop(rota_loop_options options)
{
    free_loop();
    options.allocator = counting_allocator;
    ck_ok(rota_loop_new(&options, &loop));
}

rota_stats stats_now(void)
{
    rota_stats stats;
    ck_ok(rota_loop_stats(loop, &stats));
    return stats;
}

int open_descriptors(void)
{
    int count = 0;
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) {
        for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
            count += fcntl(fd, F_GETFD) >= 0;
        return count;
    }
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count - 1; /* the listing's own */
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t cpu_time_ns(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

bool kernel_is_at_least(int major, int minor)
{
    struct utsname names = {0};
    uname(&names);
    char *rest;
    long version = 1000 * strtol(names.release, &rest, 10);
    return version + strtol(rest + 1, NULL, 10) >= 1000L * major + minor;
}

void sleep_ms(int ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) < 0)
        continue;
}

void run_for_ms(int ms)
{
    int64_t end = monotonic_ns() + rota_ms(ms).ns;
    for (int64_t now; (now = monotonic_ns()) < end;) {
        int alive = rota_loop_step(loop, (rota_duration){end - now});
        ck_assert_int_ge(alive, 0);
        if (!alive)
            return;
    }
    /* On a loaded machine, the time may have passed with the test not running. */
    for (int turns = 0; turns < 8; turns++)
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
}

void note(const char *word)
{
    size_t used = strlen(log_text);
    ck_assert_uint_lt(used + strlen(word) + 1, sizeof log_text);
    snprintf(log_text + used, sizeof log_text - used, "%s%s", used ? " " : "", word);
}

void note_arg(rota_loop *unused, void *word)
{
    (void)unused;
    note(word);
}

const char *notes(void)
{
    return log_text;
}

static void set_up(void)
{
    log_text[0] = '\0';
    skips->this_test = false;
    descriptors_before = open_descriptors();
    remake_loop((rota_loop_options){0});
#ifdef __linux__
    emulated = strcmp(rota_loop_backend(loop), "kqueue") == 0;
#endif
}

static void tear_down(void)
{
    fail_allocation(0);
    free_loop();
    ck_assert_msg(bytes_allocated() == 0, "%zu bytes leaked", bytes_allocated());
    if (!emulated)
        ck_assert_int_eq(open_descriptors(), descriptors_before);
}

static TCase *new_case(const char *name)
{
    TCase *tcase = tcase_create(name);
    tcase_set_timeout(tcase, TIME_LIMIT_S);
    tcase_add_checked_fixture(tcase, set_up, tear_down);
    return tcase;
}

void repeat_tests_after(void (*prepare)(void))
{
    static char names[MAX_BACKENDS][32];
    for (size_t i = 0; i < backend_count; i++) {
        snprintf(names[i], sizeof names[i], "%s, repeated", backend_names[i]);
        repeat_cases[i] = new_case(names[i]);
        tcase_add_checked_fixture(repeat_cases[i], prepare, NULL);
    }
}

/* Adds to the totals and frees the case. */
static void run_case(const char *program, TCase *tcase, int *run, int *failed)
{
    Suite *suite = suite_create(program);
    suite_add_tcase(suite, tcase);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    *run += srunner_ntests_run(runner);
    *failed += srunner_ntests_failed(runner);
    srunner_free(runner);
}

/* Tried in a child, so that the tests inherit nothing that the attempt leaves behind. */
static bool backend_works(const char *name)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        int error = rota_loop_new(&(rota_loop_options){.backend = name}, &loop);
        if (error)
            printf("SKIP: every test on %s: %s\n", name, rota_strerror(error));
        fflush(stdout);
        _exit(error ? EXIT_SKIPPED : EXIT_SUCCESS);
    }
    int status = 0;
    /* After a crash the tests run, and fail. */
    return child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) ||
           WEXITSTATUS(status) != EXIT_SKIPPED;
}

int main(int argc, char **argv)
{
    (void)argc;
    skips = mmap(NULL, sizeof *skips, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (skips == MAP_FAILED)
        return EXIT_FAILURE;
    /* No packet can then leave the machine, and no other suite can take a port that one freed. */
    isolate_network();
    prepare_loopback();

    const char *only = getenv("ROTA_BACKEND");
    const char *name;
    for (size_t i = 0; (name = rota_backend_name(i)) != NULL; i++) {
        if (only && *only && strcasecmp(only, name) != 0)
            continue;
        if (!backend_works(name)) {
            skips->count++;
            continue;
        }
        backend_names[backend_count] = name;
        backend_cases[backend_count++] = new_case(name);
    }
    fflush(stdout);
    if (backend_count == 0)
        return EXIT_SKIPPED;
    plain_case = new_case("any backend");
    add_tests();

    int run = skips->count; /* a backend that does not work counts as one test */
    int failed = 0;
    for (size_t i = 0; i < backend_count; i++) {
        setenv("ROTA_BACKEND", backend_names[i], 1);
        run_case(argv[0], backend_cases[i], &run, &failed);
        if (repeat_cases[i])
            run_case(argv[0], repeat_cases[i], &run, &failed);
    }
    setenv("ROTA_BACKEND", backend_names[0], 1);
    run_case(argv[0], plain_case, &run, &failed);
    printf("%d passed, %d failed, %d skipped\n", run - failed - skips->count, failed, skips->count);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
