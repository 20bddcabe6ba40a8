/* The echo server behind a proxy. It is a thread of the client's, so its time is not the proxy's.
 */
#include "bench/measure/load/load.h"

#include "bench/common/backlog.h"
#include "bench/common/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS = 256 };

struct connection {
    int fd; /* -1 once it has ended */
    struct backlog *backlog;
    struct connection *next;
};

struct upstream {
    int listener, epoll;
    bool running;
    pthread_t thread;
    struct connection *connections;
    char buffer[READ_SIZE];
};

static bool watch(struct upstream *upstream, int operation, int fd, uint32_t events, void *arg)
{
    return epoll_ctl(upstream->epoll, operation, fd, &(struct epoll_event){events, {arg}}) == 0;
}

/* A connection that cannot be served is closed, which the client reports. */
static void accept_all(struct upstream *upstream)
{
    for (int fd; (fd = accept4(upstream->listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct connection *connection = malloc(sizeof *connection);
        if (connection && watch(upstream, EPOLL_CTL_ADD, fd, EPOLLIN, connection)) {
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
        watch(upstream, EPOLL_CTL_MOD, connection->fd, state == ECHO_WRITING ? EPOLLOUT : EPOLLIN,
              connection);
    }
}

/* Runs until the listener is shut down. */
static void *serve(void *arg)
{
    struct upstream *upstream = arg;
    for (;;) {
        struct epoll_event events[EVENTS];
        int count = epoll_wait(upstream->epoll, events, EVENTS, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                echo(upstream, events[i].data.ptr);
            else if (events[i].events & EPOLLHUP)
                return NULL;
            else
                accept_all(upstream);
        }
    }
}

bool upstream_start(struct load *load, struct line *port)
{
    struct upstream *upstream = load->upstream = calloc(1, sizeof *upstream);
    if (!upstream)
        return FAIL(load->problem, "out of memory");
    struct endpoint address = endpoint_from("0");
    int fd = upstream->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    upstream->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0 || upstream->epoll < 0 || !tcp_prepare(fd) ||
        bind(fd, &address.any, address.length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &address.length) < 0 ||
        !watch(upstream, EPOLL_CTL_ADD, fd, EPOLLIN, NULL))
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
        shutdown(upstream->listener, SHUT_RDWR);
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
    close(upstream->epoll);
    free(upstream);
}
