#include "threads.h"

#include "core.h"
#include "thread_survey.h"

#include <signal.h>

int count_threads(void)
{
    int count = survey_threads().all;
    if (count == 0)
        skip_test("this system does not list the threads of a process");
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
