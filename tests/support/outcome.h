/* Watching promises from a test. */
#ifndef TESTS_OUTCOME_H
#define TESTS_OUTCOME_H

#include "core.h"

struct outcome {
    bool settled;
    rota_value value; /* the test's to free */
};

/* Consumes the promise, and fills in *outcome when it settles. */
void watch_outcome(rota_promise promise, struct outcome *outcome);
/* These step `loop` until it does. */
rota_value value_of(rota_promise promise);
int64_t result_of(rota_promise promise);

#define ck_result(promise, expected) ck_assert_int_eq(result_of(promise), expected)

rota_promise settled_with(int64_t result);
/* A value that counts its destruction in *count. */
rota_value counted_value(int64_t result, int *count);

#endif
