/* Links that are made by listening and connecting, with callbacks or with promises. */
#include "ends.h"

#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

struct server {
    rota_listener listener;
    struct end *end;
    bool listening;
    bool awaits;    /* it takes its connection with rota_accept() */
    bool accepting; /* and a promise is waiting */
    bool has_copy;  /* it was adopted */
    int copy;
    struct sockaddr_un path;
};

static struct server servers[MOST_LINKS];

static struct server *server_of(const struct end *either)
{
    return &servers[(either - ends) / 2];
}

static void drop_listener_copy(struct server *server)
{
    if (server->has_copy)
        EXPECT(close(server->copy) == 0 && unlink(server->path.sun_path) == 0);
    server->has_copy = false;
}

static void on_listener_close(rota_loop *loop, int status, void *end)
{
    (void)loop;
    struct server *server = server_of(end);
    called_back();
    EXPECT(server->listening && (status == 0 || run.cut_short));
    server->listening = false;
    drop_listener_copy(server);
    react();
}

static void on_listener_error(rota_listener listener, int error, void *arg)
{
    (void)listener, (void)arg;
    called_back();
    EXPECT(rough && error < 0);
    react();
}

/* The value is not freed, since that would close the stream. */
static rota_value on_stream(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop;
    struct end *end = arg;
    if (value.result < 0 || end->closed || end->now.exists)
        called_back();
    else
        told(value.stream, end);
    EXPECT(value.result == 0 || value.result == -ETIMEDOUT || value.result == -ECANCELED || rough);
    react();
    return rota_result(0);
}

static void on_accept_over(rota_loop *loop, void *end)
{
    (void)loop;
    server_of(end)->accepting = false;
}

void accept_if_awaited(const struct end *end)
{
    struct server *server = server_of(end);
    if (!server->listening || !server->awaits || server->accepting || server->end->now.exists)
        return;
    rota_promise accepted = rota_accept(server->listener);
    if (one_in(4))
        rota_promise_cancel(accepted);
    else if (one_in(3))
        accepted = rota_timeout(accepted, choose_delay());
    server->accepting = true;
    rota_promise_drop(rota_then_catch(accepted, on_stream, on_stream, server->end, on_accept_over));
}

/* The socket starts out blocking, and the driver keeps a copy of it. */
static int adopt_listener(struct server *server, const rota_listener_options *options)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(server->path.sun_path);
    EXPECT(bind(fd, (struct sockaddr *)&server->path, sizeof server->path) == 0);
    EXPECT(listen(fd, 1) == 0 && (server->copy = dup(fd)) >= 0);
    server->has_copy = true;
    int result = rota_listener_adopt(run.loop, fd, options, server->end, &server->listener);
    if (result < 0) {
        close(fd);
        drop_listener_copy(server);
    }
    return result;
}

static int start_listening(struct server *server)
{
    struct end *end = server->end;
    rota_listener_options options = {choose_options(end), on_listener_error, on_listener_close,
                                     .max_connections = choose(2)};
    server->path.sun_family = AF_UNIX;
    snprintf(server->path.sun_path, sizeof server->path.sun_path, "/tmp/rota-calls-%d-%td",
             (int)getpid(), server - servers);
    if (!end->over_tcp && one_in(4))
        return adopt_listener(server, &options);
    return rota_listen(run.loop, end->over_tcp ? "127.0.0.1:0" : server->path.sun_path, &options,
                       end, &server->listener);
}

static void connect_somehow(struct end *client, const char *address)
{
    rota_stream_options options = choose_options(client);
    if (one_in(4))
        rota_promise_drop(rota_then_catch(rota_connect_async(run.loop, address, &options, client),
                                          on_stream, on_stream, client, NULL));
    else
        client->now.exists =
            started(rota_connect(run.loop, address, &options, client, &client->now.stream));
}

void listen_and_connect(struct end *client)
{
    struct server *server = server_of(client);
    *server = (struct server){.end = client->peer, .awaits = one_in(3)};
    server->listening = started(start_listening(server));
    if (!server->listening)
        return;
    accept_if_awaited(client);
    rota_address address;
    EXPECT(rota_listener_address(server->listener, &address) == 0);
    connect_somehow(client, name_address(&address).text);
}

void disturb_listener(const struct end *end)
{
    const struct server *server = server_of(end);
    if (!server->has_copy)
        return;
    flip_blocking(server->copy);
    int fd = rota_listener_fd(server->listener);
    if (fd >= 0 && !run.cut_short)
        EXPECT(rota_listener_adopt(run.loop, fd, NULL, NULL, NULL) == -EEXIST);
}

void close_listener(const struct end *end)
{
    if (server_of(end)->listening)
        rota_listener_close(server_of(end)->listener);
}

void check_listener(const struct end *end)
{
    EXPECT(!server_of(end)->listening && !server_of(end)->accepting);
}
