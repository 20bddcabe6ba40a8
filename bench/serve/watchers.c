/* Echo as a library with its own sockets would do it: rota only says when one is ready. */
#include "bench/serve/serve.h"

#include "bench/common/backlog.h"
#include "bench/common/job.h"
#include "bench/common/sockets.h"

#include <stdlib.h>
#include <unistd.h>

struct connection {
    int fd;
    struct backlog *backlog;
};

static void on_connection(rota_watcher watcher, int events, void *arg)
{
    static char buffer[READ_SIZE];
    struct connection *connection = arg;
    (void)events;
    enum echo_state before = connection->backlog ? ECHO_WRITING : ECHO_READING;
    enum echo_state state = backlog_echo(&connection->backlog, connection->fd, buffer, READ_SIZE);
    if (state == ECHO_ENDED) {
        rota_watcher_close(watcher);
        close(connection->fd);
        free(connection);
    } else if (state != before) {
        rota_watcher_set_events(watcher, state == ECHO_WRITING ? ROTA_WRITABLE : ROTA_READABLE);
    }
}

static void watch(int fd, void (*on_ready)(rota_watcher watcher, int events, void *arg), void *arg)
{
    rota_watcher_options options = {.on_ready = on_ready};
    serve_check(rota_watch(serve_loop, fd, ROTA_READABLE, &options, arg, NULL), "rota_watch");
}

static void on_listener(rota_watcher watcher, int events, void *listener)
{
    (void)watcher;
    (void)events;
    for (int fd; (fd = accept_nonblocking(*(int *)listener)) >= 0;) {
        struct connection *connection = job_allocate(1, sizeof *connection);
        connection->fd = fd;
        watch(fd, on_connection, connection);
    }
}

void serve_watchers(void)
{
    int listener = job_socket(SOCK_STREAM);
    watch(listener, on_listener, &listener);
    job_ready();
    serve_run_loop();
}
