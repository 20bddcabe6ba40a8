#include "net/dial.h"

#include "core/timer.h"
#include "net/address.h"
#include "os/descriptor.h"
#include "os/system.h"
#include "stream/ending.h"
#include "stream/stream.h"

#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* Nothing reports that a Unix socket's full backlog has room again, so it is tried this often. */
#define BACKLOG_RETRY (5 * MILLISECOND)

struct dial {
    struct handle handle;
    struct operation writable; /* whose fd is the dial's, until it is handed over */
    struct stream_hook hook;
    struct stream *stream; /* NULL once it has ended */
    dial_fn *ended;
    rota_address address;
    rota_timer retry;
    int early_error;
    bool handed_over;
};

static void end_dial(rota_loop *loop, struct dial *dial)
{
    if (dial->stream)
        rota__stream_remove_hook(loop, dial->stream, &dial->hook);
    dial->stream = NULL;
    rota_timer_cancel(dial->retry);
    rota__operation_stop(loop, &dial->writable, &dial->handle);
    rota__handle_close(loop, &dial->handle);
}

/* The kernel may have connected already, and then the peer is waiting for the stream's output. */
static void reset_if_cut_short(const rota_loop *loop, const struct dial *dial)
{
    if (dial->stream)
        rota__stream_reset_if_cut_short(loop, dial->stream, dial->writable.fd);
}

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    (void)status;
    struct dial *dial = CONTAINER_OF(hook, struct dial, hook);
    reset_if_cut_short(loop, dial);
    dial->stream = NULL;
    end_dial(loop, dial);
}

static const struct stream_hook_calls dial_calls = {.closed = stream_closed};

bool rota__is_dialling(const struct stream *stream)
{
    return rota__stream_find_hook(stream, &dial_calls) != NULL;
}

static void settle(rota_loop *loop, struct dial *dial, int error)
{
    struct stream *stream = dial->stream;
    if (stream && stream->life == LIFE_CLOSED)
        reset_if_cut_short(loop, dial);
    end_dial(loop, dial);
    if (!stream || stream->life == LIFE_CLOSED)
        return;
    if (dial->ended)
        dial->ended(loop, stream, error);
    else if (error)
        rota__stream_close_now(loop, stream, error);
    if (error)
        return;
    for (struct stream_hook *loser; (loser = rota__stream_find_hook(stream, &dial_calls)) != NULL;)
        end_dial(loop, CONTAINER_OF(loser, struct dial, hook));
    dial->handed_over = true;
    rota__stream_connected(loop, stream, dial->writable.fd);
    rota__stream_run_due(loop, stream);
}

/* If nothing listens on a local port, the kernel may choose that very port for the socket's own.
 * TCP then connects the socket to itself. */
static int refuse_self_connection(const struct dial *dial)
{
    int fd = dial->writable.fd;
    rota_address local, peer;
    if (dial->address.storage.ss_family == AF_UNIX ||
        rota__address_of_socket(fd, false, &local) != 0 ||
        rota_address_port(&local) != rota_address_port(&dial->address) ||
        rota__address_of_socket(fd, true, &peer) != 0 ||
        memcmp(&local.storage, &peer.storage, local.length) != 0)
        return 0;
    /* A reset leaves nothing behind that would keep a server from the port. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return -ECONNREFUSED;
}

static int outcome(const struct completion *completion)
{
    if (completion->result < 0 || completion->socket_error)
        return completion->result < 0 ? completion->result : -completion->socket_error;
    return rota__connect_result(completion->operation->fd, completion->result & ROTA_HANGUP);
}

static void on_writable(rota_loop *loop, const struct completion *completion)
{
    struct dial *dial = CONTAINER_OF(completion->operation, struct dial, writable);
    if (dial->stream) {
        int error = outcome(completion);
        settle(loop, dial, error ? error : refuse_self_connection(dial));
    }
    operation_done(loop, completion, &dial->handle);
}

static void tell_early_error(rota_loop *loop, struct handle *handle)
{
    struct dial *dial = (struct dial *)handle;
    settle(loop, dial, dial->early_error);
}

static void abort_dial(rota_loop *loop, struct handle *handle)
{
    reset_if_cut_short(loop, (struct dial *)handle);
    end_dial(loop, (struct dial *)handle);
}

static void finish_dial(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    const struct dial *dial = (struct dial *)handle;
    if (!dial->handed_over)
        rota__descriptor_close(dial->writable.fd);
}

static struct kind dial_kind = {
    .handle_size = sizeof(struct dial),
    .pending = tell_early_error,
    .abort = abort_dial,
    .finish = finish_dial,
};

static int new_dial(rota_loop *loop, struct stream *stream, struct dial **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &dial_kind, &handle);
    if (error)
        return error;
    struct dial *dial = *result = (struct dial *)handle;
    dial->stream = stream;
    dial->hook.calls = &dial_calls;
    rota__handle_set_ref(loop, &dial_kind, handle_id(handle), false);
    if ((error = rota__stream_add_hook(loop, stream, &dial->hook)) != 0)
        rota__handle_discard(loop, handle);
    return error;
}

static void try_connecting(rota_loop *loop, void *arg)
{
    struct dial *dial = arg;
    const rota_address *address = &dial->address;
    int error = checked(connect(dial->writable.fd, address_raw(address), address->length));
    if (error == -EAGAIN && address->storage.ss_family == AF_UNIX) {
        error = dial->retry.loop ? 0 : rota__alarm_new(loop, try_connecting, dial, &dial->retry);
        rota__alarm_set(dial->retry, loop_now(loop) + BACKLOG_RETRY);
    } else if (!error || error == -EINPROGRESS || error == -EINTR) {
        error = rota__operation_start(loop, &dial->writable, &dial->handle);
    }
    if (error < 0) {
        dial->early_error = error;
        rota__handle_defer(loop, &dial->handle);
    }
}

static int bind_to(int fd, int family, rota_address local)
{
    union any_address any = {local.storage};
    if (family == AF_INET && any.storage.ss_family == AF_INET6 &&
        IN6_IS_ADDR_UNSPECIFIED(&any.v6.sin6_addr))
        rota__address_from_ip(&local, AF_INET, &(struct in_addr){0}, ntohs(any.v6.sin6_port));
    if (local.storage.ss_family != family)
        return -EAFNOSUPPORT;
    if (rota_address_port(&local) == 0)
        rota__choose_port_at_connect(fd);
    else
        rota__set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    return checked(bind(fd, address_raw(&local), local.length));
}

static int prepare_socket(int fd, const struct stream *stream, int family,
                          const rota_address *local)
{
    if (family != AF_UNIX)
        rota__set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    int error = rota__configure_socket(stream->config->options.configure_socket, fd, stream->arg);
    return error || local->length == 0 ? error : bind_to(fd, family, *local);
}

int rota__dial(rota_loop *loop, struct stream *stream, rota_address *address,
               const rota_address *local, dial_fn *ended)
{
    int fd = rota__address_socket(address, SOCK_STREAM, false);
    if (fd < 0)
        return fd;
    struct dial *dial;
    int error = prepare_socket(fd, stream, address->storage.ss_family, local);
    if (!error)
        error = new_dial(loop, stream, &dial);
    if (error) {
        close(fd);
        return error;
    }
    rota__descriptor_claim(fd);
    dial->writable = (struct operation){on_writable, .fd = fd, OPERATION_POLL, ROTA_WRITABLE};
    dial->address = *address;
    dial->ended = ended;
    if (!ended)
        stream->receive.fd = fd;
    try_connecting(loop, dial);
    return 0;
}
