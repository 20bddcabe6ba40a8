/* For the few paths on which a call costs as much as the work. */
#ifndef ROTA_ASYNC_INLINE_H
#define ROTA_ASYNC_INLINE_H

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

#endif
