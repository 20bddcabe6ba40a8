/* Piping: rota_stream_pipe(3) */

/* Writes all of `source`'s input to `sink`, pausing while that is past its high-water mark. The end
 * of input shuts the sink down, a source that fails aborts it, and a sink that goes first takes the
 * source with it. `done` may be NULL; it runs exactly once, with 0 if the end was passed on. */
int rota_stream_pipe(rota_stream source, rota_stream sink, rota_status_fn *done, void *arg);

/* Passing descriptors over Unix sockets: rota_stream_write_fd(3) */

/* As rota_stream_write(), with a copy of `fd` that arrives no later than the first byte. */
int rota_stream_write_fd(rota_stream stream, const void *data, size_t size, int fd);
/* The oldest descriptor received, which is now the caller's; or -ENOENT. */
int rota_stream_take_fd(rota_stream stream);

/* Rate limits, each a pair of token buckets that its streams share: rota_rate_limit_new(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_rate_limit;

typedef struct {
    uint64_t read_rate; /* bytes a second; default: no limit */
    uint64_t write_rate;
    uint64_t read_burst; /* bytes that may be saved up; default: a tenth of a second's */
    uint64_t write_burst;
    uint64_t reserved[4];
} rota_rate_limit_options;

int rota_rate_limit_new(rota_loop *loop, const rota_rate_limit_options *options,
                        rota_rate_limit *limit);
/* Streams that are under it stay under it. */
int rota_rate_limit_close(rota_rate_limit limit);
/* Replaces the stream's limit; one that is all zero lifts it. */
int rota_stream_set_rate_limit(rota_stream stream, rota_rate_limit limit);
