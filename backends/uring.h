/* The io_uring backend, whose files are in uring/. */
#ifndef ROTA_BACKENDS_URING_H
#define ROTA_BACKENDS_URING_H

#include "backends/backend.h"

extern const struct backend_calls rota__uring;

#endif
