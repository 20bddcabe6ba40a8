/* How the loopback interface and its sockets differ between systems. */
#ifndef TESTS_LOOPBACK_H
#define TESTS_LOOPBACK_H

#include <stddef.h>

#ifdef __linux__
#define LOOPBACK "lo"
#else
#define LOOPBACK "lo0"
#endif

/* Recent Linux delivers a packet before the call that sent it returns. Other kernels may leave that
 * to a thread, and this waits for it. A test needs it before it counts turns or moves a manual
 * clock. */
void await_loopback(void);
/* The harness calls this once, before any test. */
void prepare_loopback(void);

/* Skips the test unless `ip` is an address of this machine. Only Linux has all of 127.0.0.0/8. */
void need_local_address(const char *ip);
/* Skips the test if any other interface is up, so that no multicast can leave the machine. */
void need_only_loopback(void);
/* Skips the test unless a listening socket can hold this many connections. */
void need_backlog(int count);
/* Asks for a send buffer of `size`, or for the largest half, quarter and so on that is allowed. */
void enlarge_send_buffer(int fd, int size);
/* How much the socket has taken that the kernel counts as undelivered. */
size_t undelivered_bytes(int fd);

#endif
