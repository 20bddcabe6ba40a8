#include "net/names/channel.h"

#include "base/options.h"
#include "os/system.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* Its own writes can raise SIGPIPE, depending on how it was built. From 1.34, this way of taking
 * its system calls over would leave it unable to name a server's zone. */
#define OWN_SOCKET_CALLS (ARES_VERSION < 0x012200)
/* Before 1.24 it has no zones, and connect_socket() supplies them. */
#define KNOWS_ZONES (ARES_VERSION >= 0x011800)

enum { RECEIVE_BUFFER = 1 << 20, EDNS_PAYLOAD = 1200 };

struct channel_socket {
    struct list_node node;
    struct channel *channel;
    rota_watcher watcher;
    int fd;
};

/* Watching. */

static void on_ready(rota_watcher watcher, int events, void *arg)
{
    const struct channel_socket *socket = arg;
    struct channel *channel = socket->channel; /* c-ares may close the socket */
    ares_process_fd(channel->ares, events & ROTA_READABLE ? socket->fd : ARES_SOCKET_BAD,
                    events & ROTA_WRITABLE ? socket->fd : ARES_SOCKET_BAD);
    rota__part_want_flush(watcher.loop, channel->owner);
}

/* c-ares looks for overdue queries after each socket that it handles, so only one can go first. */
void rota__channel_expire(struct channel *channel)
{
    ares_socket_t readable = ARES_SOCKET_BAD;
    LIST_FOR_EACH (&channel->sockets, struct channel_socket, node, socket) {
        if (poll(&(struct pollfd){socket->fd, POLLIN, 0}, 1, 0) > 0) {
            readable = socket->fd;
            break;
        }
    }
    ares_process_fd(channel->ares, readable, ARES_SOCKET_BAD);
}

static struct channel_socket *find_socket(const struct channel *channel, int fd)
{
    LIST_FOR_EACH (&channel->sockets, struct channel_socket, node, socket) {
        if (socket->fd == fd)
            return socket;
    }
    return NULL;
}

static int watch(struct channel *channel, int fd, int events)
{
    static const rota_watcher_options options = {.on_ready = on_ready};
    struct channel_socket *socket = loop_alloc(channel->loop, sizeof *socket);
    if (!socket)
        return -ENOMEM;
    *socket = (struct channel_socket){.channel = channel, .fd = fd};
    int error = rota_watch(channel->loop, fd, events, &options, socket, &socket->watcher);
    if (error) {
        loop_free(channel->loop, socket);
        return error;
    }
    list_append(&channel->sockets, &socket->node);
    return rota_watcher_unref(socket->watcher);
}

static void on_socket_state(void *arg, ares_socket_t fd, int readable, int writable)
{
    struct channel *channel = arg;
    int events = (readable ? ROTA_READABLE : 0) | (writable ? ROTA_WRITABLE : 0);
    struct channel_socket *socket = find_socket(channel, fd);
    if (events) {
        int error =
            socket ? rota_watcher_set_events(socket->watcher, events) : watch(channel, fd, events);
        channel->watch_error = OR_DEFAULT(channel->watch_error, error);
    } else if (socket) {
        rota_watcher_close(socket->watcher);
        list_remove(&channel->sockets, &socket->node);
        loop_free(channel->loop, socket);
    }
}

/* The system calls of an old c-ares. */

static ares_socket_t open_socket(int family, int type, int protocol, void *channel)
{
    (void)protocol;
    int fd = rota__socket(family, type);
    ((struct channel *)channel)->socket_error = fd < 0 && fd != -EAFNOSUPPORT ? fd : 0;
    if (fd < 0)
        return ARES_SOCKET_BAD;
    if (type == SOCK_STREAM)
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    else
        rota__set_socket_option(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
    return fd;
}

static int close_socket(ares_socket_t fd, void *channel)
{
    (void)channel;
    return close(fd);
}

static int connect_socket(ares_socket_t fd, const struct sockaddr *address, ares_socklen_t length,
                          void *channel)
{
    (void)address, (void)length; /* they may lack the zone */
    const rota_address *server = &((struct channel *)channel)->options.server;
    return connect(fd, address_raw(server), server->length);
}

static ares_ssize_t receive(ares_socket_t fd, void *buffer, size_t size, int flags,
                            struct sockaddr *from, ares_socklen_t *length, void *channel)
{
    (void)channel;
    return recvfrom(fd, buffer, size, flags, from, length);
}

static ares_ssize_t send_vectors(ares_socket_t fd, const struct iovec *vectors, int count,
                                 void *channel)
{
    (void)channel;
    struct msghdr message = {.msg_iov = (struct iovec *)vectors, .msg_iovlen = count};
    ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
    /* That refusal was of an earlier datagram, whose query would now wait out its timeout. Sending
     * again draws another, which c-ares reads and applies to every query. */
    if (sent < 0 && errno == ECONNREFUSED)
        sent = sendmsg(fd, &message, MSG_NOSIGNAL);
    return sent;
}

static const struct ares_socket_functions socket_calls = {open_socket, close_socket, connect_socket,
                                                          receive, send_vectors};

/* Opening. */

/* Only c-ares's text form has a zone, and it takes the interface's name. */
static int set_server_with_zone(ares_channel ares, const struct sockaddr_in6 *server)
{
    char ip[INET6_ADDRSTRLEN];
    char zone[IF_NAMESIZE] = "";
    char text[sizeof ip + sizeof "[]:65535%" + sizeof zone];
    inet_ntop(AF_INET6, &server->sin6_addr, ip, sizeof ip);
    if_indextoname(server->sin6_scope_id, zone);
    snprintf(text, sizeof text, "[%s]:%d%s%s", ip, ntohs(server->sin6_port), zone[0] ? "%" : "",
             zone);
    return ares_set_servers_ports_csv(ares, text);
}

static int set_server(ares_channel ares, const rota_address *server)
{
    union any_address any = {server->storage};
    struct ares_addr_port_node node = {.family = any.storage.ss_family};
    node.udp_port = node.tcp_port = rota_address_port(server);
    if (node.family == AF_INET)
        memcpy(&node.addr, &any.v4.sin_addr, sizeof node.addr.addr4);
    else if (!KNOWS_ZONES || !any.v6.sin6_scope_id)
        memcpy(&node.addr, &any.v6.sin6_addr, sizeof node.addr.addr6);
    else
        return set_server_with_zone(ares, &any.v6);
    return ares_set_servers_ports(ares, &node);
}

static int create(struct channel *channel)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOCHECKRESP | (channel->options.edns ? ARES_FLAG_EDNS : 0) |
                 (channel->options.tcp_only ? ARES_FLAG_USEVC : 0),
        .timeout = channel->options.timeout_ms,
        .tries = 1,
        .ednspsz = EDNS_PAYLOAD,
        .lookups = (char *)"b",
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
        .socket_receive_buffer_size = RECEIVE_BUFFER,
        .resolvconf_path = (char *)"/dev/null",
    };
    int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_EDNSPSZ |
               ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB | ARES_OPT_SOCK_RCVBUF |
               ARES_OPT_RESOLVCONF;
#ifdef ARES_OPT_MAXTIMEOUTMS
    /* From 1.32, a timeout is otherwise cut to 5 s, or stretched for a slow server. */
    options.maxtimeout = options.timeout;
    mask |= ARES_OPT_MAXTIMEOUTMS;
#endif
#ifdef ARES_OPT_QUERY_CACHE
    /* A lifetime of 0 turns off its cache, which can keep an empty answer for an hour. */
    mask |= ARES_OPT_QUERY_CACHE;
#endif
    return ares_init_options(&channel->ares, &options, mask);
}

static void start_library(void)
{
    ares_library_init(ARES_LIB_INIT_ALL);
}

int rota__channel_open(rota_loop *loop, struct kind *owner, const struct channel_options *options,
                       struct channel **result)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    struct channel *channel = loop_alloc(loop, sizeof *channel);
    if (!channel)
        return -ENOMEM;
    *channel = (struct channel){.loop = loop, .owner = owner, .options = *options};
    int status = create(channel);
    if (status == ARES_SUCCESS)
        status = set_server(channel->ares, &options->server);
    if (status != ARES_SUCCESS) {
        rota__channel_close(channel);
        return status == ARES_ENOMEM ? -ENOMEM : -ROTA_EDNS;
    }
    if (OWN_SOCKET_CALLS)
        ares_set_socket_functions(channel->ares, &socket_calls, channel);
    *result = channel;
    return 0;
}

void rota__channel_close(struct channel *channel)
{
    if (channel->ares)
        ares_destroy(channel->ares);
    ASSERT(!channel->sockets.first && !channel->sent);
    loop_free(channel->loop, channel);
}
