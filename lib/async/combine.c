/* all, all-settled, any and race. Each input gets a reaction that reports to the combined promise,
 * whose `value` is meanwhile the array of outcomes. */
#include "async/promise.h"

/* Which outcomes of an input settle the combination at once. The others are collected. */
enum { VALUE_DECIDES = 1, ERROR_DECIDES = 2, RACE = VALUE_DECIDES | ERROR_DECIDES };

/* Leaves the inputs on their own, and returns them. */
static struct lifo take_inputs(struct promise *combined)
{
    LIST_FOR_EACH (&combined->combined.inputs, struct promise, input.node, input)
        input->input.combined = NULL;
    combined->flags &= ~(uint32_t)PROMISE_COMBINED;
    return combined->combined.inputs;
}

/* The work behind those that are still pending goes on, unless it is only a wait. */
static void dismiss(rota_loop *loop, struct lifo inputs)
{
    while (inputs.first) {
        struct promise *input = CONTAINER_OF(lifo_pop(&inputs), struct promise, input.node);
        if (input->flags & PROMISE_QUEUED) {
            rota__promise_withdraw(loop, input, UNHEARD_LOST);
            continue;
        }
        struct promise *source = input->source ? promise_take_source(input) : NULL;
        promise_free(loop, input);
        if (source)
            rota__promise_let_go(loop, source, UNHEARD_LOST);
    }
}

static void settle(rota_loop *loop, struct promise *combined)
{
    rota_value *value = &combined->value;
    struct lifo inputs = take_inputs(combined);
    if (!combined->combined.decided && combined->combined.rule == VALUE_DECIDES)
        value->result = value->count ? value->items[0].result : -ENOENT;
    if (combined->combined.stopped)
        combined->flags &= ~(uint32_t)PROMISE_CANCELLING;
    rota__promise_settle(loop, combined);
    dismiss(loop, inputs);
}

/* Returns the value that is no longer needed. */
static rota_value record(struct promise *combined, const struct promise *input)
{
    if (combined->combined.decided)
        return input->value;
    if (combined->combined.rule & (input->value.result < 0 ? ERROR_DECIDES : VALUE_DECIDES)) {
        rota_value collected = combined->value;
        combined->value = input->value;
        combined->combined.decided = true;
        return collected;
    }
    combined->value.items[input->input.position] = input->value;
    array_of(&combined->value)->has_loans |= value_is_lent(&input->value);
    return plain_value(0);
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
    if ((input->flags & (PROMISE_INTERRUPTED | PROMISE_CANCELLING)) == PROMISE_INTERRUPTED)
        combined->combined.stopped = true;
    rota_value unwanted = record(combined, input);
    /* Work that is being cancelled may have borrowed from whoever waits for the combination. */
    bool waits_for_all = combined->flags & PROMISE_INTERRUPTED;
    if (--combined->combined.waiting == 0 || (combined->combined.decided && !waits_for_all))
        settle(loop, combined);
    value_destroy(&unwanted);
}

static bool make_inputs(rota_loop *loop, struct promise *combined, size_t count)
{
    while (count--) {
        struct promise *input = promise_new(loop, PROMISE_RELAY);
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
    combined->combined.decided = combined->combined.stopped = false;
    combined->value = rule == RACE ? plain_value(0) : rota__value_array(loop, count);
    if (combined->value.result >= 0 && make_inputs(loop, combined, count))
        return combined;
    dismiss(loop, take_inputs(combined));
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
        settle(loop, combined);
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
