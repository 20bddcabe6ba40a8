/* How a group's loops share a port. Where the kernel spreads connections over sockets, each loop
 * listens on one of its own. Elsewhere the parent accepts, and hands each connection to the loop
 * that has the fewest. */
#include "net/group/group.h"

#include "base/options.h"
#include "core/callback.h"
#include "net/address.h"
#include "net/listener/listener.h"
#include "os/system.h"
#include "stream/filter.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* One member's place at one port. */
struct seat {
    struct port *port;
    struct member *member;
    struct parcel *parcel;     /* its socket, until every seat has one */
    rota_listener listener;    /* the member's */
    struct seat *next;         /* in the member's list */
    atomic_size_t connections; /* that were handed to it and are still open */
};

struct port {
    struct port *next;
    struct group *group;
    rota_listener_options options;
    rota_listener dealer; /* the parent's, if it hands connections off */
    struct listener_hook hook;
    unsigned turn;
    struct seat seats[];
};

/* To a member, a listening socket or a connection; from it, with no descriptor, word that a full
 * seat has room. It changes threads, so it comes from malloc. */
struct parcel {
    struct seat *seat;
    int fd;
};

/* Closes `fd` on failure. */
static struct parcel *wrap(struct seat *seat, int fd)
{
    struct parcel *parcel = malloc(sizeof *parcel);
    if (parcel)
        *parcel = (struct parcel){seat, fd};
    else if (fd >= 0)
        close(fd);
    return parcel;
}

static struct parcel unwrap(struct parcel *parcel)
{
    struct parcel contents = *parcel;
    free(parcel);
    return contents;
}

void rota__group_drop_parcel(void *parcel, void *member)
{
    (void)member;
    int fd = parcel ? unwrap(parcel).fd : -1;
    if (fd >= 0)
        close(fd);
}

/* Consumes the parcel, which may be NULL for want of memory. */
static int send_parcel(rota_worker to, struct parcel *parcel)
{
    int error = parcel ? rota_worker_send(to, parcel) : -ENOMEM;
    if (error)
        rota__group_drop_parcel(parcel, NULL);
    return error;
}

static size_t seat_limit(const struct port *port)
{
    return OR_DEFAULT(port->options.max_connections, DEFAULT_MAX_CONNECTIONS);
}

/* On a member's thread. */

static void connection_gone(rota_loop *loop, uint64_t id)
{
    (void)loop;
    struct seat *seat = (struct seat *)(uintptr_t)id;
    if (seat->connections-- == seat_limit(seat->port))
        send_parcel(seat->member->self, wrap(seat, -1));
}

static void admit(rota_loop *loop, struct seat *seat, int fd)
{
    struct stream_origin origin = {connection_gone, (uintptr_t)seat};
    struct stream_config *config;
    struct stream *stream = NULL;
    int error = rota__stream_config(loop, &seat->port->options.stream, origin, &config);
    if (!error) {
        error = rota__stream_new(loop, config, STREAM_ACCEPTED, NULL, seat->member->arg, &stream);
        rota__stream_config_release(loop, config);
    }
    if (error) {
        close(fd);
        connection_gone(loop, origin.id);
        return;
    }
    rota__stream_open(loop, stream, fd);
    rota__stream_tell(loop, stream);
}

static void start_listening(rota_loop *loop, struct seat *seat, int fd)
{
    struct member *member = seat->member;
    int error = rota_listener_adopt(loop, fd, &seat->port->options, member->arg, &seat->listener);
    if (error) {
        close(fd);
        loop->failure = error;
        return;
    }
    seat->next = member->listening;
    member->listening = seat;
}

void rota__group_take_parcel(rota_worker self, void *parcel, void *member)
{
    (void)member;
    struct parcel contents = unwrap(parcel);
    if (contents.seat->port->dealer.loop)
        admit(self.loop, contents.seat, contents.fd);
    else
        start_listening(self.loop, contents.seat, contents.fd);
}

void rota__group_leave_ports(struct member *member)
{
    for (const struct seat *seat = member->listening; seat; seat = seat->next)
        rota_listener_close(seat->listener);
}

/* On the parent's thread: handing off. */

/* Equals take turns. */
static struct seat *emptiest_seat(struct port *port)
{
    unsigned size = port->group->size;
    struct seat *best = &port->seats[port->turn];
    for (unsigned i = 1; i < size; i++) {
        struct seat *seat = &port->seats[(port->turn + i) % size];
        if (seat->connections < best->connections)
            best = seat;
    }
    return best;
}

static void hold_if_full(struct port *port)
{
    struct listener *dealer = listener_find(port->dealer);
    bool full = emptiest_seat(port)->connections >= seat_limit(port);
    if (dealer && dealer->held != full)
        rota__listener_hold(port->dealer.loop, dealer, full);
}

static void deal(rota_loop *loop, struct listener_hook *hook, int fd)
{
    struct port *port = CONTAINER_OF(hook, struct port, hook);
    struct seat *seat = emptiest_seat(port);
    port->turn = (seat->member->index + 1) % port->group->size;
    seat->connections++;
    int error = send_parcel(seat->member->worker, wrap(seat, fd));
    if (error) {
        seat->connections--;
        CALL_BACK(loop, "listener error", port->options.on_error, port->dealer, error,
                  port->group->arg);
    }
    hold_if_full(port);
}

void rota__group_take_receipt(rota_worker worker, void *parcel, void *member)
{
    (void)worker;
    (void)member;
    hold_if_full(unwrap(parcel).seat->port);
}

static void dealer_closed(rota_loop *loop, struct listener_hook *hook, int status)
{
    (void)status;
    rota__handle_release(loop, &CONTAINER_OF(hook, struct port, hook)->group->handle);
}

/* With no stream callbacks, it accepts nothing before it has its hook. */
static rota_listener_options dealer_options(const struct port *port)
{
    rota_listener_options options = port->options;
    options.stream = (rota_stream_options){0};
    return options;
}

static void start_dealing(rota_loop *loop, struct port *port)
{
    port->hook = (struct listener_hook){deal, dealer_closed};
    handle_hold(&port->group->handle);
    rota_listener_unref(port->dealer);
    rota__listener_attach(loop, listener_find(port->dealer), &port->hook);
}

static int listen_and_deal(rota_loop *loop, struct port *port, const char *text,
                           rota_address *address)
{
    rota_listener_options options = dealer_options(port);
    int error = rota_listen(loop, text, &options, port->group->arg, &port->dealer);
    if (error)
        return error;
    rota_listener_address(port->dealer, address);
    start_dealing(loop, port);
    return 0;
}

/* On the parent's thread: a socket for each loop. */

static bool kernel_balances(void)
{
    int fd = rota__socket(AF_INET, SOCK_STREAM);
    if (fd < 0)
        return false;
    bool balances = rota__share_port(fd) == 1;
    close(fd);
    return balances;
}

/* Updates `address` with the port that was taken. */
static int bound_socket(rota_address *address, const rota_listener_options *options, bool share)
{
    int fd = rota__address_socket(address, SOCK_STREAM, options->ipv6_only);
    if (fd < 0)
        return fd;
    rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    int error = share ? rota__share_port(fd) : 0;
    if (error >= 0)
        error = checked(bind(fd, address_raw(address), address->length));
    if (!error)
        error = rota__address_of_socket(fd, false, address);
    if (error)
        close(fd);
    return error ? error : fd;
}

/* Sharing would let a second server take half of the first one's connections unnoticed. */
static int check_port_is_free(rota_address *address, const rota_listener_options *options)
{
    int fd = bound_socket(address, options, false);
    return fd < 0 ? fd : checked(close(fd));
}

static int open_seat(struct seat *seat, rota_address *address)
{
    const rota_listener_options *options = &seat->port->options;
    int fd = bound_socket(address, options, options->reuse_port || seat->port->group->size > 1);
    if (fd < 0)
        return fd;
    seat->parcel = wrap(seat, fd);
    return seat->parcel ? checked(listen(fd, OR_DEFAULT(options->backlog, INT_MAX))) : -ENOMEM;
}

static int listen_on_each(struct port *port, rota_address *address)
{
    struct seat *end = port->seats + port->group->size;
    int error = port->options.reuse_port ? 0 : check_port_is_free(address, &port->options);
    for (struct seat *seat = port->seats; seat < end && !error; seat++)
        error = open_seat(seat, address);
    for (struct seat *seat = port->seats; seat < end; seat++) {
        if (error) {
            rota__group_drop_parcel(seat->parcel, NULL);
            continue;
        }
        /* Other loops may be listening by now, so this failure belongs to the whole group. */
        if (send_parcel(seat->member->worker, seat->parcel) == -ENOMEM) {
            port->group->status = -ENOMEM;
            rota_worker_shutdown(seat->member->worker);
        }
    }
    return error;
}

/* Ports. */

static int check(rota_loop *loop, const rota_listener_options *options)
{
    if (!options || options->on_close || options->backlog < 0)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct stream_config *config;
    int error = rota__stream_config(loop, &options->stream, (struct stream_origin){0}, &config);
    if (!error)
        rota__stream_config_release(loop, config);
    return error;
}

static int new_port(rota_group handle, const rota_listener_options *options, struct port **result)
{
    struct group *group = group_find(handle);
    if (!group)
        return stale_error(handle.loop);
    int error = group->shutting ? -ESHUTDOWN : check(handle.loop, options);
    if (error)
        return error;
    size_t size = sizeof(struct port) + group->size * sizeof(struct seat);
    struct port *port = rota__memory_zeroed(&handle.loop->memory, size);
    if (!port)
        return -ENOMEM;
    port->group = group;
    port->options = *options;
    for (unsigned i = 0; i < group->size; i++) {
        port->seats[i].port = port;
        port->seats[i].member = &group->members[i];
    }
    if (options->stream.filter)
        options->stream.filter->calls->retain(options->stream.filter);
    *result = port;
    return 0;
}

static void free_port(rota_loop *loop, struct port *port)
{
    rota_filter *filter = port->options.stream.filter;
    if (filter)
        filter->calls->release(filter);
    rota__memory_free(&loop->memory, port);
}

static int keep_unless_failed(rota_loop *loop, struct port *port, int error)
{
    if (error) {
        free_port(loop, port);
        return error;
    }
    port->next = port->group->ports;
    port->group->ports = port;
    return 0;
}

int rota_group_listen(rota_group handle, const char *text, const rota_listener_options *options,
                      rota_address *bound)
{
    rota_address address;
    struct port *port;
    int error = rota_address_parse(text, &address);
    if (error || (error = new_port(handle, options, &port)) != 0)
        return error;
    const struct group *group = port->group;
    if (address.storage.ss_family != AF_UNIX && !group->options.hand_off &&
        (group->size == 1 || kernel_balances()))
        error = listen_on_each(port, &address);
    else
        error = listen_and_deal(handle.loop, port, text, &address);
    if (!error && bound)
        *bound = address;
    return keep_unless_failed(handle.loop, port, error);
}

int rota_group_adopt(rota_group handle, int fd, const rota_listener_options *options)
{
    struct port *port;
    int error = new_port(handle, options, &port);
    if (error)
        return error;
    rota_listener_options own = dealer_options(port);
    error = rota_listener_adopt(handle.loop, fd, &own, port->group->arg, &port->dealer);
    if (!error)
        start_dealing(handle.loop, port);
    return keep_unless_failed(handle.loop, port, error);
}

void rota__group_close_ports(struct group *group)
{
    for (const struct port *port = group->ports; port; port = port->next)
        rota_listener_close(port->dealer);
}

void rota__group_free_ports(rota_loop *loop, struct group *group)
{
    for (struct port *next, *port = group->ports; port; port = next) {
        next = port->next;
        free_port(loop, port);
    }
}
