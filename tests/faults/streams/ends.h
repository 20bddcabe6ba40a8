/* The model of a connection. Each end writes a run of the pattern, from a place of its own. */
#ifndef TESTS_FAULTS_ENDS_H
#define TESTS_FAULTS_ENDS_H

#include "tests/faults/driver.h"

enum { LARGEST_WRITE = 300 * 1024, LARGEST_READ = 100 * 1024 };

struct read_request {
    enum { READ_ANY, READ_EXACTLY, READ_UNTIL } kind;
    size_t size;
    size_t delimiter_size;
    char delimiter[4];
};

/* What goes with one stream, and starts afresh when a detached descriptor is adopted again. */
struct stream_model {
    rota_stream stream;
    rota_stream_options options; /* as last given */
    bool exists, opened, detaching;
    bool was_shared; /* its descriptor had a copy */
    bool had_deadline;
    bool had_other_deadline; /* than read_timeout */
    bool async_started;
    rota_resolver async_wait;

    bool pressed;   /* a write has returned 1, and on_drain is due */
    bool may_drain; /* something writes to it whose results are not seen */

    bool paused;
    bool throttled;
    bool taken_over;  /* an awaited read has been asked for since the last release */
    bool awaited;     /* and is known to have been accepted */
    bool overflowed;  /* it has refused more than input_limit */
    size_t backlog;   /* kept input that has yet to be offered again, and must not grow; or 0 */
    int64_t heard_at; /* the latest time from which read_timeout may be counting */
};

struct end {
    struct end *peer;
    struct stream_model now;
    bool over_tcp, over_pipe;
    bool receives_fds;
    bool never_awaits;   /* its input */
    bool runs_async;     /* it has an on_open_async */
    bool stops_and_goes; /* it pauses for each offer, and resumes from another callback */

    bool closing, closed;
    int status;
    size_t unsent;

    /* TLS, from the start or after `plain_size` bytes of output. */
    rota_filter *filter;
    rota_filter *later_filter; /* until it is added */
    size_t plain_size;
    bool injected; /* it sent more plain text than it should have */

    /* Output. */
    size_t start;
    size_t written;
    size_t largest_write; /* that was above the output limit, or made with the default */
    int loans;
    int waits_for_room;
    bool shut;
    bool unreliable;    /* a write failed part of the way through */
    bool pinned;        /* its output is being followed through a pipe, so `start` must stay */
    struct end *source; /* of the pipe that feeds it */
    size_t skipped;     /* what that had consumed beforehand */

    /* Input. */
    size_t consumed;
    size_t offered;
    bool ended;
    bool owed_all; /* it broke while it was reading, so it must have had all that arrived */
    bool reading;
    bool answered;
    struct read_request request;
    int read_error;
    bool piped;
    bool piping;
    int pipe_status;

    struct copy *copy;         /* of its descriptor, or NULL */
    struct detached *detached; /* what detaching gave back, until it is adopted again */
};

static inline bool is_live(const struct end *end)
{
    return end->now.exists && rota_stream_queued(end->now.stream) >= 0;
}

/* Whether the program has given the stream up. */
static inline bool is_leaving(const struct end *end)
{
    return end->closing || end->now.detaching;
}

/* What the end has written or, if a pipe feeds it, has coming to it. */
static inline size_t output_size(const struct end *end)
{
    return end->source ? output_size(end->source->peer) - end->skipped : end->written;
}

/* Whether backpressure could deadlock it: its peer reads nothing until the end has read more. */
static inline bool must_keep_reading(const struct end *end)
{
    return end->peer->source || end->peer->now.detaching;
}

/* Whether the status says that the peer has gone. */
static inline bool is_broken(int status)
{
    return status == -EPIPE || status == -ECONNRESET;
}

/* ends.c */

/* Every stream callback begins with this. */
struct end *told(rota_stream stream, void *arg);
void set_callbacks(const struct end *end, rota_stream_options *options);
void abort_end(struct end *end);

/* links.c */

enum { MOST_LINKS = 6 };
extern struct end ends[2 * MOST_LINKS];
extern size_t end_count;
/* Returns the first of two new ends. */
struct end *open_link(void);
/* The same, of a kind that can usually be spliced. */
struct end *open_plain_link(void);

/* listeners.c. Any end but `client` stands for its link. */

void listen_and_connect(struct end *client);
void accept_if_awaited(const struct end *end);
void disturb_listener(const struct end *end);
void close_listener(const struct end *end);
void check_listener(const struct end *end);

/* names.c */

void start_name_server(void);
/* Text for rota_connect() that leads to the address, perhaps by name. */
rota_address_text name_address(const rota_address *address);
void forget_names(void);

/* options.c */

/* Options at random, with callbacks whose arg is the end. The model takes them as given. */
rota_stream_options choose_options(struct end *end);
/* Returns the result of the call. The stream gets `end->filter` too. */
int change_options(struct end *end);
void limit_rate(struct end *end, struct end *sharer);

/* input.c */

size_t on_data(rota_stream stream, const char *data, size_t size, void *arg);
void on_end(rota_stream stream, const char *rest, size_t size, void *arg);
/* Checks bytes that follow what has been consumed. Returns how many are the program's. */
size_t check_input(struct end *end, const char *data, size_t size);
/* Whether its input callbacks may run. */
bool wants_input(const struct end *end);
void set_paused(struct end *end, bool paused);
void unread_some(struct end *end);

/* reads.c */

void start_read(struct end *end);
void release_reader(struct end *end);

/* writes.c */

void write_bytes(struct end *end, size_t size);
void write_somehow(struct end *end);
void write_in_bulk(struct end *end);
void shut_down(struct end *end);

/* pipes.c */

void start_pipe(struct end *source, struct end *sink);

/* starttls.c */

/* How much more the end may consume before it must add its filter. */
size_t plain_input_left(const struct end *end);
/* If the end has consumed all of its plain input, finishes its plain output and adds the filter. */
void try_starttls(struct end *end);

/* sharing.c */

/* Takes `fd` whatever happens, and may keep a copy. Returns whether the stream was made. */
bool adopt(struct end *end, int fd);
void flip_blocking(int fd);
void disturb_descriptor(struct end *end);
void drop_copy(struct end *end);

/* detach.c */

void start_detach(struct end *end);
/* From on_close. Returns whether the end goes on, with another stream. */
bool adopt_again(struct end *end);

/* bounds.c */

/* After a write has been taken. */
void check_output_limit(const struct end *end);
/* Before each offer, and between steps. */
void check_backlog(struct end *end);
void check_bounds_between_steps(void);
/* When the loop has nothing left to do. */
void check_read_timeouts(void);

/* outcomes.c */

/* From on_close. */
void check_status(const struct end *end, int status, size_t unsent);
/* Once the loop is gone. */
void check_outcome(const struct end *end);

#endif
