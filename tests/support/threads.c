#include "threads.h"

#include "core.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>

struct thread_counts {
    int all;
    int awake;
};

/* Both counts include the caller. They are 0 where there is no /proc. */
static struct thread_counts survey_threads(void)
{
    struct thread_counts counts = {0};
    glob_t found;
    if (glob("/proc/self/task/*", 0, NULL, &found) != 0)
        return counts;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char path[64];
        char state = 'S';
        snprintf(path, sizeof path, "%s/stat", found.gl_pathv[i]);
        FILE *file = fopen(path, "r");
        if (file && fscanf(file, "%*[^)]) %c", &state) == 1)
            counts.awake += state != 'S';
        if (file)
            fclose(file);
        counts.all++;
    }
    globfree(&found);
    return counts;
}

int count_threads(void)
{
    int count = survey_threads().all;
    if (count == 0)
        skip_test("there is no /proc/self/task to count threads in");
    return count;
}

void let_threads_rest(void)
{
    for (int waits = 0; waits < 2000 && survey_threads().awake > 1; waits++)
        sleep_ms(1);
}

static bool (*child_predicate)(void);

static void require_predicate(void)
{
    REQUIRE(child_predicate());
}

void assert_in_child(bool (*body)(void))
{
    child_predicate = body;
    run_in_child(require_predicate);
}

bool signals_are_blocked(void)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, SIGTERM) && sigismember(&mask, SIGINT) &&
           sigismember(&mask, SIGCHLD) && !sigismember(&mask, SIGSEGV);
}
