/* A loop's statistics, in Prometheus's text format. */
#ifndef EXAMPLES_API_METRICS_H
#define EXAMPLES_API_METRICS_H

#include <rota.h>

#define METRICS_TYPE "text/plain; version=0.0.4"

/* Gives the text, or an error. */
rota_value metrics_report(rota_loop *loop);

#endif
