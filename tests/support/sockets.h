/* The far end of a connection, made of plain system calls on loopback.
 *
 * Every socket returned is non-blocking, and the caller's to close. A function that has to wait
 * steps `loop` meanwhile, so none may be called from a callback; if `loop` is NULL it just waits.
 */
#ifndef TESTS_SOCKETS_H
#define TESTS_SOCKETS_H

#include "harness.h"
#include "loopback.h"

/* For add_loop_test(test, FAMILY_COUNT) or, for TCP alone, TCP_FAMILY_COUNT. */
enum { OVER_IPV4, OVER_IPV6, OVER_UNIX, FAMILY_COUNT, TCP_FAMILY_COUNT = OVER_UNIX };

/* Somewhere to listen: a port for the kernel to choose, or a new path that is removed at exit.
 * Skips the test if the machine has no such family. */
rota_address_text listening_address(int family);
/* An address that refuses connections. */
rota_address_text refusing_address(int family);

static inline rota_address_text address_of(rota_listener listener)
{
    rota_address address;
    ck_ok(rota_listener_address(listener, &address));
    return rota_address_format(&address);
}

int peer_listen(int family, rota_address_text *address);
int peer_accept(int listening);
/* Has a bound TCP socket ignore connections until stop_stalling(), as a host that is down would.
 * Returns false, and leaves the socket as it was, if this system has no way to. */
bool start_stalling(int fd);
void stop_stalling(int fd);
/* Returns once the kernel has queued the connection, without stepping the loop. */
int peer_connect(const char *address);
/* Makes a connection, and closes it. It does not step the loop. */
bool is_refused(const char *address);
/* As socketpair(2), for any family. It does not step the loop. */
void connected_pair(int family, int fds[2]);
/* Keeps the kernel's buffers small, so that a peer that does not read is soon felt. */
void shrink_buffers(int fd);
void set_nonblocking(int fd);

/* These also work on pipes and terminals. */
void peer_send(int fd, const void *data, size_t size);
void peer_send_text(int fd, const char *text);
/* One write, which never waits. Returns the number of bytes taken. */
size_t peer_send_some(int fd, const void *data, size_t size);
/* Waits for one read to succeed or fail. Returns its size, 0 at the end, or a negative errno. */
ssize_t peer_receive_some(int fd, void *buffer, size_t size);
void peer_receive(int fd, void *buffer, size_t size);
void peer_expect(int fd, const char *text);
/* Expects a clean end of input, with nothing before it. */
void peer_expect_end(int fd);
/* Discards input until it ends. Returns 0 or a negative errno; `discarded` may be NULL. */
int peer_drain(int fd, size_t *discarded);
/* Whether a read would return at once. It does not step the loop. */
bool peer_can_read(int fd);
/* Closes `fd`, resetting the connection if it is TCP. */
void peer_reset(int fd);

enum tcp_figure { TCP_SILENCE_MS, TCP_SEGMENTS_RECEIVED };

/* Skips the test if the kernel does not keep it. */
int64_t tcp_figure(int fd, enum tcp_figure figure);

/* The pattern is an endless run of bytes in which any loss, repeat or swap shows. */
void fill_pattern(void *buffer, uint64_t offset, size_t size);
void check_pattern(const void *data, uint64_t offset, size_t size);
/* The caller frees it. */
char *new_pattern(uint64_t offset, size_t size);
/* A nameless regular file that holds the start of the pattern. */
int pattern_file(size_t size);
void peer_send_pattern(int fd, uint64_t offset, size_t size);
void peer_expect_pattern(int fd, uint64_t offset, size_t size);

#endif
