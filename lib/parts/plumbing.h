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
