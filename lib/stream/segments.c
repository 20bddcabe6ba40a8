#include "stream/segments.h"

#include <unistd.h>

enum { SMALLEST_COPY = 1024, ROOMY_COPY = 64 * 1024, LARGEST_COPY = 256 * 1024 };

static struct segment *new_copy(rota_loop *loop, size_t capacity)
{
    struct segment *segment = loop_alloc(loop, sizeof *segment + capacity);
    if (segment)
        *segment = (struct segment){{.data = (char *)(segment + 1)}, SEGMENT_COPY};
    return segment;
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
    queue->loaned += segment->kind == SEGMENT_COPY ? 0 : segment->span.size;
}

bool rota__segments_copy(rota_loop *loop, struct segments *queue, const char *data, size_t size)
{
    while (size > 0) {
        if (queue->room == 0) {
            /* Segments grow with the run of copies, so that a send needs few of them. */
            bool in_run = queue->first && queue->last->kind == SEGMENT_COPY;
            size_t least = in_run ? SMALLER(4 * queue->last->span.size, ROOMY_COPY) : 0;
            least = LARGER(least, SMALLEST_COPY);
            struct segment *segment = new_copy(loop, SMALLER(LARGER(size, least), LARGEST_COPY));
            if (!segment)
                return false;
            rota__segments_append(queue, segment);
            queue->room = block_capacity(segment) - sizeof *segment;
        }
        size_t piece = SMALLER(size, queue->room);
        segments_extend(queue, data, piece);
        data += piece;
        size -= piece;
    }
    return true;
}

struct segment *rota__segments_pop(struct segments *queue)
{
    struct segment *segment = queue->first;
    if (segment && (queue->first = (struct segment *)segment->span.next) == NULL)
        queue->room = 0;
    return segment;
}

void rota__segment_free(rota_loop *loop, struct segment *segment)
{
    if (segment->kind == SEGMENT_DESCRIPTOR)
        close(loan_of(segment)->fd);
    loop_free(loop, segment);
}

static void shorten(struct segments *queue, struct segment *segment, size_t size)
{
    segment->span.size -= size;
    if (segment->span.data)
        segment->span.data += size;
    else
        loan_of(segment)->offset += size;
    if (segment->kind != SEGMENT_COPY)
        queue->loaned -= size;
}

void rota__segments_consume(rota_loop *loop, struct segments *queue, size_t size,
                            struct segments *finished)
{
    queue->size -= size;
    for (struct segment *segment; (segment = queue->first) != NULL;) {
        size_t piece = SMALLER(size, segment->span.size);
        shorten(queue, segment, piece);
        if (segment->span.size > 0)
            break;
        size -= piece;
        rota__segments_pop(queue);
        if (segment->kind != SEGMENT_COPY && loan_of(segment)->release)
            rota__segments_append(finished, segment);
        else
            rota__segment_free(loop, segment);
    }
}

int rota__segments_load_file(rota_loop *loop, struct segments *queue)
{
    struct loan *file = loan_of(queue->first);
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
    return 0;
}
