/* A stream under test, with a record of its callbacks. */
#ifndef TESTS_RECORDER_H
#define TESTS_RECORDER_H

#include "sockets.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

enum event { ON_OPEN, ON_DATA, ON_END, ON_DRAIN, ON_RELEASE, ON_CLOSE, EVENT_COUNT };

struct record {
    rota_stream stream;
    /* Returns how much of an offer to consume. Without it, all is consumed. */
    size_t (*consume)(struct record *record, const char *data, size_t size);
    /* Called from each callback, once it is recorded. */
    void (*react)(struct record *record, enum event event);

    int count[EVENT_COUNT];
    char offer[64]; /* the start of the last offer, or of what was left at the end */
    size_t offer_size;
    size_t consumed;
    size_t written; /* by the functions below */
    int release_status;
    int status;
    size_t unsent;
};

/* The usual stream, and the socket at its other end, which the test closes. */
extern struct record near;
extern int far;

/* Options whose callbacks fill in the record that is their `arg`, and fail if any follows the
 * close callback. */
rota_stream_options recording(void);
void record_release(rota_loop *unused, int status, void *record);

/* For record.consume. */
size_t consume_nothing(struct record *record, const char *data, size_t size);
size_t consume_pattern(struct record *record, const char *data, size_t size);
size_t consume_by_echoing(struct record *record, const char *data, size_t size);

/* Each makes `near` and `far`, with small kernel buffers, and waits for on_open. */
void accept_stream(int family, rota_stream_options options);
void connect_stream(int family, rota_stream_options options);
void adopt_stream(int family, rota_stream_options options);
/* Every family in each of those ways, for add_loop_test(test, KIND_COUNT). */
enum { KIND_COUNT = 3 * FAMILY_COUNT };
void open_stream(int kind, rota_stream_options options);

/* Each makes `near` of a descriptor. The second has no input callbacks. */
void adopt_reader(int fd);
void adopt_writer(int fd);
/* Returns one end of a new pipe, still blocking, and makes the other `far`. */
int pipe_end(int which);
/* Returns the slave of a new pseudo-terminal, which does not echo, and makes its master `far`. */
int open_terminal(void);

/* Each writes the next `size` bytes of the pattern and returns the write's result. */
int write_pattern(struct record *record, size_t size);
int write_pattern_ref(struct record *record, size_t size);
/* `file` is from pattern_file(). */
int write_pattern_file(struct record *record, int file, size_t size);
int write_text(struct record *record, const char *text);

/* Sends the pattern from `far`, from `offset`, until no more is taken. Returns the new offset. */
size_t send_until_blocked(size_t offset);
/* Runs enough turns for whatever is ready to be dealt with. */
void settle(void);
/* Waits for on_close, and checks its status. */
#define EXPECT_CLOSE(record, expected)               \
    do {                                             \
        RUN_UNTIL((record).count[ON_CLOSE]);         \
        ck_assert_int_eq((record).status, expected); \
    } while (0)
/* Waits for on_close, and checks that it blames a peer that has gone. */
void expect_broken(struct record *record);
/* Checks that the loop sleeps, rather than spins, for a while. */
void expect_idle(void);

#endif
