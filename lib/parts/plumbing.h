/* Passing descriptors over Unix sockets: rota_stream_write_fd(3) */

/* As rota_stream_write(), with a copy of `fd` that arrives no later than the first byte. */
int rota_stream_write_fd(rota_stream stream, const void *data, size_t size, int fd);
/* The oldest descriptor received, which is now the caller's; or -ENOENT. */
int rota_stream_take_fd(rota_stream stream);
