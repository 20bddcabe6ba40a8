/* Node's promises and awaits. It has no priorities, frames, idle time or observers. */
#include "bench/micro/micro.h"

#define BY_NODE .rival = "node", .script = "bench/peers/micro/async.js"

MICRO_CASE(.workload = "promise/chain", BY_NODE, .args = {10, 1000, 1000000});
MICRO_CASE(.workload = "promise/extend", BY_NODE, .args = {1000, 1000000});
MICRO_CASE(.workload = "promise/nest", BY_NODE, .args = {1000, 1000000});
MICRO_CASE(.workload = "promise/next", BY_NODE);
MICRO_CASE(.workload = "promise/all", BY_NODE, .args = {1000});
MICRO_CASE(.workload = "await/functions", BY_NODE, .args = {1, 2, 1000, 10000});
MICRO_CASE(.workload = "await/call", BY_NODE);
MICRO_CASE(.workload = "task/yield", BY_NODE, .args = {1000});
