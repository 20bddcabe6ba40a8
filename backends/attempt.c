#include "backends/attempt.h"

#include "base/assert.h"
#include "base/compiler.h"
#include "os/descriptor.h"
#include "os/sigpipe.h"
#include "os/splice.h"
#include "os/system.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/sendfile.h>
#endif

/* Results are ints. */
enum { MAX_BYTES_PER_SEND = 1 << 30 };

/* macOS has neither flag. There, descriptors are marked one by one instead. */
#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif
#ifndef MSG_CMSG_CLOEXEC
#define MSG_CMSG_CLOEXEC 0
#endif

/* Lets a header share a packet with its file. */
#ifndef MSG_MORE
#define MSG_MORE 0
#endif

/* The most that a kernel passes at once. macOS opens even those that there is no room to report. */
enum { KERNEL_FDS_PER_MESSAGE = 512 };

union fd_message {
    struct cmsghdr alignment;
    char bytes[sizeof(struct cmsghdr) + 16 + KERNEL_FDS_PER_MESSAGE * sizeof(int)];
};

static int io_result(ssize_t result)
{
    if (LIKELY(result >= 0))
        return (int)result;
    switch (errno) {
    case EINTR:
    case ENOBUFS: /* the BSDs' way to say that the system is briefly full */
        return -EAGAIN;
    case EPROTOTYPE: /* macOS, on a socket that is being torn down */
        return -ECONNRESET;
    default:
        return -errno;
    }
}

static int send_result(ssize_t result)
{
#ifndef __linux__
    /* FreeBSD's answer when the peer of a Unix socket closes during the call. */
    if (UNLIKELY(result < 0) && errno == ENOTCONN)
        return -EPIPE;
#endif
    return io_result(result);
}

bool rota__accept_may_retry(int error)
{
    switch (-error) {
    case EINTR:
    case ECONNABORTED:
    case ECONNRESET:
    case EPROTO:
    case ENETDOWN:
    case ENETUNREACH:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENOPROTOOPT:
        return true;
    default:
        return false;
    }
}

/* Linux makes and frees a whole socket for an accept that finds nobody, so asking first is cheaper.
 */
unsigned rota__accepts_to_attempt(struct backend *backend, const struct operation *operation)
{
    enum { MOST_PER_WAIT = 256 };
    backend->system_calls++;
    unsigned ready = rota__backlog_size(operation->fd);
    return ready > 0 && ready < MOST_PER_WAIT ? ready : MOST_PER_WAIT;
}

int rota__attempt_accept(const struct operation *operation)
{
    if (UNLIKELY(operation->flags & OPERATION_SHARED))
        rota__descriptor_unblock(operation->fd);
    int fd = rota__accept(operation->fd);
    return fd < 0 && rota__accept_may_retry(fd) ? -EAGAIN : fd;
}

/* Returns false if some did not fit, and have been closed. */
static bool take_fds(struct cmsghdr *part, struct receive_buffer *buffer, size_t *fd_count)
{
    size_t count = SMALLER((part->cmsg_len - CMSG_LEN(0)) / sizeof(int), KERNEL_FDS_PER_MESSAGE);
    bool fit = *fd_count + count <= MAX_FDS_PER_MESSAGE;
    for (size_t i = 0; i < count; i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
        if (*fd_count < MAX_FDS_PER_MESSAGE)
            buffer->fds[(*fd_count)++] = fd;
        else
            close(fd);
    }
    return fit;
}

static int receive_with_fds(int fd, struct receive_buffer *buffer, size_t size, size_t *fd_count)
{
    union fd_message control;
    struct iovec vector = {buffer->bytes, size};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int result = io_result(recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
    if (result < 0)
        return result;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS &&
            !take_fds(part, buffer, fd_count))
            result = -EMFILE;
    }
    for (size_t i = 0; MSG_CMSG_CLOEXEC == 0 && i < *fd_count; i++)
        fcntl(buffer->fds[i], F_SETFD, FD_CLOEXEC);
    /* The kernel has dropped what did not fit in the process. */
    return message.msg_flags & MSG_CTRUNC ? -EMFILE : result;
}

int rota__attempt_receive_bytes(int socket, void *bytes, size_t size)
{
    return io_result(recv(socket, bytes, size, MSG_DONTWAIT));
}

void rota__attempt_receive(const struct operation *operation, struct receive_buffer *buffer,
                           size_t limit, struct completion *completion)
{
    int fd = operation->fd;
    size_t size = SMALLER(limit, sizeof buffer->bytes);
    completion->data = buffer->bytes;
    completion->fds = buffer->fds;
    if (UNLIKELY(operation->flags & OPERATION_PASSES_FDS))
        completion->result = receive_with_fds(fd, buffer, size, &completion->fd_count);
    else if (UNLIKELY(operation->flags & OPERATION_ANY_DESCRIPTOR))
        completion->result = io_result(rota__descriptor_read(
            fd, operation->flags & OPERATION_SHARED, &(struct iovec){buffer->bytes, size}));
    else
        completion->result = rota__attempt_receive_bytes(fd, buffer->bytes, size);
    if (UNLIKELY(completion->result == -EAGAIN))
        rota__discard_reports(fd);
}

int rota__gather(struct send_operation *send, struct iovec *vectors)
{
    int count = 0;
    size_t total = 0;
    size_t limit = SMALLER(send->limit, MAX_BYTES_PER_SEND);
    const struct span *span = send->spans;
    for (; span && span->data; span = span->next) {
        size_t size = SMALLER(span->size, limit - total);
        vectors[count++] = (struct iovec){(void *)span->data, size};
        total += size;
        if (count == MAX_SPANS_PER_SEND || total == limit)
            break;
    }
    send->attempted = total;
    send->more = span && !span->data && span->size > 0;
    return count;
}

static int write_guarded(const struct send_operation *send, const struct iovec *vectors, int count)
{
    struct sigpipe_guard guard;
    rota__sigpipe_hold(&guard);
    int result = io_result(
        rota__descriptor_write(send->base.fd, send->base.flags & OPERATION_SHARED, vectors, count));
    rota__sigpipe_release(&guard, result != (int)send->attempted);
    return result;
}

int rota__attempt_send(struct send_operation *operation)
{
    struct iovec vectors[MAX_SPANS_PER_SEND];
    int count = rota__gather(operation, vectors);
    int flags = MSG_DONTWAIT | MSG_NOSIGNAL | (operation->more ? MSG_MORE : 0);
    if (UNLIKELY(operation->base.flags & OPERATION_ANY_DESCRIPTOR))
        return write_guarded(operation, vectors, count);
    if (count == 1)
        return send_result(
            send(operation->base.fd, vectors[0].iov_base, vectors[0].iov_len, flags));
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = count};
    return send_result(sendmsg(operation->base.fd, &message, flags));
}

int rota__attempt_send_fd(int socket, const void *data, size_t size, int fd)
{
    union fd_message control = {0};
    struct iovec vector = {(void *)data, SMALLER(size, MAX_BYTES_PER_SEND)};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(sizeof fd)};
    struct cmsghdr *part = CMSG_FIRSTHDR(&message);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(part), &fd, sizeof fd);
    int result = send_result(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
    /* That is macOS's answer when the socket has no room for the descriptor. */
    return result == -EMSGSIZE ? -ETOOMANYREFS : result;
}

#if defined(__linux__)

int rota__attempt_send_file(int socket, int file, uint64_t offset, size_t size)
{
    struct sigpipe_guard guard;
    off_t position = (off_t)offset;
    rota__sigpipe_hold(&guard);
    int result = io_result(sendfile(socket, file, &position, SMALLER(size, MAX_BYTES_PER_SEND)));
    return rota__transfer_finish(&guard, socket, size, result);
}

#elif defined(__FreeBSD__) || defined(__APPLE__)

/* FreeBSD's raises no SIGPIPE, and on macOS every socket forbids that signal. */
int rota__attempt_send_file(int socket, int file, uint64_t offset, size_t size)
{
    /* Both would take a size of 0 for the rest of the file. */
    ASSERT(size > 0);
    size = SMALLER(size, MAX_BYTES_PER_SEND);
#ifdef __APPLE__
    off_t sent = (off_t)size;
    int error = io_result(sendfile(file, socket, (off_t)offset, &sent, NULL, 0));
#else
    off_t sent = 0;
    int error = io_result(sendfile(file, socket, (off_t)offset, size, NULL, &sent, 0));
#endif
    /* A failure may come after some bytes. A broken connection is reported only once. */
    return sent > 0 && error != -ECONNRESET ? (int)sent : error;
}

#else

int rota__attempt_send_file(int socket, int file, uint64_t offset, size_t size)
{
    (void)socket, (void)file, (void)offset, (void)size;
    return -ENOTSUP;
}

#endif
