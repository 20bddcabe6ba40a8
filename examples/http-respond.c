#include "http-respond.h"

#include "http-request.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* How long a server that is shutting down waits for a quiet client's next request. */
enum { LAST_CALL_SECONDS = 2 };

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
static size_t answer(rota_stream client, const char *data, size_t size, bool is_shutting_down)
{
    struct request request = parse_request(data, size, 0);
    if (is_shutting_down && request.size)
        request.closes |= parse_request(data + request.size, size - request.size, 0).size == 0;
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

static size_t on_data(rota_stream client, const char *data, size_t size, void *arg)
{
    (void)arg;
    return answer(client, data, size, false);
}

static size_t on_last_data(rota_stream client, const char *data, size_t size, void *arg)
{
    (void)arg;
    return answer(client, data, size, true);
}

/* Closing now would lose a request that is on its way. So the next requests are answered, the last
 * response says that it is the last, and only a client that stays quiet is cut off. */
static void on_server_shutdown(rota_stream client, void *arg)
{
    (void)arg;
    rota_stream_options options;
    rota_stream_get_options(client, &options);
    options.on_data = on_last_data;
    options.idle_timeout = rota_seconds(LAST_CALL_SECONDS);
    if (rota_stream_set_options(client, &options) < 0)
        rota_stream_close(client);
}

rota_stream_options http_client_options(void)
{
    return (rota_stream_options){.on_data = on_data,
                                 .on_server_shutdown = on_server_shutdown,
                                 .idle_timeout = rota_seconds(75),
                                 .linger_timeout = rota_seconds(1)};
}

int http_respond_with_file(const char *path)
{
    struct stat status = {0};
    file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || fstat(file, &status) < 0)
        return -errno;
    return S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE;
}
