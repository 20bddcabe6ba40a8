/* Node's figures for ticks, microtasks and immediates. */
#include "bench/micro/micro.h"

#define BY_NODE .rival = "node", .script = "bench/peers/micro/drain.js"

MICRO_CASE(.workload = "tick/chain", BY_NODE);
MICRO_CASE(.workload = "tick/batch", BY_NODE, .args = {1000, 1000000});
MICRO_CASE(.workload = "microtask/chain", BY_NODE);
MICRO_CASE(.workload = "microtask/batch", BY_NODE, .args = {1000, 1000000});
MICRO_CASE(.workload = "immediate/chain", BY_NODE);
MICRO_CASE(.workload = "immediate/batch", BY_NODE, .args = {1000, 1000000});
