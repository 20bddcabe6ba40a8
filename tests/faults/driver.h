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
    bool starved;   /* allocations may fail */
    bool cut_short; /* the loop has been told to free itself with work outstanding */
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

/* What the driver does with one kind of object. Any function but `act` and `check` may be NULL. */
struct subject {
    void (*act)(void);
    /* Called before each step of winding down, until the loop has nothing left. */
    void (*wind_down)(void);
    /* Once the loop is gone: checks that everything ended, and forgets it. */
    void (*check)(void);
};

extern const struct subject work_subject, watcher_subject, udp_subject, stream_subject;

#endif
