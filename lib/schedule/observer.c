/* Observers: records that are gathered, and delivered together in a microtask. */
#include "base/options.h"
#include "core/callback.h"
#include "core/handle.h"

#include <string.h>

enum { LARGEST_RECORD = 1 << 20 };

struct recorder {
    struct handle handle;
    void (*on_records)(rota_observer observer, const void *records, size_t count, void *arg);
    rota_status_fn *on_close;
    void *arg;
    size_t record_size;
    char *records;
    size_t taken; /* from the front */
    size_t count; /* including those */
    bool queued;  /* its microtask is, and holds it */
    int status;
};

static void abort_recorder(rota_loop *loop, struct handle *handle)
{
    struct recorder *recorder = (struct recorder *)handle;
    if (!handle_is_closed(handle))
        recorder->status = -ECANCELED;
    if (recorder->queued)
        rota__handle_release(loop, handle);
}

static void finish_recorder(rota_loop *loop, struct handle *handle)
{
    const struct recorder *recorder = (struct recorder *)handle;
    loop_free(loop, recorder->records);
    CALL_BACK(loop, "observer close", recorder->on_close, loop, recorder->status, recorder->arg);
}

static struct kind recorder_kind = {
    .name = "observer",
    .handle_size = sizeof(struct recorder),
    .abort = abort_recorder,
    .finish = finish_recorder,
};

static void deliver(rota_loop *loop, void *arg)
{
    struct recorder *recorder = arg;
    const struct recorder batch = *recorder;
    recorder->records = NULL;
    recorder->taken = recorder->count = 0;
    recorder->queued = false;
    if (batch.count > batch.taken && !handle_is_closed(&batch.handle))
        batch.on_records((rota_observer){loop, handle_id(&batch.handle)},
                         batch.records + batch.taken * batch.record_size, batch.count - batch.taken,
                         batch.arg);
    loop_free(loop, batch.records);
    rota__handle_release(loop, &recorder->handle);
}

int rota_observer_new(rota_loop *loop, const rota_observer_options *options, void *arg,
                      rota_observer *observer)
{
    if (!options || !options->on_records || options->record_size > LARGEST_RECORD)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    int error = rota__handle_new(loop, &recorder_kind, &handle);
    if (error)
        return error;
    rota__handle_set_ref(loop, &recorder_kind, handle_id(handle), false);
    *(struct recorder *)handle = (struct recorder){*handle, options->on_records, options->on_close,
                                                   arg, options->record_size};
    if (observer)
        *observer = (rota_observer){loop, handle_id(handle)};
    return 0;
}

static bool make_room(rota_loop *loop, struct recorder *recorder)
{
    size_t used = recorder->count * recorder->record_size;
    if (recorder->records && used + recorder->record_size <= block_capacity(recorder->records))
        return true;
    size_t kept = used - recorder->taken * recorder->record_size;
    char *records = loop_alloc(loop, 2 * kept + recorder->record_size);
    if (!records)
        return false;
    if (recorder->records)
        memcpy(records, recorder->records + used - kept, kept);
    loop_free(loop, recorder->records);
    recorder->records = records;
    recorder->count -= recorder->taken;
    recorder->taken = 0;
    return true;
}

int rota_observer_queue(rota_observer observer, const void *record)
{
    struct recorder *recorder = handle_find(observer.loop, &recorder_kind, observer.id);
    if (!recorder)
        return stale_error(observer.loop);
    if (!record && recorder->record_size)
        return -EINVAL;
    if (!make_room(observer.loop, recorder))
        return -ENOMEM;
    if (!recorder->queued) {
        int error = rota_microtask(observer.loop, deliver, recorder);
        if (error)
            return error;
        recorder->queued = true;
        handle_hold(&recorder->handle);
    }
    if (record)
        memcpy(recorder->records + recorder->count * recorder->record_size, record,
               recorder->record_size);
    recorder->count++;
    return 0;
}

int64_t rota_observer_take(rota_observer observer, void *records, size_t count)
{
    struct recorder *recorder = handle_find(observer.loop, &recorder_kind, observer.id);
    if (!recorder)
        return stale_error(observer.loop);
    count = SMALLER(count, recorder->count - recorder->taken);
    if (count && records)
        memcpy(records, recorder->records + recorder->taken * recorder->record_size,
               count * recorder->record_size);
    recorder->taken += count;
    return (int64_t)count;
}

int rota_observer_close(rota_observer observer)
{
    struct recorder *recorder = handle_find(observer.loop, &recorder_kind, observer.id);
    if (!recorder)
        return stale_error(observer.loop);
    rota__handle_close(observer.loop, &recorder->handle);
    return 0;
}
