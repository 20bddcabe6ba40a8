/* /proc/self/cgroup names the process's group, and /proc/self/mountinfo says where that is to be
 * found: see cgroups(7) and proc(5). */
#include "base/compiler.h"
#include "os/cgroup.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct group {
    bool is_v1;
    char *path; /* within its hierarchy; from malloc */
};

/* A line of mountinfo. */
struct mount {
    const char *root; /* the group that is at the mount point */
    const char *point;
    const char *type;
    const char *options;
};

static bool lists_cpu(const char *commas)
{
    for (; *commas; commas += *commas == ',') {
        size_t length = strcspn(commas, ",");
        if (length == strlen("cpu") && memcmp(commas, "cpu", length) == 0)
            return true;
        commas += length;
    }
    return false;
}

/* Each line is "ID:CONTROLLERS:PATH". Version 2 lists no controllers, and has those that no
 * version 1 hierarchy has taken. */
static struct group find_group(void)
{
    struct group group = {0};
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return group;
    char *line = NULL;
    size_t capacity = 0;
    while (!group.is_v1 && getline(&line, &capacity, file) > 0) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !lists_cpu(controllers)))
            continue;
        free(group.path);
        group = (struct group){*controllers != '\0', strndup(rest, strcspn(rest, "\n"))};
    }
    free(line);
    fclose(file);
    return group;
}

/* A space, a tab, a line end or a backslash is written as a backslash and three octal digits. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in; out++) {
        bool escaped = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(escaped ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : in[0]);
        in += escaped ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* "ID PARENT DEVICE ROOT POINT FLAGS [TAG...] - TYPE SOURCE OPTIONS" */
static bool parse_mount(char *line, struct mount *mount)
{
    char *rest = strstr(line, " - ");
    if (!rest)
        return false;
    *rest = '\0';
    rest += strlen(" - ");
    mount->type = strsep(&rest, " ");
    strsep(&rest, " ");
    mount->options = strsep(&rest, " \n");
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    if (!root || !point || !mount->options)
        return false;
    mount->root = unescape(root);
    mount->point = unescape(point);
    return true;
}

/* The rest of the group's path below the mount point, or NULL if the mount does not show it. */
static const char *path_below(const struct mount *mount, const struct group *group)
{
    if (strcmp(mount->type, group->is_v1 ? "cgroup" : "cgroup2") != 0 ||
        (group->is_v1 && !lists_cpu(mount->options)))
        return NULL;
    size_t length = strcmp(mount->root, "/") == 0 ? 0 : strlen(mount->root);
    if (strncmp(group->path, mount->root, length) != 0)
        return NULL;
    const char *below = group->path + length;
    /* That is how a group outside the process's cgroup namespace is named. */
    if (strcmp(below, "/..") == 0 || strncmp(below, "/../", strlen("/../")) == 0)
        return NULL;
    if (strcmp(below, "/") == 0)
        return "";
    return *below == '/' || !*below ? below : NULL;
}

/* Stores the file's first two numbers. One that is missing, or is "max", is 0. */
static void read_numbers(int directory, const char *name, long long numbers[2])
{
    char text[64] = "";
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, text, sizeof text - 1) < 0)
            text[0] = '\0';
        close(fd);
    }
    char *rest;
    numbers[0] = strtoll(text, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static long cores_of_directory(const char *path, bool is_v1)
{
    int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return LONG_MAX;
    long long numbers[2];
    read_numbers(directory, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", numbers);
    long long quota = numbers[0], period = numbers[1];
    if (is_v1 && quota > 0) {
        read_numbers(directory, "cpu.cfs_period_us", numbers);
        period = numbers[0];
    }
    close(directory);
    return quota > 0 && period > 0 ? (long)SMALLER((quota - 1) / period + 1, INT_MAX) : LONG_MAX;
}

static long cores_up_to_mount(const char *point, const char *below, bool is_v1)
{
    char path[PATH_MAX];
    long cores = LONG_MAX;
    if (snprintf(path, sizeof path, "%s%s", point, below) >= (int)sizeof path)
        return cores;
    for (;;) {
        long here = cores_of_directory(path, is_v1);
        cores = SMALLER(cores, here);
        char *slash = strrchr(path + strlen(point), '/');
        if (!slash)
            return cores;
        *slash = '\0';
    }
}

/* Every mount counts, since one may show more ancestors than another. Returns 0 if none shows the
 * group. */
static long cores_in_mounts(const struct group *group)
{
    FILE *file = fopen("/proc/self/mountinfo", "re");
    if (!file)
        return 0;
    long cores = 0;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        struct mount mount;
        const char *below = parse_mount(line, &mount) ? path_below(&mount, group) : NULL;
        if (!below)
            continue;
        long here = cores_up_to_mount(mount.point, below, group->is_v1);
        cores = cores ? SMALLER(cores, here) : here;
    }
    free(line);
    fclose(file);
    return cores;
}

long rota__cgroup_cores(void)
{
    struct group group = find_group();
    long cores = group.path ? cores_in_mounts(&group) : 0;
    free(group.path);
    if (cores)
        return cores;
    /* A container has its own group in the usual place, even if it has no /proc. */
    long v2 = cores_of_directory("/sys/fs/cgroup", false);
    long v1 = cores_of_directory("/sys/fs/cgroup/cpu", true);
    return SMALLER(v1, v2);
}
