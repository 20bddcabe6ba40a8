/* Files, signals and children, awaited. */
#include "tests/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define AWAIT(promise) rota_await(promise, NULL)

static void run_async(rota_async_fn *fn, void *arg)
{
    rota_promise_drop(rota_async(loop, fn, arg));
    ck_ok(rota_loop_run(loop));
}

static rota_value done(void)
{
    note("done");
    return rota_result(0);
}

static void write_a_file(rota_loop *own)
{
    rota_value file, info;
    ck_ok(AWAIT(rota_file_mkdir_async(own, "folder", 0700)));
    int fd = (int)rota_await(rota_file_open_async(own, "draft", O_RDWR | O_CREAT, 0600), &file);
    ck_ok(AWAIT(rota_file_write_async(own, fd, "hello", 5, 0)));
    ck_ok(AWAIT(rota_file_sync_async(own, fd)));
    ck_ok(rota_await(rota_file_fstat_async(own, fd), &info));
    ck_assert_uint_eq(((rota_file_info *)info.data)->size, 5);
    rota_value_free(&info);
    ck_ok(AWAIT(rota_file_close_async(own, fd)));
    ck_ok(AWAIT(rota_file_rename_async(own, "draft", "folder/file")));
}

static rota_value use_every_operation(rota_loop *own, void *arg)
{
    (void)arg;
    write_a_file(own);
    rota_value file, part, whole, listing;
    int fd = (int)rota_await(rota_file_open_async(own, "folder/file", O_RDONLY, 0), &file);
    ck_assert_int_eq(rota_await(rota_file_read_async(own, fd, 100, 1), &part), 4);
    ck_assert_int_eq(rota_await(rota_file_read_all_async(own, "folder/file", 5), &whole), 5);
    ck_assert_int_eq(rota_await(rota_file_list_async(own, "folder"), &listing), 1);
    ck_ok(AWAIT(rota_file_unlink_async(own, "folder/file")));
    ck_ok(AWAIT(rota_file_rmdir_async(own, "folder")));
    ck_assert_int_eq(AWAIT(rota_file_stat_async(own, "folder")), -ENOENT);
    ck_assert_int_eq(AWAIT(rota_file_stat_async(own, NULL)), -EINVAL);

    ck_assert_str_eq(part.data, "ello");
    ck_assert_str_eq(whole.data, "hello");
    ck_assert_str_eq(((rota_file_entry *)listing.data)->name, "file");
    rota_value_free(&file);
    rota_value_free(&part);
    rota_value_free(&whole);
    rota_value_free(&listing);
    return done();
}

START_TEST(every_file_operation_can_be_awaited)
{
    enter_scratch_directory();
    run_async(use_every_operation, NULL);
    ck_assert_str_eq(notes(), "done");
}

START_TEST(a_descriptor_that_nobody_receives_is_closed)
{
    enter_scratch_directory();
    put_text("file", "");
    int before = open_descriptors();
    rota_promise promise = rota_file_open_async(loop, "file", O_RDONLY, 0);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_gt(open_descriptors(), before);
    /* Otherwise it is left to the freeing of the loop, which the fixture checks. */
    if (_i) {
        rota_promise_drop(promise);
        ck_ok(rota_loop_run(loop));
        ck_assert_int_eq(open_descriptors(), before);
    }
}

static rota_value cancel_a_change(rota_loop *own, void *arg)
{
    rota_promise promise = rota_file_mkdir_async(own, arg, 0700);
    ck_ok(rota_promise_cancel(promise));
    ck_assert_int_eq(AWAIT(promise), -ECANCELED);
    return done();
}

START_TEST(cancelling_a_promise_cancels_its_request)
{
    enter_scratch_directory();
    run_async(cancel_a_change, (void *)"folder");
    ck_assert_str_eq(notes(), "done");
    ck_assert_int_eq(access("folder", F_OK), -1);
}

static rota_value await_signals(rota_loop *own, void *arg)
{
    (void)arg;
    rota_promise next = rota_signal_next(own, SIGUSR1);
    raise(SIGUSR1);
    ck_assert_int_eq(AWAIT(next), SIGUSR1);
    ck_assert_int_eq(AWAIT(rota_timeout(rota_signal_next(own, SIGUSR1), rota_ms(1))), -ETIMEDOUT);
    ck_assert_int_eq(AWAIT(rota_signal_next(own, SIGKILL)), -EINVAL);
    return done();
}

START_TEST(the_next_signal_can_be_awaited_or_timed_out)
{
    run_async(await_signals, NULL);
    ck_assert_str_eq(notes(), "done");
    ck_assert(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

static rota_value await_children(rota_loop *own, void *arg)
{
    (void)arg;
    const char *shell[] = {"sh", "-c", "exit 7", NULL}, *sleeper[] = {"sleep", "100", NULL};
    ck_assert_int_eq(AWAIT(rota_process_spawn_async(own, shell, NULL, NULL)), 7);
    rota_process process;
    rota_promise exit = rota_process_spawn_async(own, sleeper, NULL, &process);
    ck_assert_int_gt(rota_process_id(process), 0);
    ck_assert_int_eq(AWAIT(rota_timeout(exit, rota_ms(5))), -ETIMEDOUT);
    return done();
}

START_TEST(a_child_can_be_awaited_and_a_timeout_ends_it)
{
    run_async(await_children, NULL);
    ck_assert_str_eq(notes(), "done");
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}

static rota_value read_and_list(rota_loop *own, void *result)
{
    int64_t size = AWAIT(rota_file_read_all_async(own, "file", SIZE_MAX));
    *(int64_t *)result = size < 0 ? size : AWAIT(rota_file_list_async(own, "."));
    return rota_result(0);
}

START_TEST(freeing_the_loop_wakes_a_function_that_awaits_a_file)
{
    enter_scratch_directory();
    close(open_pattern("file", PATTERN_SIZE));
    int64_t result = 0;
    rota_promise_drop(rota_async(loop, read_and_list, &result));
    for (int i = 0; i < _i; i++)
        rota_loop_step(loop, rota_ms(0));
    free_loop();
    ck_assert_int_eq(result, -ECANCELED);
}

START_TEST(a_failed_allocation_is_a_rejection)
{
    enter_scratch_directory();
    put_text("file", "text");
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        int64_t result = -ENOMEM;
        fail_allocation(n);
        rota_promise_drop(rota_async(loop, read_and_list, &result));
        rota_loop_run(loop);
        if (!allocation_failed()) {
            ck_assert_int_eq(result, 1);
            break;
        }
        ck_assert(result == -ENOMEM || result == 1);
    }
}

void add_tests(void)
{
    add_test(every_file_operation_can_be_awaited);
    add_loop_test(a_descriptor_that_nobody_receives_is_closed, 2);
    add_test(cancelling_a_promise_cancels_its_request);
    add_test(the_next_signal_can_be_awaited_or_timed_out);
    add_test(a_child_can_be_awaited_and_a_timeout_ends_it);
    add_loop_test(freeing_the_loop_wakes_a_function_that_awaits_a_file, 2);
    add_test(a_failed_allocation_is_a_rejection);
}
