/* How the layers above the core keep objects and state in a loop, without the core naming them.
 *
 * A module describes itself in a static `struct kind`. The first use in a loop gives it a `part`
 * there: a slab of its handles, and state of its own.
 *
 * A handle starts open. Once it is closed, the program's calls no longer find it. The library's
 * code can hold a handle to keep its memory. When a closed handle has no holds left, the next close
 * phase finishes and frees it.
 */
#ifndef ROTA_CORE_HANDLE_H
#define ROTA_CORE_HANDLE_H

#include "core/loop.h"

enum { HANDLE_CLOSED = 1, HANDLE_UNREF = 2, HANDLE_PENDING = 4 };

/* The first member of each object. */
struct handle {
    uint32_t generation;
    uint32_t index;
    struct fifo_node node; /* in the pending or the closing list */
    uint32_t holds;
    uint8_t slot; /* its kind's */
    uint8_t flags;
    uint16_t usage; /* its kind's, in what would be padding */
};

struct listing;

/* Any function may be NULL where the module has no use for it. */
struct kind {
    const char *name;
    size_t handle_size; /* 0 for a module with state only */
    size_t state_size;
    /* Its handles are aborted before any `cancel` runs, since one may wait long for a thread. */
    bool is_aborted_first;

    /* `open` is given zeroed state. When the loop is freed, every `cancel` runs, then every handle
     * is aborted and finished, then every `close` runs. Each step takes the newest part first. */
    int (*open)(rota_loop *loop, void *state);
    void (*cancel)(rota_loop *loop, void *state);
    void (*close)(rota_loop *loop, void *state);
    /* Runs once after rota__part_want_flush(), before the loop next polls, turns to slow work or
     * returns. It sends what has been gathered, and runs no callback. */
    void (*flush)(rota_loop *loop, void *state);
    /* Runs in place of `flush` between callbacks, when output has waited long enough; `flush` is
     * still to come. Unless `all` is set, it sends only to those that have had nothing since the
     * last `flush`. With `all`, it counts in pace.held_sends the sends that it expects to repeat.
     */
    void (*flush_early)(rota_loop *loop, void *state, bool all);
    /* Runs after each poll's events while the part is loop->backlogged. The loop does not sleep
     * meanwhile, but nor is it kept alive. */
    void (*run_backlog)(rota_loop *loop, void *state);
    /* Runs in the poll phase after any rota__loop_wake(), even one meant for another part. */
    void (*woken)(rota_loop *loop, void *state);
    /* Runs twice a second while loop->memory.surplus is set, which is cleared beforehand. After
     * TRIM_SLICE, it should stop and call rota__trim_again_soon(). */
    void (*trim)(rota_loop *loop, void *state);

    /* The pending phase has come, after rota__handle_defer(). The handle may be closed by now. */
    void (*pending)(rota_loop *loop, struct handle *handle);
    /* The loop is being freed: close with -ECANCELED, and stop waiting for anything. The handle may
     * be closed already. */
    void (*abort)(rota_loop *loop, struct handle *handle);
    /* Releases what the object owns and runs its close callback. If the loop is being freed in a
     * forked child or on a new thread, this can come with operations unfinished. */
    void (*finish)(rota_loop *loop, struct handle *handle);

    /* For statistics and listings. If the kind has a name, its handles are counted and listed, and
     * `describe` writes the entry of an open one. `tally` counts, and `list` lists, the module's
     * objects that are not handles. */
    void (*describe)(struct handle *handle, struct listing *listing);
    void (*tally)(rota_loop *loop, void *state, rota_stats *stats);
    void (*list)(rota_loop *loop, void *state, struct listing *listing);

    atomic_uint slot; /* its index in loop->parts; 0 until first used, and parts[0] is NULL */
};

struct part {
    struct kind *kind;
    struct lifo_node node;
    struct slab handles;
    max_align_t state[];
};

/* Opens the module's part if need be, and stores its state. */
int rota__part_open(rota_loop *loop, struct kind *kind, void **state);

/* Checks the loop and makes an open handle, zeroed past its header, that keeps the loop alive. */
int rota__handle_new(rota_loop *loop, struct kind *kind, struct handle **handle);
/* Frees an open handle that the program has not seen and that nothing holds. */
void rota__handle_discard(rota_loop *loop, struct handle *handle);
/* Closing twice is harmless. */
void rota__handle_close(rota_loop *loop, struct handle *handle);
/* Undoes one handle_hold(). */
void rota__handle_release(rota_loop *loop, struct handle *handle);
/* Asks for one call of `pending`, for a callback that must not run inside the present call. */
void rota__handle_defer(rota_loop *loop, struct handle *handle);
/* Stops it keeping the loop alive. Closing the handle undoes this, but it may be called again. */
void rota__handle_unref(rota_loop *loop, struct handle *handle);
/* Implements a public ref or unref call. */
int rota__handle_set_ref(rota_loop *loop, struct kind *kind, uint64_t id, bool ref);

/* Makes sure that there is a trim at this real time, or sooner. */
void rota__trim_by(rota_loop *loop, int64_t time);
/* A trim works for about this long at a time, and then leaves the loop alone for as long. */
#define TRIM_SLICE MILLISECOND
void rota__trim_again_soon(rota_loop *loop);

/* For `tally`: adds a kind to the statistics. */
void rota__stats_count(rota_stats *stats, const char *kind, size_t count);

/* For the core. */
void rota__run_pending(rota_loop *loop);
void rota__run_closing(rota_loop *loop);
void rota__parts_trim(rota_loop *loop);
void rota__parts_woken(rota_loop *loop);
/* The steps of freeing a loop, in order. */
void rota__handles_abort_first(rota_loop *loop);
void rota__parts_cancel(rota_loop *loop);
void rota__handles_abort(rota_loop *loop);
void rota__handles_finish(rota_loop *loop);
void rota__parts_close(rota_loop *loop);

static inline struct part *part_find(const rota_loop *loop, struct kind *kind)
{
    return loop->parts[atomic_load_explicit(&kind->slot, memory_order_relaxed)];
}

/* The part must be open. */
static inline void *part_state(const rota_loop *loop, struct kind *kind)
{
    ASSERT(part_find(loop, kind));
    return part_find(loop, kind)->state;
}

/* Call this once for each send that the flush will have to make. */
static inline void rota__part_want_flush(rota_loop *loop, struct kind *kind)
{
    ASSERT(kind->flush && part_find(loop, kind));
    loop->pace.held_sends++;
    loop->pace.first_sends++;
    loop->flush_wanted |= UINT64_C(1) << atomic_load_explicit(&kind->slot, memory_order_relaxed);
}

/* Finds even a closed handle, until it is freed. `loop` may be NULL. */
static inline struct handle *handle_find_any(const rota_loop *loop, struct kind *kind, uint64_t id)
{
    struct part *part = loop_is_usable(loop) ? part_find(loop, kind) : NULL;
    return LIKELY(part) ? slab_find(&part->handles, id) : NULL;
}

static inline bool handle_is_closed(const struct handle *handle)
{
    return handle->flags & HANDLE_CLOSED;
}

/* The open object that a public handle names; or NULL, which calls for stale_error(). */
static inline void *handle_find(const rota_loop *loop, struct kind *kind, uint64_t id)
{
    struct handle *handle = handle_find_any(loop, kind, id);
    return LIKELY(handle && !handle_is_closed(handle)) ? handle : NULL;
}

static inline uint64_t handle_id(const struct handle *handle)
{
    return slab_id(handle->generation, handle->index);
}

/* Puts off finishing until rota__handle_release(). The handle is open, or held already. */
static inline void handle_hold(struct handle *handle)
{
    ASSERT(handle->generation != 0);
    ASSERT(!handle_is_closed(handle) || handle->holds > 0);
    handle->holds++;
}

#endif
