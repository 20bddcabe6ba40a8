/* File watchers. */
#include "tests/support/files.h"
#include "tests/support/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct record {
    rota_file_watcher watcher;
    int events; /* all that were reported */
    char name[32];
    int closes;
    int status;
    struct record *victim; /* closed by the callback */
};

static void record_change(rota_file_watcher watcher, int events, const char *name, void *arg)
{
    struct record *record = arg;
    ck_assert(watcher.id == record->watcher.id && !record->closes);
    record->events |= events;
    snprintf(record->name, sizeof record->name, "%s", name ? name : "");
    if (record->victim)
        ck_ok(rota_file_watcher_close(record->victim->watcher));
    record->victim = NULL;
}

static void record_close(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    struct record *record = arg;
    record->closes++;
    record->status = status;
}

static int watch(const char *path, struct record *record)
{
    const rota_file_watcher_options options = {record_change, record_close};
    return rota_file_watch(loop, path, &options, record, &record->watcher);
}

static struct record first, second;

static void watch_a_file(void)
{
    enter_scratch_directory();
    put_text("file", "old");
    ck_ok(watch("file", &first));
}

/* Waits for the events, and for any that follow closely. */
static void expect(struct record *record, int events)
{
    RUN_UNTIL(record->events & events);
    run_for_ms(5);
    ck_assert_int_eq(record->events, events);
    record->events = 0;
}

START_TEST(writes_and_new_permissions_are_changes)
{
    watch_a_file();
    ck_assert_str_eq(text_of("file"), "old");
    run_for_ms(5);
    ck_assert_int_eq(first.events, 0);
    put_text("file", "new");
    expect(&first, ROTA_FILE_CHANGED);
    ck_ok(chmod("file", 0400));
    expect(&first, ROTA_FILE_CHANGED);
    free_loop();
    ck_assert(first.closes == 1 && first.status == -ECANCELED);
}

START_TEST(a_directory_reports_its_entries)
{
    enter_scratch_directory();
    ck_ok(watch(".", &first));
    ck_ok(mkdir("entry", 0700));
    expect(&first, ROTA_FILE_ENTRIES);
#ifdef __linux__
    ck_assert_str_eq(first.name, "entry");
#endif
    ck_ok(rename("entry", "renamed"));
    expect(&first, ROTA_FILE_ENTRIES);
    ck_ok(rmdir("renamed"));
    expect(&first, ROTA_FILE_ENTRIES);
}

START_TEST(the_watch_follows_a_file_that_is_replaced)
{
    watch_a_file();
    int reader = _i ? open("file", O_RDONLY) : -1;
    for (int round = 0; round < 3; round++) {
        put_text("draft", "new");
        ck_ok(rename("draft", "file"));
        expect(&first, ROTA_FILE_CHANGED);
    }
    put_text("file", "newer");
    expect(&first, ROTA_FILE_CHANGED);
    ck_assert_int_eq(first.closes, 0);
    if (reader >= 0)
        close(reader);
}

START_TEST(a_relative_path_survives_a_change_of_directory)
{
    watch_a_file();
    ck_ok(mkdir("elsewhere", 0700));
    ck_ok(chdir("elsewhere"));
    put_text("draft", "new");
    ck_ok(rename("draft", "../file"));
    expect(&first, ROTA_FILE_CHANGED);
}

START_TEST(a_file_that_goes_closes_its_watcher)
{
    watch_a_file();
    int reader = open("file", O_RDONLY);
    ck_ok(_i ? rename("file", "moved") : unlink("file"));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(first.events, ROTA_FILE_GONE);
    ck_assert(first.closes == 1 && first.status == -ENOENT);
    ck_assert_int_eq(rota_file_watcher_close(first.watcher), -ESTALE);
    close(reader);
}

START_TEST(closing_one_watcher_of_a_file_leaves_the_other)
{
    watch_a_file();
    ck_ok(watch("./file", &second));
    put_text("file", "both");
    expect(&first, ROTA_FILE_CHANGED);
    expect(&second, ROTA_FILE_CHANGED);
    ck_ok(rota_file_watcher_close(first.watcher));
    put_text("file", "one");
    expect(&second, ROTA_FILE_CHANGED);
    ck_assert(first.events == 0 && first.closes == 1 && first.status == 0);
}

START_TEST(a_watcher_closed_by_another_hears_nothing_more)
{
    watch_a_file();
    ck_ok(watch("file", &second));
    first.victim = &second;
    second.victim = &first;
    put_text("file", "new");
    RUN_UNTIL(first.closes || second.closes);
    ck_assert(!first.events != !second.events);
}

START_TEST(a_watcher_can_close_itself)
{
    watch_a_file();
    first.victim = &first;
    put_text("file", "new");
    ck_ok(rota_loop_run(loop));
    ck_assert(first.closes == 1 && first.status == 0);
}

START_TEST(only_a_referenced_watcher_keeps_the_loop_alive)
{
    watch_a_file();
    ck_ok(rota_file_watcher_unref(first.watcher));
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_file_watcher_ref(first.watcher));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
}

START_TEST(each_of_many_watchers_hears_its_own_file)
{
    enum { COUNT = 200 };
    static struct record records[COUNT];
    char paths[COUNT][16];
    enter_scratch_directory();
    for (int i = 0; i < COUNT; i++) {
        snprintf(paths[i], sizeof paths[i], "%d", i);
        put_text(paths[i], "");
        ck_ok(watch(paths[i], &records[i]));
    }
    for (int i = 1; i < COUNT; i += 2)
        put_text(paths[i], "new");
    for (int i = 1; i < COUNT; i += 2)
        RUN_UNTIL(records[i].events);
    for (int i = 0; i < COUNT; i++)
        ck_assert_int_eq(records[i].events, i % 2 ? ROTA_FILE_CHANGED : 0);
}

START_TEST(a_change_behind_a_flood_of_others_is_not_lost)
{
    watch_a_file();
    ck_ok(mkdir("busy", 0700));
    ck_ok(watch("busy", &second));
    int fds[] = {creat("busy/a", 0600), creat("busy/b", 0600)};
    /* More than Linux queues by default. */
    for (int i = 0; i < 17000; i++)
        fchmod(fds[i % 2], 0600);
    close(fds[0]);
    close(fds[1]);
    put_text("file", "new");
    RUN_UNTIL(first.events & ROTA_FILE_CHANGED);
}

START_TEST(a_child_that_frees_the_loop_leaves_the_parent_its_watches)
{
    watch_a_file();
    run_for_ms(1);
    pid_t child = fork();
    if (child == 0) {
        free_loop();
        _exit(first.closes != 1);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    put_text("file", "new");
    expect(&first, ROTA_FILE_CHANGED);
}

START_TEST(a_bad_path_is_refused_at_once)
{
    enter_scratch_directory();
    ck_assert_int_eq(watch("missing", &first), -ENOENT);
    ck_assert_int_eq(watch("", &first), -ENOENT);
    ck_assert_int_eq(watch(NULL, &first), -EINVAL);
    ck_assert_int_eq(rota_file_watch(loop, ".", NULL, NULL, NULL), -EINVAL);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(first.closes, 0);
}

START_TEST(watching_works_after_any_failed_allocation)
{
    enter_scratch_directory();
    put_text("file", "old");
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        first = (struct record){0};
        fail_allocation(n);
        int error = watch("file", &first);
        if (!allocation_failed()) {
            ck_assert(!error && n > 1);
            break;
        }
        ck_assert_int_eq(error, -ENOMEM);
        ck_ok(watch("file", &first));
        put_text("file", "new");
        RUN_UNTIL(first.events);
    }
}

void add_tests(void)
{
    add_test(writes_and_new_permissions_are_changes);
    add_test(a_directory_reports_its_entries);
    add_loop_test(the_watch_follows_a_file_that_is_replaced, 2);
    add_test(a_relative_path_survives_a_change_of_directory);
    add_loop_test(a_file_that_goes_closes_its_watcher, 2);
    add_test(closing_one_watcher_of_a_file_leaves_the_other);
    add_test(a_watcher_closed_by_another_hears_nothing_more);
    add_test(a_watcher_can_close_itself);
    add_test(only_a_referenced_watcher_keeps_the_loop_alive);
    add_test(each_of_many_watchers_hears_its_own_file);
    add_test(a_change_behind_a_flood_of_others_is_not_lost);
    add_test(a_child_that_frees_the_loop_leaves_the_parent_its_watches);
    add_test(a_bad_path_is_refused_at_once);
    add_test(watching_works_after_any_failed_allocation);
}
