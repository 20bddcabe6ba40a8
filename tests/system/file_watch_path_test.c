/* File watchers whose path comes to name another file, though the old one is untouched. */
#include "tests/support/core.h"
#include "tests/support/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static struct record {
    int events;
    int closes;
    int status;
} heard;

static void record_change(rota_file_watcher watcher, int events, const char *name, void *record)
{
    (void)watcher, (void)name;
    ((struct record *)record)->events |= events;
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
    return rota_file_watch(loop, path, &options, record, NULL);
}

/* The kernel has queued every event by the time that the call which caused it returns. */
static void expect(int events)
{
    RUN_UNTIL(heard.events || !events);
    for (int turn = 0; turn < 32; turn++)
        step_now();
    ck_assert_int_eq(heard.events, events);
    heard.events = 0;
}

static void swap_link(const char *target, const char *link)
{
    ck_ok(symlink(target, "new link"));
    ck_ok(rename("new link", link));
}

/* one/etc/conf and two/etc/conf, and a link to the first release. */
static void make_releases(void)
{
    enter_scratch_directory();
    ck_ok(mkdir("one", 0700) || mkdir("one/etc", 0700));
    ck_ok(mkdir("two", 0700) || mkdir("two/etc", 0700));
    put_text("one/etc/conf", "1");
    put_text("two/etc/conf", "2");
    ck_ok(symlink("one", "current"));
}

START_TEST(swapping_any_link_of_the_path_is_a_change)
{
    static const char *const paths[] = {"current/etc/conf", "direct", "chained/etc/conf",
                                        "absolute/conf", "one/../two/up/./etc//conf"};
    char absolute[PATH_MAX + 16], directory[PATH_MAX];
    make_releases();
    ck_assert_ptr_nonnull(getcwd(directory, sizeof directory));
    snprintf(absolute, sizeof absolute, "%s/current/etc/", directory);
    ck_ok(symlink("current/etc/conf", "direct") || symlink("current", "chained") ||
          symlink(absolute, "absolute") || symlink("../current", "two/up"));
    ck_ok(watch(paths[_i], &heard));
    for (int round = 0; round < 4; round++) {
        swap_link(round % 2 ? "one" : "two", "current");
        expect(ROTA_FILE_CHANGED);
        put_text(round % 2 ? "two/etc/conf" : "one/etc/conf", "no longer watched");
        expect(0);
        put_text(paths[_i], "watched");
        expect(ROTA_FILE_CHANGED);
    }
}

START_TEST(the_path_may_itself_be_the_link)
{
    make_releases();
    ck_ok(symlink("one/etc/conf", "conf"));
    ck_ok(watch(_i ? "current" : "conf", &heard));
    swap_link(_i ? "two" : "two/etc/conf", _i ? "current" : "conf");
    expect(ROTA_FILE_CHANGED);
    put_text(_i ? "two/entry" : "two/etc/conf", "");
    expect(_i ? ROTA_FILE_ENTRIES : ROTA_FILE_CHANGED);
}

START_TEST(a_kubernetes_volume_is_followed_through_its_updates)
{
    enter_scratch_directory();
    ck_ok(mkdir("..0", 0700) || symlink("..0", "..data") || symlink("..data/conf", "conf"));
    put_text("..0/conf", "first");
    ck_ok(watch("conf", &heard));
    for (int version = 1; version < 5; version++) {
        char directory[16], file[32];
        snprintf(directory, sizeof directory, "..%d", version);
        snprintf(file, sizeof file, "%s/conf", directory);
        ck_ok(mkdir(directory, 0700));
        put_text(file, "next");
        swap_link(directory, "..data");
        directory[2]--, file[2]--;
        ck_ok(unlink(file) || rmdir(directory));
        expect(ROTA_FILE_CHANGED);
    }
    ck_assert_int_eq(heard.closes, 0);
}

START_TEST(a_link_that_still_leads_to_the_file_is_no_change_but_is_watched)
{
    make_releases();
    ck_ok(watch("current/etc/conf", &heard));
    ck_ok(symlink("one", "between"));
    swap_link("between", "current");
    put_text("one/etc/other", "");
    ck_ok(chmod("one", 0750));
    expect(0);
    swap_link("two", "between");
    expect(ROTA_FILE_CHANGED);
}

START_TEST(a_directory_that_is_swapped_is_a_change)
{
#ifndef __linux__
    skip_test("only Linux watches the directories of a path");
#endif
    make_releases();
    ck_ok(watch("one/etc/conf", &heard));
    ck_ok(rename("one", "old") || rename("two", "one"));
    expect(ROTA_FILE_CHANGED);
    ck_ok(rename("one", "two"));
    expect(ROTA_FILE_GONE);
}

START_TEST(a_link_that_leads_nowhere_closes_the_watcher)
{
    make_releases();
    ck_ok(watch("current/etc/conf", &heard));
    if (_i == 0)
        ck_ok(unlink("current"));
    else
        swap_link(_i == 1 ? "missing" : "current", "current");
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(heard.events, _i < 2 ? ROTA_FILE_GONE : 0);
    ck_assert_int_eq(heard.status, _i < 2 ? -ENOENT : -ELOOP);
}

/* One turn sees that the path names nothing, and no timer can run before the next. */
START_TEST(a_path_that_is_missing_for_a_moment_stays_watched)
{
    make_releases();
    ck_ok(watch("current/etc/conf", &heard));
    ck_ok(_i == 2 ? unlink("current") : rename("one/etc/conf", "backup"));
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    if (_i == 0)
        put_text("one/etc/conf", "saved by an editor");
    else
        ck_ok(_i == 1 ? rename("backup", "one/etc/conf") : symlink("two", "current"));
    expect(ROTA_FILE_CHANGED);
    put_text("current/etc/conf", "again");
    expect(ROTA_FILE_CHANGED);
    ck_assert_int_eq(heard.closes, 0);
}

START_TEST(a_clock_that_stands_still_does_not_hold_back_the_end)
{
    use_clock(ROTA_CLOCK_MANUAL);
    make_releases();
    ck_ok(watch("current/etc/conf", &heard));
    ck_ok(unlink("current"));
    expect(ROTA_FILE_GONE);
}

START_TEST(a_directory_can_be_watched_and_passed_through)
{
    static struct record directory;
    make_releases();
    ck_ok(watch("one/etc/conf", &heard));
    ck_ok(watch("one", &directory));
    ck_ok(mkdir("one/entry", 0700));
    expect(0);
    ck_assert_int_eq(directory.events, ROTA_FILE_ENTRIES);
}

START_TEST(a_swap_without_memory_is_a_change_or_a_close)
{
    make_releases();
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        heard = (struct record){0};
        ck_ok(watch("current/etc/conf", &heard));
        step_now();
        swap_link(n % 2 ? "two" : "one", "current");
        fail_allocation(n);
        RUN_UNTIL(heard.events || heard.closes);
        bool failed = allocation_failed();
        fail_allocation(0);
        ck_assert(heard.events == ROTA_FILE_CHANGED || heard.status == -ENOMEM);
        if (!failed)
            break;
    }
}

void add_tests(void)
{
    add_loop_test(swapping_any_link_of_the_path_is_a_change, 5);
    add_loop_test(the_path_may_itself_be_the_link, 2);
    add_test(a_kubernetes_volume_is_followed_through_its_updates);
    add_test(a_link_that_still_leads_to_the_file_is_no_change_but_is_watched);
    add_test(a_directory_that_is_swapped_is_a_change);
    add_loop_test(a_link_that_leads_nowhere_closes_the_watcher, 3);
    add_loop_test(a_path_that_is_missing_for_a_moment_stays_watched, 3);
    add_test(a_clock_that_stands_still_does_not_hold_back_the_end);
    add_test(a_directory_can_be_watched_and_passed_through);
    add_test(a_swap_without_memory_is_a_change_or_a_close);
}
