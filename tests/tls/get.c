/* get ADDRESS TRUST_FILE [CERTIFICATE KEY]: fetches / twice with rota's default TLS client, and
 * prints a line for each: the version, the protocol, whether it resumed, and how it ended. */
#include <rota-tls.h>

#include <openssl/ssl.h>
#include <stdio.h>

static size_t discard(rota_stream stream, const char *data, size_t size, void *received)
{
    (void)stream, (void)data;
    *(size_t *)received += size;
    return size;
}

static void report(rota_stream stream, int status, size_t unsent, void *received)
{
    (void)unsent;
    const char *protocol = rota_tls_alpn(stream);
    if (status < 0 || *(size_t *)received == 0)
        puts("failed");
    else
        printf("%s %s %s\n", SSL_get_version(rota_tls_ssl(stream)), protocol ? protocol : "-",
               rota_tls_resumed(stream) ? "resumed" : "new");
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5)
        return 2;
    rota_tls_options tls = {.trust_file = argv[2], .alpn = "http/1.1"};
    if (argc == 5)
        tls.certificate = (rota_tls_certificate){argv[3], argv[4]};
    rota_stream_options options = {.on_data = discard, .on_close = report};
    rota_loop *loop = NULL;
    int error = rota_tls_client(&tls, &options.filter);
    if (!error)
        error = rota_loop_new(NULL, &loop);
    for (int round = 0; round < 2 && !error; round++) {
        size_t received = 0;
        rota_stream stream;
        error = rota_connect(loop, argv[1], &options, &received, &stream);
        if (!error)
            error = rota_stream_printf(stream, "GET / HTTP/1.0\r\n\r\n");
        if (!error)
            error = rota_loop_run(loop);
    }
    rota_loop_free(loop);
    rota_tls_free(options.filter);
    return error != 0;
}
