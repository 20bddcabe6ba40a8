#include "bench/measure/machine.h"

#include "bench/common/clock.h"
#include "bench/common/cores.h"
#include "bench/common/sockets.h"
#include "bench/os/os.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

static double time_empty_syscall(void)
{
    enum { TRIES = 10, CALLS = 1000 };
    double least = INFINITY;
    for (int try = 0; try < TRIES; try++) {
        int64_t start = now_ns();
        for (int i = 0; i < CALLS; i++)
            getppid();
        least = fmin(least, (double)(now_ns() - start) / (double)CALLS);
    }
    return least;
}

/* Half is allowed for the kernel's overheads, which is why Linux doubles what it is asked for. */
static uint64_t datagram_room(void)
{
    int size = 0;
    socklen_t length = sizeof size;
    int fd = socket_blocking(AF_INET, SOCK_DGRAM);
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
    uint64_t allowed = os_longest_backlog();
    return allowed > 0 && allowed < SOMAXCONN ? (uint32_t)allowed : SOMAXCONN;
}

struct machine machine_describe(void)
{
    struct utsname system = {0};
    uname(&system);
    size_t cores = cores_find();
    struct line model = os_cpu_model();
    return (struct machine){
        .kernel = line_of("%s %s", system.sysname, system.release),
        .cpu = *model.text ? model : line_of("%s", system.machine),
        .cores = (int)cores,
        .unpinned = cores > 1 && !cores_pin(pthread_self(), (struct cores){0, cores}),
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
    if ((uint64_t)limit.rlim_max < count)
        return FAIL(problem,
                    "this needs %" PRIu64 " descriptors and the hard limit is %" PRIu64
                    ": raise it with 'ulimit -n %" PRIu64 "', or lower --connections or --idle",
                    count, (uint64_t)limit.rlim_max, count);
    /* macOS refuses a soft limit as high as its hard one. */
    struct rlimit highest = {limit.rlim_max, limit.rlim_max};
    struct rlimit enough = {count, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &highest) == 0 || (uint64_t)limit.rlim_cur >= count ||
           setrlimit(RLIMIT_NOFILE, &enough) == 0 ||
           FAIL(problem, "this needs %" PRIu64 " descriptors: %s", count, strerror(errno));
}
