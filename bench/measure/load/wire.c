#include "bench/measure/load/wire.h"

#include "bench/common/clock.h"
#include "bench/common/pattern.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void wire_stamp(struct wire *wire)
{
    int on = 1;
    setsockopt(wire->fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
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
    if (stamp && stamp->cmsg_type == SCM_TIMESTAMPNS)
        memcpy(&time, CMSG_DATA(stamp), sizeof time);
    else
        clock_gettime(CLOCK_REALTIME, &time);
    wire->arrived_at = time.tv_sec * SECOND + time.tv_nsec;
    return count;
}

ssize_t wire_send(struct wire *wire, const char *data, size_t size)
{
    return send(wire->fd, data, size, MSG_NOSIGNAL);
}

ssize_t wire_receive(struct wire *wire, char *buffer, size_t capacity)
{
    return wire->stamped ? receive_stamped(wire, buffer, capacity)
                         : recv(wire->fd, buffer, capacity, 0);
}

bool wire_send_pattern(struct wire *wire, uint64_t *sent, uint64_t end, struct line *problem)
{
    while (*sent < end) {
        uint64_t left = end - *sent;
        ssize_t count =
            wire_send(wire, pattern_at(*sent), left < PATTERN_SPAN ? left : PATTERN_SPAN);
        if (count < 0)
            return errno == EAGAIN || FAIL(problem, "send: %s", strerror(errno));
        *sent += count;
    }
    return true;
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
    *wire = (struct wire){.fd = -1};
}
