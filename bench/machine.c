#include "bench/machine.h"

#include "bench/common/clock.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static cpu_set_t usable;

/* What follows `key` on the first line of the file that starts with it; empty if none does. */
static struct line read_field(const char *path, const char *key)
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

static double time_empty_syscall(void)
{
    enum { TRIES = 10, CALLS = 1000 };
    double least = INFINITY;
    for (int try = 0; try < TRIES; try++) {
        int64_t start = now_ns();
        for (int i = 0; i < CALLS; i++)
            syscall(SYS_getppid);
        least = fmin(least, (double)(now_ns() - start) / CALLS);
    }
    return least;
}

struct machine machine_describe(void)
{
    struct utsname system = {0};
    uname(&system);
    sched_getaffinity(0, sizeof usable, &usable);
    struct line model = read_field("/proc/cpuinfo", "model name");
    return (struct machine){
        .kernel = line_of("%s %s", system.sysname, system.release),
        .cpu = *model.text ? model : line_of("%s", system.machine),
        .cores = CPU_COUNT(&usable),
        .syscall_ns = time_empty_syscall(),
    };
}

bool machine_allow_descriptors(uint64_t count, struct line *problem)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < count)
        return FAIL(problem,
                    "this needs %" PRIu64 " descriptors and the hard limit is %" PRIu64
                    ": raise it with 'ulimit -n %" PRIu64 "', or lower --connections or --idle",
                    count, (uint64_t)limit.rlim_max, count);
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 || FAIL(problem, "setrlimit: %s", strerror(errno));
}

cpu_set_t machine_cores(size_t skip, size_t count)
{
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    /* From the top, since the first core tends to take the interrupts. */
    size_t rank = 0;
    for (size_t core = CPU_SETSIZE; core-- > 0 && rank < skip + count;)
        if (CPU_ISSET(core, &usable) && rank++ >= skip)
            CPU_SET(core, &chosen);
    return chosen;
}

int64_t process_cpu_ns(pid_t pid)
{
    clockid_t clock = 0;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

int64_t process_waited_ns(pid_t pid)
{
    struct line fields = read_field(line_of("/proc/%d/schedstat", pid).text, "");
    return strtoll(fields.text + strcspn(fields.text, " "), NULL, 10);
}

double process_private_bytes(pid_t pid)
{
    struct line kib = read_field(line_of("/proc/%d/smaps_rollup", pid).text, "Anonymous");
    return *kib.text ? 1024 * strtod(kib.text, NULL) : NAN;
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
    struct line id = read_field("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "");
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
