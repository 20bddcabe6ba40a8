/* The sizes of the work between threads that rota and its rivals are all given. */
#ifndef BENCH_THREAD_WORK_H
#define BENCH_THREAD_WORK_H

/* Threads that post as fast as they can. */
#define PRODUCER_COUNTS 1, 3
/* Posts that the loop's own thread makes before each turn. */
#define BURST_SIZES 1, 1000
/* Messages or jobs that are kept in flight. */
#define WINDOW_SIZES 1, 64, 1000

enum {
    MAX_PRODUCERS = 3,
    /* Among all of them: enough that growing the queues is a small part of it. */
    THREADED_POSTS = 18000000,
    POOL_THREADS = 4,
};

#endif
