/* Sending and receiving datagrams in batches, with their ancillary data. */
#ifdef __APPLE__
#define __APPLE_USE_RFC_3542
#endif

#include "os/datagram.h"

#include "base/clock.h"
#include "os/system.h"

#include <poll.h>
#include <sys/time.h>
#include <sys/uio.h>

#ifdef __linux__
#include "os/linux_udp.h"

#include <linux/errqueue.h>
#endif

enum {
    SEND_CONTROL_SIZE = 192,
    /* The kernel drops the control messages that do not fit, and a program may turn on more than
     * rota does. All that Linux can put ahead of the last one that rota reads come to under 400
     * bytes. Those of any length, such as IPv6's extension headers, come later. */
    RECEIVE_CONTROL_SIZE = 512,
    ECN_MASK = 3,
};

/* What a message header points to. */
struct send_storage {
    _Alignas(max_align_t) char control[SEND_CONTROL_SIZE];
    struct iovec vector;
    struct sockaddr_in6 name;
};

struct receive_storage {
    struct iovec vector;
    struct sockaddr_in6 name;
    _Alignas(max_align_t) char control[RECEIVE_CONTROL_SIZE];
};

#ifdef __APPLE__
struct mmsghdr {
    struct msghdr msg_hdr;
    unsigned msg_len;
};
#endif

/* macOS has no calls for batches. FreeBSD's are loops in the C library, which drop any error that
 * follows a success. */
#if defined(__APPLE__) || defined(__FreeBSD__)

/* One at a time, so that an error is never hidden behind a count. */
static int send_messages(int fd, struct mmsghdr *messages, int count)
{
    (void)count;
    return sendmsg(fd, &messages->msg_hdr, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 1;
}

static int receive_messages(int fd, struct mmsghdr *messages, int most, int *later_error)
{
    for (int count = 0; count < most; count++) {
        int size = checked(recvmsg(fd, &messages[count].msg_hdr, MSG_DONTWAIT));
        if (size < 0 && count && size != -EAGAIN && size != -EINTR)
            *later_error = size;
        if (size < 0)
            return count ? count : size;
        messages[count].msg_len = (unsigned)size;
    }
    return most;
}

#else

static int send_messages(int fd, struct mmsghdr *messages, int count)
{
    return checked(sendmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int receive_messages(int fd, struct mmsghdr *messages, int most, int *later_error)
{
    (void)later_error; /* the kernel keeps it for the next call */
    if (most > 1)
        return checked(recvmmsg(fd, messages, (unsigned)most, MSG_DONTWAIT, NULL));
    int size = checked(recvmsg(fd, &messages->msg_hdr, MSG_DONTWAIT));
    messages->msg_len = (unsigned)size;
    return size < 0 ? size : 1;
}

#endif

socklen_t rota__endpoint_write(const struct endpoint *endpoint, int family, void *address)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = endpoint->port, .sin_addr = endpoint_ipv4(endpoint)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6,
                              .sin6_port = endpoint->port,
                              .sin6_addr = endpoint->ip,
                              .sin6_scope_id = endpoint->scope};
    if (family == AF_INET) {
        memcpy(address, &v4, sizeof v4);
        return sizeof v4;
    }
    memcpy(address, &v6, sizeof v6);
    return sizeof v6;
}

/* Sending. */

static void attach(struct msghdr *message, int level, int type, const void *value, socklen_t size)
{
    struct cmsghdr *header = (void *)((char *)message->msg_control + message->msg_controllen);
    memset(header, 0, CMSG_SPACE(size));
    header->cmsg_len = CMSG_LEN(size);
    header->cmsg_level = level;
    header->cmsg_type = type;
    memcpy(CMSG_DATA(header), value, size);
    message->msg_controllen += (socklen_t)CMSG_SPACE(size);
}

static void attach_source(struct msghdr *message, int family, const struct endpoint *local)
{
#ifdef __APPLE__
    /* It ignores IPv6's message when an IPv6 socket sends IPv4. */
    family = family == AF_INET6 ? local->family : family;
#endif
    if (family == AF_INET6) {
        struct in6_pktinfo info = {.ipi6_addr = local->ip, .ipi6_ifindex = local->scope};
        attach(message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
        return;
    }
    struct in_addr ip = endpoint_ipv4(local);
#ifdef IP_SENDSRCADDR
    attach(message, IPPROTO_IP, IP_SENDSRCADDR, &ip, sizeof ip);
#else
    struct in_pktinfo info = {.ipi_spec_dst = ip};
    attach(message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
#endif
}

/* An IPv6 socket may be carrying IPv4, and each protocol's path ignores the other's field. */
static void attach_class(struct msghdr *message, int family, int class)
{
    if (family == AF_INET6)
        attach(message, IPPROTO_IPV6, IPV6_TCLASS, &class, sizeof class);
#if defined(__FreeBSD__)
    attach(message, IPPROTO_IP, IP_TOS, &(uint8_t){(uint8_t) class}, 1);
#elif defined(__APPLE__)
    if (family == AF_INET)
        attach(message, IPPROTO_IP, IP_TOS, &class, sizeof class);
#elif defined(__linux__)
    attach(message, IPPROTO_IP, IP_TOS, &class, sizeof class);
#endif
}

static void address_message(const struct datagram_socket *socket, const struct datagram_run *run,
                            struct msghdr *message, struct send_storage *storage)
{
    const struct route *route = &run->route;
    storage->vector = (struct iovec){(void *)run->data, run->size};
    *message = (struct msghdr){
        .msg_iov = &storage->vector, .msg_iovlen = 1, .msg_control = storage->control};
    if (route->peer.family) {
        message->msg_name = &storage->name;
        message->msg_namelen = rota__endpoint_write(&route->peer, socket->family, &storage->name);
    }
    if (route->local.family)
        attach_source(message, socket->family, &route->local);
    if (route->ecn || socket->marks_each_message)
        attach_class(message, socket->family, socket->dscp << 2 | (int)route->ecn);
#ifdef UDP_SEGMENT
    uint16_t segment = run->size > run->segment ? (uint16_t)run->segment : 0;
    if (segment || socket->always_segments)
        attach(message, IPPROTO_UDP, UDP_SEGMENT, &segment, sizeof segment);
#endif
    if (!message->msg_controllen)
        message->msg_control = NULL;
}

int rota__datagram_send(const struct datagram_socket *socket, const struct datagram_run *runs,
                        int count)
{
    struct mmsghdr messages[RUNS_PER_CALL];
    struct send_storage storages[RUNS_PER_CALL];
    for (int i = 0; i < count; i++)
        address_message(socket, &runs[i], &messages[i].msg_hdr, &storages[i]);
    const struct msghdr *first = &messages[0].msg_hdr;
    if (count != 1 || first->msg_control)
        return send_messages(socket->fd, messages, count);
    /* The kernel then has no header to copy in. */
    int sent = checked(sendto(socket->fd, runs->data, runs->size, MSG_DONTWAIT | MSG_NOSIGNAL,
                              first->msg_name, first->msg_namelen));
    return sent < 0 ? sent : 1;
}

/* Receiving. */

static int integer_in(const struct cmsghdr *header)
{
    int value = *CMSG_DATA(header);
    if (header->cmsg_len >= CMSG_LEN(sizeof value))
        memcpy(&value, CMSG_DATA(header), sizeof value);
    return value;
}

static void read_ipv4_control(const struct cmsghdr *header, struct route *route)
{
#ifdef IP_RECVTOS
    if (header->cmsg_type == IP_TOS || header->cmsg_type == IP_RECVTOS)
        route->ecn = integer_in(header) & ECN_MASK;
#endif
#ifdef IP_RECVDSTADDR
    if (header->cmsg_type == IP_RECVDSTADDR)
        endpoint_set_ipv4(&route->local, CMSG_DATA(header));
#else
    if (header->cmsg_type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        endpoint_set_ipv4(&route->local, &info.ipi_addr);
        /* The two differ for a broadcast, whose address no reply can come from. */
        if (!endpoint_is_multicast(&route->local) && info.ipi_spec_dst.s_addr)
            endpoint_set_ipv4(&route->local, &info.ipi_spec_dst);
    }
#endif
}

static void read_ipv6_control(const struct cmsghdr *header, struct route *route)
{
    if (header->cmsg_type == IPV6_TCLASS) {
        route->ecn = integer_in(header) & ECN_MASK;
    } else if (header->cmsg_type == IPV6_PKTINFO && !route->local.family) {
        struct in6_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        bool scoped = IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr);
        endpoint_set_ipv6(&route->local, info.ipi6_addr, scoped ? info.ipi6_ifindex : 0);
    }
}

/* False for the message without a sender that stands for the end of input. */
static bool read_message(struct msghdr *message, unsigned size, struct datagram_run *run)
{
    *run = (struct datagram_run){.truncated = message->msg_flags & MSG_TRUNC,
                                 .size = size,
                                 .segment = size,
                                 .data = message->msg_iov->iov_base};
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        if (header->cmsg_level == IPPROTO_IP)
            read_ipv4_control(header, &run->route);
        else if (header->cmsg_level == IPPROTO_IPV6)
            read_ipv6_control(header, &run->route);
#ifdef UDP_GRO
        else if (header->cmsg_level == IPPROTO_UDP && header->cmsg_type == UDP_GRO)
            run->segment = (uint32_t)integer_in(header);
#endif
    }
    return message->msg_namelen > 0 && endpoint_read(&run->route.peer, message->msg_name);
}

/* Copies the value of a socket-level message, if it is of that type and whole. */
static bool read_value(const struct cmsghdr *header, int type, void *value, size_t size)
{
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != type ||
        header->cmsg_len < CMSG_LEN(size))
        return false;
    memcpy(value, CMSG_DATA(header), size);
    return true;
}

/* The end of that microsecond, so that no wait is overstated. */
static int64_t stamp_of_microseconds(int64_t seconds, int64_t microseconds)
{
    return seconds * SECOND + (microseconds + 1) * MICROSECOND - 1;
}

/* The program, or another holder of the socket, may have chosen any of these forms. */
static int64_t stamp_in(struct msghdr *message)
{
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
#ifdef SO_TIMESTAMP_NEW
        int64_t wide[2];
        if (read_value(header, SO_TIMESTAMPNS_NEW, wide, sizeof wide))
            return wide[0] * SECOND + wide[1];
        if (read_value(header, SO_TIMESTAMP_NEW, wide, sizeof wide))
            return stamp_of_microseconds(wide[0], wide[1]);
#endif
#ifdef SCM_TIMESTAMPNS
        struct timespec fine;
        if (read_value(header, SCM_TIMESTAMPNS, &fine, sizeof fine))
            return fine.tv_sec * SECOND + fine.tv_nsec;
#endif
        struct timeval coarse;
        if (read_value(header, SCM_TIMESTAMP, &coarse, sizeof coarse))
            return stamp_of_microseconds(coarse.tv_sec, coarse.tv_usec);
    }
    return NEVER;
}

int rota__datagram_receive(struct datagram_socket *socket, char *area, struct datagram_run *runs,
                           int64_t *stamps, int most, int *later_error)
{
    struct mmsghdr messages[RUNS_PER_CALL];
    struct receive_storage storages[RUNS_PER_CALL];
    for (int i = 0; i < most; i++) {
        struct receive_storage *storage = &storages[i];
        storage->vector = (struct iovec){area + i * RECEIVE_SLOT_SIZE, RECEIVE_SLOT_SIZE};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &storage->name,
                                              .msg_namelen = sizeof storage->name,
                                              .msg_iov = &storage->vector,
                                              .msg_iovlen = 1,
                                              .msg_control = storage->control,
                                              .msg_controllen = sizeof storage->control};
    }
    int count = receive_messages(socket->fd, messages, most, later_error);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (stamps)
            stamps[kept] = stamp_in(&messages[i].msg_hdr);
        kept += read_message(&messages[i].msg_hdr, (unsigned)messages[i].msg_len, &runs[kept]);
    }
#ifdef IP_RECVDSTADDR
    for (int i = 0; i < kept; i++)
        rota__datagram_find_reply_source(socket, &runs[i].route.local);
#endif
    return count < 0 ? count : kept;
}

/* Errors. */

#ifdef __linux__

/* A local error was returned by its send already, and a timestamp or the like is no error. */
static int network_error_in(struct msghdr *message)
{
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        struct sock_extended_err error;
        if (((header->cmsg_level != IPPROTO_IP || header->cmsg_type != IP_RECVERR) &&
             (header->cmsg_level != IPPROTO_IPV6 || header->cmsg_type != IPV6_RECVERR)) ||
            header->cmsg_len < CMSG_LEN(sizeof error))
            continue;
        memcpy(&error, CMSG_DATA(header), sizeof error);
        if (error.ee_origin == SO_EE_ORIGIN_ICMP || error.ee_origin == SO_EE_ORIGIN_ICMP6)
            return -(int)error.ee_errno;
    }
    return 0;
}

/* The queue is empty unless the program has set an option such as IP_RECVERR. */
static int take_queued_errors(int fd, uint64_t *system_calls)
{
    enum { MOST_ENTRIES = 256 };
    int first = 0;
    for (int i = 0; i < MOST_ENTRIES; i++) {
        _Alignas(max_align_t) char control[RECEIVE_CONTROL_SIZE];
        /* qemu-user ignores a receive that has no buffer. */
        struct iovec payload = {(char[1]){0}, 1};
        struct msghdr message = {.msg_iov = &payload,
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        ++*system_calls;
        if (recvmsg(fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0)
            break;
        first = first ? first : network_error_in(&message);
    }
    return first;
}

#endif

int rota__datagram_take_errors(int fd, uint64_t *system_calls)
{
    int queued = 0;
#ifdef __linux__
    queued = take_queued_errors(fd, system_calls);
#endif
    ++*system_calls;
    int pending = rota__socket_option(fd, SOL_SOCKET, SO_ERROR);
    return queued || pending <= 0 ? queued : -pending;
}

bool rota__datagram_input_is_shut(int fd)
{
#ifdef POLLRDHUP
    struct pollfd entry = {fd, POLLRDHUP, 0};
    return poll(&entry, 1, 0) > 0 && entry.revents & POLLRDHUP;
#else
    (void)fd; /* a receive says so */
    return false;
#endif
}
