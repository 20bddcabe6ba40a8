#include "bench/measure/load/wire.h"

#include "bench/common/clock.h"
#include "bench/common/pattern.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RECORD_SIZE = 16384 };

#ifdef SO_TIMESTAMPNS
enum { STAMP_OPTION = SO_TIMESTAMPNS, STAMP_MESSAGE = SCM_TIMESTAMPNS };
#else
enum { STAMP_OPTION, STAMP_MESSAGE = -1 }; /* the BSDs stamp only datagrams */
#endif

void wire_stamp(struct wire *wire)
{
    int on = 1;
    if (STAMP_OPTION != 0)
        setsockopt(wire->fd, SOL_SOCKET, STAMP_OPTION, &on, sizeof on);
    wire->stamped = true;
}

/* The kernel takes a moment to begin stamping, and until then the clock stands in. */
static ssize_t receive_stamped(struct wire *wire, char *buffer, size_t capacity)
{
    struct timespec time;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof time)];
    struct iovec piece = {buffer, capacity};
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(wire->fd, &message, 0);
    if (count <= 0)
        return count;
    const struct cmsghdr *stamp = CMSG_FIRSTHDR(&message);
    if (stamp && stamp->cmsg_type == STAMP_MESSAGE)
        memcpy(&time, CMSG_DATA(stamp), sizeof time);
    else
        clock_gettime(CLOCK_REALTIME, &time);
    wire->arrived_at = time.tv_sec * SECOND + time.tv_nsec;
    return count;
}

/* Of a socket that is still connecting, the BSDs say ENOTCONN where Linux says EAGAIN. */
static ssize_t allow_connecting(ssize_t count)
{
    if (count < 0 && errno == ENOTCONN)
        errno = EAGAIN;
    return count;
}

static ssize_t send_raw(struct wire *wire, const char *data, size_t size)
{
    return allow_connecting(send(wire->fd, data, size, MSG_NOSIGNAL));
}

static ssize_t receive_raw(struct wire *wire, char *buffer, size_t capacity)
{
    return allow_connecting(wire->stamped ? receive_stamped(wire, buffer, capacity)
                                          : recv(wire->fd, buffer, capacity, 0));
}

static ssize_t fail_with(int error)
{
    errno = error;
    return -1;
}

/* Returns false, with errno set, if some records are still waiting. */
static bool send_records(struct wire *wire)
{
    const char *data = NULL;
    for (size_t size; wire->tls && (size = tls_output(wire->tls, &data));) {
        ssize_t count = send_raw(wire, data, size);
        if (count < 0)
            return false;
        tls_output_sent(wire->tls, count);
    }
    return true;
}

/* As receive_raw(), but what arrives goes to TLS. */
static ssize_t receive_records(struct wire *wire, char *scratch, size_t capacity)
{
    ssize_t count = receive_raw(wire, scratch, capacity);
    return count > 0 && !tls_feed(wire->tls, scratch, count) ? fail_with(ENOMEM) : count;
}

/* Returns 0 once the handshake is done, and otherwise -1 with errno set. Its last flight waits to
 * go with the first request. */
static ssize_t shake_hands(struct wire *wire)
{
    for (int done; (done = tls_handshake(wire->tls)) != 1;) {
        char scratch[RECORD_SIZE];
        if (done < 0)
            return fail_with(EPROTO);
        ssize_t count = send_records(wire) ? receive_records(wire, scratch, sizeof scratch) : -1;
        if (count <= 0)
            return fail_with(count ? errno : ECONNRESET);
    }
    return 0;
}

ssize_t wire_send(struct wire *wire, const char *data, size_t size)
{
    if (!wire->tls)
        return send_raw(wire, data, size);
    if (tls_is_established(wire->tls) ? !send_records(wire) : shake_hands(wire) < 0)
        return -1;
    if (!tls_write(wire->tls, data, size))
        return fail_with(EPROTO);
    return send_records(wire) || errno == EAGAIN ? (ssize_t)size : -1;
}

static ssize_t receive_decrypted(struct wire *wire, char *buffer, size_t capacity)
{
    char scratch[4 * RECORD_SIZE];
    size_t size = 0;
    for (bool drained = false;;) {
        ssize_t count = tls_read(wire->tls, buffer + size, capacity - size);
        if (count < 0)
            return fail_with(EPROTO);
        size += count;
        if (size == capacity || drained)
            return size ? (ssize_t)size : fail_with(EAGAIN);
        count = receive_records(wire, scratch, sizeof scratch);
        if (count <= 0)
            return size ? (ssize_t)size : count;
        drained = (size_t)count < sizeof scratch;
    }
}

ssize_t wire_receive(struct wire *wire, char *buffer, size_t capacity)
{
    if (!wire->tls)
        return receive_raw(wire, buffer, capacity);
    if (!tls_is_established(wire->tls))
        return fail_with(EAGAIN);
    return receive_decrypted(wire, buffer, capacity);
}

short wire_awaits(struct wire *wire, short direction)
{
    const char *data = NULL;
    if (!wire->tls || tls_is_established(wire->tls))
        return direction;
    return tls_output(wire->tls, &data) ? POLLOUT : POLLIN;
}

bool wire_send_pattern(struct wire *wire, uint64_t *sent, uint64_t end, struct line *problem)
{
    while (*sent < end) {
        uint64_t left = end - *sent;
        ssize_t count =
            wire_send(wire, pattern_at(*sent), left < PATTERN_SPAN ? (size_t)left : PATTERN_SPAN);
        if (count < 0)
            return errno == EAGAIN || FAIL(problem, "send: %s", strerror(errno));
        *sent += count;
    }
    return send_records(wire) || errno == EAGAIN || FAIL(problem, "send: %s", strerror(errno));
}

bool wire_receive_pattern(struct wire *wire, uint64_t *received, uint64_t sent,
                          struct line *problem)
{
    char buffer[PATTERN_SPAN];
    ssize_t count = 0;
    do {
        count = wire_receive(wire, buffer, sizeof buffer);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count < 0 && errno == EPROTO)
            return FAIL(problem, "it sent something that is not valid TLS");
        if (count <= 0)
            return FAIL(problem, "it closed a connection");
        if (*received + count > sent || !pattern_matches(*received, buffer, count))
            return FAIL(problem, "it sent back the wrong bytes");
        *received += count;
    } while (count == sizeof buffer);
    return true;
}

void wire_close(struct wire *wire)
{
    if (wire->fd >= 0)
        close(wire->fd);
    tls_free(wire->tls);
    *wire = (struct wire){.fd = -1};
}
