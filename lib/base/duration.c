/* Durations, with their unit in the name. */
#include "rota.h"

#include "base/clock.h"

static rota_duration scaled(int64_t n, int64_t unit)
{
    rota_duration duration;
    if (__builtin_mul_overflow(n, unit, &duration.ns))
        duration.ns = n < 0 ? INT64_MIN : INT64_MAX;
    return duration;
}

rota_duration rota_us(int64_t n)
{
    return scaled(n, MICROSECOND);
}

rota_duration rota_ms(int64_t n)
{
    return scaled(n, MILLISECOND);
}

rota_duration rota_seconds(int64_t n)
{
    return scaled(n, SECOND);
}

rota_duration rota_forever(void)
{
    return (rota_duration){NEVER};
}
