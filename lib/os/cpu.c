#include "os/cpu.h"

#include "base/compiler.h"
#include "os/cgroup.h"

#include <string.h>
#include <unistd.h>

#if defined(__linux__)
#include <sched.h>
#define HAS_AFFINITY 1

typedef cpu_set_t core_set;

static bool usable_cores(core_set *cores)
{
    return sched_getaffinity(getpid(), sizeof *cores, cores) == 0;
}

static bool thread_cores(core_set *cores)
{
    return sched_getaffinity(0, sizeof *cores, cores) == 0;
}

static void confine_thread(const core_set *cores)
{
    sched_setaffinity(0, sizeof *cores, cores);
}

#elif defined(__FreeBSD__)
#include <sys/param.h>

#include <sys/cpuset.h>
#define HAS_AFFINITY 1

typedef cpuset_t core_set;

static bool usable_cores(core_set *cores)
{
    return cpuset_getaffinity(CPU_LEVEL_WHICH, CPU_WHICH_PID, -1, sizeof *cores, cores) == 0;
}

static bool thread_cores(core_set *cores)
{
    return cpuset_getaffinity(CPU_LEVEL_WHICH, CPU_WHICH_TID, -1, sizeof *cores, cores) == 0;
}

static void confine_thread(const core_set *cores)
{
    cpuset_setaffinity(CPU_LEVEL_WHICH, CPU_WHICH_TID, -1, sizeof *cores, cores);
}

#endif

unsigned rota__cpu_count(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef HAS_AFFINITY
    core_set cores;
    if (usable_cores(&cores))
        count = CPU_COUNT(&cores);
#endif
    long quota = rota__cgroup_cores();
    return count < 1 ? 1 : (unsigned)SMALLER(count, quota);
}

void rota__cpu_pin(unsigned n)
{
#ifdef HAS_AFFINITY
    core_set cores;
    if (!usable_cores(&cores))
        return;
    unsigned wanted = n % (unsigned)CPU_COUNT(&cores);
    unsigned seen = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &cores) && seen++ != wanted)
            CPU_CLR(core, &cores);
    }
    confine_thread(&cores);
#else
    (void)n;
#endif
}

void rota__cpu_lift_pin(struct cpu_pin *pin)
{
    pin->lifted = false;
#ifdef HAS_AFFINITY
    core_set own, all;
    _Static_assert(sizeof own <= sizeof pin->cores, "a pin has room for a set of cores");
    if (!thread_cores(&own) || !usable_cores(&all) || memcmp(&own, &all, sizeof own) == 0)
        return;
    memcpy(pin->cores, &own, sizeof own);
    pin->lifted = true;
    confine_thread(&all);
#endif
}

void rota__cpu_restore_pin(const struct cpu_pin *pin)
{
#ifdef HAS_AFFINITY
    if (!pin->lifted)
        return;
    core_set own;
    memcpy(&own, pin->cores, sizeof own);
    confine_thread(&own);
#else
    (void)pin;
#endif
}
