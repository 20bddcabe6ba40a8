/* The settings of a workload that can be swept. */
#ifndef BENCH_AXES_H
#define BENCH_AXES_H

#include "bench/common/text.h"

enum axis {
    AXIS_CONNECTIONS,
    AXIS_IDLE,
    AXIS_TIMERS,
    AXIS_SIZE,
    AXIS_DEPTH,
    AXIS_BURST,
    AXIS_WORK,
    AXIS_RATE,
    AXIS_LOAD,
    AXIS_THREADS,
    AXIS_TRANSPORT,
    AXIS_CORES,
    AXES
};

enum transport { TRANSPORT_TCP, TRANSPORT_UNIX };
enum { MAX_MIX = 8, MAX_REPEATS = 10000, MAX_SWEEP = 32 };

struct axis_info {
    const char *name; /* of its option, and in JSON */
    enum unit unit;
    uint32_t least, most;
    const char *noun; /* follows a value in a title, with an "s" if `plural` */
    bool plural;
    bool mixes; /* a value may have several parts */
};

extern const struct axis_info axes[AXES];

/* One value. Several parts are taken in turn; none means "does not apply". */
struct setting {
    size_t count;
    uint32_t parts[MAX_MIX];
    uint32_t repeats[MAX_MIX]; /* how often in a row each is taken; above 1 only for work */
};

struct sweep {
    size_t count;
    struct setting settings[MAX_SWEEP];
};

/* Reads a list such as "64,4k,64+1M" or "15us,9x15us+1ms". */
bool sweep_parse(enum axis axis, const char *text, struct sweep *sweep, struct line *problem);
uint32_t setting_largest(const struct setting *setting);
double setting_mean(const struct setting *setting);
/* "4 KiB", and with its noun, "64 connections". */
struct line setting_value(enum axis axis, const struct setting *setting);
struct line setting_phrase(enum axis axis, const struct setting *setting);
/* As sweep_parse() reads it: "9x15000ns+1x1000000ns". */
struct line setting_argument(enum axis axis, const struct setting *setting);
/* Whether these values make sense with the client and the server on different hosts. */
bool sweep_can_be_remote(enum axis axis, const struct sweep *sweep, struct line *problem);

/* Reads an option's number, naming the option if it is no number or out of range. */
bool bounded_parse(const char *option, const char *text, size_t length, enum unit unit,
                   uint64_t least, uint64_t most, uint64_t *value, struct line *problem);

#endif
