#include "bench/os/os.h"

#include "bench/common/clock.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysctl.h>
#include <unistd.h>

/* All 0 if the process cannot be seen. */
struct process {
    int64_t cpu_ns;
    uint64_t resident_bytes;
    bool running;
};

/* 0 if there is no such setting. It may have 32 or 64 bits. */
static uint64_t number_named(const char *name)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    size_t size = sizeof value;
    if (sysctlbyname(name, &value, &size, NULL, 0) < 0)
        return 0;
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

#if defined(__APPLE__)

#include <libproc.h>

#define CPU_MODEL "machdep.cpu.brand_string"

bool os_own_path(char *path, size_t capacity)
{
    return proc_pidpath(getpid(), path, (uint32_t)capacity) > 0;
}

/* The times are in the hardware's ticks, whose rate mach_timebase_info() misstates to a program
 * that Rosetta translates. */
static struct process look_at(pid_t pid)
{
    struct proc_taskinfo task;
    uint64_t ticks_per_second = number_named("hw.tbfrequency");
    if (!ticks_per_second || proc_pidinfo(pid, PROC_PIDTASKINFO, 0, &task, sizeof task) <= 0)
        return (struct process){0};
    double seconds =
        (double)(task.pti_total_user + task.pti_total_system) / (double)ticks_per_second;
    return (struct process){(int64_t)(seconds * SECOND), task.pti_resident_size,
                            task.pti_numrunning > 0};
}

#elif defined(__FreeBSD__)

#include <sys/procctl.h>
#include <sys/user.h>

#define CPU_MODEL "hw.model"

bool os_own_path(char *path, size_t capacity)
{
    const int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_PATHNAME, -1};
    return sysctl(name, COUNT_OF(name), path, &capacity, NULL, 0) == 0;
}

static struct process look_at(pid_t pid)
{
    const int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID, pid};
    struct kinfo_proc info;
    size_t size = sizeof info;
    if (sysctl(name, COUNT_OF(name), &info, &size, NULL, 0) < 0 || size != sizeof info)
        return (struct process){0};
    return (struct process){(int64_t)info.ki_runtime * MICROSECOND,
                            (uint64_t)info.ki_rssize * getpagesize(), info.ki_stat == SRUN};
}

#else

#define CPU_MODEL "machdep.cpu_brand"

bool os_own_path(char *path, size_t capacity)
{
    const int name[] = {CTL_KERN, KERN_PROC_ARGS, -1, KERN_PROC_PATHNAME};
    return sysctl(name, COUNT_OF(name), path, &capacity, NULL, 0) == 0;
}

static struct process look_at(pid_t pid)
{
    struct kinfo_proc2 info;
    const int name[] = {CTL_KERN, KERN_PROC2, KERN_PROC_PID, pid, sizeof info, 1};
    size_t size = sizeof info;
    if (sysctl(name, COUNT_OF(name), &info, &size, NULL, 0) < 0 || size != sizeof info)
        return (struct process){0};
    return (struct process){info.p_rtime_sec * SECOND + info.p_rtime_usec * MICROSECOND,
                            (uint64_t)info.p_vm_rssize * getpagesize(),
                            info.p_stat == LSRUN || info.p_stat == LSONPROC};
}

#endif

struct line os_cpu_model(void)
{
    struct line model = {""};
    size_t size = sizeof model.text - 1;
    sysctlbyname(CPU_MODEL, model.text, &size, NULL, 0);
    return line_of("%s", model.text);
}

uint64_t os_longest_backlog(void)
{
    return number_named("kern.ipc.somaxconn");
}

bool os_has_backend(const char *backend)
{
    return strcmp(backend, "kqueue") == 0;
}

void os_die_with_parent(void)
{
#ifdef __FreeBSD__
    procctl(P_PID, 0, PROC_PDEATHSIG_CTL, &(int){SIGKILL});
#endif
}

void os_take_turns(bool on)
{
    (void)on;
}

/* The total lacks the time since a thread last took its core. A server that has just given its
 * last reply is about to leave its own. */
int64_t process_cpu_ns(pid_t pid)
{
    enum { MOST_LOOKS = 5 };
    struct process process = look_at(pid);
    for (int looks = 1; process.running && looks < MOST_LOOKS; looks++) {
        sleep_ns(50 * MICROSECOND);
        process = look_at(pid);
    }
    return process.cpu_ns;
}

int64_t process_waited_ns(pid_t pid)
{
    (void)pid;
    return 0;
}

bool process_is_running(pid_t pid)
{
    return look_at(pid).running;
}

double process_private_bytes(pid_t pid)
{
    uint64_t bytes = look_at(pid).resident_bytes;
    return bytes ? (double)bytes : NAN;
}

bool syscalls_start(struct syscall_counter *counter, pid_t pid, struct line *problem)
{
    (void)counter, (void)pid;
    return FAIL(problem, "that needs Linux");
}

uint64_t syscalls_stop(struct syscall_counter *counter)
{
    (void)counter;
    return 0;
}
