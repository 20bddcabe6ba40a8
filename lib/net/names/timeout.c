/* c-ares was built with the system's usual time_t, which may be narrower than the rest of rota's.
 * So this file shares no structure with the others. */
#ifdef ROTA_WIDENS_TIME
#undef _TIME_BITS
#endif

#include "net/names/timeout.h"

#include "base/clock.h"

#include <sys/select.h>

#include <ares.h>

int64_t rota__time_to_timeout(struct ares_channeldata *ares)
{
    struct timeval left;
    return ares_timeout(ares, NULL, &left) ? left.tv_sec * SECOND + left.tv_usec * MICROSECOND
                                           : NEVER;
}
