/* The loop, as the layers above the core see it. */
#ifndef ROTA_CORE_LOOP_H
#define ROTA_CORE_LOOP_H

#include "config.h"

#include "backends/backend.h"
#include "base/blocks.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/queue.h"
#include "base/wheel.h"
#include "core/meter.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_KINDS = 64 };

/* The phases that a higher layer supplies. */
enum extra_phase { PHASE_TASKS, PHASE_FRAME, PHASE_IDLE, EXTRA_PHASES };

typedef void loop_hook(rota_loop *loop);

enum flush_due { FLUSH_NOTHING, FLUSH_FIRST, FLUSH_ALL };

/* See pace.h. Times are on the loop's clock. */
struct pace {
    int countdown;       /* steps until the clock is read */
    uint8_t stride;      /* what that began at */
    uint8_t flush_due;   /* an enum flush_due */
    bool has_stepped;    /* the present event has counted steps of its own */
    bool must_give_way;  /* `runner` has to wait for a slice */
    int64_t read_at;     /* the last reading */
    int64_t typical;     /* a moving mean of a step's cost */
    int64_t held;        /* the work that has been done since output began to wait */
    int64_t held_sends;  /* how many sends that output will take */
    int64_t first_sends; /* those of them that no FLUSH_FIRST has dealt with */
    int64_t input_since; /* when the input that is being served had arrived by */
    int64_t waited;      /* for the slice that is running, if one is */
    int64_t sliced;      /* the time that backlogged work has had since the last poll */
    int64_t others;      /* the time that all other work took in the turn before */
    int64_t share;       /* how long each sort of backlogged work may run in this turn */
    int64_t forgiven;    /* the debt that each stream has been let off; see stream/rotation.h */
    int64_t rest;        /* the latest poll's part of that */
    size_t arrivals;     /* how often streams have had input since that poll */
    /* These streams are only compared, never followed. */
    const void *served; /* the one that is having a slice from its rotation */
    const void *runner; /* the one that the latest steps were charged to */
    size_t step_size;   /* how much input the latest step consumed */
};

struct rota_loop {
    unsigned epoch; /* differs from rota__epoch in a forked child, and while being freed */
    bool drain_per_phase;
    bool called_back;    /* a callback has run in this turn */
    uint8_t timer_level; /* the nesting level of the running callback */
    bool monitored;      /* a stall hook or a trace is on; see monitor.c */
    /* The only thread whose calls are accepted; 0 before the first run or step, and after a run. */
    atomic_uintptr_t driver;
    struct queue ticks;
    struct queue microtasks;
    loop_hook *after_drain; /* runs once, when a drain next ends; it may queue more */

    struct backend *backend; /* NULL during the last of the close callbacks */
    size_t alive;            /* things that keep the loop running */
    size_t operations;       /* that the backend has yet to finish */
    size_t outstanding; /* jobs, file operations and look-ups, for which a virtual clock waits */
    struct queue immediates;
    struct list prepare_hooks;
    struct fifo pending;     /* handles that wait for the pending phase */
    struct fifo closing;     /* handles that wait for the close phase */
    uint64_t flush_wanted;   /* a bit for each of `parts` */
    struct part *backlogged; /* whose `run_backlog` has work to do */
    struct pace pace;
    /* Each is set only while it has work to do now, and keeps the loop alive and awake. */
    loop_hook *phases[EXTRA_PHASES];
    struct part *parts[MAX_KINDS];
    struct lifo open_parts; /* the same parts, newest first */

    struct meter meter;
    rota_clock clock;
    int64_t virtual_now;
    int64_t spin;
    uint64_t buffer_limit; /* the option as given; 0 for the default */
    int64_t next_trim;
    bool nested_clamp;
    bool running;
    bool draining;       /* kept only for assertions */
    bool free_requested; /* rota_loop_free() was called from one of its callbacks */
    bool kept_by_main;   /* rota_main() frees it, so such a call only stops it */
    bool freeing;
    int failure;      /* ends the run, which returns it */
    uintptr_t thread; /* the first to drive it */
    unsigned birth_epoch;
    const char *backend_name;
    struct fallback_reason fallback;

    struct memory memory;
    struct slab timers;
    struct blocks blocks;
    atomic_uint wake_state; /* see wake.h; other threads write it, so it is far from hot fields */
    struct wheel wheel;
};

/* Changes in the child of each fork. */
extern HIDDEN unsigned rota__epoch;

/* Arranges for rota__epoch to change. Calling it again does nothing. */
void rota__watch_for_forks(void);
/* The error for a loop that is not usable; see loop_check(). */
int rota__loop_refusal(const rota_loop *loop);
/* Checks that this thread may drive the loop now. The first to ask owns it. */
int rota__loop_claim(rota_loop *loop);

/* Never 0. Every call of the library asks, and pthread_self() adds half to the cost of a tick. */
static inline uintptr_t current_thread(void)
{
#ifdef HAVE_THREAD_POINTER
    return (uintptr_t)__builtin_thread_pointer();
#else
    return (uintptr_t)pthread_self();
#endif
}

static inline void loop_set_driver(rota_loop *loop, uintptr_t thread)
{
    atomic_store_explicit(&loop->driver, thread, memory_order_relaxed);
}

static inline bool loop_is_driven_elsewhere(const rota_loop *loop)
{
    uintptr_t driver = atomic_load_explicit(&loop->driver, memory_order_relaxed);
    return UNLIKELY(driver != current_thread()) && driver != 0;
}

static inline bool loop_is_usable(const rota_loop *loop)
{
    return LIKELY(loop && loop->epoch == rota__epoch && !loop_is_driven_elsewhere(loop));
}

static inline bool loop_is_forked(const rota_loop *loop)
{
    return UNLIKELY(loop->birth_epoch != rota__epoch);
}

/* Every call that starts something begins with this: 0, or -EINVAL with no loop, -ECHILD in a
 * forked child, -EPERM on the wrong thread, -ECANCELED while the loop is being freed. */
static inline int loop_check(const rota_loop *loop)
{
    return loop_is_usable(loop) ? 0 : rota__loop_refusal(loop);
}

/* What a call returns when its handle finds nothing. */
static inline int stale_error(const rota_loop *loop)
{
    int error = loop ? loop_check(loop) : 0;
    return error == -ECHILD || error == -EPERM ? error : -ESTALE;
}

static inline int64_t loop_now(const rota_loop *loop)
{
    return LIKELY(loop->clock == ROTA_CLOCK_REAL) ? clock_now() : loop->virtual_now;
}

/* Recycled memory, for whatever is made and dropped per event. See blocks.h. */
static inline void *loop_alloc(rota_loop *loop, size_t size)
{
    return rota__block_alloc(&loop->blocks, size);
}

static inline void loop_free(rota_loop *loop, void *block)
{
    rota__block_free(&loop->blocks, block);
}

#endif
