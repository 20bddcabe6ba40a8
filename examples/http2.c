/* Serves a directory over HTTP/2 and TLS on every core, with nghttp2:
 *     http2 PORT DIRECTORY CERTIFICATE KEY [THREADS]
 * After SIGTERM or SIGINT it finishes the requests that are under way. */
#include "http2-connection.h"
#include "http2-respond.h"
#include "serve-group.h"

#include <errno.h>
#include <rota-tls.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Runs each second, so that is how long the old version of a file can still be served. */
static void refresh(rota_loop *loop, void *arg)
{
    (void)loop;
    struct site *site = arg;
    time_t now = time(NULL);
    strftime(site->date, sizeof site->date, "%a, %d %b %Y %H:%M:%S GMT",
             gmtime_r(&now, &(struct tm){0}));
    file_cache_clear(&site->cache);
}

/* Each loop has a site of its own, which becomes the arg of its streams. */
static int open_site(rota_loop *loop, unsigned index, void **arg)
{
    (void)index;
    struct site *site = *arg = calloc(1, sizeof *site);
    rota_timer timer;
    int error = site ? rota_timer_repeat(loop, rota_seconds(1), refresh, site, &timer) : -ENOMEM;
    if (error) {
        free(site);
        return error;
    }
    refresh(loop, site);
    return rota_timer_unref(timer);
}

static void close_site(rota_loop *parent, int status, void *arg)
{
    (void)parent, (void)status;
    struct site *site = arg;
    file_cache_clear(&site->cache);
    free(site);
}

int main(int argc, char **argv)
{
    if (argc != 5 && argc != 6) {
        fprintf(stderr, "usage: http2 PORT DIRECTORY CERTIFICATE KEY [THREADS]\n");
        return 2;
    }
    int error = files_set_root(argv[2]);
    if (error) {
        fprintf(stderr, "http2: %s: %s\n", argv[2], rota_strerror(error));
        return 1;
    }
    rota_stream_options client = http2_client_options();
    rota_tls_options tls = {.certificate = {argv[3], argv[4]}, .alpn = "h2"};
    if ((error = rota_tls_server(&tls, &client.filter)) != 0) {
        const char *reason = rota_tls_file_error();
        fprintf(stderr, "http2: %s\n", reason ? reason : rota_strerror(error));
        return 1;
    }
    int status = serve_on_group((struct service){
        .name = "http2",
        .port = argv[1],
        .threads = argv[5],
        .group = {.on_start = open_site, .on_loop_close = close_site},
        .listener = {.stream = client, .max_connections = 4096},
    });
    rota_tls_free(client.filter);
    return status;
}
