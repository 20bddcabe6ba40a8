/* Assertions of rota's own invariants. A caller's mistake gets an error code, never one of these.
 *
 * They are compiled in by ./configure --enable-assertions, under AddressSanitizer or
 * ThreadSanitizer, and for the fault tests. Otherwise a condition is type-checked but not run.
 */
#ifndef ROTA_BASE_ASSERT_H
#define ROTA_BASE_ASSERT_H

#include "base/compiler.h"

#if defined(ROTA_ASSERTIONS) || defined(WITH_ASAN) || defined(WITH_TSAN)
#include <stdio.h>
#include <stdlib.h>

#define ASSERTIONS_ARE_ON 1

static inline _Noreturn void assertion_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: rota's invariant does not hold: %s\n", file, line, condition);
    abort();
}

#define ASSERT(condition) \
    (LIKELY(condition) ? (void)0 : assertion_failed(__FILE__, __LINE__, #condition))
#else
#define ASSERTIONS_ARE_ON 0
#define ASSERT(condition) ((void)(0 && (condition)))
#endif

/* For an invariant that holds only in some states. */
#define ASSERT_IF(premise, conclusion) ASSERT(!(premise) || (conclusion))

#endif
