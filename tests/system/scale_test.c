/* The cost of one object must not grow with the number of its kind.
 *
 * Cost is counted as the pages of the loop's memory that are touched: they are all protected, and
 * each fault gives one back. A walk over the other objects touches hundreds. */
#include "tests/support/core.h"
#include "tests/support/files.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { MANY = 20000, FEW_PAGES = 24, MOST_MAPPINGS = 4096 };

static struct mapping {
    char *start;
    size_t size;
} mappings[MOST_MAPPINGS];
static size_t page_size;
static volatile sig_atomic_t pages_touched;
static rota_loop *measured;

static struct mapping *find_mapping(const void *start)
{
    struct mapping *mapping = mappings;
    while (mapping->start != start)
        REQUIRE(++mapping < mappings + MOST_MAPPINGS);
    return mapping;
}

static void *reallocate(void *block, size_t size, void *arg)
{
    (void)arg;
    char *fresh = NULL;
    if (size) {
        fresh = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        REQUIRE(fresh != MAP_FAILED);
        *find_mapping(NULL) = (struct mapping){fresh, size};
    }
    if (block) {
        struct mapping *old = find_mapping(block);
        if (fresh)
            memcpy(fresh, block, size < old->size ? size : old->size);
        munmap(block, old->size);
        old->start = NULL;
    }
    return fresh;
}

static void protect_all(int access)
{
    for (int i = 0; i < MOST_MAPPINGS; i++)
        REQUIRE(!mappings[i].start || mprotect(mappings[i].start, mappings[i].size, access) == 0);
}

static void give_page_back(int number, siginfo_t *fault, void *context)
{
    (void)context;
    char *address = fault->si_addr;
    pages_touched++;
    if (mprotect(address - (uintptr_t)address % page_size, page_size, PROT_READ | PROT_WRITE) < 0)
        signal(number, SIG_DFL);
}

static void open_measured_loop(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    ck_ok(rota_loop_new(&(rota_loop_options){.allocator = {reallocate}}, &measured));
}

static void start_counting(void)
{
    struct sigaction action = {.sa_sigaction = give_page_back, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    protect_all(PROT_NONE);
}

static void expect_few_pages(void)
{
    protect_all(PROT_READ | PROT_WRITE);
    int touched = (int)pages_touched;
    rota_loop_free(measured);
    ck_assert_int_gt(touched, 0);
    ck_assert_int_le(touched, FEW_PAGES);
}

static int calls;

static void count_change(rota_file_watcher watcher, int events, const char *name, void *heard)
{
    (void)watcher, (void)events, (void)name;
    calls += !*(bool *)heard;
    *(bool *)heard = true;
}

/* Elsewhere each watcher has a descriptor, and the kernel walks a list of them to close one. */
#ifdef __linux__
enum { FILE_WATCHERS = MANY };
#else
enum { FILE_WATCHERS = MANY / 10 };
#endif

START_TEST(one_of_many_watchers_of_a_path_costs_little)
{
    static rota_file_watcher watchers[FILE_WATCHERS];
    static bool heard[FILE_WATCHERS];
    const rota_file_watcher_options options = {.on_change = count_change};
    enter_scratch_directory();
    put_text("file", "old");
    open_measured_loop();
    for (int i = 0; i < FILE_WATCHERS; i++) {
        int error = rota_file_watch(measured, "file", &options, &heard[i], &watchers[i]);
        if (error == -EMFILE || error == -ENFILE)
            skip_test("each watcher takes a descriptor here, and there are too few");
        REQUIRE(!error);
    }
    put_text("next", "new");
    ck_ok(rename("next", "file"));
    while (calls < FILE_WATCHERS)
        REQUIRE(rota_loop_step(measured, rota_ms(5)) == 1);

    start_counting();
    ck_ok(rota_file_watcher_close(watchers[FILE_WATCHERS / 2]));
    ck_ok(rota_file_watch(measured, "file", &options, heard, NULL));
    expect_few_pages();
}

static void ignore_readiness(rota_watcher watcher, int events, void *arg)
{
    (void)watcher, (void)events, (void)arg;
}

START_TEST(one_of_many_watchers_of_a_descriptor_costs_little)
{
    static rota_watcher watchers[MANY];
    const rota_watcher_options options = {.on_ready = ignore_readiness};
    int ends[2];
    ck_ok(pipe(ends));
    open_measured_loop();
    for (int i = 0; i < MANY; i++)
        REQUIRE(rota_watch(measured, ends[0], ROTA_READABLE, &options, NULL, &watchers[i]) == 0);

    start_counting();
    ck_ok(rota_watcher_close(watchers[MANY / 2]));
    ck_ok(rota_watcher_set_events(watchers[MANY / 4], 0));
    ck_ok(rota_watch(measured, ends[0], ROTA_READABLE, &options, NULL, NULL));
    expect_few_pages();
    close(ends[0]);
    close(ends[1]);
}

static void count_signal(rota_signal watcher, int number, void *arg)
{
    (void)watcher, (void)number, (void)arg;
    calls++;
}

START_TEST(a_signal_costs_nothing_for_the_watchers_of_another)
{
    const rota_signal_options options = {.on_signal = count_signal};
    open_measured_loop();
    for (int i = 0; i < MANY; i++)
        REQUIRE(rota_signal_watch(measured, i ? SIGUSR1 : SIGUSR2, &options, NULL, NULL) == 0);
    ck_assert_int_eq(rota_loop_step(measured, rota_ms(0)), 1);
    ck_ok(raise(SIGUSR2));

    start_counting();
    while (!calls)
        REQUIRE(rota_loop_step(measured, rota_ms(0)) == 1);
    expect_few_pages();
    ck_assert_int_eq(calls, 1);
}

START_TEST(one_of_many_requests_on_a_file_costs_little)
{
    static rota_file_request requests[MANY];
    enter_scratch_directory();
    int fd = open_pattern("file", 0);
    open_measured_loop();
    for (int i = 0; i < MANY; i++)
        REQUIRE(rota_file_write(measured, fd, "x", 1, 0, NULL, NULL, &requests[i]) == 0);

    start_counting();
    ck_ok(rota_file_cancel(requests[MANY / 2]));
    ck_ok(rota_file_write(measured, fd, "x", 1, 0, NULL, NULL, NULL));
    expect_few_pages();
    close(fd);
}

void add_tests(void)
{
    add_test(one_of_many_watchers_of_a_path_costs_little);
    add_test(one_of_many_watchers_of_a_descriptor_costs_little);
    add_test(a_signal_costs_nothing_for_the_watchers_of_another);
    add_test(one_of_many_requests_on_a_file_costs_little);
}
