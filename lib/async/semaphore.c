/* Semaphores. Each permit has a number, and one that is returned goes straight to the first waiter,
 * so nobody can overtake. */
#include "async/streak.h"
#include "async/waiters.h"

struct semaphore {
    struct handle handle;
    struct waiters waiters;
    uint32_t count;
    uint32_t issued; /* the numbers from this one on have never been out */
    /* The others that are not out, latest last. There is always room for all of them. */
    uint32_t *returned;
    uint32_t returned_count;
    uint32_t room;
};

static void abort_semaphore(rota_loop *loop, struct handle *handle)
{
    rota__waiters_finish_all(loop, &((struct semaphore *)handle)->waiters, -ECANCELED);
}

static void finish_semaphore(rota_loop *loop, struct handle *handle)
{
    rota__memory_free(&loop->memory, ((struct semaphore *)handle)->returned);
}

static void run_pending(rota_loop *loop, struct handle *own);

static struct kind semaphore_kind = {
    .name = "semaphore",
    .handle_size = sizeof(struct semaphore),
    .abort = abort_semaphore,
    .pending = run_pending,
    .finish = finish_semaphore,
};

static struct semaphore *find_semaphore(rota_semaphore handle)
{
    return handle_find(handle.loop, &semaphore_kind, handle.id);
}

static void return_permit(rota_value *permit);

static rota_value permit_value(rota_semaphore handle, uint32_t number)
{
    return (rota_value){number, .handle = {handle.loop, handle.id}, .destroy = return_permit,
                        .owner = (void *)(uintptr_t)number};
}

static void return_permit(rota_value *permit)
{
    rota_semaphore handle = {permit->handle.loop, permit->handle.id};
    struct semaphore *semaphore = find_semaphore(handle);
    uint32_t number = (uint32_t)(uintptr_t)permit->owner;
    if (!semaphore)
        return;
    if (anyone_waits(&semaphore->waiters))
        rota__promised_finish(handle.loop, rota__waiters_take_first(&semaphore->waiters),
                              permit_value(handle, number));
    else if (semaphore->returned_count < semaphore->issued)
        semaphore->returned[semaphore->returned_count++] = number;
}

static COLD int64_t issue_number(rota_loop *loop, struct semaphore *semaphore)
{
    if (semaphore->issued == semaphore->room) {
        uint32_t room = (uint32_t)SMALLER(2 * (uint64_t)semaphore->room + 4, semaphore->count);
        uint32_t *returned =
            rota__memory_resize(&loop->memory, semaphore->returned, room * sizeof *returned);
        if (!returned)
            return -ENOMEM;
        semaphore->returned = returned;
        semaphore->room = room;
    }
    return semaphore->issued++;
}

/* A permit, or -EAGAIN or -ENOMEM. */
static ALWAYS_INLINE rota_value take_permit(rota_semaphore handle, struct semaphore *semaphore)
{
    int64_t number = -EAGAIN;
    if (semaphore->returned_count)
        number = semaphore->returned[--semaphore->returned_count];
    else if (semaphore->issued < semaphore->count)
        number = issue_number(handle.loop, semaphore);
    return number < 0 ? plain_value(number) : permit_value(handle, (uint32_t)number);
}

/* The same, for a caller that must not overtake those who wait. */
static ALWAYS_INLINE rota_value take_in_turn(rota_semaphore handle, struct semaphore *semaphore)
{
    return anyone_waits(&semaphore->waiters) ? plain_value(-EAGAIN)
                                             : take_permit(handle, semaphore);
}

/* A wait that is not for want of a permit keeps the loop alive, until the pending phase ends it. */
static void serve_waiters_soon(rota_loop *loop, struct semaphore *semaphore)
{
    rota__handle_defer(loop, &semaphore->handle);
    rota__handle_set_ref(loop, &semaphore_kind, handle_id(&semaphore->handle), true);
}

static void serve_waiters(rota_semaphore handle, struct semaphore *semaphore)
{
    while (anyone_waits(&semaphore->waiters)) {
        rota_value permit = take_permit(handle, semaphore);
        if (permit.result == -EAGAIN)
            break;
        rota__promised_finish(handle.loop, rota__waiters_take_first(&semaphore->waiters), permit);
    }
}

static void run_pending(rota_loop *loop, struct handle *own)
{
    rota_semaphore handle = {loop, handle_id(own)};
    rota__handle_set_ref(loop, &semaphore_kind, handle.id, false);
    serve_waiters(handle, (struct semaphore *)own);
    after_callback(loop);
}

int rota_semaphore_new(rota_loop *loop, size_t count, rota_semaphore *result)
{
    enum { MOST_PERMITS = 1 << 28 };
    if (!result)
        return -EINVAL;
    *result = (rota_semaphore){0};
    if (count == 0 || count > MOST_PERMITS)
        return -EINVAL;
    struct handle *handle;
    int error = rota__promises_open(loop);
    if (!error)
        error = rota__handle_new(loop, &semaphore_kind, &handle);
    if (error)
        return error;
    rota__handle_unref(loop, handle);
    ((struct semaphore *)handle)->count = (uint32_t)count;
    *result = (rota_semaphore){loop, handle_id(handle)};
    return 0;
}

rota_promise rota_semaphore_acquire(rota_semaphore handle)
{
    static const struct promised_calls calls = {"a permit", rota__waiters_cancel, UNHEARD_ANYHOW};
    rota_loop *loop = handle.loop;
    struct semaphore *semaphore = find_semaphore(handle);
    if (!semaphore)
        return rota__rejected(loop, stale_error(loop));
    struct promise *promise = streak_begin_operation(loop, promises_of(loop));
    if (!promise)
        return failed_promise(loop, -ENOMEM);
    bool is_put_off = promises_of(loop)->operations_must_wait;
    if (UNLIKELY(is_put_off))
        serve_waiters_soon(loop, semaphore);
    rota_value permit = is_put_off ? plain_value(-EAGAIN) : take_in_turn(handle, semaphore);
    value_store(&promise->value, value_in_registers(permit));
    if (LIKELY(promise->value.result >= 0)) {
        promise_settle_at_once(promise, PROMISE_AT_ONCE);
    } else if (promise->value.result == -EAGAIN) {
        promise->operation.calls = &calls;
        line_join(&semaphore->waiters.line, promise);
    } else {
        rota__promised_status(loop, -ENOMEM, promise);
    }
    return promise_handle(loop, promise);
}

int rota_semaphore_try_acquire(rota_semaphore handle, rota_value *permit)
{
    struct semaphore *semaphore = find_semaphore(handle);
    if (!permit)
        return -EINVAL;
    if (semaphore)
        serve_waiters(handle, semaphore);
    *permit = semaphore ? take_in_turn(handle, semaphore) : plain_value(stale_error(handle.loop));
    return (int)permit->result;
}

int rota_semaphore_free(rota_semaphore handle)
{
    struct semaphore *semaphore = find_semaphore(handle);
    if (!semaphore)
        return stale_error(handle.loop);
    abort_semaphore(handle.loop, &semaphore->handle);
    rota__handle_close(handle.loop, &semaphore->handle);
    return 0;
}
