/* The hosts file: how it is read, when, and at what cost. */
#include "os/file.h"
#include "tests/support/files.h"
#include "tests/support/names.h"
#include "tests/support/private_etc.h"
#include "tests/support/resolving.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

static const struct host zone[] = {{"*", {"127.9.9.9"}}, {0}};

static void serve_with_hosts(const char *text)
{
    enter_scratch_directory();
    put_text("hosts", text);
    setenv("CARES_HOSTS", "hosts", 1);
    serve(zone);
}

/* A file that has only just changed is read every time, since its date could hide another change.
 */
static void let_file_age(void)
{
    struct stat status;
    ck_ok(stat("hosts", &status));
#ifdef __linux__
    int64_t age_needed = rota_ms(status.st_ctim.tv_nsec ? 30 : 1030).ns;
    while (file_clock_now() < file_time(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) + age_needed)
        sleep_ms(10);
#else
    sleep_ms(1030);
#endif
}

static long bytes_read(void)
{
    if (access("/proc/self/io", R_OK) != 0)
        skip_test("there is no /proc/self/io to count what is read");
    return strtol(text_of("/proc/self/io") + strlen("rchar:"), NULL, 10);
}

static const char as_people_write_it[] = "# The following lines are desirable for IPv6\n"
                                         "::1\tip6-localhost ip6-loopback\n"
                                         "ff02::1 ip6-allnodes\n"
                                         "127.0.1.1\tbox.example.test\tbox\n"
                                         "\n"
                                         "   127.0.0.2   Indented.Test   # noted.test\n"
                                         "127.0.0.3 windows.test win\r\n"
                                         "\r\n"
                                         "#127.0.0.4 disabled.test\n"
                                         "127.0.0.5 tight.test#comment\n"
                                         "127.0.0.6 twice.test one.test twice.test\n"
                                         "127.0.0.7 other.test twice.test\n"
                                         "FD00::A twice.test six.test\n"
                                         "::ffff:127.0.0.8 mapped.test\n"
                                         "127.0.0.9 dotted.test.\n"
                                         "0.0.0.0 blocked.test\n"
                                         "127.0.0.256 wrong.test\n"
                                         "127.1 short.test\n"
                                         "127.0.0.1:80 port.test\n"
                                         "fe80::1%lo0 zoned.test\n"
                                         "backwards.test 127.0.0.10\n"
                                         "127.0.0.11\n"
                                         "127.0.0.12 under_score last.test";

START_TEST(a_file_as_people_write_it_means_the_same_to_glibc)
{
    static const char *const names[] = {
        "ip6-loopback",  "ip6-allnodes",     "BOX",
        "box.",          "box.example.test", "indented.test",
        "noted.test",    "windows.test",     "win",
        "disabled.test", "tight.test",       "twice.test",
        "one.test",      "other.test",       "six.test",
        "mapped.test",   "dotted.test",      "dotted.test.",
        "blocked.test",  "wrong.test",       "short.test",
        "port.test",     "zoned.test",       "backwards.test",
        "under_score",   "last.test",
    };
    static const int families[] = {AF_UNSPEC, AF_INET, AF_INET6};
    enter_private_etc();
    put_text("/etc/hosts", as_people_write_it);
    put_text("/etc/resolv.conf", "nameserver 127.0.0.53\n");
    ck_ok(name_server_add(loop, "127.0.0.53:53", zone));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *ours = rota_says(names[i], families[_i]);
        const char *theirs = glibc_says(names[i], families[_i]);
        ck_assert_msg(strcmp(ours, theirs) == 0, "%s: %s, not %s", names[i], ours, theirs);
    }
}
END_TEST

START_TEST(a_name_has_the_addresses_of_its_own_lines)
{
    serve_with_hosts(as_people_write_it);
    expect_rota("TWICE.test", AF_UNSPEC, "127.0.0.6 127.0.0.7 fd00::a");
    expect_rota("one.test", AF_UNSPEC, "127.0.0.6");
    expect_rota("win", AF_INET, "127.0.0.3");
    expect_rota("last.test", AF_INET, "127.0.0.12");
    ck_assert_int_eq(name_server.questions, 0);
    expect_rota("noted.test", AF_INET, "127.9.9.9");
    expect_rota("six.test", AF_INET, "127.9.9.9");
}
END_TEST

START_TEST(a_byte_order_mark_or_a_null_byte_hides_no_line)
{
    static const char text[] = "\xef\xbb\xbf"
                               "127.0.0.2 first.test\0 no.test\n127.0.0.3 next.test\n";
    serve_with_hosts("");
    put_bytes("hosts", text, sizeof text);
    expect_rota("first.test", AF_INET, "127.0.0.2");
    expect_rota("next.test", AF_INET, "127.0.0.3");
}
END_TEST

START_TEST(the_next_lookup_sees_any_change)
{
    serve_with_hosts("127.0.0.1 db.test\n");
    let_file_age();
    /* These have one size, and many have one date. */
    for (int i = 100; i < 200; i++) {
        char line[32];
        snprintf(line, sizeof line, "127.0.0.%d db.test\n", i);
        put_text(i % 10 ? "hosts" : "new", line);
        ck_assert(i % 10 || rename("new", "hosts") == 0);
        expect_rota("db.test", AF_INET, strtok(line, " "));
    }
    ck_ok(unlink("hosts"));
    expect_rota("db.test", AF_INET, "127.9.9.9");
    put_text("hosts", "127.0.0.2 db.test\n");
    expect_rota("db.test", AF_INET, "127.0.0.2");
}
END_TEST

START_TEST(a_long_file_is_read_once)
{
    enum { LINES = 10000, LOOKUPS = 200 };
    serve_with_hosts("");
    FILE *file = fopen("hosts", "w");
    for (int i = 0; i < LINES; i++)
        fprintf(file, "127.1.%d.%d host%d.test\n", i / 256, i % 256, i);
    long size = ftell(file);
    ck_ok(fclose(file));
    let_file_age();
    long before = bytes_read();
    expect_rota("missing.test", AF_INET, "127.9.9.9");
    ck_assert_int_ge(bytes_read() - before, size);

    before = bytes_read();
    size_t allocations = allocations_made();
    for (int i = LINES - 1; i >= 0; i -= LINES / LOOKUPS) {
        char name[32];
        char address[32];
        snprintf(name, sizeof name, "host%d.test", i);
        snprintf(address, sizeof address, "127.1.%d.%d", i / 256, i % 256);
        expect_rota(name, AF_INET, address);
        expect_rota("missing.test", AF_INET, "127.9.9.9");
    }
    ck_assert_int_lt(bytes_read() - before, size);
    ck_assert_uint_lt(allocations_made() - allocations, LOOKUPS / 4);
}
END_TEST

START_TEST(a_file_that_cannot_be_read_just_now_is_not_taken_for_empty)
{
    serve_with_hosts("127.0.0.2 db.test\n");
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    struct meaning meaning;
    ask_rota("db.test", AF_INET, &meaning);
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    ck_assert_int_eq(meaning.status, -EMFILE);
    expect_rota("db.test", AF_INET, "127.0.0.2");
}
END_TEST

START_TEST(every_allocation_may_fail)
{
    serve_with_hosts(as_people_write_it);
    size_t n = 0;
    for (bool failed = true; failed;) {
        remake_loop((rota_loop_options){0});
        serve(zone);
        fail_allocation(++n);
        struct meaning meaning;
        ask_rota("twice.test", AF_INET, &meaning);
        failed = allocation_failed();
        fail_allocation(0);
        RUN_UNTIL(meaning.is_known);
        ck_assert_int_eq(meaning.status, failed ? -ENOMEM : 0);
        expect_rota("twice.test", AF_INET, "127.0.0.6 127.0.0.7");
    }
    ck_assert_uint_gt(n, 5);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_file_as_people_write_it_means_the_same_to_glibc, 3);
    add_test(a_name_has_the_addresses_of_its_own_lines);
    add_test(a_byte_order_mark_or_a_null_byte_hides_no_line);
    add_test(the_next_lookup_sees_any_change);
    add_test(a_long_file_is_read_once);
    add_test(a_file_that_cannot_be_read_just_now_is_not_taken_for_empty);
    add_test(every_allocation_may_fail);
}
