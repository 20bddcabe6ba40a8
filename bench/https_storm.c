/* https-storm PORT PID COUNT: a handshake storm for bench/services, as rota-bench makes for echo
 * servers. The HTTPS server with that process id listens on 127.0.0.1, and every response of its
 * must end with "rota\n". It is stopped while COUNT clients begin their handshakes.
 *
 * Prints the handshakes a second, each with its one request, and the longest that an established
 * client waited meanwhile, in milliseconds. */
#include "bench/common/clock.h"
#include "bench/common/endpoint.h"
#include "bench/measure/child.h"
#include "bench/measure/load/load.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum { EVENTS = 256, MOST_CLIENTS = 4000 };

static const char request[] = "GET /greeting HTTP/1.1\r\nHost: bench\r\n\r\n";
static const char ending[] = "rota\n";

struct client {
    struct wire wire;
    bool has_asked;
    size_t matched; /* of `ending` */
};

static struct endpoint address;
static pid_t server;
static _Atomic bool is_over;
static int64_t longest_wait;

static _Noreturn void fail(const char *what, int error)
{
    fprintf(stderr, "https-storm: %s: %s\n", what, strerror(error));
    kill(server, SIGCONT);
    exit(1);
}

static void open_client(struct client *client)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    *client = (struct client){{fd, .tls = tls_new_client()}};
    if (fd < 0 || !client->wire.tls || !tcp_prepare(fd) ||
        (connect(fd, &address.any, address.length) < 0 && errno != EINPROGRESS))
        fail("connect", errno);
}

static bool has_response(const struct client *client)
{
    return client->matched == strlen(ending);
}

/* Goes as far as it can without waiting. */
static void advance(struct client *client)
{
    if (!client->has_asked)
        client->has_asked = wire_send(&client->wire, request, strlen(request)) > 0;
    char bytes[4096];
    ssize_t count = client->has_asked ? wire_receive(&client->wire, bytes, sizeof bytes) : -1;
    if (count == 0 || (count < 0 && errno != EAGAIN))
        fail("request", count ? errno : ECONNRESET);
    for (ssize_t i = 0; i < count && !has_response(client); i++)
        client->matched =
            bytes[i] == ending[client->matched] ? client->matched + 1 : bytes[i] == *ending;
}

/* Returns how long the response took to reach the kernel. */
static int64_t ask(struct client *client)
{
    client->has_asked = false;
    client->matched = 0;
    int64_t asked_at = clock_ns(CLOCK_REALTIME);
    for (advance(client); !has_response(client); advance(client)) {
        struct pollfd wait = {client->wire.fd, POLLIN};
        if (poll(&wait, 1, STALL_SECONDS * 1000) == 0)
            fail("the established client", ETIMEDOUT);
    }
    return client->wire.arrived_at - asked_at;
}

static void *keep_asking(void *client)
{
    /* Where it is allowed, this keeps the requests on time. */
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    do {
        int64_t wait = ask(client);
        longest_wait = wait > longest_wait ? wait : longest_wait;
        sleep_ns(MILLISECOND);
    } while (!is_over);
    return NULL;
}

/* Leaves the server stopped, with every first flight waiting for it. */
static int gather(struct client *clients, size_t count)
{
    int epoll = epoll_create1(0);
    for (size_t i = 0; i < count; i++) {
        open_client(&clients[i]);
        struct epoll_event event = {EPOLLIN, {.ptr = &clients[i]}};
        if (epoll_ctl(epoll, EPOLL_CTL_ADD, clients[i].wire.fd, &event) < 0)
            fail("epoll", errno);
    }
    await_idle_process(server);
    if (kill(server, SIGSTOP) < 0)
        fail("stopping the server", errno);
    sleep_ns(10 * MILLISECOND);
    for (size_t i = 0; i < count; i++)
        advance(&clients[i]);
    return epoll;
}

static void await_responses(int epoll, size_t count)
{
    while (count > 0) {
        struct epoll_event events[EVENTS];
        int ready = epoll_wait(epoll, events, EVENTS, STALL_SECONDS * 1000);
        if (ready == 0)
            fail("the storm", ETIMEDOUT);
        for (int i = 0; i < ready; i++) {
            struct client *client = events[i].data.ptr;
            bool had_response = has_response(client);
            advance(client);
            count -= !had_response && has_response(client);
        }
    }
}

int main(int argc, char **argv)
{
    static struct client quiet, clients[MOST_CLIENTS];
    long count = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    server = argc == 4 ? (pid_t)strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || count > MOST_CLIENTS || server <= 1) {
        fprintf(stderr, "usage: https-storm PORT PID COUNT\n");
        return 2;
    }
    address = endpoint_from(argv[1]);
    open_client(&quiet);
    wire_stamp(&quiet.wire);
    ask(&quiet);
    int epoll = gather(clients, (size_t)count);

    pthread_t thread;
    int64_t start = now_ns();
    kill(server, SIGCONT);
    int error = pthread_create(&thread, NULL, keep_asking, &quiet);
    if (error)
        fail("thread", error);
    await_responses(epoll, (size_t)count);
    int64_t duration = now_ns() - start;
    is_over = true;
    pthread_join(thread, NULL);
    printf("%.0f %.3f\n", (double)count * SECOND / (double)duration,
           (double)longest_wait / MILLISECOND);
    return 0;
}
