/* all, all-settled, any and race. Each input gets a reaction that reports to the combined promise,
 * whose `value` is meanwhile the array of outcomes. */
#include "async/promise.h"

/* Which outcomes of an input settle the combination at once. The others are collected. */
enum { VALUE_DECIDES = 1, ERROR_DECIDES = 2, RACE = VALUE_DECIDES | ERROR_DECIDES };

/* Inputs that are still pending keep running, but no longer refer to anything here. */
static void dismiss_inputs(rota_loop *loop, struct promise *combined)
{
    while (combined->combined.inputs.first) {
        struct promise *input =
            CONTAINER_OF(lifo_pop(&combined->combined.inputs), struct promise, input.node);
        ASSERT(input->input.combined == combined);
        input->input.combined = NULL;
        if (input->source)
            promise_unsubscribe(input);
        if (!(input->flags & PROMISE_QUEUED))
            promise_free(loop, input);
    }
    combined->flags &= ~(uint32_t)PROMISE_COMBINED;
}

static void settle_with_array(rota_loop *loop, struct promise *combined)
{
    rota_value *array = &combined->value;
    dismiss_inputs(loop, combined);
    if (combined->combined.rule == VALUE_DECIDES)
        array->result = array->count ? array->items[0].result : -ENOENT;
    rota__promise_settle(loop, combined);
}

static void settle_early(rota_loop *loop, struct promise *combined, rota_value outcome)
{
    rota_value collected = combined->value;
    dismiss_inputs(loop, combined);
    combined->value = outcome;
    rota__promise_settle(loop, combined);
    value_destroy(&collected);
}

static void collect(rota_loop *loop, void *arg)
{
    struct promise *input = promise_begin_step(arg);
    struct promise *combined = input->input.combined;
    if (!combined) {
        value_destroy(&input->value);
        promise_free(loop, input);
        return;
    }
    ASSERT(combined->flags & PROMISE_COMBINED && combined->combined.waiting > 0);
    combined->flags |= input->flags & PROMISE_CANCELLING;
    if (combined->combined.rule & (input->value.result < 0 ? ERROR_DECIDES : VALUE_DECIDES)) {
        settle_early(loop, combined, input->value);
        return;
    }
    combined->value.items[input->input.position] = input->value;
    if (--combined->combined.waiting == 0)
        settle_with_array(loop, combined);
}

static bool make_inputs(rota_loop *loop, struct promise *combined, size_t count)
{
    while (count--) {
        struct promise *input = promise_new(loop, 0);
        if (!input)
            return false;
        input->step = collect;
        input->input.combined = combined;
        input->input.position = count;
        lifo_push(&combined->combined.inputs, &input->input.node);
    }
    return true;
}

/* NULL on failure. */
static struct promise *make_combined(rota_loop *loop, size_t count, uint8_t rule)
{
    struct promise *combined = promise_new(loop, PROMISE_OWNED | PROMISE_COMBINED);
    if (!combined)
        return NULL;
    combined->combined.inputs = (struct lifo){0};
    combined->combined.waiting = count;
    combined->combined.rule = rule;
    combined->value = rule == RACE ? plain_value(0) : rota__value_array(loop, count);
    if (combined->value.result >= 0 && make_inputs(loop, combined, count))
        return combined;
    dismiss_inputs(loop, combined);
    value_destroy(&combined->value);
    promise_free(loop, combined);
    return NULL;
}

static rota_promise combine(rota_loop *loop, const rota_promise *sources, size_t count,
                            uint8_t rule)
{
    if (count && !sources)
        return rota__rejected(loop, -EINVAL);
    struct promise *combined = make_combined(loop, count, rule);
    if (!combined) {
        for (size_t i = 0; i < count; i++)
            rota__promise_abandon(sources[i]);
        return failed_promise(loop, promise_refusal(loop));
    }
    LIST_FOR_EACH (&combined->combined.inputs, struct promise, input.node, each)
        promise_wait_for(loop, each, sources[each->input.position]);
    if (count == 0 && rule != RACE)
        settle_with_array(loop, combined);
    return promise_handle(loop, combined);
}

rota_promise rota_all(rota_loop *loop, const rota_promise *promises, size_t count)
{
    return combine(loop, promises, count, ERROR_DECIDES);
}

rota_promise rota_all_settled(rota_loop *loop, const rota_promise *promises, size_t count)
{
    return combine(loop, promises, count, 0);
}

rota_promise rota_any(rota_loop *loop, const rota_promise *promises, size_t count)
{
    return combine(loop, promises, count, VALUE_DECIDES);
}

rota_promise rota_race(rota_loop *loop, const rota_promise *promises, size_t count)
{
    return combine(loop, promises, count, RACE);
}
