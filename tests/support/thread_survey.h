/* What the kernel says of this process's threads. */
#ifndef TESTS_THREAD_SURVEY_H
#define TESTS_THREAD_SURVEY_H

struct thread_counts {
    int all;
    int awake;
};

/* Both counts include the caller. They are 0 if the threads cannot be listed. */
struct thread_counts survey_threads(void);

#endif
