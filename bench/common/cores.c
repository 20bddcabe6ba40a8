#include "bench/common/cores.h"

#include <sched.h>
#include <unistd.h>

#ifdef __FreeBSD__
#include <pthread_np.h>
#include <sys/cpuset.h>
#endif

#if defined(__linux__) || defined(__FreeBSD__)

#ifdef __FreeBSD__
typedef cpuset_t core_set;
#else
typedef cpu_set_t core_set;
#endif

static core_set usable;

size_t cores_find(void)
{
    pthread_getaffinity_np(pthread_self(), sizeof usable, &usable);
    return CPU_COUNT(&usable) ? (size_t)CPU_COUNT(&usable) : 1;
}

bool cores_pin(pthread_t thread, struct cores cores)
{
    core_set chosen;
    CPU_ZERO(&chosen);
    size_t rank = 0;
    for (size_t core = CPU_SETSIZE; core-- > 0 && rank < cores.first + cores.count;)
        if (CPU_ISSET(core, &usable) && rank++ >= cores.first)
            CPU_SET(core, &chosen);
    return pthread_setaffinity_np(thread, sizeof chosen, &chosen) == 0;
}

#else

size_t cores_find(void)
{
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

bool cores_pin(pthread_t thread, struct cores cores)
{
#ifdef __NetBSD__
    size_t online = cores_find();
    cpuset_t *chosen = cpuset_create();
    if (!chosen)
        return false;
    for (size_t rank = cores.first; rank < cores.first + cores.count && rank < online; rank++)
        cpuset_set(online - 1 - rank, chosen);
    int error = pthread_setaffinity_np(thread, cpuset_size(chosen), chosen);
    cpuset_destroy(chosen);
    return !error;
#else
    (void)thread, (void)cores;
    return false;
#endif
}

#endif
