#include "bench/measure/machine.h"

#include "bench/common/clock.h"
#include "bench/common/endpoint.h"
#include "bench/measure/process.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static cpu_set_t usable;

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

/* Linux reports twice the size, to allow for its own overheads. */
static uint64_t datagram_room(void)
{
    int size = 0;
    socklen_t length = sizeof size;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return UINT32_MAX;
    widen_datagram_buffers(fd);
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &length);
    close(fd);
    return (uint64_t)size / 2;
}

/* The peers ask for SOMAXCONN, and the system may allow less. */
static uint32_t listen_backlog(void)
{
    long allowed = strtol(proc_field("/proc/sys/net/core/somaxconn", "").text, NULL, 10);
    return allowed > 0 && allowed < SOMAXCONN ? (uint32_t)allowed : SOMAXCONN;
}

struct machine machine_describe(void)
{
    struct utsname system = {0};
    uname(&system);
    sched_getaffinity(0, sizeof usable, &usable);
    struct line model = proc_field("/proc/cpuinfo", "model name");
    return (struct machine){
        .kernel = line_of("%s %s", system.sysname, system.release),
        .cpu = *model.text ? model : line_of("%s", system.machine),
        .cores = CPU_COUNT(&usable),
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
        .datagram_room = datagram_room(),
        .backlog = listen_backlog(),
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
