/* The echo server in straight-line code: echo-await PORT */
#include <rota.h>

#include <stdio.h>

static rota_value echo(rota_loop *loop, void *arg)
{
    (void)loop;
    rota_stream stream = *(rota_stream *)arg;
    rota_value chunk;
    /* While a client is not reading its replies, the next read waits. */
    while (rota_await(rota_stream_read(stream, 1 << 20), &chunk) > 0) {
        rota_stream_write(stream, chunk.data, chunk.size);
        rota_value_free(&chunk);
    }
    rota_stream_close(stream);
    return rota_result(0);
}

static rota_value serve(rota_loop *loop, void *listener)
{
    rota_value client;
    while (rota_await(rota_accept(*(rota_listener *)listener), &client) == 0) {
        if (rota_async_start(loop, echo, &client.stream) < 0)
            rota_value_free(&client);
    }
    return client;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: echo-await PORT\n");
        return 2;
    }
    char address[64];
    snprintf(address, sizeof address, "127.0.0.1:%s", argv[1]);

    rota_loop *loop = NULL;
    rota_listener listener;
    int error = rota_loop_new(NULL, &loop);
    if (!error)
        error = rota_listen(loop, address, NULL, NULL, &listener);
    if (!error)
        error = rota_async_start(loop, serve, &listener);
    if (!error) {
        puts("ready");
        fflush(stdout);
        error = rota_loop_run(loop);
    }
    if (error)
        fprintf(stderr, "echo-await: %s: %s\n", address, rota_strerror(error));
    rota_loop_free(loop);
    return error ? 1 : 0;
}
