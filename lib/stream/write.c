#include "stream/write.h"

#include "os/sockaddr.h"
#include "stream/budget.h"
#include "stream/flow.h"
#include "stream/hook.h"
#include "stream/send.h"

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
    /* Each that is queued takes one of the process's descriptors, so this is their high-water mark.
     */
    MOST_PASSED_FDS = 32,
};

static struct segments *queue_of(const struct stream *stream)
{
    return stream_has_filter(stream) ? &stream->output->plain : &stream->output->wire;
}

/* The queued bytes that are in memory, whether copied or borrowed. */
static size_t held_bytes(const struct stream *stream)
{
    const struct segments *queue = queue_of(stream);
    return queue->size - queue->file_bytes;
}

/* A write that was refused, followed by one that was not, would leave a hole. */
static int refuse(rota_loop *loop, struct stream *stream, int error)
{
    rota__stream_close_now(loop, stream, error);
    return error;
}

static int ask_for_pause(rota_loop *loop, struct stream *stream)
{
    stream->output->owes_drain = true;
    rota__stream_update_backpressure(loop, stream);
    return 1;
}

/* What a write that has been taken returns. */
static int backpressure(rota_loop *loop, struct stream *stream)
{
    bool has_room = output_queued(stream) <= stream->config->high_water;
    return LIKELY(has_room) ? 0 : ask_for_pause(loop, stream);
}

/* Whether so many more bytes can simply be gathered, with no send and no backpressure. */
static inline bool can_gather(const struct stream *stream, size_t size)
{
    const struct stream_config *config = stream->config;
    return output_queued(stream) + size <= SMALLER(GATHER_LIMIT, config->high_water);
}

/* A program that heeds backpressure may make a write of any size, and so pass the limit once. */
static bool fits_limit(rota_loop *loop, const struct stream *stream, size_t size)
{
    struct output *output = stream->output;
    size_t held = held_bytes(stream);
    size_t limit = stream->config->output_limit;
    /* Behind a file range, part of what is copied may be the range's. */
    if (queue_of(stream)->file_bytes)
        limit += SMALLER(FILE_PIECE, SIZE_MAX - limit);
    output->oversize = SMALLER(output->oversize, held);
    if (size > limit && held <= SMALLER(stream->config->high_water, limit)) {
        output->oversize = size;
        budget_allow_for(loop, size);
    }
    return held + size - output->oversize <= limit;
}

/* Sends what is queued and then these bytes, as far as the kernel takes them without a copy being
 * made. Returns how many of them are left. */
static size_t send_uncopied(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    struct segments *queue = queue_of(stream);
    const struct segments before = *queue;
    struct segment transient = {{.data = data, .size = size}, SEGMENT_TRANSIENT};
    rota__segments_append(queue, &transient);
    rota__stream_send_now(loop, stream);
    if (transient.span.size > 0)
        rota__segments_withdraw(queue, &before);
    return transient.span.size;
}

/* With no `data`, the bytes are in the loop's kernel pipe. */
static ALWAYS_INLINE int write_bytes(rota_loop *loop, struct stream *stream, const char *data,
                                     size_t size)
{
    bool is_first = !stream->output || !stream->output->dirty;
    if (UNLIKELY(!rota__output_prepare(loop, stream)))
        return refuse(loop, stream, -ENOMEM);

    size_t ceiling = SMALLER(GATHER_LIMIT, stream->config->output_limit);
    bool is_large =
        held_bytes(stream) + size > ceiling || (is_first && size >= DIRECT_WRITE) || !data;
    if (is_large) {
        /* A throttle shares its allowance among all the streams that a turn has written to. */
        size_t left =
            stream_throttle(stream, WRITING) ? size : send_uncopied(loop, stream, data, size);
        data = data ? data + (size - left) : NULL;
        size = left;
        if (UNLIKELY(!stream_takes_writes(stream))) {
            stream->output->dropped += size; /* for on_close to report, along with the error */
            return 0;
        }
        if (!fits_limit(loop, stream, size))
            return refuse(loop, stream, -ENOBUFS);
    }
    bool is_copied = data ? rota__segments_copy(loop, queue_of(stream), data, size)
                          : rota__segments_copy_spliced(loop, queue_of(stream), size);
    if (UNLIKELY(!is_copied))
        return refuse(loop, stream, -ENOMEM);
    if (is_large)
        budget_update(loop, stream);
    return LIKELY(stream_is_live(stream)) ? backpressure(loop, stream) : -ENOBUFS;
}

int rota__stream_write(rota_loop *loop, struct stream *stream, const char *data, size_t size)
{
    if (UNLIKELY(!stream_takes_writes(stream)))
        return -EPIPE;
    if (UNLIKELY(size == 0))
        return backpressure(loop, stream);
    if (UNLIKELY(!data || size > PTRDIFF_MAX))
        return -EINVAL;
    return write_bytes(loop, stream, data, size);
}

int rota__stream_write_spliced(rota_loop *loop, struct stream *stream, size_t size)
{
    ASSERT(stream_takes_writes(stream) && stream->transport == TRANSPORT_PLAIN);
    return write_bytes(loop, stream, NULL, size);
}

int rota_stream_write(rota_stream handle, const void *data, size_t size)
{
    struct stream *stream = stream_find(handle);
    if (UNLIKELY(!stream))
        return stale_error(handle.loop);
    /* A pipelined reply only lengthens the one before. */
    struct output *output = stream->output;
    if (output && output->dirty && data && stream->output_state == OUTPUT_OPEN) {
        struct segments *queue = queue_of(stream);
        if (size - 1 < queue->room && can_gather(stream, size)) {
            segments_extend(queue, data, size);
            return 0;
        }
    }
    return rota__stream_write(handle.loop, stream, data, size);
}

static int write_borrowed(rota_loop *loop, struct stream *stream, struct borrowed_segment model)
{
    if (!stream_takes_writes(stream))
        return -EPIPE;
    if (!rota__output_prepare(loop, stream))
        return refuse(loop, stream, -ENOMEM);
    size_t size = model.segment.kind == SEGMENT_FILE ? 0 : model.segment.span.size;
    /* Only what the kernel will not take counts against the limit. */
    if (held_bytes(stream) + size > stream->config->output_limit) {
        rota__stream_send_now(loop, stream);
        if (!stream_takes_writes(stream))
            return -EPIPE;
        if (!fits_limit(loop, stream, size))
            return refuse(loop, stream, -ENOBUFS);
    }
    budget_update(loop, stream);
    if (!stream_is_live(stream))
        return -ENOBUFS;
    struct borrowed_segment *borrowed = loop_alloc(loop, sizeof *borrowed);
    if (!borrowed)
        return refuse(loop, stream, -ENOMEM);
    *borrowed = model;
    rota__segments_append(queue_of(stream), &borrowed->segment);
    return backpressure(loop, stream);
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
    return write_borrowed(handle.loop, stream, (struct borrowed_segment){segment, release, arg});
}

/* Puts a small range in with the writes around it, so that they share a send. What cannot be read
 * stays in the range, and fails the stream in its turn. Nothing is sent yet, since a send that
 * failed would leave the call half done. */
static int copy_file(rota_loop *loop, struct stream *stream, struct borrowed_segment *range)
{
    if (!stream_takes_writes(stream))
        return -EPIPE;
    char bytes[SMALL_FILE];
    ssize_t got = pread(range->fd, bytes, range->segment.span.size, (off_t)range->offset);
    if (got < 0)
        return 0;
    if (!rota__output_prepare(loop, stream) ||
        !rota__segments_copy(loop, queue_of(stream), bytes, (size_t)got))
        return refuse(loop, stream, -ENOMEM);
    range->offset += (size_t)got;
    range->segment.span.size -= (size_t)got;
    if (range->segment.span.size == 0)
        range->segment = (struct segment){{.data = ""}, SEGMENT_REFERENCE};
    return 0;
}

int rota_stream_write_file(rota_stream handle, int fd, uint64_t offset, uint64_t size,
                           rota_status_fn *release, void *arg)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (size > PTRDIFF_MAX / 2 || offset > INT64_MAX - size ||
        output_queued(stream) > PTRDIFF_MAX - size)
        return -EOVERFLOW;
    if (fd < 0)
        return -EBADF;
    struct borrowed_segment range = {
        {{.size = (size_t)size}, SEGMENT_FILE}, release, arg, offset, fd};
    if (size < SMALL_FILE && can_gather(stream, (size_t)size)) {
        int result = copy_file(handle.loop, stream, &range);
        if (result < 0 || (!release && range.segment.span.size == 0))
            return result;
    }
    return write_borrowed(handle.loop, stream, range);
}

int rota_stream_write_fd(rota_stream handle, const void *data, size_t size, int fd)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (!data || size == 0 || size > PTRDIFF_MAX)
        return -EINVAL;
    rota_address local;
    int error = stream->receive.fd < 0 ? -ENOTCONN
                                       : rota__address_of_socket(stream->receive.fd, false, &local);
    if (error)
        return error;
    if (local.storage.ss_family != AF_UNIX || stream_has_filter(stream))
        return -ENOTSUP;
    struct borrowed_segment first = {{{.size = 1}, SEGMENT_DESCRIPTOR},
                                     .byte = *(const char *)data};
    if ((first.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    if ((error = write_borrowed(handle.loop, stream, first)) < 0) {
        close(first.fd);
        return error;
    }
    bool has_room = stream->output->passed_fds < MOST_PASSED_FDS;
    if (has_room)
        stream->output->passed_fds++;
    int result = rota__stream_write(handle.loop, stream, (const char *)data + 1, size - 1);
    return result || has_room ? result : ask_for_pause(handle.loop, stream);
}

int rota_stream_flush(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    rota__stream_send_now(handle.loop, stream);
    return 0;
}

int64_t rota_stream_queued(rota_stream handle)
{
    struct stream *stream = stream_find(handle);
    return stream ? (int64_t)output_queued(stream) : stale_error(handle.loop);
}
