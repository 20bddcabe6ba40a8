#include "core.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

void count_call(rota_loop *unused, void *counter)
{
    (void)unused;
    ++*(int *)counter;
}

void stop_loop(rota_loop *running, void *unused)
{
    (void)unused;
    rota_loop_stop(running);
}

void must_not_run(rota_loop *unused, void *arg)
{
    (void)unused;
    (void)arg;
    ck_abort_msg("a callback ran that should not have");
}

void use_clock(rota_clock clock)
{
    remake_loop((rota_loop_options){.clock = clock});
}

int step_now(void)
{
    int alive = rota_loop_step(loop, rota_ms(0));
    REQUIRE(alive >= 0);
    return alive;
}

static void must_not_open(rota_stream stream, void *arg)
{
    must_not_run(stream.loop, arg);
}

void listen_idly(void)
{
    rota_listener listener;
    rota_listener_options options = {.stream.on_open = must_not_open};
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    ck_ok(rota_listener_unref(listener));
}

void ask_for_loop_fd(void)
{
    ck_assert_int_ge(rota_loop_fd(loop), 0);
}

static void record_event(rota_watcher watcher, int events, void *arg)
{
    struct probe *probe = arg;
    REQUIRE(watcher.loop == probe->watcher.loop && watcher.id == probe->watcher.id);
    REQUIRE(probe->closes == 0 && events & (ROTA_READABLE | ROTA_WRITABLE));
    probe->calls++;
    probe->events = events;
    if (probe->then)
        probe->then(probe);
}

static void record_close(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    struct probe *probe = arg;
    probe->closes++;
    probe->status = status;
}

const rota_watcher_options probe_options = {.on_ready = record_event, .on_close = record_close};

void open_probe(struct probe *probe, int events)
{
    int fds[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    REQUIRE(fcntl(fds[0], F_SETFL, O_NONBLOCK) == 0 && fcntl(fds[1], F_SETFL, O_NONBLOCK) == 0);
    *probe = (struct probe){.fd = fds[0], .peer = fds[1]};
    REQUIRE(rota_watch(loop, probe->fd, events, &probe_options, probe, &probe->watcher) == 0);
}

void make_readable(const struct probe *probe)
{
    REQUIRE(write(probe->peer, "x", 1) == 1);
}

void take_byte(struct probe *probe)
{
    char byte;
    REQUIRE(read(probe->fd, &byte, 1) == 1);
}

void close_probe(struct probe *probe)
{
    if (!probe->closes) {
        rota_watcher_close(probe->watcher);
        step_now();
    }
    REQUIRE(probe->closes == 1);
    close(probe->fd);
    close(probe->peer);
}

void run_in_child(void (*body)(void))
{
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        body();
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    /* After an assertion of the child's own, Check already has the better message. */
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        _exit(WEXITSTATUS(status));
    REQUIRE(status == 0);
}

static void *call_body(void *body)
{
    (*(void (**)(void))body)();
    return NULL;
}

void run_on_thread(void (*body)(void))
{
    pthread_t thread;
    ck_ok(pthread_create(&thread, NULL, call_body, (void *)&body));
    ck_ok(pthread_join(thread, NULL));
}

int turns_until_timer(rota_duration delay)
{
    int rang = 0;
    int turns = 0;
    ck_ok(rota_timer_start(loop, delay, count_call, &rang, NULL));
    do {
        REQUIRE(rota_loop_step(loop, rota_forever()) >= 0);
        turns++;
    } while (!rang);
    return turns;
}

uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (*state ^ *state >> 32) * 0x9e3779b97f4a7c15U;
    return mixed ^ mixed >> 29;
}
