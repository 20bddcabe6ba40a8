/* Token buckets. Streams that find one empty queue up, and share equally what it gains. */
#include "stream/rate.h"

#include "backends/attempt.h"
#include "base/options.h"
#include "core/timer.h"
#include "stream/output.h"

#define SERVINGS_PER_SECOND 100.0
#define LARGEST_ALLOWANCE 1e9

/* A crowd takes turns, rather than all getting a few bytes each time. */
enum { SMALLEST_SHARE = 1024 };

struct waiter {
    struct waiter *next; /* in a ring; NULL when not waiting */
    struct waiter *previous;
    struct stream *stream;
};

struct bucket {
    double tokens;
    double per_ns; /* 0: no limit */
    double burst;
    double serving; /* the least that is worth a system call */
    int64_t filled_at;
    struct waiter waiters;
    size_t waiter_count;
    struct stream *served; /* whose turn it is, */
    size_t share;          /* and what is left of its share */
};

struct rate_limit {
    struct handle handle; /* held by each of its streams */
    struct bucket buckets[2];
    rota_timer alarm;
};

struct stream_rate {
    struct stream_hook hook;
    struct rate_limit *limit;
    struct waiter waiters[2];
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

static size_t whole_tokens(const struct bucket *bucket)
{
    return (size_t)SMALLER(LARGER(bucket->tokens, 0), LARGEST_ALLOWANCE);
}

static void set_alarm(const struct rate_limit *limit)
{
    int64_t next = NEVER;
    for (const struct bucket *bucket = limit->buckets; bucket < limit->buckets + 2; bucket++) {
        if (bucket->waiter_count == 0)
            continue;
        double wait = LARGER(bucket->serving - bucket->tokens, 0) / bucket->per_ns;
        int64_t due = time_after(bucket->filled_at, (int64_t)wait + 1);
        next = SMALLER(next, due);
    }
    rota__alarm_set(limit->alarm, next);
}

static void join_queue(struct bucket *bucket, struct waiter *waiter)
{
    waiter->next = &bucket->waiters;
    waiter->previous = bucket->waiters.previous;
    waiter->previous->next = waiter->next->previous = waiter;
    bucket->waiter_count++;
}

static void leave_queue(struct bucket *bucket, struct waiter *waiter)
{
    if (!waiter->next)
        return;
    waiter->previous->next = waiter->next;
    waiter->next->previous = waiter->previous;
    waiter->next = NULL;
    bucket->waiter_count--;
}

size_t rota__rate_allowance(rota_loop *loop, struct stream *stream, enum direction direction)
{
    struct stream_rate *rate = stream->extras->rate;
    struct bucket *bucket = &rate->limit->buckets[direction];
    if (bucket->served == stream && bucket->share > 0)
        return bucket->share;
    fill(bucket, loop_now(loop));
    if (bucket->waiter_count == 0 && bucket->tokens >= bucket->serving)
        return whole_tokens(bucket);
    if (!rate->waiters[direction].next)
        join_queue(bucket, &rate->waiters[direction]);
    set_alarm(rate->limit);
    return 0;
}

void rota__rate_spend(struct stream *stream, enum direction direction, size_t size)
{
    struct bucket *bucket = &stream->extras->rate->limit->buckets[direction];
    bucket->tokens -= (double)size;
    if (bucket->served == stream)
        bucket->share -= SMALLER(size, bucket->share);
}

void rota__rate_read(rota_loop *loop, struct stream *stream)
{
    if (!(stream->state & STREAM_METERED_IN) || !operation_is_wanted(&stream->receive))
        return;
    size_t allowance = rota__rate_allowance(loop, stream, READING);
    if (allowance == 0) {
        stream->state |= STREAM_THROTTLED;
        rota__stream_update_reading(loop, stream);
        return;
    }
    struct receive_buffer *buffer = loop_alloc(loop, sizeof *buffer);
    struct completion completion = {&stream->receive, .result = -ENOMEM};
    loop->backend->system_calls++;
    if (buffer)
        rota__attempt_receive(&stream->receive, buffer, allowance, &completion);
    size_t size = (size_t)LARGER(completion.result, 0);
    loop->meter.bytes_received += size;
    rota__rate_spend(stream, READING, size);
    if (completion.result != -EAGAIN)
        rota__stream_take_input(loop, stream, &completion);
    loop_free(loop, buffer);
}

static void serve(rota_loop *loop, struct bucket *bucket, enum direction direction)
{
    fill(bucket, loop_now(loop));
    if (bucket->tokens < bucket->serving)
        return;
    for (size_t left = bucket->waiter_count; left && bucket->waiter_count && bucket->tokens >= 1;
         left--) {
        struct stream *stream = bucket->waiters.next->stream;
        leave_queue(bucket, bucket->waiters.next);
        size_t tokens = whole_tokens(bucket);
        bucket->served = stream;
        bucket->share = LARGER(tokens / left, SMALLER(tokens, SMALLEST_SHARE));
        if (direction == WRITING) {
            rota__output_resume(loop, stream);
            if (stream->output)
                rota__output_send_now(loop, stream);
        } else {
            stream->state &= ~STREAM_THROTTLED;
            rota__stream_update_reading(loop, stream);
            if (stream->receive.type == OPERATION_POLL)
                rota__rate_read(loop, stream);
        }
        bucket->served = NULL;
    }
}

static void ring(rota_loop *loop, void *arg)
{
    struct rate_limit *limit = arg;
    serve(loop, &limit->buckets[READING], READING);
    serve(loop, &limit->buckets[WRITING], WRITING);
    set_alarm(limit);
}

static void leave_limit(rota_loop *loop, struct stream_rate *rate)
{
    /* A loop that is being freed may have dropped the limit already. */
    if (!rate->limit || loop->freeing)
        return;
    leave_queue(&rate->limit->buckets[READING], &rate->waiters[READING]);
    leave_queue(&rate->limit->buckets[WRITING], &rate->waiters[WRITING]);
    rota__handle_release(loop, &rate->limit->handle);
}

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    (void)status;
    struct stream_rate *rate = CONTAINER_OF(hook, struct stream_rate, hook);
    leave_limit(loop, rate);
    loop_free(loop, rate);
}

static int make_rate(rota_loop *loop, struct stream *stream)
{
    static const struct stream_hook_calls calls = {.closed = stream_closed};
    struct stream_rate *rate =
        rota__stream_extras(loop, stream) ? loop_alloc(loop, sizeof *rate) : NULL;
    if (!rate)
        return -ENOMEM;
    *rate = (struct stream_rate){{&calls}, .waiters = {{.stream = stream}, {.stream = stream}}};
    stream->extras->rate = rate;
    return rota__stream_attach(loop, stream, &rate->hook);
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
    int error = stream->extras && stream->extras->rate ? 0 : make_rate(loop, stream);
    if (error)
        return error;

    leave_limit(loop, stream->extras->rate);
    stream->extras->rate->limit = limit;
    stream->state &= ~(STREAM_METERED_IN | STREAM_METERED_OUT | STREAM_THROTTLED);
    if (limit) {
        handle_hold(&limit->handle);
        stream->state |= limit->buckets[READING].per_ns > 0 ? STREAM_METERED_IN : 0;
        stream->state |= limit->buckets[WRITING].per_ns > 0 ? STREAM_METERED_OUT : 0;
    }
    rota__stream_update_reading(loop, stream);
    rota__output_resume(loop, stream);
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
    bucket->waiters.next = bucket->waiters.previous = &bucket->waiters;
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
