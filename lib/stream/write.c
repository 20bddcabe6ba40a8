/* Writing: the calls that add to a stream's output, and the limits on it. */
#include "stream/output.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    /* From here on a copy costs more than leaving the batch. That goes for a turn's first write
     * only: once there are several, they are likely to be many, and sharing a send saves far more.
     */
    DIRECT_WRITE = 8 * 1024,
    /* Gathering more would save little, and would push it out of the cache. */
    GATHER_LIMIT = 64 * 1024,
    /* Up to here a copy costs less than a segment, or than sendfile. */
    SMALL_REFERENCE = 512,
    SMALL_FILE = 16 * 1024,
};

static struct segments *queue_of(const struct stream *stream)
{
    return stream->state & STREAM_FILTERED ? &stream->output->plain : &stream->output->wire;
}

/* A write that was refused, followed by one that was not, would leave a hole. */
static int refuse(rota_loop *loop, struct stream *stream, int error)
{
    rota__stream_fail(loop, stream, error);
    return error;
}

static int pressure(struct stream *stream)
{
    if (LIKELY(output_queued(stream) <= stream->config->high_water))
        return 0;
    stream->state |= STREAM_PRESSED;
    return 1;
}

/* Whether so many more bytes can simply be gathered, with no send and no backpressure. */
static inline bool can_gather(const struct stream *stream, size_t size)
{
    size_t ceiling = SMALLER(GATHER_LIMIT, stream->config->high_water);
    return output_queued(stream) + size <= ceiling;
}

static bool fits_limit(const struct stream *stream, size_t size)
{
    struct output *output = stream->output;
    size_t limit = stream->config->output_limit;
    size_t copied = queue_of(stream)->size - queue_of(stream)->loaned;
    /* Behind a file range, part of what is copied may be the range's. */
    if (queue_of(stream)->loaned)
        limit += SMALLER(FILE_PIECE, SIZE_MAX - limit);
    output->allowance = SMALLER(output->allowance, copied);
    if (copied == 0 && size > limit)
        output->allowance = size;
    return copied + size - output->allowance <= limit;
}

int rota__stream_write(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    if (UNLIKELY(stream->state & (STREAM_SHUTTING | STREAM_DEAD)))
        return -EPIPE;
    if (UNLIKELY(size == 0))
        return pressure(stream);
    if (UNLIKELY(!data || size > PTRDIFF_MAX))
        return -EINVAL;
    bool is_first = !stream->output || !stream->output->dirty;
    if (UNLIKELY(!rota__output_prepare(loop, stream)))
        return refuse(loop, stream, -ENOMEM);

    struct segments *queue = queue_of(stream);
    size_t copied = queue->size - queue->loaned;
    size_t limit = SMALLER(GATHER_LIMIT, stream->config->output_limit);
    if (copied + size > limit || (is_first && size >= DIRECT_WRITE)) {
        size_t sent = rota__output_send_with(loop, stream, data, size);
        data += sent;
        size -= sent;
        if (!(stream->state & STREAM_DEAD) && !fits_limit(stream, size))
            return refuse(loop, stream, -ENOBUFS);
    }
    if (UNLIKELY(stream->state & STREAM_DEAD)) {
        queue->size += size; /* for on_close to report, along with the error */
        return 0;
    }
    if (UNLIKELY(!rota__segments_copy(loop, queue, data, size)))
        return refuse(loop, stream, -ENOMEM);
    return pressure(stream);
}

int rota_stream_write(rota_stream handle, const void *data, size_t size)
{
    struct stream *stream = stream_find(handle);
    if (UNLIKELY(!stream))
        return stale_error(handle.loop);
    /* A pipelined reply only lengthens the one before. */
    struct output *output = stream->output;
    if (output && output->dirty && data && !(stream->state & STREAM_SHUTTING)) {
        struct segments *queue = queue_of(stream);
        if (size - 1 < queue->room && can_gather(stream, size)) {
            segments_extend(queue, data, size);
            return 0;
        }
    }
    return rota__stream_write(handle.loop, stream, data, size);
}

static int lend(rota_loop *loop, struct stream *stream, struct loan model)
{
    if (stream->state & STREAM_SHUTTING)
        return -EPIPE;
    struct loan *loan = rota__output_prepare(loop, stream) ? loop_alloc(loop, sizeof *loan) : NULL;
    if (!loan)
        return refuse(loop, stream, -ENOMEM);
    *loan = model;
    rota__segments_append(queue_of(stream), &loan->segment);
    return pressure(stream);
}

int rota_stream_write_ref(rota_stream handle, const void *data, size_t size,
                          rota_status_fn *release, void *arg)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if ((!data && size) || size > PTRDIFF_MAX)
        return -EINVAL;
    if (!release && size <= SMALL_REFERENCE && can_gather(stream, size))
        return rota__stream_write(handle.loop, stream, data, size);
    struct segment segment = {{.data = size ? data : "", .size = size}, SEGMENT_REFERENCE};
    return lend(handle.loop, stream, (struct loan){segment, release, arg});
}

/* Puts a small range in with the writes around it, so that they share a send. */
static int copy_file(rota_loop *loop, struct stream *stream, struct loan *range)
{
    char bytes[SMALL_FILE];
    ssize_t got = pread(range->fd, bytes, range->segment.span.size, (off_t)range->offset);
    if (got < 0)
        return -errno;
    int result = rota__stream_write(loop, stream, bytes, (size_t)got);
    range->offset += (size_t)got;
    range->segment.span.size -= (size_t)got;
    if (range->segment.span.size == 0)
        range->segment = (struct segment){{.data = ""}, SEGMENT_REFERENCE};
    return result;
}

int rota_stream_write_file(rota_stream handle, int fd, uint64_t offset, uint64_t size,
                           rota_status_fn *release, void *arg)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (size > PTRDIFF_MAX / 2 || offset > INT64_MAX - size)
        return -EOVERFLOW;
    if (fd < 0)
        return -EBADF;
    struct loan range = {{{.size = (size_t)size}, SEGMENT_FILE}, release, arg, offset, fd};
    if (size < SMALL_FILE && can_gather(stream, size)) {
        int result = copy_file(handle.loop, stream, &range);
        if (result < 0 || (!release && range.segment.span.size == 0))
            return result;
    }
    return lend(handle.loop, stream, range);
}

int rota_stream_write_fd(rota_stream handle, const void *data, size_t size, int fd)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (!data || size == 0 || size > PTRDIFF_MAX)
        return -EINVAL;
    rota_address local;
    int error = rota_stream_local_address(handle, &local);
    if (error)
        return error;
    if (local.storage.ss_family != AF_UNIX || stream->state & STREAM_FILTERED)
        return -ENOTSUP;
    struct loan first = {{{.size = 1}, SEGMENT_DESCRIPTOR}, .byte = *(const char *)data};
    if ((first.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    if ((error = lend(handle.loop, stream, first)) < 0) {
        close(first.fd);
        return error;
    }
    return rota__stream_write(handle.loop, stream, (const char *)data + 1, size - 1);
}

int rota_stream_flush(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (stream->output)
        rota__output_send_now(handle.loop, stream);
    return 0;
}

int64_t rota_stream_queued(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    return stream ? (int64_t)output_queued(stream) : stale_error(handle.loop);
}

void rota__stream_shutdown(rota_loop *loop, struct stream *stream)
{
    if (stream->state & (STREAM_SHUTTING | STREAM_DEAD))
        return;
    stream->state |= STREAM_SHUTTING;
    if (!rota__output_prepare(loop, stream))
        rota__stream_fail(loop, stream, -ENOMEM);
}

int rota_stream_shutdown(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    rota__stream_shutdown(handle.loop, stream);
    return 0;
}
