/* When c-ares next needs attention. */
#ifndef ROTA_NET_NAMES_TIMEOUT_H
#define ROTA_NET_NAMES_TIMEOUT_H

#include <stdint.h>

struct ares_channeldata;

/* In nanoseconds from now; NEVER if no query is waiting. */
int64_t rota__time_to_timeout(struct ares_channeldata *ares);

#endif
