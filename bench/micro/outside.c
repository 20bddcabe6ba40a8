/* Taking a figure from another process: a Node script, a peer, or this program run afresh. */
#include "frame.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ; // NOLINT(readability-redundant-declaration): only some systems declare it

const char *micro_program;

/* Returns an errno. */
static int spawn(const char *const *words, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    MICRO_CHECK(posix_spawn_file_actions_init(&actions) == 0);
    MICRO_CHECK(posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0);
    MICRO_CHECK(posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) == 0);
    int error = posix_spawnp(child, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns an errno. */
static int start(const struct micro_trial *trial, int output, pid_t *child)
{
    const struct micro_case *definition = trial->definition;
    char path[4096];
    char arg[24];
    snprintf(arg, sizeof arg, "%" PRId64, trial->arg);
    if (definition->script) {
        snprintf(path, sizeof path, "%s/%s", SOURCE_DIRECTORY, definition->script);
        const char *words[] = {"node", path, definition->workload, arg, NULL};
        return spawn(words, output, child);
    }
    if (definition->peer) {
        snprintf(path, sizeof path, "%s/%s", BUILD_DIRECTORY, definition->peer);
        const char *variant = definition->variant ? definition->variant : "";
        const char *words[] = {path, "micro", definition->workload, arg, variant, NULL};
        return spawn(words, output, child);
    }
    const char *words[] = {micro_program, MICRO_OWN_PROCESS, trial->row, trial->column, NULL};
    return spawn(words, output, child);
}

/* The first line of output is the figure, or else says what went wrong. */
static void finish(pid_t child, FILE *output, struct micro *run)
{
    int status;
    char line[sizeof run->failure];
    MICRO_CHECK(waitpid(child, &status, 0) == child);
    rewind(output);
    if (!fgets(line, sizeof line, output))
        snprintf(line, sizeof line, "it printed nothing");
    line[strcspn(line, "\n")] = '\0';
    double figure = strtod(line, NULL);
    if (WIFSIGNALED(status))
        snprintf(run->failure, sizeof run->failure, "it died: %s", strsignal(WTERMSIG(status)));
    else if (status == 0 && figure > 0)
        micro_set_figure(run, figure);
    else
        snprintf(run->failure, sizeof run->failure, "%s", *line ? line : "it gave no figure");
}

struct micro micro_measure_outside(const struct micro_trial *trial)
{
    struct micro run = {.iterations = 1, .arg = trial->arg, .items = 1};
    FILE *output = tmpfile();
    MICRO_CHECK(output);
    pid_t child;
    int error = start(trial, fileno(output), &child);
    if (!error)
        finish(child, output, &run);
    else if (error == ENOENT && trial->definition->rival)
        micro_skip(&run, trial->definition->script ? "node is not installed" : "it was not built");
    else
        snprintf(run.failure, sizeof run.failure, "it did not start: %s", strerror(error));
    fclose(output);
    return run;
}
