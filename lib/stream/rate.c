/* Rate limits: token buckets that throttle streams. A stream takes an equal part of a full bucket
 * without waiting. For more it joins a queue, whose streams share equally what the bucket has. */
#include "base/options.h"
#include "core/timer.h"
#include "stream/hook.h"
#include "stream/output.h"
#include "stream/receive.h"
#include "stream/send.h"

#define SERVINGS_PER_SECOND 100.0
#define LARGEST_SHARE 1e9
/* A crowd takes turns, rather than all getting a few bytes each time. */
#define SMALLEST_SHARE 1024.0

struct bucket {
    double tokens;
    double per_ns; /* 0: no limit */
    double burst;
    double serving; /* the least that is worth waking for */
    int64_t filled_at;
    struct list queue; /* of taps */
    size_t queue_length;
    uint64_t queue_turn; /* in which the queue formed */
};

struct rate_limit {
    struct handle handle; /* held by each of its streams */
    struct bucket buckets[DIRECTIONS];
    size_t stream_count;
    rota_timer alarm;
};

/* One stream's draw on one bucket. */
struct tap {
    struct stream_throttle throttle;
    struct limited_stream *owner;
    struct bucket *bucket;
    struct list_node node;
    size_t share;  /* what is left of it */
    uint64_t turn; /* of the loop's, in which it was granted, counting from 1 */
};

struct limited_stream {
    struct stream_hook hook;
    struct stream *stream;
    struct rate_limit *limit; /* NULL once it is lifted */
    struct tap taps[DIRECTIONS];
};

static void finish_limit(rota_loop *loop, struct handle *handle)
{
    (void)loop;
    rota_timer_cancel(((struct rate_limit *)handle)->alarm);
}

static struct kind limit_kind = {
    .name = "rate limit",
    .handle_size = sizeof(struct rate_limit),
    .finish = finish_limit,
};

static void fill(struct bucket *bucket, int64_t now)
{
    double tokens = bucket->tokens + (double)(now - bucket->filled_at) * bucket->per_ns;
    bucket->tokens = SMALLER(tokens, bucket->burst);
    bucket->filled_at = now;
}

/* What each of so many streams gets of `tokens`. */
static size_t equal_share(const struct bucket *bucket, double tokens, size_t streams)
{
    double share = LARGER(tokens / (double)streams, SMALLER(SMALLEST_SHARE, bucket->serving));
    return (size_t)SMALLER(share, LARGEST_SHARE);
}

static void grant(const rota_loop *loop, struct tap *tap, size_t share)
{
    tap->share = share;
    tap->turn = loop->meter.turns + 1;
}

static void set_alarm(const struct rate_limit *limit)
{
    int64_t next = NEVER;
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        const struct bucket *bucket = &limit->buckets[direction];
        if (!bucket->queue.first)
            continue;
        double wait = LARGER(bucket->serving - bucket->tokens, 0) / bucket->per_ns;
        int64_t due = time_after(bucket->filled_at, wait > 0 ? (int64_t)wait + 1 : 0);
        next = SMALLER(next, due);
    }
    rota__alarm_set(limit->alarm, next);
}

static void leave_queue(struct tap *tap)
{
    if (!list_contains(&tap->bucket->queue, &tap->node))
        return;
    list_remove(&tap->bucket->queue, &tap->node);
    tap->bucket->queue_length--;
}

static size_t allowance(rota_loop *loop, struct stream_throttle *throttle)
{
    struct tap *tap = CONTAINER_OF(throttle, struct tap, throttle);
    struct bucket *bucket = tap->bucket;
    if (list_contains(&bucket->queue, &tap->node))
        return 0;
    fill(bucket, loop_now(loop));
    if (tap->turn != loop->meter.turns + 1) {
        /* Those who queued in this same turn have had their part already. */
        bool is_behind = bucket->queue.first && bucket->queue_turn != loop->meter.turns;
        size_t part = equal_share(bucket, bucket->burst, tap->owner->limit->stream_count);
        bool must_queue = is_behind || bucket->tokens < SMALLER((double)part, bucket->serving);
        grant(loop, tap, must_queue ? 0 : part);
    }
    if (tap->share > 0 && bucket->tokens >= 1)
        return (size_t)SMALLER((double)tap->share, bucket->tokens);
    list_append(&bucket->queue, &tap->node);
    if (bucket->queue_length++ == 0) {
        bucket->queue_turn = loop->meter.turns;
        set_alarm(tap->owner->limit);
    }
    return 0;
}

static void moved(struct stream_throttle *throttle, size_t size)
{
    struct tap *tap = CONTAINER_OF(throttle, struct tap, throttle);
    tap->bucket->tokens -= (double)size;
    tap->share -= SMALLER(size, tap->share);
}

/* A stream gets its whole share or keeps its place, so those that want more all get the same. */
static void serve_queue(rota_loop *loop, struct bucket *bucket, enum direction direction)
{
    fill(bucket, loop_now(loop));
    if (!bucket->queue.first || bucket->tokens < bucket->serving)
        return;
    size_t share = equal_share(bucket, bucket->tokens, bucket->queue_length);
    for (size_t left = bucket->queue_length;
         left > 0 && bucket->queue.first && bucket->tokens >= (double)share; left--) {
        struct tap *tap = CONTAINER_OF(bucket->queue.first, struct tap, node);
        struct stream *stream = tap->owner->stream;
        leave_queue(tap);
        grant(loop, tap, share);
        if (direction == READING) {
            rota__stream_receive_now(loop, stream);
        } else {
            rota__output_schedule(loop, stream);
            rota__stream_send_now(loop, stream);
        }
    }
}

static void ring(rota_loop *loop, void *arg)
{
    struct rate_limit *limit = arg;
    for (enum direction direction = 0; direction < DIRECTIONS; direction++)
        serve_queue(loop, &limit->buckets[direction], direction);
    set_alarm(limit);
}

/* `limit` may be NULL. */
static void move_to_limit(rota_loop *loop, struct limited_stream *limited, struct rate_limit *limit)
{
    /* A loop that is being freed may have dropped the old limit already. */
    struct rate_limit *old = loop->freeing ? NULL : limited->limit;
    limited->limit = limit;
    if (limit) {
        limit->stream_count++;
        handle_hold(&limit->handle);
    }
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        struct tap *tap = &limited->taps[direction];
        if (old)
            leave_queue(tap);
        *tap = (struct tap){{allowance, moved}, limited, limit ? &limit->buckets[direction] : NULL};
        rota__stream_set_throttle(loop, limited->stream, direction,
                                  limit && tap->bucket->per_ns > 0 ? &tap->throttle : NULL);
    }
    if (old) {
        old->stream_count--;
        rota__handle_release(loop, &old->handle);
    }
}

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    (void)status;
    struct limited_stream *limited = CONTAINER_OF(hook, struct limited_stream, hook);
    move_to_limit(loop, limited, NULL);
    loop_free(loop, limited);
}

/* NULL when out of memory. */
static struct limited_stream *limited_stream_of(rota_loop *loop, struct stream *stream)
{
    static const struct stream_hook_calls calls = {.closed = stream_closed};
    struct stream_hook *hook = rota__stream_find_hook(stream, &calls);
    if (hook)
        return CONTAINER_OF(hook, struct limited_stream, hook);
    struct limited_stream *limited = loop_alloc(loop, sizeof *limited);
    if (!limited)
        return NULL;
    *limited = (struct limited_stream){{&calls}, stream};
    if (rota__stream_add_hook(loop, stream, &limited->hook) == 0)
        return limited;
    loop_free(loop, limited);
    return NULL;
}

int rota_stream_set_rate_limit(rota_stream handle, rota_rate_limit limit_handle)
{
    rota_loop *loop = handle.loop;
    struct stream *stream = stream_find(handle);
    struct rate_limit *limit = handle_find(limit_handle.loop, &limit_kind, limit_handle.id);
    if (!stream || (limit_handle.loop && !limit))
        return stale_error(loop);
    if (limit && limit_handle.loop != loop)
        return -EXDEV;
    struct limited_stream *limited = limited_stream_of(loop, stream);
    if (!limited)
        return -ENOMEM;
    if (limited->limit != limit)
        move_to_limit(loop, limited, limit);
    return 0;
}

static void open_bucket(struct bucket *bucket, uint64_t rate, uint64_t burst, int64_t now)
{
    bucket->per_ns = (double)rate / SECOND;
    bucket->tokens = bucket->burst = (double)OR_DEFAULT(burst, LARGER(rate / 10, 1));
    /* Under the burst, so that tokens gained while the alarm is late are not lost. */
    double serving = SMALLER((double)rate / SERVINGS_PER_SECOND, bucket->burst / 2);
    bucket->serving = LARGER(serving, 1);
    bucket->filled_at = now;
}

int rota_rate_limit_new(rota_loop *loop, const rota_rate_limit_options *options,
                        rota_rate_limit *result)
{
    if (!options || !result)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    int error = rota__handle_new(loop, &limit_kind, &handle);
    if (error)
        return error;
    struct rate_limit *limit = (struct rate_limit *)handle;
    if ((error = rota__alarm_new(loop, ring, limit, &limit->alarm)) != 0) {
        rota__handle_discard(loop, handle);
        return error;
    }
    open_bucket(&limit->buckets[READING], options->read_rate, options->read_burst, loop_now(loop));
    open_bucket(&limit->buckets[WRITING], options->write_rate, options->write_burst,
                loop_now(loop));
    *result = (rota_rate_limit){loop, handle_id(handle)};
    rota__handle_unref(loop, handle);
    return 0;
}

int rota_rate_limit_close(rota_rate_limit handle)
{
    struct rate_limit *limit = handle_find(handle.loop, &limit_kind, handle.id);
    if (!limit)
        return stale_error(handle.loop);
    rota__handle_close(handle.loop, &limit->handle);
    rota__handle_unref(handle.loop, &limit->handle); /* its streams may hold it for long */
    return 0;
}
