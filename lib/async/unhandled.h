/* Rejections that nothing handles. */
#ifndef ROTA_ASYNC_UNHANDLED_H
#define ROTA_ASYNC_UNHANDLED_H

#include "core/callback.h"

/* The record behind rota_unhandled_culprit(). */
struct unhandled {
    int error;        /* 0 if there has been none */
    any_fn *function; /* the async function that failed; NULL if it was another promise */
};

/* This thread's. A thread that is told of another's failure copies that one's record here. */
struct unhandled *rota__unhandled(void);
/* Reports the rejections of this drain that are still unhandled. */
void rota__report_unhandled(rota_loop *loop);

#endif
