/* Observers: records that are gathered, and delivered together in a microtask. */
#include "base/options.h"
#include "core/callback.h"
#include "core/handle.h"

#include <string.h>

enum { LARGEST_RECORD = 1 << 20 };

struct observer {
    struct handle handle;
    void (*on_records)(rota_observer observer, const void *records, size_t count, void *arg);
    rota_status_fn *on_close;
    void *arg;
    size_t record_size;
    char *records;
    size_t taken; /* records that rota_observer_take() has removed from the front */
    size_t count; /* including the taken ones */
    bool queued;  /* deliver() is in the microtask queue, and holds the handle */
    int status;
};

static void abort_observer(rota_loop *loop, struct handle *handle)
{
    struct observer *observer = (struct observer *)handle;
    if (!handle_is_closed(handle))
        observer->status = -ECANCELED;
    if (observer->queued)
        rota__handle_release(loop, handle);
}

static void finish_observer(rota_loop *loop, struct handle *handle)
{
    const struct observer *observer = (struct observer *)handle;
    loop_free(loop, observer->records);
    CALL_BACK(loop, "observer close", observer->on_close, loop, observer->status, observer->arg);
}

static struct kind observer_kind = {
    .name = "observer",
    .handle_size = sizeof(struct observer),
    .abort = abort_observer,
    .finish = finish_observer,
};

static void deliver(rota_loop *loop, void *arg)
{
    struct observer *observer = arg;
    ASSERT(observer->queued && observer->taken <= observer->count);
    const struct observer batch = *observer;
    observer->records = NULL;
    observer->taken = observer->count = 0;
    observer->queued = false;
    if (batch.count > batch.taken && !handle_is_closed(&batch.handle))
        batch.on_records((rota_observer){loop, handle_id(&batch.handle)},
                         batch.records + batch.taken * batch.record_size, batch.count - batch.taken,
                         batch.arg);
    loop_free(loop, batch.records);
    rota__handle_release(loop, &observer->handle);
}

int rota_observer_new(rota_loop *loop, const rota_observer_options *options, void *arg,
                      rota_observer *result)
{
    if (!options || !options->on_records || options->record_size > LARGEST_RECORD)
        return -EINVAL;
    if (HAS_UNKNOWN_OPTION(options))
        return -ENOTSUP;
    struct handle *handle;
    int error = rota__handle_new(loop, &observer_kind, &handle);
    if (error)
        return error;
    rota__handle_unref(loop, handle);
    *(struct observer *)handle = (struct observer){*handle, options->on_records, options->on_close,
                                                   arg, options->record_size};
    if (result)
        *result = (rota_observer){loop, handle_id(handle)};
    return 0;
}

static bool make_room(rota_loop *loop, struct observer *observer)
{
    size_t used = observer->count * observer->record_size;
    if (observer->records && used + observer->record_size <= block_capacity(observer->records))
        return true;
    size_t kept = used - observer->taken * observer->record_size;
    char *records = loop_alloc(loop, 2 * kept + observer->record_size);
    if (!records)
        return false;
    if (observer->records)
        memcpy(records, observer->records + used - kept, kept);
    loop_free(loop, observer->records);
    observer->records = records;
    observer->count -= observer->taken;
    observer->taken = 0;
    return true;
}

int rota_observer_queue(rota_observer handle, const void *record)
{
    struct observer *observer = handle_find(handle.loop, &observer_kind, handle.id);
    if (!observer)
        return stale_error(handle.loop);
    if (!record && observer->record_size)
        return -EINVAL;
    if (!make_room(handle.loop, observer))
        return -ENOMEM;
    if (!observer->queued) {
        int error = rota_microtask(handle.loop, deliver, observer);
        if (error)
            return error;
        observer->queued = true;
        handle_hold(&observer->handle);
    }
    if (record)
        memcpy(observer->records + observer->count * observer->record_size, record,
               observer->record_size);
    observer->count++;
    return 0;
}

int64_t rota_observer_take(rota_observer handle, void *records, size_t count)
{
    struct observer *observer = handle_find(handle.loop, &observer_kind, handle.id);
    if (!observer)
        return stale_error(handle.loop);
    count = SMALLER(count, observer->count - observer->taken);
    if (count && records)
        memcpy(records, observer->records + observer->taken * observer->record_size,
               count * observer->record_size);
    observer->taken += count;
    return (int64_t)count;
}

int rota_observer_close(rota_observer handle)
{
    struct observer *observer = handle_find(handle.loop, &observer_kind, handle.id);
    if (!observer)
        return stale_error(handle.loop);
    rota__handle_close(handle.loop, &observer->handle);
    return 0;
}
