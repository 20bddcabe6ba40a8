#include "tls_pair.h"

#include <stdio.h>

struct side client, server;

static void copy_text(char *to, size_t size, const char *text)
{
    snprintf(to, size, "%s", text ? text : "");
}

static void on_open(rota_stream stream, void *arg)
{
    struct side *side = arg;
    side->stream = stream;
    side->opened = true;
    side->resumed = rota_tls_resumed(stream);
    copy_text(side->alpn, sizeof side->alpn, rota_tls_alpn(stream));
    copy_text(side->server_name, sizeof side->server_name, rota_tls_server_name(stream));
}

static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    struct side *side = arg;
    ck_assert(side->opened);
    if (side->pause_at > side->received && side->pause_at <= side->received + size) {
        size = side->pause_at - side->received;
        ck_ok(rota_stream_pause(stream));
    }
    check_pattern(data, side->received, size);
    side->received += size;
    return size;
}

static void on_end(rota_stream stream, const char *rest, size_t size, void *arg)
{
    (void)stream, (void)rest;
    ck_assert_uint_eq(size, 0);
    ((struct side *)arg)->ended = true;
}

static void on_drain(rota_stream stream, void *arg)
{
    (void)stream;
    ((struct side *)arg)->drains++;
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    struct side *side = arg;
    side->closed = true;
    side->status = status;
    side->unsent = unsent;
    copy_text(side->cause, sizeof side->cause, rota_tls_error(stream));
}

static void on_handshake_error(rota_loop *unused, const rota_address *peer, int error,
                               const char *reason, void *arg)
{
    (void)unused;
    struct side *side = arg;
    side->closed = side->refused = true;
    side->status = error;
    side->peer_port = rota_address_port(peer);
    copy_text(side->cause, sizeof side->cause, reason);
}

rota_listener_options serving_options(rota_filter *filter)
{
    return (rota_listener_options){.stream = side_options(filter),
                                   .on_handshake_error = on_handshake_error};
}

rota_stream_options side_options(rota_filter *filter)
{
    return (rota_stream_options){on_open, on_data, on_end, on_drain, on_close, .filter = filter};
}

const struct certificate *authority(void)
{
    static const struct certificate *made;
    if (!made)
        made = issue_certificate((struct certificate_request){.days_left = 365});
    return made;
}

const struct certificate *loopback_certificate(void)
{
    static const struct certificate *made;
    if (!made)
        made = new_certificate(authority(), "IP:127.0.0.1,DNS:a.test", 0);
    return made;
}

rota_filter *new_client_filter(rota_tls_options options)
{
    rota_filter *filter;
    if (!options.trust_file && !options.context)
        options.trust_file = authority()->file;
    ck_ok(rota_tls_client(&options, &filter));
    return filter;
}

rota_filter *new_server_filter(rota_tls_options options)
{
    rota_filter *filter;
    if (!options.certificate.chain_file && !options.context)
        options.certificate.chain_file = loopback_certificate()->file;
    ck_ok(rota_tls_server(&options, &filter));
    return filter;
}

rota_address_text serve(rota_filter *filter)
{
    rota_listener listener;
    rota_listener_options options = serving_options(filter);
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &server, &listener));
    rota_tls_free(filter);
    return address_of(listener);
}

void dial(const char *address, rota_filter *filter)
{
    client = server = (struct side){0};
    rota_stream_options options = side_options(filter);
    ck_ok(rota_connect(loop, address, &options, &client, &client.stream));
}

void shake_hands(rota_tls_options client_options, rota_tls_options server_options)
{
    rota_filter *filter = new_client_filter(client_options);
    dial(serve(new_server_filter(server_options)).text, filter);
    rota_tls_free(filter);
    RUN_UNTIL((client.opened || client.closed) && (server.opened || server.closed));
}
