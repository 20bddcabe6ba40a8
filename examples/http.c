/* Answers every GET with a greeting or with one file, until SIGTERM or SIGINT:
 * http PORT [--file F] [--threads N] [--cert F --key F] */
#include "http-request.h"

#include <rota.h>
#ifdef WITH_TLS
#include <rota-tls.h>
#endif

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

static const char greeting[] = "Hello from rota\n";
static int file = -1;
static _Thread_local uint64_t body_size = sizeof greeting - 1;

static int say(rota_stream client, const char *text)
{
    return rota_stream_write(client, text, strlen(text));
}

/* The same for every response within a second. That is also how often the file is measured. */
static const char *common_headers(void)
{
    static _Thread_local char text[160];
    static _Thread_local time_t made_at;
    time_t now = time(NULL);
    if (now != made_at) {
        struct stat status;
        if (file >= 0 && fstat(file, &status) == 0)
            body_size = (uint64_t)status.st_size;
        char date[32];
        strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &(struct tm){0}));
        snprintf(text, sizeof text, "HTTP/1.1 200 OK\r\nDate: %s\r\n%sContent-Length: %llu\r\n",
                 date, file < 0 ? "Content-Type: text/plain\r\n" : "",
                 (unsigned long long)body_size);
        made_at = now;
    }
    return text;
}

static void respond(rota_stream client, struct request request)
{
    say(client, common_headers());
    if (request.closes || request.http_1_0)
        say(client, request.closes ? "Connection: close\r\n" : "Connection: keep-alive\r\n");
    say(client, "\r\n");
    if (request.head_only)
        return;
    if (file < 0)
        say(client, greeting);
    else
        rota_stream_write_file(client, file, 0, body_size, NULL, NULL);
}

/* One request per call: rota offers the rest again, and sends the responses together. */
static size_t on_data(rota_stream client, const char *data, size_t size, void *arg)
{
    (void)arg;
    struct request request = parse_request(data, size);
    if (request.refusal) {
        rota_stream_printf(client, "HTTP/1.1 %s\r\nAllow: GET, HEAD\r\n", request.refusal);
        say(client, "Content-Length: 0\r\nConnection: close\r\n\r\n");
    } else if (request.size) {
        respond(client, request);
    }
    if (request.refusal || (request.size && request.closes))
        rota_stream_close(client);
    return request.size;
}

/* A graceful close: the responses that are under way are finished. */
static void close_client(rota_stream client, void *arg)
{
    (void)arg;
    rota_stream_close(client);
}

static void shut_down(rota_loop *loop, void *group)
{
    (void)loop;
    rota_group_shutdown(*(rota_group *)group);
}

static void check(int error, const char *what)
{
    if (error >= 0)
        return;
    fprintf(stderr, "http: %s: %s\n", what, rota_strerror(error));
    exit(1);
}

static void on_group_close(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)arg;
    if (status != -ETIMEDOUT) /* which means that some clients were too slow to wait for */
        check(status, "threads");
}

static void open_file(const char *path)
{
    struct stat status = {0};
    file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    check(file < 0 || fstat(file, &status) < 0 ? -errno : 0, path);
    check(S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE, path);
}

static void listen_on(rota_group group, const char *port, const char *cert, const char *key)
{
    char address[64];
    snprintf(address, sizeof address, "127.0.0.1:%s", port);
    rota_listener_options options = {.stream = {.on_data = on_data,
                                                .on_server_shutdown = close_client,
                                                .idle_timeout = rota_seconds(75),
                                                .linger_timeout = rota_seconds(1)}};
#ifdef WITH_TLS
    rota_tls_options tls = {.certificate = {cert, key}, .alpn = "http/1.1,http/1.0"};
    check(cert ? rota_tls_server(&tls, &options.stream.filter) : 0, "--cert and --key");
    check(rota_group_listen(group, address, &options, NULL), address);
    rota_tls_free(options.stream.filter);
#else
    check(cert || key ? -ENOTSUP : 0, "built without OpenSSL");
    check(rota_group_listen(group, address, &options, NULL), address);
#endif
}

int main(int argc, char **argv)
{
    static const struct option known[] = {{"file", required_argument, NULL, 'f'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"cert", required_argument, NULL, 'c'},
                                          {"key", required_argument, NULL, 'k'},
                                          {0}};
    const char *cert = NULL;
    const char *key = NULL;
    long threads = 1;
    bool valid = true;
    for (int option; valid && (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        char *rest = NULL;
        if (option == 'f')
            open_file(optarg);
        else if (option == 't')
            threads = strtol(optarg, &rest, 10);
        else if (option == 'c' || option == 'k')
            *(option == 'c' ? &cert : &key) = optarg;
        valid = option != '?' && !(rest && *rest) && threads >= 1 && threads <= 1024;
    }
    if (!valid || optind != argc - 1 || (key && !cert)) {
        fprintf(stderr, "usage: http PORT [--file F] [--threads 1..1024] [--cert F --key F]\n");
        return 2;
    }

    rota_loop *loop;
    rota_group group;
    rota_group_options options = {.on_close = on_group_close, .loops = (unsigned)threads};
    check(rota_loop_new(NULL, &loop), "loop");
    check(rota_group_start(loop, &options, NULL, &group), "threads");
    listen_on(group, argv[optind], cert, key);
    check(rota_on_termination(loop, shut_down, &group), "signals");
    puts("ready");
    fflush(stdout);
    check(rota_loop_run(loop), "loop");
    rota_loop_free(loop);
    return 0;
}
