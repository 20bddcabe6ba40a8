#include "outcome.h"

static rota_value record(rota_loop *unused, rota_value value, void *outcome)
{
    (void)unused;
    *(struct outcome *)outcome = (struct outcome){true, value};
    return rota_result(0);
}

void watch_outcome(rota_promise promise, struct outcome *outcome)
{
    *outcome = (struct outcome){0};
    ck_ok(rota_promise_drop(rota_then_catch(promise, record, record, outcome, NULL)));
}

rota_value value_of(rota_promise promise)
{
    struct outcome outcome;
    watch_outcome(promise, &outcome);
    RUN_UNTIL(outcome.settled);
    return outcome.value;
}

int64_t result_of(rota_promise promise)
{
    rota_value value = value_of(promise);
    int64_t result = value.result;
    rota_value_free(&value);
    return result;
}

rota_promise settled_with(int64_t result)
{
    return rota_promise_of(loop, rota_result(result));
}

static void count_destruction(rota_value *value)
{
    count_call(NULL, value->owner);
}

rota_value counted_value(int64_t result, int *count)
{
    return (rota_value){.result = result, .destroy = count_destruction, .owner = count};
}
