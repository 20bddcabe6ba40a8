#include "bench/os/os.h"

#include "bench/common/clock.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What follows `key` on the first line of the file that starts with it; empty if none does. */
static struct line proc_field(const char *path, const char *key)
{
    struct line value = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return value;
    char text[sizeof value.text];
    while (!*value.text && fgets(text, sizeof text, file)) {
        if (strncmp(text, key, strlen(key)) != 0)
            continue;
        const char *start = text + strlen(key);
        start += strspn(start, " \t:");
        value = line_of("%.*s", (int)strcspn(start, "\n"), start);
    }
    fclose(file);
    return value;
}

struct line os_cpu_model(void)
{
    return proc_field("/proc/cpuinfo", "model name");
}

uint64_t os_longest_backlog(void)
{
    return strtoull(proc_field("/proc/sys/net/core/somaxconn", "").text, NULL, 10);
}

bool os_has_backend(const char *backend)
{
    return list_has("io_uring epoll", backend);
}

bool os_own_path(char *path, size_t capacity)
{
    ssize_t length = readlink("/proc/self/exe", path, capacity - 1);
    path[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

void os_die_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void os_take_turns(bool on)
{
    pthread_setschedparam(pthread_self(), on ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0});
}

int64_t process_cpu_ns(pid_t pid)
{
    clockid_t clock = 0;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

int64_t process_waited_ns(pid_t pid)
{
    struct line fields = proc_field(line_of("/proc/%d/schedstat", pid).text, "");
    return strtoll(fields.text + strcspn(fields.text, " "), NULL, 10);
}

bool process_is_running(pid_t pid)
{
    return proc_field(line_of("/proc/%d/status", pid).text, "State").text[0] == 'R';
}

/* Loading OpenSSL dirties its pages, in programs that link it for the sake of other workloads. */
static bool maps_openssl(const char *heading)
{
    return strstr(heading, "/libssl.so") || strstr(heading, "/libcrypto.so") ||
           strstr(heading, "/librota-tls.so");
}

double process_private_bytes(pid_t pid)
{
    static const char key[] = "Anonymous:";
    FILE *file = fopen(line_of("/proc/%d/smaps", pid).text, "re");
    if (!file)
        return NAN;
    double kib = 0;
    bool left_out = false;
    for (char text[PATH_MAX]; fgets(text, sizeof text, file);) {
        /* A mapping's heading starts with its address, and each of its fields with a capital. */
        if (!isupper((unsigned char)text[0]))
            left_out = maps_openssl(text);
        else if (!left_out && strncmp(text, key, strlen(key)) == 0)
            kib += strtod(text + strlen(key), NULL);
    }
    fclose(file);
    return kib > 0 ? 1024 * kib : NAN;
}

static bool count_thread(struct syscall_counter *counter, uint64_t tracepoint, long thread)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof event, .config = tracepoint, .inherit = 1};
    int fd = (int)syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        counter->fds[counter->count++] = fd;
    return fd >= 0 || errno == ESRCH;
}

bool syscalls_start(struct syscall_counter *counter, pid_t pid, struct line *problem)
{
    counter->count = 0;
    struct line id = proc_field("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "");
    if (!*id.text)
        return FAIL(problem, "that needs /sys/kernel/tracing, which usually only root can read");
    DIR *threads = opendir(line_of("/proc/%d/task", pid).text);
    if (!threads)
        return FAIL(problem, "/proc: %s", strerror(errno));

    bool counting = true;
    const struct dirent *entry = NULL;
    while (counting && counter->count < COUNT_OF(counter->fds) && (entry = readdir(threads))) {
        long thread = strtol(entry->d_name, NULL, 10);
        if (thread && !count_thread(counter, strtoull(id.text, NULL, 10), thread))
            counting = FAIL(problem, "perf_event_open: %s", strerror(errno));
    }
    closedir(threads);
    if (!counting)
        syscalls_stop(counter);
    return counting;
}

uint64_t syscalls_stop(struct syscall_counter *counter)
{
    uint64_t total = 0;
    for (size_t i = 0; i < counter->count; i++) {
        uint64_t calls = 0;
        if (read(counter->fds[i], &calls, sizeof calls) == sizeof calls)
            total += calls;
        close(counter->fds[i]);
    }
    counter->count = 0;
    return total;
}
