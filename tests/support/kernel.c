#include "kernel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

_Atomic int system_calls_caught;
static bool isolated;

bool network_is_isolated(void)
{
    return isolated;
}

void need_descriptors(int count)
{
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_cur >= (rlim_t)count)
        return;
    limit.rlim_cur = (rlim_t)count;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        skip_test("too few descriptors are allowed");
}

/* Stores the number that follows `label`, if the line has that label. */
static bool read_field(const char *line, const char *label, long *number)
{
    const char *found = strstr(line, label);
    if (found)
        *number = strtol(found + strlen(label), NULL, 0);
    return found != NULL;
}

enum { LOOP_FD_LIMIT = 128 }; /* a loop that is asked about has its descriptors below this */

/* Returns NULL unless `fd` is a kernel object of that kind. */
static FILE *open_fd_info(int fd, const char *kind)
{
    char path[64], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, kind))
        return NULL;
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    return fopen(path, "r");
}

bool read_ring_state(struct ring_state *state)
{
    *state = (struct ring_state){0};
    if (strcmp(rota_loop_backend(loop), "io_uring") != 0)
        return false;
    char line[256];
    FILE *file = NULL;
    for (int fd = 0; !file && fd < LOOP_FD_LIMIT; fd++)
        file = open_fd_info(fd, "[io_uring]");
    if (!file)
        skip_test("there is no /proc/self/fdinfo to show the ring");
    for (long number; fgets(line, sizeof line, file);) {
        if (read_field(line, "SqMask:", &number))
            state->submission_entries = (int)number + 1;
        else if (read_field(line, "CqMask:", &number))
            state->completion_entries = (int)number + 1;
        else if (read_field(line, " res:", &number)) /* a completion in the queue */
            state->out_of_buffers |= number == -ENOBUFS;
        else if (read_field(line, " res=", &number)) /* one in the overflow list */
            state->overflowed = true;
    }
    fclose(file);
    ck_assert(state->submission_entries > 0 && state->completion_entries > 0);
    return true;
}

void expect_in_set(int fd, bool expected)
{
    struct ring_state ring;
    if (!read_ring_state(&ring))
        return;
    bool found = false;
    for (int set = 0; set < LOOP_FD_LIMIT; set++) {
        char line[256];
        FILE *file = open_fd_info(set, "[eventpoll]");
        for (long number; file && fgets(line, sizeof line, file);)
            found |= read_field(line, "tfd:", &number) && number == fd;
        if (file)
            fclose(file);
    }
    ck_assert_msg(found == expected, "descriptor %d is %s a set", fd, found ? "in" : "not in");
}

#ifdef __linux__

#include "os/linux_calls.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    {"close_range", SYS_close_range},
    {"pidfd_open", SYS_pidfd_open},
    {"recvfrom", SYS_recvfrom},
    {"sendmsg", SYS_sendmsg},
    {"sendto", SYS_sendto},
    {"splice", SYS_splice},
    {"timerfd_create", SYS_timerfd_create},
    {"timerfd_settime", SYS_timerfd_settime},
    {"write", SYS_write},
#ifdef SYS_io_uring_setup
    {"io_uring_enter", SYS_io_uring_enter},
    {"io_uring_register", SYS_io_uring_register},
    {"io_uring_setup", SYS_io_uring_setup},
#endif
};

int read_kernel_clock(clockid_t clock, struct timespec *now)
{
#ifdef SYS_clock_gettime64
    if (sizeof now->tv_sec > sizeof(long))
        return (int)syscall(SYS_clock_gettime64, clock, now);
#endif
    return (int)syscall(SYS_clock_gettime, clock, now);
}

static unsigned number_of(const char *name)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].number;
    skip_test("the kernel's headers lack a system call that the test filters");
}

static void filter(const char *name, unsigned action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of(name), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        skip_test("system calls cannot be filtered here");
}

void deny_system_call(const char *name, int error)
{
    filter(name, SECCOMP_RET_ERRNO | error);
}

static void count_caught(int number)
{
    (void)number;
    system_calls_caught++;
}

void catch_system_call(const char *name)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_handler = count_caught}, NULL);
    filter(name, SECCOMP_RET_TRAP);
}

static bool start_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    bool started = ioctl(fd, SIOCSIFFLAGS, &request) == 0;
    close(fd);
    return started;
}

void isolate_network(void)
{
    /* Without that capability, the new network's loopback could not be started. */
    if (prctl(PR_CAPBSET_READ, CAP_NET_ADMIN) != 1 || unshare(CLONE_NEWNET) < 0)
        return;
    isolated = start_loopback();
    if (!isolated) {
        perror("starting the loopback interface");
        exit(EXIT_FAILURE);
    }
}

#else

void deny_system_call(const char *name, int error)
{
    (void)error;
    catch_system_call(name);
}

void catch_system_call(const char *name)
{
    (void)name;
    skip_test("only Linux can filter system calls");
}

void isolate_network(void)
{
}

#endif
