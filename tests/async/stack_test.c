/* The stacks of async functions on Linux: how many there can be, their guards and their memory. */
#include "async/context.h"
#undef COUNT_OF /* the tests have their own */
#include "os/linux_calls.h"
#include "tests/support/outcome.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { DEFAULT_STACK = 256 << 10, SMALL_STACK = 16 << 10, GUARD = 64 << 10 };
enum { GUARD_INSTALL = 102 }; /* for madvise */
enum { MOST_FUNCTIONS = 100000 };

static struct function {
    rota_resolver wake;
    char *frame; /* NULL once it has returned */
    size_t stack_size;
} functions[MOST_FUNCTIONS];
static int started;
static size_t stack_size = DEFAULT_STACK;
static size_t page;

static rota_value wait_to_be_woken(rota_loop *own, void *arg)
{
    struct function *self = arg;
    volatile ptrdiff_t local = self - functions;
    self->frame = __builtin_frame_address(0);
    rota_await(rota_promise_new(own, &self->wake), NULL);
    REQUIRE(local == self - functions);
    self->frame = NULL;
    return rota_result(0);
}

static int start_on(rota_loop *chosen)
{
    REQUIRE(started < MOST_FUNCTIONS);
    functions[started].stack_size = stack_size;
    int error = rota_async_start(chosen, wait_to_be_woken, &functions[started]);
    started += !error;
    return error;
}

static void start(int count)
{
    while (count--)
        REQUIRE(start_on(loop) == 0);
}

static void set_stack_size(size_t size)
{
    ck_ok(rota_async_set_stack_size(loop, size));
    stack_size = size;
}

static void finish_all_but_one_in(int spacing)
{
    for (int i = 0; i < started; i++) {
        if (functions[i].frame && i % spacing != spacing / 2)
            REQUIRE(rota_promise_resolve(functions[i].wake, rota_result(0)) == 0);
    }
    step_now();
}

/* A loop trims only while something keeps it alive. */
static void keep_loop_alive(void)
{
    ck_ok(rota_promise_drop(rota_sleep(loop, rota_seconds(1000))));
}

static char *map(size_t size)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

/* The number after `label`, on the first line that begins with it. */
static long read_number(const char *path, const char *label)
{
    char line[256];
    long number = -1;
    FILE *file = fopen(path, "r");
    while (file && number < 0 && fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0)
            number = strtol(line + strlen(label), NULL, 10);
    }
    if (file)
        fclose(file);
    if (number < 0)
        skip_test("/proc does not give a figure that the test needs");
    return number;
}

static long status_bytes(const char *label)
{
    return read_number("/proc/self/status", label) * 1024;
}

static void need_plain_memory(void)
{
#if defined(WITH_ASAN) || defined(WITH_TSAN)
    skip_test("the sanitizer's memory would be counted");
#endif
}

/* Guards. */

static sigjmp_buf after_fault;

static void leave_fault(int number)
{
    siglongjmp(after_fault, number);
}

__attribute__((no_sanitize("address", "thread"))) static bool faults(const volatile char *address)
{
    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = leave_fault}, &before);
    volatile bool faulted = true;
    if (!sigsetjmp(after_fault, true)) {
        (void)*address;
        faulted = false;
    }
    sigaction(SIGSEGV, &before, NULL);
    return faulted;
}

static void need_markers(void)
{
    char *probe = map(page);
    if (madvise(probe, page, GUARD_INSTALL) != 0 || !faults(probe))
        skip_test("MADV_GUARD_INSTALL does not work here");
}

/* The advice returns `error`, which may be 0, and does nothing. */
static void disable_markers(int error)
{
    enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0 };
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_madvise, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2]) + LOW_HALF),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GUARD_INSTALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(steps), steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        skip_test("system calls cannot be filtered here");
}

/* The stack has its size, less the frames that it began with, and then comes a whole guard. */
static void check_guard(const struct function *function)
{
    const char *at = function->frame - function->stack_size + 1024;
    REQUIRE(!faults(at));
    for (const char *lowest = at - (16 << 10) - 2 * page; !faults(at); at -= page)
        REQUIRE(at > lowest);
    for (size_t below = 0; below < GUARD; below += page)
        REQUIRE(faults(at - below));
}

static void check_guards(void)
{
    for (int i = 0; i < started; i++) {
        if (functions[i].frame)
            check_guard(&functions[i]);
    }
}

/* How many of these addresses are in memory. */
static int count_resident(char *const *addresses, int count)
{
    int resident = 0;
    for (int i = 0; i < count; i++) {
        unsigned char state = 0;
        char *start = addresses[i] - (uintptr_t)addresses[i] % page;
        resident += mincore(start, page, &state) == 0 && state & 1;
    }
    return resident;
}

/* Finishes most functions, and waits until a sample of their stacks has gone. Returns the largest
 * percentage that went in one turn. */
static int end_burst(int spacing)
{
    char *frames[200];
    int count = 0;
    for (int i = 0; i < started; i += started / COUNT_OF(frames) + 1) {
        if (functions[i].frame && i % spacing != spacing / 2)
            frames[count++] = functions[i].frame;
    }
    ck_assert_int_eq(count_resident(frames, count), count);
    keep_loop_alive();
    finish_all_but_one_in(spacing);
    int most = 0;
    for (int before = count, after; before > 0; before = after) {
        REQUIRE(rota_loop_step(loop, rota_ms(5)) >= 0);
        after = count_resident(frames, count);
        most = LARGER(most, before - after);
    }
    return most * 100 / LARGER(count, 1);
}

START_TEST(stacks_are_guarded_when_new_and_when_made_again)
{
    start(150);
    check_guards();
    end_burst(10);
    check_guards();
    start(150);
    check_guards();
    run_in_child(check_guards);
}
END_TEST

START_TEST(stacks_of_several_sizes_are_guarded)
{
    static const size_t sizes[] = {SMALL_STACK, 1 << 20, SMALL_STACK + 1, DEFAULT_STACK, 1 << 20};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        set_stack_size(sizes[i]);
        start(10);
        finish_all_but_one_in(4);
        start(10);
        check_guards();
    }
    set_stack_size(SMALL_STACK);
    end_burst(4);
}
END_TEST

/* Some of the later stacks take slots that were cleared before the change. */
static void check_guards_across(void (*change)(void))
{
    start(30);
    end_burst(10);
    change();
    start(60);
    check_guards();
}

static void refuse_markers(void)
{
    disable_markers(EINVAL);
}

static void pretend_markers(void)
{
    disable_markers(0);
}

static void lock_memory(void)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0)
        skip_test("memory cannot be locked here");
}

START_TEST(stacks_are_guarded_when_markers_are_refused)
{
    check_guards_across(refuse_markers);
}
END_TEST

START_TEST(stacks_are_guarded_when_markers_do_nothing)
{
    check_guards_across(pretend_markers);
}
END_TEST

START_TEST(stacks_are_guarded_in_locked_memory)
{
    need_plain_memory();
    set_stack_size(SMALL_STACK);
    check_guards_across(lock_memory);
}
END_TEST

/* Numbers. */

static void need_overcommit(void)
{
    if (sizeof(void *) < 8 || read_number("/proc/sys/vm/overcommit_memory", "") == 2)
        skip_test("address space is limited here");
}

static void check_some_guards(void)
{
    for (int i = 0; i < started; i += 997)
        check_guard(&functions[i]);
}

START_TEST(functions_outnumber_mappings_at_five_kilobytes_each)
{
    need_markers();
    need_plain_memory();
#if !defined(SWITCH_X86_64) && !defined(SWITCH_AARCH64)
    skip_test("swapcontext needs more memory");
#endif
    if (page != 4096)
        skip_test("pages are larger than 4 KiB here");
    need_overcommit();
    memset(functions, 0, sizeof functions);
    long before = status_bytes("VmRSS:") + status_bytes("VmPTE:");
    start(MOST_FUNCTIONS);
    long after = status_bytes("VmRSS:") + status_bytes("VmPTE:");
    ck_assert_int_le((after - before) / MOST_FUNCTIONS, 5 << 10);
    check_some_guards();
}
END_TEST

START_TEST(a_process_whose_stacks_exceed_the_memory_can_fork)
{
    need_markers();
    need_plain_memory();
    need_overcommit();
    set_stack_size(1 << 30);
    start(1000);
    run_in_child(check_some_guards);
}
END_TEST

START_TEST(three_functions_take_little_address_space)
{
    need_plain_memory();
    long before = status_bytes("VmSize:");
    start(3);
    ck_assert_int_le(status_bytes("VmSize:") - before, 2 << 20);
}
END_TEST

START_TEST(stacks_fill_what_address_space_is_left)
{
    need_plain_memory();
    start(124); /* they come in large batches by now */
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_AS, &limit));
    rlim_t room = 30 * (DEFAULT_STACK + GUARD);
    ck_ok(setrlimit(RLIMIT_AS, &(struct rlimit){status_bytes("VmSize:") + room, limit.rlim_max}));
    int error = 0;
    while (!error && started < 1000)
        error = start_on(loop);
    ck_ok(setrlimit(RLIMIT_AS, &limit));
    if (!error)
        skip_test("RLIMIT_AS is not enforced here");
    ck_assert_int_eq(error, -ENOMEM);
    ck_assert_int_ge(started, 124 + 20);
    check_guards();
}
END_TEST

static void make_mappings(long count)
{
    char *start = map(count * page);
    for (long i = 1; i < count; i += 2)
        REQUIRE(mprotect(start + i * page, page, PROT_NONE) == 0);
}

static void allocate_a_large_block(void)
{
    void *volatile block = malloc(64 << 20);
    ck_assert_ptr_nonnull(block);
    free(block);
}

START_TEST(without_markers_the_limit_leaves_mappings_to_the_program)
{
#ifdef WITH_TSAN
    skip_test("the sanitizer has a lower limit of its own");
#endif
    long limit = read_number("/proc/sys/vm/max_map_count", "");
    if (limit > 2 * MOST_FUNCTIONS)
        skip_test("vm.max_map_count is too high to reach");
    refuse_markers();
    rota_loop *other;
    ck_ok(rota_loop_new(NULL, &other));
    ck_ok(rota_async_set_stack_size(other, SMALL_STACK));
    set_stack_size(SMALL_STACK);

    /* The program has mappings of its own, and makes more after stacks have been counted. */
    make_mappings(limit / 2);
    start((int)limit / 64);
    make_mappings(limit / 8);
    int error = 0;
    while (!error)
        error = start_on(started % 2 ? loop : other);
    ck_assert_int_eq(error, -ENOMEM);
    ck_assert_int_eq(start_on(loop), -ENOMEM);
    ck_assert_int_eq(start_on(other), -ENOMEM);
    ck_assert_int_gt(started, limit / 8);
    check_some_guards();

    run_on_thread(allocate_a_large_block);
    make_mappings(limit / 32);
    rota_loop_free(other);
    start(100);
}
END_TEST

/* Memory. */

START_TEST(memory_returns_over_many_turns_around_those_that_live_on)
{
    set_stack_size(SMALL_STACK);
    start(10000);
    ck_assert_int_lt(end_burst(47), 75);
    check_guards();
}
END_TEST

static void need_page_tables_to_be_freed(void)
{
    enum { SIZE = 256 << 20 };
    char *probe = map(SIZE);
    madvise(probe, SIZE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < SIZE; i += 1 << 20)
        probe[i] = 1;
    long before = status_bytes("VmPTE:");
    madvise(probe, SIZE, MADV_DONTNEED);
    if (status_bytes("VmPTE:") >= before)
        skip_test("this kernel frees page tables only with their mapping");
    munmap(probe, SIZE);
}

START_TEST(page_tables_return_around_those_that_live_on)
{
    need_markers();
    need_plain_memory();
    need_page_tables_to_be_freed();
    long before = status_bytes("VmPTE:");
    start(6400);
    long peak = status_bytes("VmPTE:") - before;
    end_burst(64);
    RUN_UNTIL(status_bytes("VmPTE:") - before < peak / 3);
}
END_TEST

START_TEST(freeing_the_loop_unmaps_the_stacks_of_suspended_functions)
{
    char *frames[100];
    start(COUNT_OF(frames));
    for (int i = 0; i < COUNT_OF(frames); i++)
        frames[i] = functions[i].frame;
    finish_all_but_one_in(3);
    free_loop();
    ck_assert_int_eq(count_resident(frames, COUNT_OF(frames)), 0);
}
END_TEST

void add_tests(void)
{
    page = (size_t)sysconf(_SC_PAGESIZE);
    add_plain_test(stacks_are_guarded_when_new_and_when_made_again);
    add_plain_test(stacks_of_several_sizes_are_guarded);
    add_plain_test(stacks_are_guarded_when_markers_are_refused);
    add_plain_test(stacks_are_guarded_when_markers_do_nothing);
    add_plain_test(stacks_are_guarded_in_locked_memory);
    add_plain_test(functions_outnumber_mappings_at_five_kilobytes_each);
    add_plain_test(a_process_whose_stacks_exceed_the_memory_can_fork);
    add_plain_test(three_functions_take_little_address_space);
    add_plain_test(stacks_fill_what_address_space_is_left);
    add_plain_test(without_markers_the_limit_leaves_mappings_to_the_program);
    add_test(memory_returns_over_many_turns_around_those_that_live_on);
    add_plain_test(page_tables_return_around_those_that_live_on);
    add_plain_test(freeing_the_loop_unmaps_the_stacks_of_suspended_functions);
}
