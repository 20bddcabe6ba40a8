/* The model of a connection. Each end writes a run of the pattern, from a place of its own. */
#ifndef TESTS_FAULTS_ENDS_H
#define TESTS_FAULTS_ENDS_H

#include "driver.h"

struct end {
    struct end *peer;
    rota_stream stream;
    rota_filter *filter;
    bool receives_fds;
    bool tells_of_loss; /* its transport has a way to say that output was cut short */

    bool exists, opened, closing, closed;
    int status;
    size_t unsent;

    /* Output. */
    size_t start;
    size_t written;
    int loans;
    bool shut;
    bool pressed;
    bool may_drain; /* something writes to it whose results are not seen */
    int waits_for_room;
    bool unreliable;    /* a write failed part of the way through */
    struct end *source; /* of the pipe that feeds it */
    size_t skipped;     /* what that had consumed beforehand */

    /* Input. */
    size_t consumed;
    size_t offered;
    bool paused;
    bool keeps_reading;
    bool ended;
    bool taken_over; /* an awaited read has been asked for since the last release */
    bool awaited;    /* and is known to have been accepted */
    bool reading;
    bool answered;
    bool piped;
    bool piping;
    int pipe_status;
};

/* What the end has written or, if a pipe feeds it, has coming to it. */
size_t output_size(const struct end *end);

/* Options at random, with callbacks whose arg is the end. */
rota_stream_options choose_options(const struct end *end);
void start_read(struct end *end);
void release_reader(struct end *end);
void start_pipe(struct end *source, struct end *sink);
void write_somehow(struct end *end);

#endif
