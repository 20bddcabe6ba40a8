/* libev: a bare watcher for each connection, one shared buffer, and writing before waiting. */
#include "bench/peers/libev.h"
#include "bench/common/backlog.h"
#include "bench/common/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static _Thread_local struct ev_loop *loop;

static void open_loop(void)
{
    if (!loop)
        loop = ev_loop_new(EVBACKEND_EPOLL);
    if (!loop)
        job_fail("ev_loop_new", "failed");
}

struct ev_loop *libev_loop(void)
{
    open_loop();
    return loop;
}

static void run_loop(void)
{
    ev_run(loop, 0);
}

/* Streams */

struct connection {
    ev_io watcher;
    struct backlog *backlog;
};

void libev_wait_for(ev_io *watcher, int events)
{
    ev_io_stop(loop, watcher);
    ev_io_modify(watcher, events);
    if (events)
        ev_io_start(loop, watcher);
}

static void reply(void *arg, const char *data, size_t size)
{
    struct connection *connection = arg;
    if (backlog_send(&connection->backlog, connection->watcher.fd, data, size))
        libev_wait_for(&connection->watcher, EV_WRITE);
}

static void on_connection(struct ev_loop *own, ev_io *watcher, int events)
{
    struct connection *connection = (struct connection *)watcher;
    (void)events;
    if (connection->backlog) {
        if (backlog_flush(&connection->backlog, watcher->fd))
            libev_wait_for(watcher, EV_READ);
        return;
    }
    char *buffer = peer_read_buffer();
    ssize_t size = 0;
    while ((size = recv(watcher->fd, buffer, READ_SIZE, 0)) > 0) {
        if (!secure_answer(&watcher->data, connection, buffer, size, reply))
            break;
        if (size < READ_SIZE || connection->backlog)
            return;
    }
    if (size >= 0 || errno != EAGAIN) {
        secure_end(watcher->data);
        free(connection->backlog);
        peer_left(connection);
        ev_io_stop(own, watcher);
        close(watcher->fd);
        free(connection);
    }
}

static void on_listener(struct ev_loop *own, ev_io *listener, int events)
{
    (void)events;
    for (int fd; (fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct connection *connection = job_allocate(1, sizeof *connection);
        ev_io_init(&connection->watcher, on_connection, fd, EV_READ);
        ev_io_start(own, &connection->watcher);
        peer_joined(connection, reply);
    }
}

void peer_serve(int listener)
{
    ev_io watcher;
    open_loop();
    ev_io_init(&watcher, on_listener, listener, EV_READ);
    ev_io_start(loop, &watcher);
    peer_ready();
    run_loop();
}

/* Timers. Updating the time at each start is what libev's manual advises against firing early. */

static ev_timer *timers;
static int64_t fired_at;

static void count_timer(struct ev_loop *own, ev_timer *timer, int events)
{
    (void)own;
    (void)timer;
    (void)events;
    job_timers_fired++;
}

static void start_timer(size_t index, unsigned delay_ms)
{
    ev_now_update(loop);
    ev_timer_init(&timers[index], count_timer, delay_ms * 1e-3, 0);
    ev_timer_start(loop, &timers[index]);
}

static void restart_timer(size_t index, unsigned delay_ms)
{
    ev_now_update(loop);
    timers[index].repeat = delay_ms * 1e-3;
    ev_timer_again(loop, &timers[index]);
}

static void cancel_timer(size_t index)
{
    ev_timer_stop(loop, &timers[index]);
}

static void run_timers(void)
{
    timers = job_allocate(job.count, sizeof *timers);
    job_timers(&(struct job_timer_calls){start_timer, restart_timer, cancel_timer, run_loop});
}

static void note_time(struct ev_loop *own, ev_timer *timer, int events)
{
    (void)own;
    (void)timer;
    (void)events;
    fired_at = now_ns();
}

static int64_t wait_for_timer(int64_t delay_ns)
{
    ev_timer timer;
    ev_now_update(loop);
    ev_timer_init(&timer, note_time, (double)delay_ns * 1e-9, 0);
    ev_timer_start(loop, &timer);
    run_loop();
    return fired_at;
}

static void run_lateness(void)
{
    job_lateness(wait_for_timer);
}

int main(int argc, char **argv)
{
    static const struct job_handler handlers[] = {
        {"echo", peer_echo},
        {"pipeline", peer_pipeline},
        {"batched", peer_batched},
        {"fanout", peer_fanout},
        {"watch", peer_echo},
        {"proxy", libev_proxy},
        {"spliced", libev_spliced},
        {"timers", run_timers},
        {"lateness", run_lateness},
#ifdef HAVE_OPENSSL
        {"tls", secure_serve},
#endif
        {"threads"},
        {"work"},
        {0},
    };
    char version[32];
    snprintf(version, sizeof version, "libev %d.%d", ev_version_major(), ev_version_minor());
    return job_main(argc, argv, version, open_loop, handlers);
}
