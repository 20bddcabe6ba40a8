/* The interface between a stream and a layer such as TLS, which may live in another library.
 *
 * A filter only transforms bytes. The stream does all the queueing, pausing, backpressure and
 * deadlines on both sides of it, so those behave the same with a filter as without.
 */
#ifndef ROTA_STREAM_FILTER_H
#define ROTA_STREAM_FILTER_H

#include "rota.h"

/* A stream as its filter knows it. Valid until `close` returns. */
struct filter_link {
    rota_loop *loop;
    struct stream *stream;
};

/* What a rota_filter pointer points to: the start of the filter's own configuration. */
struct rota_filter {
    const struct filter_calls *calls;
};

/* An error from any of these closes the stream with it. */
struct filter_calls {
    /* From any thread: loops may share a filter. */
    void (*retain)(rota_filter *filter);
    void (*release)(rota_filter *filter);

    /* Makes one stream's state, and calls nothing but the memory functions. `host` is the name or
     * numeric address that was connected to, or NULL. */
    int (*open)(rota_filter *filter, struct filter_link link, const char *host, void **session);
    rota_duration (*handshake_timeout)(const void *session);
    /* The socket is connected. */
    int (*start)(void *session);
    /* Takes all of these bytes from the socket; a size of 0 is its end. */
    int (*receive)(void *session, const char *data, size_t size);
    /* Takes all of these bytes from the program, and emits them. Only after rota__filter_ready(),
     * and possibly from within that or rota__filter_deliver(). With -EAGAIN it takes none, and
     * the stream waits for rota__filter_resume(). The same goes for `shutdown`. */
    int (*send)(void *session, const char *data, size_t size);
    int (*shutdown)(void *session);
    /* Why the session failed, in words; NULL if it cannot say. */
    const char *(*explain)(const void *session);
    /* After the stream's close callback. */
    void (*close)(void *session);
};

#pragma GCC visibility push(default)

/* Queues a copy for the socket. */
int rota__filter_emit(struct filter_link link, const char *data, size_t size);
/* These four may run the program's callbacks, and are for `start` and `receive` only. */
void rota__filter_ready(struct filter_link link);
void rota__filter_resume(struct filter_link link);
/* The stream keeps whatever the program does not take now. */
void rota__filter_deliver(struct filter_link link, const char *data, size_t size);
/* Input has ended: cleanly with 0, else with an error that follows the bytes delivered so far. */
void rota__filter_end(struct filter_link link, int error);

/* The session of a stream whose filter has these calls; this works in its close callback too. */
int rota__filter_session(rota_stream stream, const struct filter_calls *calls, void **session);
/* Recycled memory from the loop's allocator. */
void *rota__filter_alloc(rota_loop *loop, size_t size);
void rota__filter_free(rota_loop *loop, void *block);

#pragma GCC visibility pop

#endif
