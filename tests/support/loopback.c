#include "loopback.h"

#include "core.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#ifdef __linux__

/* Before 6.5, a packet waits for ksoftirqd whenever that thread is ready to run. */
static bool delivers_at_once(void)
{
    return kernel_is_at_least(6, 5);
}

static int longest_backlog(void)
{
    char text[16] = "4096";
    FILE *file = fopen("/proc/sys/net/core/somaxconn", "r");
    if (file) {
        REQUIRE(fgets(text, sizeof text, file));
        fclose(file);
    }
    return (int)strtol(text, NULL, 10);
}

#else

static bool delivers_at_once(void)
{
    return false;
}

static int longest_backlog(void)
{
    return SOMAXCONN;
}

#endif

/* A UDP socket that is its own peer. It is out of the way of tests that look at low numbers. */
static int echo = -1;

void prepare_loopback(void)
{
    enum { HIGH_NUMBER = 200 };
    if (delivers_at_once())
        return;
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *raw = (struct sockaddr *)&own;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(fd, raw, sizeof own) == 0 && getsockname(fd, raw, &(socklen_t){sizeof own}) == 0 &&
        connect(fd, raw, sizeof own) == 0)
        echo = fcntl(fd, F_DUPFD_CLOEXEC, HIGH_NUMBER);
    close(fd);
    /* A full queue drops the datagram. */
    setsockopt(echo, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0}, sizeof(struct timeval));
}

/* Packets are delivered in order. Later rounds wait for the answers to earlier ones. */
void await_loopback(void)
{
    enum { ROUNDS = 3 };
    int error = errno;
    char byte = 0;
    for (int round = 0; echo >= 0 && round < ROUNDS && send(echo, &byte, 1, 0) == 1; round++) {
        while (recv(echo, &byte, 1, 0) < 0 && errno == EINTR)
            continue;
    }
    errno = error;
}

void need_local_address(const char *ip)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    REQUIRE(inet_pton(AF_INET, ip, &address.sin_addr) == 1);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        skip_test("a loopback address is missing");
    close(fd);
}

void need_only_loopback(void)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        skip_test("the interfaces cannot be listed");
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        if ((each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
            skip_test("multicast is tried only where there is no network but loopback");
    }
    freeifaddrs(interfaces);
}

void need_backlog(int count)
{
    if (count > longest_backlog())
        skip_test("a backlog cannot be that long here");
}

void enlarge_send_buffer(int fd, int size)
{
    for (; setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) < 0; size /= 2)
        REQUIRE(errno == ENOBUFS);
}

size_t undelivered_bytes(int fd)
{
    int count = 0;
#if defined(SO_NWRITE)
    getsockopt(fd, SOL_SOCKET, SO_NWRITE, &count, &(socklen_t){sizeof count});
#elif defined(FIONWRITE)
    ioctl(fd, FIONWRITE, &count);
#else
    ioctl(fd, TIOCOUTQ, &count);
#endif
    return (size_t)count;
}
