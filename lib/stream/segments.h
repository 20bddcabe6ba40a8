/* A queue of output: bytes that were copied, and things that are borrowed, in one order. */
#ifndef ROTA_STREAM_SEGMENTS_H
#define ROTA_STREAM_SEGMENTS_H

#include "core/loop.h"

#include <string.h>

/* How much of a file range is loaded at a time. */
enum { FILE_PIECE = 64 * 1024 };

enum segment_kind {
    SEGMENT_COPY, /* its bytes follow it */
    /* A write's own bytes, for the length of that call; it is on the stack. With no `data`, they
     * are in the loop's kernel pipe. */
    SEGMENT_TRANSIENT,
    SEGMENT_REFERENCE, /* a struct borrowed_segment, as are the rest */
    SEGMENT_FILE,
    SEGMENT_DESCRIPTOR, /* one byte, and a descriptor of the segment's own that goes with it */
};

/* Segments are linked through their spans, which is how a backend takes them. */
struct segment {
    struct span span; /* what is left of it */
    enum segment_kind kind;
};

struct borrowed_segment {
    struct segment segment;
    rota_status_fn *release;
    void *arg;
    uint64_t offset;
    int fd;
    char byte;
};

/* All zero is empty. */
struct segments {
    struct segment *first;
    struct segment *last;
    size_t room;       /* after the bytes of `last` */
    size_t size;       /* of everything */
    size_t file_bytes; /* the part of that which is still in files */
    size_t memory;     /* that the segments take from the loop */
};

void rota__segments_append(struct segments *queue, struct segment *segment);
/* Undoes the append of a transient segment that is still queued. `before` is the queue as it was.
 */
void rota__segments_withdraw(struct segments *queue, const struct segments *before);
/* On failure some of the bytes may have been added. */
bool rota__segments_copy(rota_loop *loop, struct segments *queue, const char *data, size_t size);
/* The same, from the loop's kernel pipe. */
bool rota__segments_copy_spliced(rota_loop *loop, struct segments *queue, size_t size);
/* Drops bytes from the front, and any empty segments that then lead. Those that have a release
 * callback move to `finished`. */
void rota__segments_consume(rota_loop *loop, struct segments *queue, size_t size,
                            struct segments *finished);
/* Empties the queue, and runs the release callbacks with `status`. */
void rota__segments_release(rota_loop *loop, struct segments *queue, int status);
/* Replaces the start of the file range at the front with a copy of it. */
int rota__segments_load_file(rota_loop *loop, struct segments *queue);

static inline struct borrowed_segment *as_borrowed(struct segment *segment)
{
    return CONTAINER_OF(segment, struct borrowed_segment, segment);
}

/* There is room. Returns where the bytes are to be put. */
static inline char *segments_lengthen(struct segments *queue, size_t size)
{
    char *end = (char *)queue->last->span.data + queue->last->span.size;
    queue->last->span.size += size;
    queue->room -= size;
    queue->size += size;
    return end;
}

static inline void segments_extend(struct segments *queue, const char *data, size_t size)
{
    memcpy(segments_lengthen(queue, size), data, size);
}

#endif
