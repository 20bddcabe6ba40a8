/* Time, in nanoseconds. */
#ifndef ROTA_BASE_CLOCK_H
#define ROTA_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
/* The deadline that never comes. */
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

/* Saturates at NEVER. Neither argument is negative. */
static inline int64_t time_after(int64_t start, int64_t delay)
{
    return delay > NEVER - start ? NEVER : start + delay;
}

/* 0 once the deadline has passed. */
static inline int64_t time_until(int64_t deadline)
{
    int64_t now = deadline ? clock_now() : 0;
    return deadline > now ? deadline - now : 0;
}

/* Saturates where time_t has 32 bits. */
static inline struct timespec to_timespec(int64_t ns)
{
    if (sizeof(time_t) < sizeof ns && ns / SECOND > INT32_MAX)
        return (struct timespec){INT32_MAX, 0};
    return (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
}

#endif
