#include "net/names/channel.h"

#include "base/options.h"
#include "os/system.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* Before 1.22, c-ares waits 75 s for a dead server whatever resolv.conf says. */
#define OLD_CARES (ARES_VERSION < 0x011600)
/* Its own writes can raise SIGPIPE, depending on how it was built. From 1.34, taking its system
 * calls over in this way would stop it sorting addresses. */
#define OWN_SOCKET_CALLS (ARES_VERSION < 0x012200)

enum {
    DEFAULT_TIMEOUT_MS = OLD_CARES ? 2000 : 0,
    DEFAULT_ATTEMPTS = OLD_CARES ? 3 : 0,
    RECEIVE_BUFFER = 1 << 20,
};

struct channel_socket {
    struct list_node node;
    struct channel *channel;
    rota_watcher watcher;
    int fd;
};

int rota__channel_error(const struct channel *channel, int status)
{
    switch (status) {
    case ARES_SUCCESS:
        return 0;
    case ARES_ENOTFOUND:
    case ARES_ENODATA:
        return -ROTA_ENOHOST;
    case ARES_EBADNAME:
        return -ROTA_EADDRESS;
    case ARES_ENOMEM:
        return -ENOMEM;
    case ARES_ECANCELLED:
        return OR_DEFAULT(channel->watch_error, -ECANCELED);
    case ARES_ECONNREFUSED:
        return OR_DEFAULT(channel->socket_error, -ROTA_EDNS);
    default:
        return -ROTA_EDNS;
    }
}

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
    (void)channel;
    return connect(fd, address, length);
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
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

static const struct ares_socket_functions socket_calls = {open_socket, close_socket, connect_socket,
                                                          receive, send_vectors};

/* Opening. */

static int set_servers(ares_channel ares, const struct name_settings *settings)
{
    struct ares_addr_port_node nodes[MOST_NAME_SERVERS] = {0};
    for (size_t i = 0; i < settings->server_count; i++) {
        const struct sockaddr_storage *server = &settings->servers[i].storage;
        struct ares_addr_port_node *node = &nodes[i];
        node->next = i + 1 < settings->server_count ? node + 1 : NULL;
        node->family = server->ss_family;
        node->udp_port = node->tcp_port = rota_address_port(&settings->servers[i]);
        if (node->family == AF_INET)
            memcpy(&node->addr, &((const struct sockaddr_in *)server)->sin_addr,
                   sizeof node->addr.addr4);
        else
            memcpy(&node->addr, &((const struct sockaddr_in6 *)server)->sin6_addr,
                   sizeof node->addr.addr6);
    }
    return ares_set_servers_ports(ares, nodes);
}

/* Cuts `list` up, and returns how many domains it had. */
static int split_domains(char *list, char **domains)
{
    int count = 0;
    for (char *rest, *domain; (domain = strtok_r(count ? NULL : list, LIST_SEPARATORS, &rest));)
        domains[count++] = domain;
    return count;
}

static int create(struct channel *channel, const struct name_settings *settings,
                  enum channel_source source)
{
    char search[SEARCH_LIST_SIZE];
    char *domains[SEARCH_LIST_SIZE / 2];
    memcpy(search, settings->search, sizeof search);
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH,
        .timeout = OR_DEFAULT(settings->timeout_ms, DEFAULT_TIMEOUT_MS),
        .tries = OR_DEFAULT(settings->attempts, DEFAULT_ATTEMPTS),
        .domains = domains,
        .ndomains = split_domains(search, domains),
        .lookups = (char *)(source == FROM_SERVERS ? "b" : "f"),
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
        .socket_receive_buffer_size = RECEIVE_BUFFER,
        .resolvconf_path = (char *)"/dev/null",
    };
    int mask = ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB | ARES_OPT_SOCK_RCVBUF |
               (options.timeout ? ARES_OPT_TIMEOUTMS : 0) | (options.tries ? ARES_OPT_TRIES : 0) |
               (options.ndomains ? ARES_OPT_DOMAINS : 0);
    if (settings->server_count || source == FROM_HOSTS_FILE)
        mask |= ARES_OPT_RESOLVCONF | ARES_OPT_DOMAINS | (options.ndomains ? 0 : ARES_OPT_FLAGS);
#ifdef ARES_OPT_MAXTIMEOUTMS
    /* From 1.32, a timeout is otherwise cut to 5 s. */
    options.maxtimeout = INT_MAX;
    mask |= settings->timeout_ms ? ARES_OPT_MAXTIMEOUTMS : 0;
#endif
    return ares_init_options(&channel->ares, &options, mask);
}

static void start_library(void)
{
    ares_library_init(ARES_LIB_INIT_ALL);
}

int rota__channel_open(rota_loop *loop, struct kind *owner, struct channel *channel,
                       const struct name_settings *settings, enum channel_source source)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    *channel = (struct channel){.loop = loop, .owner = owner};
    int status = create(channel, settings, source);
    if (status == ARES_SUCCESS && settings->server_count)
        status = set_servers(channel->ares, settings);
    if (status != ARES_SUCCESS)
        rota__channel_close(channel);
    else if (OWN_SOCKET_CALLS)
        ares_set_socket_functions(channel->ares, &socket_calls, channel);
    return rota__channel_error(channel, status);
}

void rota__channel_close(struct channel *channel)
{
    if (channel->ares)
        ares_destroy(channel->ares);
    channel->ares = NULL;
    ASSERT(!channel->sockets.first);
}
