/* The default number of loops, under a control group's quota. The groups are ordinary directories,
 * and /proc is a file system of the test's own, so the machine's groups are never touched. */
#include "tests/support/core.h"
#include "tests/support/files.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define V1_MOUNT(root) \
    "31 30 0:27 " root " /proc/a\\040b rw shared:9 - cgroup cgroup rw,cpuacct,cpu\n"
#define V2_MOUNT(root) "32 30 0:28 " root " /proc/two rw - cgroup2 none rw,nsdelegate\n"
#define OTHER_MOUNTS                                        \
    "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"                  \
    "33 30 0:29 / /proc/set rw - cgroup cgroup rw,cpuset\n" \
    "34 30 0:30 / /proc/set rw - cgroup  rw,cpuacct\n"      \
    "nonsense\n"
#define V1_GROUP(path) "5:cpuset:/x\n4:cpuacct,cpu:" path "\n1:name=systemd:/x\n0::/x\n"

enum { PERIOD = 50000, NO_QUOTA = -1, ALL = INT_MAX };

static const struct layout {
    const char *groups; /* NULL if there is no /proc */
    const char *mounts;
    struct {
        const char *directory;
        int quota;
    } limits[3];
    int cores;
} layouts[] = {
    /* The process's own group, or an ancestor. */
    {V1_GROUP("/s/t"), V1_MOUNT("/"), {{"/proc/a b/s/t", PERIOD}}, 1},
    {V1_GROUP("/s/t"), V1_MOUNT("/"), {{"/proc/a b/s/t", NO_QUOTA}, {"/proc/a b/s", PERIOD}}, 1},
    {"0::/s/t:u\n", V2_MOUNT("/"), {{"/proc/two/s/t:u", PERIOD / 10}}, 1},
    {"0::/s/t\n", V2_MOUNT("/"), {{"/proc/two/s/t", 4 * PERIOD}, {"/proc/two/s", PERIOD}}, 1},
    {"0::/s/t\n", V2_MOUNT("/"), {{"/proc/two/s/t", NO_QUOTA}, {"/proc/two", PERIOD}}, 1},
    /* Containers, with and without a cgroup namespace. */
    {"0::/\n", V2_MOUNT("/"), {{"/proc/two", PERIOD}}, 1},
    {V1_GROUP("/docker/c"), V2_MOUNT("/") V1_MOUNT("/docker/c"), {{"/proc/a b", PERIOD}}, 1},
    {V1_GROUP("/docker/c/t"), V1_MOUNT("/docker/c"), {{"/proc/a b/t", PERIOD}}, 1},
    /* Only the second mount shows the ancestor. */
    {"0::/s/t\n",
     V2_MOUNT("/s/t") "35 30 0:28 / /proc/all rw - cgroup2 none rw\n",
     {{"/proc/two", NO_QUOTA}, {"/proc/all/s", PERIOD}},
     1},
    {NULL, NULL, {{"/sys/fs/cgroup", PERIOD}}, 1},
    {NULL, NULL, {{"/sys/fs/cgroup/cpu", PERIOD}}, 1},
    /* Part of a core counts as one. */
    {V1_GROUP("/s"), V1_MOUNT("/"), {{"/proc/a b/s", PERIOD + 1}}, 2},
    /* Quotas that are not the process's. */
    {V1_GROUP("/s"), V1_MOUNT("/"), {{"/proc/a b/s", NO_QUOTA}, {"/proc/set/s", PERIOD}}, ALL},
    {"0::/s\n", V2_MOUNT("/"), {{"/proc/two/s/t", PERIOD}, {"/proc", PERIOD}}, ALL},
    {"0::/st\n", V2_MOUNT("/s"), {{"/proc/two", PERIOD}, {"/proc/twot", PERIOD}}, ALL},
    {"0::/../s\n", V2_MOUNT("/"), {{"/proc/two", PERIOD}, {"/proc/s", PERIOD}}, ALL},
    {"", "", {{0}}, ALL},
};

static void hide_the_real_groups(void)
{
    if (unshare(CLONE_NEWNS) < 0 || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) < 0)
        skip_test("the test cannot have mounts of its own here");
    if (mount("none", "/sys", "tmpfs", 0, NULL) < 0 || mount("none", "/proc", "tmpfs", 0, NULL) < 0)
        skip_test("the test cannot mount a tmpfs here");
}

static void enter_new_directory(const char *path)
{
    ck_ok(chdir("/"));
    for (const char *rest = path; *rest;) {
        char name[32];
        int length = (int)strcspn(++rest, "/");
        snprintf(name, sizeof name, "%.*s", length, rest);
        REQUIRE(mkdir(name, 0700) == 0 || errno == EEXIST);
        ck_ok(chdir(name));
        rest += length;
    }
}

static void set_quota(const char *directory, int quota, bool is_v1)
{
    char text[32];
    enter_new_directory(directory);
    if (is_v1) {
        snprintf(text, sizeof text, "%d\n", quota);
        put_text("cpu.cfs_quota_us", text);
        snprintf(text, sizeof text, "%d\n", PERIOD);
        put_text("cpu.cfs_period_us", text);
    } else if (quota == NO_QUOTA) {
        put_text("cpu.max", "max 100000\n");
    } else {
        snprintf(text, sizeof text, "%d %d\n", quota, PERIOD);
        put_text("cpu.max", text);
    }
}

static void lay_out(const struct layout *layout)
{
    for (int i = 0; i < COUNT_OF(layout->limits) && layout->limits[i].directory; i++) {
        const char *directory = layout->limits[i].directory;
        set_quota(directory, layout->limits[i].quota,
                  strstr(layout->groups ? layout->groups : directory, "cpu") != NULL);
    }
    if (layout->groups) {
        char mounts[1024];
        snprintf(mounts, sizeof mounts, "%s%s", OTHER_MOUNTS, layout->mounts);
        enter_new_directory("/proc/self");
        put_text("cgroup", layout->groups);
        put_text("mountinfo", mounts);
    }
    ck_ok(chdir("/"));
}

START_TEST(a_group_has_a_loop_for_each_core_of_the_quota)
{
    cpu_set_t cores;
    ck_ok(sched_getaffinity(0, sizeof cores, &cores));
    int usable = CPU_COUNT(&cores);
    if (usable == 1)
        skip_test("with one core, no quota shows");
    hide_the_real_groups();
    lay_out(&layouts[_i]);
    rota_group group;
    ck_ok(rota_group_start(loop, NULL, NULL, &group));
    ck_ok(umount2("/proc", MNT_DETACH));
    ck_assert_int_eq(rota_group_size(group), layouts[_i].cores == ALL ? usable : layouts[_i].cores);
}

void add_tests(void)
{
    add_loop_test(a_group_has_a_loop_for_each_core_of_the_quota, COUNT_OF(layouts));
}
