/* Values that go from one loop's thread to another's. */
#ifndef ROTA_ASYNC_PORTABLE_H
#define ROTA_ASYNC_PORTABLE_H

#include "core/loop.h"

/* Makes a value of `loop` safe to free on any thread, even after that loop is gone: bytes in the
 * loop's memory are copied. Returns 0; or -EXDEV for anything else that is the loop's, such as a
 * stream, or -ENOMEM, and then the value is as it was. */
int rota__value_make_portable(rota_loop *loop, rota_value *value);

#endif
