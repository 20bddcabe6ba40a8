/* Go's and tokio's figures. Each uses one thread, unless it has a variant. */
#include "bench/micro/micro.h"

#define BY_GO .rival = "go", .peer = "bench/peers/go-peer"
#define BY_TOKIO .rival = "tokio", .peer = "bench/peers/tokio-peer"
#define BY_BOTH(...)                \
    MICRO_CASE(BY_GO, __VA_ARGS__); \
    MICRO_CASE(BY_TOKIO, __VA_ARGS__)

BY_BOTH(.workload = "suspended/cold", .args = {30000});
BY_BOTH(.workload = "suspended/cold", .variant = "all-cores", .args = {30000});
BY_BOTH(.workload = "suspended/memory", .bytes = true, .args = {30000});
BY_BOTH(.workload = "suspended/memory", .bytes = true, .args = {1000000}, .on_request = true);

/* tokio has no channel without a buffer. */
MICRO_CASE(BY_GO, .workload = "channel/unbuffered");
BY_BOTH(.workload = "channel/buffered", .args = {1, 64, 1024});

/* These two keep the sender and the receiver on different threads, as two loops do. */
MICRO_CASE(BY_GO, .workload = "channel/threads", .variant = "locked", .args = {1, 64, 1024});
MICRO_CASE(BY_TOKIO, .workload = "channel/threads", .args = {1, 64, 1024});
/* These schedulers are free to bring both onto one thread. */
BY_BOTH(.workload = "channel/threads", .variant = "all-cores", .args = {1, 64, 1024});

BY_BOTH(.workload = "semaphore/functions", .args = {1, 100});
BY_BOTH(.workload = "scope/children", .args = {10, 1000});
