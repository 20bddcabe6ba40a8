/* libuv's servers: one shared read buffer, and a write request only for what the socket refuses. */
#include "bench/peers/libuv.h"

#include <stdlib.h>
#include <string.h>

enum { DATAGRAMS_PER_READ = 20 }; /* the most that libuv asks recvmmsg for */

static bool on_unix_socket(void)
{
    return job.endpoint[0] == '/';
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(peer_read_buffer(), READ_SIZE);
}

static void on_closed(uv_handle_t *handle)
{
    secure_end(handle->data);
    free(handle);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer);

static void on_written(uv_write_t *request, int status)
{
    (void)status;
    uv_stream_t *stream = request->handle;
    free(request);
    if (!uv_is_closing((uv_handle_t *)stream) && uv_stream_get_write_queue_size(stream) == 0)
        uv_read_start(stream, lend_buffer, on_read);
}

static void reply(void *stream, const char *data, size_t size)
{
    uv_buf_t buffer = uv_buf_init((char *)data, (unsigned)size);
    int result = uv_try_write(stream, &buffer, 1);
    size_t sent = result > 0 ? result : 0;
    if (sent == size || (result < 0 && result != UV_EAGAIN))
        return;
    uv_write_t *request = malloc(sizeof *request + size - sent);
    if (!request)
        job_fail("malloc", "out of memory");
    buffer = uv_buf_init(memcpy(request + 1, data + sent, size - sent), (unsigned)(size - sent));
    libuv_check(uv_write(request, stream, &buffer, 1, on_written), "uv_write");
    uv_read_stop(stream);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    if (size < 0 ||
        (size > 0 && !secure_answer(&stream->data, stream, buffer->base, size, reply))) {
        peer_left(stream);
        uv_close((uv_handle_t *)stream, on_closed);
    }
}

static uv_stream_t *new_stream(uv_loop_t *loop)
{
    void *stream = job_allocate(1, on_unix_socket() ? sizeof(uv_pipe_t) : sizeof(uv_tcp_t));
    libuv_check(on_unix_socket() ? uv_pipe_init(loop, stream, 0) : uv_tcp_init(loop, stream),
                "init");
    return stream;
}

static void on_connection(uv_stream_t *listener, int status)
{
    libuv_check(status, "accept");
    uv_stream_t *stream = new_stream(listener->loop);
    libuv_check(uv_accept(listener, stream), "uv_accept");
    uv_read_start(stream, lend_buffer, on_read);
    peer_joined(stream, reply);
}

void peer_serve(int listener)
{
    uv_loop_t loop;
    libuv_check(uv_loop_init(&loop), "uv_loop_init");
    void *stream = new_stream(&loop);
    libuv_check(on_unix_socket() ? uv_pipe_open(stream, listener) : uv_tcp_open(stream, listener),
                "open");
    libuv_check(uv_listen(stream, SOMAXCONN, on_connection), "uv_listen");
    peer_ready();
    uv_run(&loop, UV_RUN_DEFAULT);
}

/* Datagrams. libuv sends the first of a batch at once, and those queued behind it by sendmmsg. */

static void lend_datagram_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    static char memory[DATAGRAMS_PER_READ * DATAGRAM_SIZE];
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(memory, sizeof memory);
}

static void on_sent(uv_udp_send_t *request, int status)
{
    (void)status;
    free(request);
}

static void on_datagram(uv_udp_t *udp, ssize_t size, const uv_buf_t *buffer,
                        const struct sockaddr *from, unsigned flags)
{
    (void)flags;
    if (size <= 0)
        return;
    uv_udp_send_t *request = malloc(sizeof *request + size);
    if (!request)
        job_fail("malloc", "out of memory");
    uv_buf_t copy = uv_buf_init(memcpy(request + 1, buffer->base, size), (unsigned)size);
    libuv_check(uv_udp_send(request, udp, &copy, 1, from, on_sent), "uv_udp_send");
}

void libuv_udp(void)
{
    static uv_udp_t udp;
    libuv_check(uv_udp_init_ex(uv_default_loop(), &udp, UV_UDP_RECVMMSG), "uv_udp_init_ex");
    libuv_check(uv_udp_open(&udp, job_socket(SOCK_DGRAM)), "uv_udp_open");
    libuv_check(uv_udp_recv_start(&udp, lend_datagram_buffer, on_datagram), "uv_udp_recv_start");
    job_ready();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
