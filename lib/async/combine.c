/* all, all-settled, any and race. Each input gets a reaction that reports to the combined promise,
 * whose `value` is meanwhile the array of outcomes. */
#include "async/promise.h"

/* Which outcomes of an input settle the combination at once. The others are collected. */
enum { VALUE_DECIDES = 1, ERROR_DECIDES = 2, RACE = VALUE_DECIDES | ERROR_DECIDES };

/* The work behind inputs that are still pending goes on, unless it is only a wait. Their steps
 * cannot run meanwhile, so they may name the combination until then, even if it has been freed. */
static void dismiss(rota_loop *loop, struct lifo inputs)
{
    while (inputs.first) {
        struct promise *input = CONTAINER_OF(lifo_pop(&inputs), struct promise, input.node);
        input->input.combined = NULL;
        if (input->flags & PROMISE_QUEUED) {
            value_return_loans(&input->value);
            continue;
        }
        struct promise *source = input->source ? promise_take_source(input) : NULL;
        promise_free(loop, input);
        if (source)
            promise_let_go(loop, source, UNHEARD_LOST);
    }
}

static void settle(rota_loop *loop, struct promise *combined)
{
    rota_value *value = &combined->value;
    struct lifo inputs = combined->combined.inputs;
    combined->flags &= ~(uint32_t)PROMISE_COMBINED;
    if (!combined->combined.decided && combined->combined.rule == VALUE_DECIDES)
        value->result = value->count ? value->items[0].result : -ENOENT;
    /* One that has been stopped puts back what it took. A handler would hear of it in vain. */
    rota_value unwanted = plain_value(0);
    if (UNLIKELY(combined->flags & PROMISE_INTERRUPTED) && !cancelling_was_too_late(combined) &&
        value_is_lent(value) && !loop->freeing) {
        unwanted = *value;
        *value = plain_value(-ECANCELED);
        combined->flags |= PROMISE_HANDLED;
    }
    rota__promise_settle(loop, combined);
    dismiss(loop, inputs);
    value_destroy(&unwanted);
}

static inline bool is_over(const struct promise *combined)
{
    /* Work that is being cancelled may have borrowed from whoever waits for the combination. */
    bool waits_for_all = combined->flags & PROMISE_INTERRUPTED;
    return combined->combined.waiting == 0 || (combined->combined.decided && !waits_for_all);
}

/* What is no longer needed is freed last, since its destructor may call anything. */
static void take_deciding(rota_loop *loop, struct promise *combined, const rota_value *outcome)
{
    rota_value unwanted = combined->combined.decided ? *outcome : combined->value;
    if (!combined->combined.decided)
        combined->value = *outcome;
    combined->combined.decided = true;
    if (is_over(combined))
        settle(loop, combined);
    value_destroy(&unwanted);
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
    combined->combined.waiting--;
    if (UNLIKELY(input->flags & (PROMISE_INTERRUPTED | PROMISE_CANCELLING)))
        combined->flags |= (input->flags & PROMISE_CANCELLING) |
                           (cancelling_was_too_late(input) ? 0 : PROMISE_STOPPED);
    if (combined->combined.decided ||
        combined->combined.rule & (input->value.result < 0 ? ERROR_DECIDES : VALUE_DECIDES)) {
        take_deciding(loop, combined, &input->value);
        return;
    }
    combined->value.items[input->input.position] = input->value;
    if (value_is_lent(&input->value))
        array_of(&combined->value)->has_loans = true;
    if (combined->combined.waiting == 0)
        settle(loop, combined);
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
    combined->combined.decided = false;
    combined->value = rule == RACE ? plain_value(0) : rota__value_array(loop, count);
    if (combined->value.result >= 0 && make_inputs(loop, combined, count))
        return combined;
    dismiss(loop, combined->combined.inputs);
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
    if (!combined)
        return rota__refuse_promises(loop, sources, count, promise_refusal(loop));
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
