/* Opening a UDP socket, and giving it a peer. */
#include "base/options.h"
#include "net/address.h"
#include "net/udp/udp.h"
#include "os/descriptor.h"
#include "os/system.h"

#include <unistd.h>

enum { DEFAULT_HIGH_WATER = 256 << 10, DEFAULT_OUTPUT_LIMIT = 16 << 20, LARGEST_DSCP = 63 };
#define DEFAULT_LINGER (5 * SECOND)

/* Peers. */

static int learn_addresses(struct udp *udp)
{
    rota_address address;
    int error = rota__address_of_socket(udp->socket.fd, false, &address);
    if (error)
        return error;
    endpoint_read(&udp->local, &address.storage);
    if (rota__address_of_socket(udp->socket.fd, true, &address) == 0)
        endpoint_read(&udp->peer, &address.storage);
    udp->wildcard = !udp->peer.family && endpoint_is_wildcard(&udp->local);
    return 0;
}

static int check_peer(const struct udp *udp, const rota_address *address, struct endpoint *peer)
{
    if (!endpoint_read(peer, &address->storage) || !udp_can_reach(udp, peer))
        return -EAFNOSUPPORT;
    return peer->port ? 0 : -EINVAL;
}

static int connect_to(struct udp *udp, const struct endpoint *peer)
{
    struct sockaddr_in6 name;
    socklen_t length = rota__endpoint_write(peer, udp->socket.family, &name);
    int error = rota__datagram_connect(udp->socket.fd, (struct sockaddr *)&name, length);
    return error ? error : learn_addresses(udp);
}

int rota_udp_set_peer(rota_udp handle, const rota_address *address)
{
    struct udp *udp = udp_find(handle);
    if (!udp)
        return stale_error(handle.loop);
    struct endpoint peer;
    int error = address ? check_peer(udp, address, &peer) : -EINVAL;
    if (error)
        return error;
    rota__udp_transmit(handle.loop, udp);
    return udp->output.first || udp_awaits_peer(udp) ? -EBUSY : connect_to(udp, &peer);
}

/* UDP has no handshake to race, so the peer is the first address to which there is a route. */
static void peer_found(rota_loop *loop, int status, const rota_address *addresses, size_t count,
                       void *arg)
{
    struct udp *udp = arg;
    udp->lookup = (rota_lookup){0};
    for (size_t i = 0; i < count && !udp->peer.family; i++) {
        struct endpoint peer;
        status = check_peer(udp, &addresses[i], &peer);
        if (!status)
            status = connect_to(udp, &peer);
    }
    bool abandoned = handle_is_closed(&udp->handle) && !udp->output.first;
    if (!status) {
        rota__udp_transmit(loop, udp);
        rota__udp_update_poll(loop, udp);
    } else if (!abandoned) {
        rota__udp_end(loop, udp, status);
    }
    rota__handle_release(loop, &udp->handle);
}

/* Opening. */

enum attachment { BIND, CONNECT, CONNECT_BY_NAME, ADOPT };

/* Where a socket is to be attached. */
struct target {
    enum attachment how;
    rota_address address; /* for a name, every interface */
    const char *name;
};

/* The program's function comes last, so that what it sets stands. */
static int configure(struct udp *udp, const struct endpoint *target, bool connects, bool binds)
{
    int error = rota__datagram_configure(&udp->socket, &udp->options, target, connects);
    if (!error && binds && udp->options.reuse_port)
        error = rota__share_port(udp->socket.fd);
    if (error < 0)
        return error;
    rota_socket_fn *configure_socket = udp->socket.shared ? NULL : udp->options.configure_socket;
    error = rota__configure_socket(configure_socket, udp->socket.fd, udp->arg);
    rota__datagram_learn_segmenting(&udp->socket);
    return error;
}

static int attach(struct udp *udp, const struct target *target)
{
    const rota_address *address = &target->address;
    int fd = udp->socket.fd;
    bool connects = target->how == CONNECT || target->how == CONNECT_BY_NAME;
    struct endpoint endpoint;
    if (!endpoint_read(&endpoint, &address->storage))
        return -EAFNOSUPPORT;
    if (connects && !endpoint.port)
        return -EINVAL;
    udp->socket.family = address->storage.ss_family;
    udp->socket.shared = target->how == ADOPT;
    bool binds = target->how == BIND || (target->how == ADOPT && !endpoint.port);
    int error = configure(udp, &endpoint, connects, binds);
    if (error)
        return error;
    if (target->how == CONNECT)
        return rota__datagram_connect(fd, address_raw(address), address->length);
    /* Left unbound, a socket that awaits its peer can hear no stranger. */
    return binds ? checked(bind(fd, address_raw(address), address->length)) : 0;
}

/* The socket is not polled until the answer has come. */
static int look_up_peer(rota_loop *loop, struct udp *udp, const char *name)
{
    bool has_one_family = udp->socket.family == AF_INET || udp->options.ipv6_only;
    int error = rota_lookup_start(loop, name, has_one_family ? udp->socket.family : AF_UNSPEC,
                                  peer_found, udp, &udp->lookup);
    if (!error)
        handle_hold(&udp->handle);
    udp->wildcard = false;
    return error;
}

static int read_options(const rota_udp_options *given, rota_udp_options *options)
{
    *options = given ? *given : (rota_udp_options){0};
    if (options->dscp > LARGEST_DSCP || options->linger_timeout.ns < 0)
        return -EINVAL;
    options->max_size = OR_DEFAULT(options->max_size, SIZE_MAX);
    options->output_limit = OR_DEFAULT(options->output_limit, DEFAULT_OUTPUT_LIMIT);
    options->high_water =
        OR_DEFAULT(options->high_water, SMALLER(DEFAULT_HIGH_WATER, options->output_limit / 2));
    options->linger_timeout.ns = OR_DEFAULT(options->linger_timeout.ns, DEFAULT_LINGER);
    static const uint8_t unset[sizeof options->reserved_bytes];
    bool has_unknown_byte = memcmp(options->reserved_bytes, unset, sizeof unset) != 0;
    return has_unknown_byte || HAS_UNKNOWN_OPTION(options) ? -ENOTSUP : 0;
}

/* Takes `fd` on success. */
static int wrap(rota_loop *loop, int fd, const struct target *target,
                const rota_udp_options *options, void *arg, rota_udp *result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__udp_kind, &handle);
    if (error)
        return error;
    struct udp *udp = (struct udp *)handle;
    udp->socket.fd = fd;
    udp->poll = (struct operation){.complete = rota__udp_polled, .fd = fd, .type = OPERATION_POLL};
    udp->arg = arg;
    error = read_options(options, &udp->options);
    if (!error)
        error = rota__udp_open_input(udp);
    if (!error)
        error = attach(udp, target);
    if (!error)
        error = learn_addresses(udp);
    if (!error)
        error = target->how == CONNECT_BY_NAME ? look_up_peer(loop, udp, target->name)
                                               : rota__udp_set_events(loop, udp);
    if (error)
        rota__handle_discard(loop, handle);
    else if (result)
        *result = udp_handle(loop, udp);
    return error;
}

static int read_target(const char *text, enum attachment how, struct target *target)
{
    *target = (struct target){how, .name = text};
    struct host_and_port parts;
    int error = rota__address_parse(text, &target->address, &parts);
    if (error != -ROTA_ENOHOST)
        return error;
    target->how = CONNECT_BY_NAME;
    rota__address_from_ip(&target->address, AF_INET6, &in6addr_any, parts.port);
    return how == CONNECT ? 0 : -ROTA_EADDRESS;
}

static int open_socket(rota_loop *loop, const char *text, enum attachment how,
                       const rota_udp_options *options, void *arg, rota_udp *udp)
{
    struct target target;
    int error = read_target(text, how, &target);
    if (error)
        return error;
    int fd = rota__address_socket(&target.address, SOCK_DGRAM, options && options->ipv6_only);
    if (fd < 0)
        return fd;
    error = wrap(loop, fd, &target, options, arg, udp);
    if (error)
        close(fd);
    else
        rota__descriptor_claim(fd);
    return error;
}

int rota_udp_bind(rota_loop *loop, const char *address, const rota_udp_options *options, void *arg,
                  rota_udp *udp)
{
    return open_socket(loop, address, BIND, options, arg, udp);
}

int rota_udp_connect(rota_loop *loop, const char *address, const rota_udp_options *options,
                     void *arg, rota_udp *udp)
{
    return open_socket(loop, address, CONNECT, options, arg, udp);
}

int rota_udp_adopt(rota_loop *loop, int fd, const rota_udp_options *options, void *arg,
                   rota_udp *udp)
{
    int type = rota__socket_option(fd, SOL_SOCKET, SO_TYPE);
    if (type != SOCK_DGRAM)
        return type < 0 ? type : -EPROTOTYPE;
    struct target target = {ADOPT};
    int error = rota__address_of_socket(fd, false, &target.address);
    if (error || (error = rota__descriptor_claim(fd)) != 0)
        return error;
    error = wrap(loop, fd, &target, options, arg, udp);
    if (error)
        rota__descriptor_release(fd);
    else
        rota__descriptor_take_over(fd, true);
    return error;
}
