/* Each client has an async function that reads its requests, and each request has another. That one
 * is cancelled, wherever it is waiting, if the deadline passes or the client leaves. */
#include "client.h"

#include "../http-request.h"
#include "metrics.h"
#include "notes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MAX_BODY = 256 * 1024, READ_SECONDS = 60, LAST_CALL_SECONDS = 1 };

static rota_duration request_deadline;
static bool is_shutting_down;

struct exchange {
    struct request request;
    char path[64];             /* longer than any that route() knows */
    rota_value body;           /* of the request */
    const char *status, *type; /* of the response */
};

/* Gives the body of the response, or an error. */
static rota_value route(rota_loop *loop, void *arg)
{
    struct exchange *exchange = arg;
    const char *path = exchange->path;
    if (exchange->request.is_post) {
        exchange->status = "201 Created";
        if (strcmp(path, "/notes") == 0)
            return notes_add(exchange->body.data, exchange->body.size);
    } else if (strcmp(path, "/notes") == 0) {
        return notes_latest();
    } else if (strncmp(path, "/notes/", strlen("/notes/")) == 0) {
        return notes_get(path + strlen("/notes/"));
    } else if (strcmp(path, "/metrics") == 0) {
        exchange->type = METRICS_TYPE;
        return metrics_report(loop);
    }
    return rota_result(-ENOENT);
}

static const char *status_for(int64_t error)
{
    switch (error) {
    case -EINVAL:
        return "400 Bad Request";
    case -ENOENT:
        return "404 Not Found";
    case -ETIMEDOUT:
        return "504 Gateway Timeout";
    default:
        return "503 Service Unavailable";
    }
}

/* Returns whether the connection stays open. */
static bool respond(rota_stream client, const struct exchange *exchange, rota_value body)
{
    const struct request *request = &exchange->request;
    bool closes = request->closes || request->http_1_0 || request->refusal || is_shutting_down;
    rota_stream_printf(client, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s%s\r\n",
                       exchange->status, exchange->type, body.size,
                       request->refusal ? "Allow: GET, HEAD, POST\r\n" : "",
                       closes ? "Connection: close\r\n" : "");
    if (body.size && !request->head_only)
        rota_stream_write(client, body.data, body.size);
    return !closes;
}

/* Returns whether the connection stays open. */
static bool answer(rota_stream client, struct exchange *exchange)
{
    rota_value body = {0};
    if (exchange->request.refusal) {
        exchange->status = exchange->request.refusal;
        return respond(client, exchange, body);
    }
    /* The await lasts until route() has returned, so route() may use this function's stack. */
    rota_promise work = rota_timeout(rota_async(client.loop, route, exchange), request_deadline);
    int64_t error = rota_await(rota_cancel_on(work, rota_stream_peer_gone(client)), &body);
    if (error)
        exchange->status = status_for(error);
    bool stays_open = error != -ECANCELED && respond(client, exchange, body);
    rota_value_free(&body);
    return stays_open;
}

/* A read timeout runs only while a read is awaited. Zero means none. */
static void set_read_timeout(rota_stream client, rota_duration timeout)
{
    rota_stream_options options;
    rota_stream_get_options(client, &options);
    options.read_timeout = timeout;
    rota_stream_set_options(client, &options);
}

/* The stream has an arg from a request's first line until its response. */
static void begin_request(rota_stream client)
{
    static char in_request;
    rota_stream_set_arg(client, &in_request);
    if (is_shutting_down)
        set_read_timeout(client, rota_seconds(0));
}

/* Reads lines up to the empty one that ends a head, which has room for MAX_REQUEST bytes. Returns
 * their size, 0 if the input ends first, or an error. */
static int64_t read_head(rota_stream client, char *head)
{
    int64_t deadline = rota_now(client.loop).ns + rota_seconds(READ_SECONDS).ns;
    bool has_started = false;
    for (size_t size = 0; size < MAX_REQUEST;) {
        rota_value line;
        rota_promise read = rota_stream_read_until(client, "\n", MAX_REQUEST - size);
        rota_duration left = {deadline - rota_now(client.loop).ns};
        int64_t result = rota_await(rota_timeout(read, left), &line);
        if (result <= 0)
            return result;
        bool is_empty = line.size == 1 || memcmp(line.data, "\r\n", 2) == 0;
        memcpy(head + size, line.data, line.size);
        size += line.size;
        rota_value_free(&line);
        if (is_empty && has_started)
            return (int64_t)size;
        if (!is_empty && !has_started)
            begin_request(client);
        has_started = !is_empty;
    }
    return -EMSGSIZE;
}

static bool read_body(rota_stream client, struct exchange *exchange)
{
    if (exchange->request.expects_continue)
        rota_stream_printf(client, "HTTP/1.1 100 Continue\r\n\r\n");
    rota_promise read = rota_stream_read_exactly(client, exchange->request.body_size);
    return rota_await(rota_timeout(read, rota_seconds(READ_SECONDS)), &exchange->body) > 0;
}

/* Returns whether there is a request to answer, if only with a refusal. */
static bool read_request(rota_stream client, struct exchange *exchange)
{
    struct request *request = &exchange->request;
    char head[MAX_REQUEST];
    int64_t size = read_head(client, head);
    if (size == -EMSGSIZE)
        request->refusal = "431 Request Header Fields Too Large";
    if (size <= 0)
        return request->refusal;
    *request = parse_request(head, (size_t)size, MAX_BODY);
    if (request->refusal)
        return true;
    snprintf(exchange->path, sizeof exchange->path, "%.*s", (int)request->target_size,
             request->target);
    exchange->path[strcspn(exchange->path, "?")] = '\0';
    return request->body_size == 0 || read_body(client, exchange);
}

static void serve(rota_stream client, void *arg)
{
    (void)arg;
    for (bool stays_open = true; stays_open;) {
        struct exchange exchange = {.status = "200 OK", .type = "application/json"};
        stays_open = read_request(client, &exchange) && answer(client, &exchange);
        rota_stream_set_arg(client, NULL);
        rota_value_free(&exchange.body);
    }
}

/* Closing now could lose a request that is on its way. So the next response says that it is the
 * last, and only a client that begins no request is cut off. */
static void on_server_shutdown(rota_stream client, void *request)
{
    is_shutting_down = true;
    if (!request)
        set_read_timeout(client, rota_seconds(LAST_CALL_SECONDS));
}

rota_stream_options client_options(rota_duration deadline)
{
    request_deadline = deadline;
    return (rota_stream_options){.on_open_async = serve, .on_server_shutdown = on_server_shutdown};
}
