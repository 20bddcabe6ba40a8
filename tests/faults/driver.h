/* Random sequences of public calls, made from the top level and from every callback, and checked
 * against a model. A broken invariant aborts. */
#ifndef TESTS_FAULTS_DRIVER_H
#define TESTS_FAULTS_DRIVER_H

#include "base/compiler.h"
#include "choices.h"

#include <rota.h>

#include <errno.h>

struct filters {
    rota_filter *client;
    rota_filter *server;
};

/* The life of one loop, from the current source of choices. Some connections use the filters,
 * unless those are NULL. */
void drive(struct filters filters);
/* Closes the one descriptor that is kept from one run to the next. */
void stop_driving(void);

/* The rest is what the driver's own files share. */

extern struct run {
    rota_loop *loop;
    struct filters filters;
    /* What may break a connection in a rough run, besides the program's own calls. */
    bool starved; /* allocations may fail */
    bool has_deadlines;
    bool has_limits;                          /* on each stream's input and output */
    size_t buffer_limit;                      /* or 0 */
    bool may_break_sends, may_break_receives; /* the faulty backend */
    bool broke_send, broke_receive;

    bool takes_time;    /* callbacks move the clock on, so streams run out of slices */
    int64_t step_began; /* what was due by then has been seen to when the step ends */
    bool cut_short;     /* the loop has been told to free itself with work outstanding */
    bool in_call;
    bool on_libkqueue;
    size_t callbacks;
} run;

/* Every byte that is sent or read comes from this, which is also the contents of a file. */
enum { PATTERN_SIZE = 1 << 20 };
extern char pattern[PATTERN_SIZE];
extern int pattern_fd;

/* Every callback begins with the first, and calls the second once the model is up to date. */
void called_back(void);
void react(void);
/* Whether a call that starts something did. It may fail only for want of memory or of a loop. */
bool started(int result);
/* Up to a few milliseconds. */
rota_duration choose_delay(void);

/* heartbeat.c: a timer that must fire in every step for which it is due. */
void start_heartbeat(void);
void check_heartbeat(void);

/* What the driver does with one kind of object. Any function but `act` and `check` may be NULL. */
struct subject {
    void (*act)(void);
    /* Called before each step of winding down, until the loop has nothing left. */
    void (*wind_down)(void);
    /* Once the loop is gone: checks that everything ended, and forgets it. */
    void (*check)(void);
    /* On a new loop, while there is memory. */
    void (*start)(void);
    /* Checks for after each step, and for when the loop has run out of things to do. */
    void (*between_steps)(void);
    void (*at_rest)(void);
};

extern const struct subject work_subject, watcher_subject, udp_subject, stream_subject,
    function_subject;

/* functions.c: has the first of its roots cancelled after that many more microtasks and callbacks,
 * which it counts from the first call on. */
void cancel_at_step(size_t step);
size_t steps_counted(void);
/* Whether a promise that those functions drop can be rejected with this. */
bool may_go_unhandled(int64_t error);

/* seeds.c: runs `body` for ROTA_TEST_RUNS seeds from ROTA_TEST_SEED on. A slow machine makes fewer
 * of the default runs, so as to stay within the time limit. */
void for_each_seed(uint64_t default_runs, void (*body)(uint64_t seed));

#endif
