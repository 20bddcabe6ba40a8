/* A stream's options. Streams that have the same ones share them, so each pays for a pointer. */
#ifndef ROTA_STREAM_CONFIG_H
#define ROTA_STREAM_CONFIG_H

#include "core/loop.h"

/* Who accepted a stream, and is to be told when it is gone. All zero for any other stream. */
struct stream_origin {
    void (*gone)(rota_loop *loop, uint64_t id);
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
