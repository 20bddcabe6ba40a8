#include "stream/segments.h"

#include "base/assert.h"
#include "core/callback.h"
#include "stream/splice.h"

#include <unistd.h>

enum { SMALLEST_COPY = 1024, ROOMY_COPY = 64 * 1024, LARGEST_COPY = 256 * 1024 };

static struct segment *new_copy(rota_loop *loop, size_t capacity)
{
    struct segment *segment = loop_alloc(loop, sizeof *segment + capacity);
    if (segment)
        *segment = (struct segment){{.data = (char *)(segment + 1)}, SEGMENT_COPY};
    return segment;
}

static size_t memory_of(const struct segment *segment)
{
    return segment->kind == SEGMENT_TRANSIENT ? 0 : block_capacity(segment);
}

static rota_status_fn *release_of(struct segment *segment)
{
    return segment->kind >= SEGMENT_REFERENCE ? as_borrowed(segment)->release : NULL;
}

static void free_segment(rota_loop *loop, struct segment *segment)
{
    if (segment->kind == SEGMENT_DESCRIPTOR)
        close(as_borrowed(segment)->fd);
    if (segment->kind != SEGMENT_TRANSIENT)
        loop_free(loop, segment);
}

void rota__segments_append(struct segments *queue, struct segment *segment)
{
    segment->span.next = NULL;
    if (queue->first)
        queue->last->span.next = &segment->span;
    else
        queue->first = segment;
    queue->last = segment;
    queue->room = 0;
    queue->size += segment->span.size;
    queue->file_bytes += segment->kind == SEGMENT_FILE ? segment->span.size : 0;
    queue->memory += memory_of(segment);
}

void rota__segments_withdraw(struct segments *queue, const struct segments *before)
{
    ASSERT(queue->first && queue->last->kind == SEGMENT_TRANSIENT);
    queue->size -= queue->last->span.size;
    if (queue->first == queue->last) {
        queue->first = NULL;
        return;
    }
    /* Segments leave from the front only, so the one that was last is still there. */
    queue->last = before->last;
    queue->last->span.next = NULL;
    queue->room = before->room;
}

/* Makes room at the end, for some of `size` bytes at least. */
static inline bool make_room(rota_loop *loop, struct segments *queue, size_t size)
{
    if (queue->room > 0)
        return true;
    /* Segments grow with the run of copies, so that a send needs few of them. */
    bool in_run = queue->first && queue->last->kind == SEGMENT_COPY;
    size_t least = in_run ? SMALLER(4 * queue->last->span.size, ROOMY_COPY) : 0;
    least = LARGER(least, SMALLEST_COPY);
    struct segment *segment = new_copy(loop, SMALLER(LARGER(size, least), LARGEST_COPY));
    if (!segment)
        return false;
    rota__segments_append(queue, segment);
    queue->room = block_capacity(segment) - sizeof *segment;
    return true;
}

bool rota__segments_copy(rota_loop *loop, struct segments *queue, const char *data, size_t size)
{
    while (size > 0) {
        if (!make_room(loop, queue, size))
            return false;
        size_t piece = SMALLER(size, queue->room);
        segments_extend(queue, data, piece);
        data += piece;
        size -= piece;
    }
    return true;
}

bool rota__segments_copy_spliced(rota_loop *loop, struct segments *queue, size_t size)
{
    while (size > 0) {
        if (!make_room(loop, queue, size))
            return false;
        size_t piece = SMALLER(size, queue->room);
        if (!rota__splice_read(loop, segments_lengthen(queue, piece), piece))
            return false;
        size -= piece;
    }
    return true;
}

static void shorten(struct segments *queue, struct segment *segment, size_t size)
{
    segment->span.size -= size;
    if (segment->span.data) {
        segment->span.data += size;
    } else if (segment->kind == SEGMENT_FILE) {
        as_borrowed(segment)->offset += size;
        queue->file_bytes -= size;
    }
}

void rota__segments_consume(rota_loop *loop, struct segments *queue, size_t size,
                            struct segments *finished)
{
    ASSERT(size <= queue->size);
    queue->size -= size;
    for (struct segment *segment; (segment = queue->first) != NULL;) {
        size_t piece = SMALLER(size, segment->span.size);
        shorten(queue, segment, piece);
        if (segment->span.size > 0)
            return;
        size -= piece;
        queue->first = (struct segment *)segment->span.next;
        queue->memory -= memory_of(segment);
        if (release_of(segment))
            rota__segments_append(finished, segment);
        else
            free_segment(loop, segment);
    }
    queue->room = 0;
}

void rota__segments_release(rota_loop *loop, struct segments *queue, int status)
{
    /* Only those here now: a callback that writes again may add more. */
    struct segment *next = queue->first;
    *queue = (struct segments){0};
    for (struct segment *segment; (segment = next) != NULL;) {
        next = (struct segment *)segment->span.next;
        rota_status_fn *release = release_of(segment);
        void *arg = release ? as_borrowed(segment)->arg : NULL;
        free_segment(loop, segment);
        CALL_BACK(loop, "stream release", release, loop, status, arg);
    }
}

int rota__segments_load_file(rota_loop *loop, struct segments *queue)
{
    struct borrowed_segment *file = as_borrowed(queue->first);
    size_t size = SMALLER(file->segment.span.size, FILE_PIECE);
    struct segment *copy = new_copy(loop, size);
    if (!copy)
        return -ENOMEM;
    ssize_t got = pread(file->fd, copy + 1, size, (off_t)file->offset);
    if (got <= 0) {
        int error = got < 0 ? -errno : -ROTA_EEOF;
        loop_free(loop, copy);
        return error;
    }
    shorten(queue, &file->segment, (size_t)got);
    copy->span.size = (size_t)got;
    copy->span.next = &file->segment.span;
    queue->first = copy;
    queue->memory += memory_of(copy);
    return 0;
}
