/* A stream's options. Streams that have the same ones share them, so each pays for a pointer. */
#ifndef ROTA_STREAM_CONFIG_H
#define ROTA_STREAM_CONFIG_H

#include "core/loop.h"

/* Why a stream that was accepted never opened. */
struct failed_open {
    rota_address peer; /* all zero if the system no longer knows it */
    int error;
    const char *reason;
};

/* These run in the stream's close phase. Both are NULL for a stream that was adopted. */
struct origin_calls {
    /* In place of on_close, for a stream that the program has never heard of. */
    void (*never_opened)(rota_loop *loop, uint64_t id, const struct failed_open *failure);
    void (*gone)(rota_loop *loop, uint64_t id);
};

/* Who accepted a stream. All zero for any other stream. */
struct stream_origin {
    const struct origin_calls *calls;
    uint64_t id;
};

struct stream_config {
    /* These three have their defaults filled in. */
    size_t high_water;
    size_t output_limit;
    size_t input_limit;
    rota_stream_options options; /* as they were given */
    struct stream_origin origin;
    size_t references;
};

struct config_cache {
    struct stream_config *recent[4];
    unsigned next;
};

/* Checks the options, which may be NULL, and stores a reference. */
int rota__stream_config(rota_loop *loop, const rota_stream_options *options,
                        struct stream_origin origin, struct stream_config **config);
void rota__stream_config_release(rota_loop *loop, struct stream_config *config);

#endif
