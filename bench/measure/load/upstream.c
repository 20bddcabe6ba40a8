/* The echo server behind a proxy. It is a thread of the client's, so its time is not the proxy's.
 */
#include "bench/measure/load/load.h"

#include "bench/common/backlog.h"
#include "bench/common/job.h"
#include "bench/common/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct connection {
    int fd; /* -1 once it has ended */
    struct backlog *backlog;
    struct connection *next;
};

struct upstream {
    struct poller *poller;
    int listener;
    int stop[2]; /* shutting the second down ends the thread */
    bool running;
    pthread_t thread;
    struct connection *connections;
    char buffer[READ_SIZE];
};

/* A connection that cannot be served is closed, which the client reports. */
static void accept_all(struct upstream *upstream)
{
    for (int fd; (fd = accept_nonblocking(upstream->listener)) >= 0;) {
        struct connection *connection = malloc(sizeof *connection);
        if (connection && poller_add(upstream->poller, fd, POLLER_READ, connection)) {
            *connection = (struct connection){fd, .next = upstream->connections};
            upstream->connections = connection;
        } else {
            close(fd);
            free(connection);
        }
    }
}

static void echo(struct upstream *upstream, struct connection *connection)
{
    enum echo_state before = connection->backlog ? ECHO_WRITING : ECHO_READING;
    enum echo_state state =
        backlog_echo(&connection->backlog, connection->fd, upstream->buffer, READ_SIZE);
    if (state == ECHO_ENDED) {
        close(connection->fd);
        connection->fd = -1;
    } else if (state != before) {
        poller_change(upstream->poller, connection->fd,
                      state == ECHO_WRITING ? POLLER_WRITE : POLLER_READ, connection);
    }
}

static void *serve(void *arg)
{
    struct upstream *upstream = arg;
    for (;;) {
        struct poller_event events[POLLER_EVENTS];
        int count = poller_wait(upstream->poller, events, STALL_SECONDS * 1000);
        for (int i = 0; i < count; i++) {
            if (events[i].tag == upstream->stop)
                return NULL;
            if (events[i].tag == &upstream->listener)
                accept_all(upstream);
            else
                echo(upstream, events[i].tag);
        }
    }
}

bool upstream_start(struct load *load, struct line *port)
{
    struct upstream *upstream = load->upstream = calloc(1, sizeof *upstream);
    if (!upstream)
        return FAIL(load->problem, "out of memory");
    struct endpoint address = endpoint_from("0");
    int fd = upstream->listener = socket_nonblocking(AF_INET, SOCK_STREAM);
    upstream->stop[0] = upstream->stop[1] = -1;
    upstream->poller = poller_new();
    if (fd < 0 || !upstream->poller || socket_pair(upstream->stop) < 0 || !tcp_prepare(fd) ||
        bind(fd, &address.any, address.length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &address.length) < 0 ||
        !poller_add(upstream->poller, fd, POLLER_READ, &upstream->listener) ||
        !poller_add(upstream->poller, upstream->stop[0], POLLER_READ, upstream->stop))
        return FAIL(load->problem, "cannot start the proxy's upstream: %s", strerror(errno));
    *port = line_of("%u", endpoint_port(&address));
    upstream->running = helper_start(&upstream->thread, serve, upstream, load->problem);
    return upstream->running;
}

void upstream_stop(struct load *load)
{
    struct upstream *upstream = load->upstream;
    if (!upstream)
        return;
    if (upstream->running) {
        shutdown(upstream->stop[1], SHUT_WR);
        pthread_join(upstream->thread, NULL);
    }
    for (struct connection *next, *connection = upstream->connections; connection;
         connection = next) {
        next = connection->next;
        if (connection->fd >= 0)
            close(connection->fd);
        free(connection->backlog);
        free(connection);
    }
    close(upstream->listener);
    close(upstream->stop[0]);
    close(upstream->stop[1]);
    poller_free(upstream->poller);
    free(upstream);
}
