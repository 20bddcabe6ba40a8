/* Sends every byte back to whoever sent it: echo PORT */
#include <rota.h>

#include <stdio.h>

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    /* While a client is not reading its replies, rota stops reading its requests. */
    rota_stream_write(stream, data, size);
    return size;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: echo PORT\n");
        return 2;
    }
    char address[64];
    snprintf(address, sizeof address, "127.0.0.1:%s", argv[1]);

    rota_loop *loop = NULL;
    rota_listener_options options = {.stream.on_data = echo};
    int error = rota_loop_new(NULL, &loop);
    if (!error)
        error = rota_listen(loop, address, &options, NULL, NULL);
    if (!error) {
        puts("ready");
        fflush(stdout);
        error = rota_loop_run(loop);
    }
    if (error)
        fprintf(stderr, "echo: %s: %s\n", address, rota_strerror(error));
    rota_loop_free(loop);
    return error ? 1 : 0;
}
