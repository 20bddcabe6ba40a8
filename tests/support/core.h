/* What the suites of the loop, its timers and its watchers share. */
#ifndef TESTS_CORE_H
#define TESTS_CORE_H

#include "harness.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MS INT64_C(1000000)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* As ck_assert, but silent when it holds. Check makes a system call for each assertion that holds,
 * which is too slow for inner loops and unsafe in a child that was forked beside busy threads. */
#define REQUIRE(condition) \
    ((condition) ? (void)0 : (void)ck_abort_msg("%s (errno: %s)", #condition, strerror(errno)))

/* An argument for note_arg and the like. */
#define WORD(text) ((void *)(text))

/* Each is a rota_fn. count_call adds one to an int. */
void count_call(rota_loop *unused, void *counter);
void stop_loop(rota_loop *running, void *unused);
void must_not_run(rota_loop *unused, void *arg);

void use_clock(rota_clock clock);
/* One turn that does not wait. Returns whether the loop is alive. */
int step_now(void);

/* On io_uring, descriptors are waited for in another way after each of these. The first opens a
 * listener that nobody calls, and that does not keep the loop alive. */
void listen_idly(void);
void ask_for_loop_fd(void);

/* A watcher on one end of a socket pair, which records what it is told. */
struct probe {
    int fd;
    int peer;
    rota_watcher watcher;
    void (*then)(struct probe *probe); /* runs after each event is recorded; may be NULL */
    int calls;
    int events; /* the latest */
    int closes;
    int status;
};

extern const rota_watcher_options probe_options;

/* The sockets are non-blocking. */
void open_probe(struct probe *probe, int events);
void make_readable(const struct probe *probe);
void take_byte(struct probe *probe);
/* Closes the watcher if it is open, lets its close callback run, and closes the sockets. */
void close_probe(struct probe *probe);

/* Runs `body` in a forked child, where assertions work as usual, and waits for it. */
void run_in_child(void (*body)(void));
/* Runs `body` on a new thread, and waits for it. */
void run_on_thread(void (*body)(void));

/* The number of turns until a new timer fires, each waiting for as long as it can. */
int turns_until_timer(rota_duration delay);
/* A seeded generator: any state will do. */
uint64_t next_random(uint64_t *state);

#endif
