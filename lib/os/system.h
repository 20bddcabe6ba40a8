/* System calls whose spelling differs between kernels. Failures are negative errnos. */
#ifndef ROTA_OS_SYSTEM_H
#define ROTA_OS_SYSTEM_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Turns the C library's -1 into a negative errno. */
static inline int checked(ssize_t result)
{
    return result < 0 ? -errno : (int)result;
}

/* NULL in a set-id program. */
const char *rota__getenv(const char *name);

/* New descriptors are close-on-exec and non-blocking, and sockets never raise SIGPIPE. */
int rota__socket(int family, int type);
int rota__accept(int listener);
int rota__pipe(int fds[2]);

/* Returns 1 if it was blocking. For a descriptor that others may share, see descriptor.h. */
int rota__set_blocking(int fd, bool blocking);
void rota__forbid_sigpipe(int fd);

int rota__set_socket_option(int fd, int level, int name, int value);
/* The value, which is not negative. */
int rota__socket_option(int fd, int level, int name);
/* False for an IPv6 socket on the BSDs and macOS, though it may carry IPv4. */
bool rota__takes_ipv4_options(int fd);
/* Whether an IPv6 socket can carry IPv4 at all. */
#ifdef __OpenBSD__
#define HAS_DUAL_STACK false
#else
#define HAS_DUAL_STACK true
#endif
/* Lets sockets share a port. Returns 1 if the kernel spreads connections among them. */
int rota__share_port(int fd);
/* Where the system allows, a bind to port 0 then leaves the choice to the connect, which can use
 * one port for many peers. */
void rota__choose_port_at_connect(int fd);
/* For a connecting socket that has polled as writable: 0, or why it failed. */
int rota__connect_result(int fd, bool hung_up);
int rota__set_keepalive_idle(int fd, int seconds);
/* Makes a listening TCP socket ignore new attempts, and finish those that are under way. */
int rota__ignore_new_connections(int fd);
void rota__heed_new_connections(int fd);
/* Makes a listening Unix socket refuse new attempts, for good, and keep its backlog. */
int rota__refuse_new_connections(int fd);
/* Of a TCP connection, in nanoseconds; 0 if that is unknown. */
int64_t rota__socket_round_trip(int fd);
/* For how long a TCP connection has certainly received nothing, in nanoseconds; or 0. */
int64_t rota__socket_silence(int fd);
/* How many connections a listening socket has ready; 0 if that is unknown. */
unsigned rota__backlog_size(int fd);
/* Whether a read or an accept would return at once. */
bool rota__is_readable(int fd);
/* How much of what the socket took its peer has yet to acknowledge; 0 if that is unknown. */
size_t rota__socket_unsent(int fd);
/* Tells a stream socket's peer that no more is coming. The socket may have done so already. */
void rota__socket_end_output(int fd);
/* Whether `fd` is a terminal with unread output for which a close would wait, and then discard. */
bool rota__terminal_holds_output(int fd);
/* About how much more a socket would take without waiting; 0 if that is unknown. */
size_t rota__socket_room(int fd);
/* Options such as SO_TIMESTAMPING queue reports on a TCP socket, which polls as ready until they
 * are read. */
void rota__discard_reports(int fd);
/* How much input the kernel holds; 0 if that is unknown. */
size_t rota__unread_size(int fd);

#endif
