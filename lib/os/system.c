#include "os/system.h"

#include "base/compiler.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/filter.h>
#include <linux/sock_diag.h>
#endif
#ifdef __FreeBSD__
#include <netinet/tcp_fsm.h>
#endif

const char *rota__getenv(const char *name)
{
#ifdef __linux__
    return secure_getenv(name);
#else
    return issetugid() ? NULL : getenv(name);
#endif
}

int rota__set_socket_option(int fd, int level, int name, int value)
{
    return checked(setsockopt(fd, level, name, &value, sizeof value));
}

int rota__socket_option(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, level, name, &value, &size) < 0 ? -errno : value;
}

bool rota__takes_ipv4_options(int fd)
{
    return rota__socket_option(fd, IPPROTO_IP, IP_TTL) >= 0;
}

int rota__set_blocking(int fd, bool blocking)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0)
        return -errno;
    bool was_blocking = !(flags & O_NONBLOCK);
    if (blocking != was_blocking && fcntl(fd, F_SETFL, flags ^ O_NONBLOCK) < 0)
        return -errno;
    return was_blocking;
}

/* macOS and NetBSD send a pipe's SIGPIPE to the whole process, so no thread can hold it back. */
void rota__forbid_sigpipe(int fd)
{
#ifdef F_SETNOSIGPIPE
    fcntl(fd, F_SETNOSIGPIPE, 1);
#else
    (void)fd;
#endif
}

#ifdef __APPLE__

static void set_flags(int fd)
{
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    rota__set_blocking(fd, false);
}

static int prepared(int fd)
{
    if (fd < 0)
        return -errno;
    set_flags(fd);
    rota__forbid_sigpipe(fd);
    return fd;
}

int rota__socket(int family, int type)
{
    return prepared(socket(family, type, 0));
}

int rota__accept(int listener)
{
    return prepared(accept(listener, NULL, NULL));
}

int rota__pipe(int fds[2])
{
    if (pipe(fds) < 0)
        return -errno;
    /* SIGPIPE is left alone: an end may go to a child, which counts on it. */
    set_flags(fds[0]);
    set_flags(fds[1]);
    return 0;
}

#else

int rota__socket(int family, int type)
{
    return checked(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

int rota__accept(int listener)
{
    return checked(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

int rota__pipe(int fds[2])
{
    return checked(pipe2(fds, O_CLOEXEC | O_NONBLOCK));
}

#endif

int rota__share_port(int fd)
{
#if defined(SO_REUSEPORT_LB)
    const int option = SO_REUSEPORT_LB, balances = 1;
#elif defined(__linux__) || defined(__DragonFly__)
    const int option = SO_REUSEPORT, balances = 1;
#else
    const int option = SO_REUSEPORT, balances = 0;
#endif
    int error = rota__set_socket_option(fd, SOL_SOCKET, option, 1);
    return error ? error : balances;
}

void rota__choose_port_at_connect(int fd)
{
#ifdef IP_BIND_ADDRESS_NO_PORT
    rota__set_socket_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
#else
    (void)fd;
#endif
}

int rota__connect_result(int fd, bool hung_up)
{
#ifdef __linux__
    if (!hung_up)
        return 0;
#else
    /* The BSDs report a socket as writable once it has an error, and as hung up a moment later. */
    (void)hung_up;
#endif
    int error = rota__socket_option(fd, SOL_SOCKET, SO_ERROR);
    return error > 0 ? -error : error;
}

int rota__set_keepalive_idle(int fd, int seconds)
{
#if defined(__NetBSD__)
    /* The kernel counts in half seconds, though tcp(4) says seconds. */
    return rota__set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 2 * seconds);
#elif defined(TCP_KEEPIDLE)
    return rota__set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
#elif defined(TCP_KEEPALIVE)
    return rota__set_socket_option(fd, IPPROTO_TCP, TCP_KEEPALIVE, seconds);
#else
    (void)fd, (void)seconds;
    return -ENOTSUP; /* OpenBSD has one time for all sockets */
#endif
}

#ifdef __linux__

int rota__ignore_new_connections(int fd)
{
    enum { FLAGS_OFFSET = 13, SYN = 0x02, ACK = 0x10 };
    /* The filter sees each segment from its TCP header on, and returns how much of it to keep. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, FLAGS_OFFSET),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, SYN | ACK),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    if (rota__socket_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP)
        return -ENOTSUP;
    return checked(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program));
}

void rota__heed_new_connections(int fd)
{
    rota__set_socket_option(fd, SOL_SOCKET, SO_DETACH_FILTER, 0);
}

int rota__refuse_new_connections(int fd)
{
    bool is_unix = rota__socket_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_UNIX;
    return is_unix ? checked(shutdown(fd, SHUT_RD)) : -ENOTSUP;
}

/* All zero unless the socket is TCP. */
static struct tcp_info tcp_info_of(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

int64_t rota__socket_round_trip(int fd)
{
    return tcp_info_of(fd).tcpi_rtt * INT64_C(1000);
}

/* The kernel counts in its ticks, so its figure may be nearly one of those too long. */
int64_t rota__socket_silence(int fd)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    int64_t silence = tcp_info_of(fd).tcpi_last_data_recv * INT64_C(1000000) - tick.tv_nsec;
    return silence > 0 ? silence : 0;
}

unsigned rota__backlog_size(int fd)
{
    return tcp_info_of(fd).tcpi_unacked; /* which has this other meaning for a listener */
}

size_t rota__socket_room(int fd)
{
    uint32_t counts[SK_MEMINFO_VARS] = {0};
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, counts, &(socklen_t){sizeof counts});
    /* TCP counts what it has queued, and a Unix socket what it has allocated. */
    uint32_t used = LARGER(counts[SK_MEMINFO_WMEM_QUEUED], counts[SK_MEMINFO_WMEM_ALLOC]);
    return counts[SK_MEMINFO_SNDBUF] - SMALLER(used, counts[SK_MEMINFO_SNDBUF]);
}

#else

int rota__ignore_new_connections(int fd)
{
    (void)fd;
    return -ENOTSUP;
}

void rota__heed_new_connections(int fd)
{
    (void)fd;
}

int rota__refuse_new_connections(int fd)
{
    (void)fd;
    return -ENOTSUP;
}

int64_t rota__socket_round_trip(int fd)
{
    (void)fd;
    return 0;
}

int64_t rota__socket_silence(int fd)
{
    (void)fd;
    return 0;
}

unsigned rota__backlog_size(int fd)
{
    (void)fd;
    return 0;
}

size_t rota__socket_room(int fd)
{
    (void)fd;
    return 0;
}

#endif

bool rota__is_readable(int fd)
{
    struct pollfd entry = {fd, POLLIN, 0};
    return poll(&entry, 1, 0) > 0 && entry.revents & POLLIN;
}

size_t rota__socket_unsent(int fd)
{
    int count = 0;
#if defined(SO_NWRITE)
    count = rota__socket_option(fd, SOL_SOCKET, SO_NWRITE);
#elif defined(FIONWRITE)
    ioctl(fd, FIONWRITE, &count);
#else
    ioctl(fd, TIOCOUTQ, &count);
#endif
    /* After a reset the count stays as it was. */
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (count <= 0 || (getpeername(fd, (struct sockaddr *)&peer, &size) < 0 && errno == ENOTCONN))
        return 0;
    return (size_t)count;
}

void rota__socket_end_output(int fd)
{
#ifdef __FreeBSD__
    /* There, a second shutdown of TCP ends input too, as cleanly as if the peer had finished. */
    struct tcp_info info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
        info.tcpi_state >= TCPS_FIN_WAIT_1)
        return;
#endif
    shutdown(fd, SHUT_WR);
}

/* FreeBSD's last close blocks until a second passes in which nothing is read. */
bool rota__terminal_holds_output(int fd)
{
#ifdef TIOCPTMASTER
    int count = 0;
    /* A master would give its slave's count. */
    return ioctl(fd, TIOCOUTQ, &count) == 0 && count > 0 && ioctl(fd, TIOCPTMASTER) < 0;
#else
    (void)fd;
    return false;
#endif
}

void rota__discard_reports(int fd)
{
#ifdef __linux__
    /* Other sockets would take this for an ordinary receive. */
    if (rota__socket_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP)
        return;
    while (recv(fd, NULL, 0, MSG_ERRQUEUE | MSG_DONTWAIT) == 0)
        continue;
#else
    (void)fd;
#endif
}

size_t rota__unread_size(int fd)
{
    int count = 0;
    ioctl(fd, FIONREAD, &count);
    return count > 0 ? (size_t)count : 0;
}
