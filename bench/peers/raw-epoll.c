/* The limit for epoll: the fewest system calls that do the job, and no library. */
#include "bench/common/backlog.h"
#include "bench/peers/peer.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS = 512 };

struct connection {
    int fd;
    struct backlog *backlog;
};

static _Thread_local int epoll;

static void watch(int operation, int fd, struct connection *connection, uint32_t events)
{
    struct epoll_event event = {events | EPOLLET, {.ptr = connection}};
    if (epoll_ctl(epoll, operation, fd, &event) < 0)
        job_fail("epoll_ctl", strerror(errno));
}

static void reply(void *arg, const char *data, size_t size)
{
    struct connection *connection = arg;
    if (backlog_send(&connection->backlog, connection->fd, data, size))
        watch(EPOLL_CTL_MOD, connection->fd, connection, EPOLLOUT);
}

static void serve_connection(struct connection *connection, uint32_t events)
{
    if (connection->backlog) {
        if (backlog_flush(&connection->backlog, connection->fd))
            watch(EPOLL_CTL_MOD, connection->fd, connection, EPOLLIN);
        return;
    }
    char *buffer = peer_read_buffer();
    ssize_t size = 0;
    while (!(events & EPOLLHUP) && (size = recv(connection->fd, buffer, READ_SIZE, 0)) > 0) {
        peer_answer(connection, buffer, size, reply);
        if (size < READ_SIZE || connection->backlog)
            return;
    }
    if (size == 0 || errno != EAGAIN) {
        peer_left(connection);
        close(connection->fd);
        free(connection);
    }
}

static void accept_all(int listener)
{
    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct connection *connection = job_allocate(1, sizeof *connection);
        connection->fd = fd;
        watch(EPOLL_CTL_ADD, fd, connection, EPOLLIN);
        peer_joined(connection, reply);
    }
}

void peer_serve(int listener)
{
    epoll = epoll_create1(0);
    watch(EPOLL_CTL_ADD, listener, NULL, EPOLLIN);
    peer_ready();
    for (;;) {
        struct epoll_event events[EVENTS];
        int count = epoll_wait(epoll, events, EVENTS, job.spin_ns ? 0 : -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                serve_connection(events[i].data.ptr, events[i].events);
            else
                accept_all(listener);
        }
    }
}

/* With offload both ways, a whole burst is one receive and one send. */
static void serve_datagrams(void)
{
    int fd = job_socket(SOCK_DGRAM);
    int on = 1;
    int segment = (int)job.size;
    if (setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment, sizeof segment) < 0)
        job_fail("UDP offload", strerror(errno));
    epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    char *buffer = peer_read_buffer();
    job_ready();
    for (;;) {
        struct sockaddr_storage from;
        socklen_t length = sizeof from;
        epoll_wait(epoll, &event, 1, -1);
        ssize_t size = recvfrom(fd, buffer, DATAGRAM_SIZE, 0, (struct sockaddr *)&from, &length);
        if (size > 0)
            sendto(fd, buffer, size, 0, (struct sockaddr *)&from, length);
    }
}

int main(int argc, char **argv)
{
    static const struct job_handler handlers[] = {
        {"echo", peer_echo},
        {"pipeline", peer_echo},
        {"fanout", peer_fanout},
        {"udp", serve_datagrams},
        {"threads"},
        {"spin"},
        {0},
    };
    return job_main(argc, argv, "", NULL, handlers);
}
