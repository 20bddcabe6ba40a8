#include "http2-connection.h"

#include "http2-respond.h"

#include <stdlib.h>

enum {
    INPUT_PIECE = 4096,
    HIGH_WATER = 256 << 10,
    /* Less than that, so the stream is read after every drain. A new request or a cancellation
     * would otherwise wait until a long response had ended. */
    OUTPUT_PER_TURN = 192 << 10,
};

struct connection {
    rota_stream stream;
    nghttp2_session *session;
    rota_immediate next_turn; /* while there is more to send, and room for it */
    rota_timer last_call;     /* between the two GOAWAYs of a shutdown */
    struct responder responder;
};

/* Takes frames from nghttp2 until the stream is full, and on_drain then goes on. A client that
 * reads as fast as this writes never fills it, so after a while this stops to let the loop take a
 * turn. */
static void send_frames(rota_loop *loop, void *arg)
{
    struct connection *connection = arg;
    nghttp2_session *session = connection->session;
    rota_immediate_cancel(connection->next_turn);
    const uint8_t *frame;
    ssize_t size, sent = 0;
    while ((size = nghttp2_session_mem_send(session, &frame)) > 0) {
        if (rota_stream_write(connection->stream, frame, (size_t)size) != 0)
            return;
        if ((sent += size) >= OUTPUT_PER_TURN) {
            if (rota_immediate_start(loop, send_frames, connection, &connection->next_turn) < 0)
                rota_stream_abort(connection->stream);
            return;
        }
    }
    if (size < 0)
        rota_stream_abort(connection->stream);
    else if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        rota_stream_close(connection->stream);
}

static void on_drain(rota_stream stream, void *connection)
{
    send_frames(stream.loop, connection);
}

/* rota offers no input while the stream is full, so a client that asks without reading cannot make
 * nghttp2 queue answers without end. */
static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    struct connection *connection = arg;
    if (size > INPUT_PIECE) /* rota offers the rest, and can serve others in between */
        size = INPUT_PIECE;
    if (nghttp2_session_mem_recv(connection->session, (const uint8_t *)data, size) < 0)
        rota_stream_abort(stream);
    else
        send_frames(stream.loop, connection);
    return size;
}

static void stop_taking_requests(rota_loop *loop, void *arg)
{
    struct connection *connection = arg;
    int32_t last = nghttp2_session_get_last_proc_stream_id(connection->session);
    nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0);
    send_frames(loop, connection);
}

/* The first GOAWAY asks the client to start no more requests. Another follows when those that
 * were on their way have had time to arrive, and names the last that will be answered. The stream
 * closes once they all have been. */
static void on_server_shutdown(rota_stream stream, void *arg)
{
    struct connection *connection = arg;
    nghttp2_submit_shutdown_notice(connection->session);
    if (rota_timer_start(stream.loop, rota_seconds(1), stop_taking_requests, connection,
                         &connection->last_call) == 0)
        send_frames(stream.loop, connection);
    else
        stop_taking_requests(stream.loop, connection);
}

static void on_open(rota_stream stream, void *site)
{
    struct connection *connection = calloc(1, sizeof *connection);
    rota_stream_set_arg(stream, connection);
    if (connection) {
        connection->stream = stream;
        connection->session = responder_open(&connection->responder, site);
    }
    if (connection && connection->session)
        send_frames(stream.loop, connection);
    else
        rota_stream_abort(stream);
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent;
    struct connection *connection = arg;
    if (!connection)
        return;
    rota_immediate_cancel(connection->next_turn);
    rota_timer_cancel(connection->last_call);
    responder_close(&connection->responder, connection->session);
    free(connection);
}

rota_stream_options http2_client_options(void)
{
    return (rota_stream_options){.on_open = on_open,
                                 .on_data = on_data,
                                 .on_drain = on_drain,
                                 .on_server_shutdown = on_server_shutdown,
                                 .on_close = on_close,
                                 .high_water = HIGH_WATER,
                                 .idle_timeout = rota_seconds(75),
                                 .linger_timeout = rota_seconds(5)};
}
