/* Taking a figure from a Node script. */
#include "frame.h"

#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ; // NOLINT(readability-redundant-declaration): only some systems declare it

/* Returns an errno. */
static int spawn_node(const struct micro_case *definition, int64_t arg, int output, pid_t *child)
{
    char program[] = "node";
    char path[4096];
    char workload[96];
    char number[24];
    snprintf(path, sizeof path, "%s/%s", SOURCE_DIRECTORY, definition->script);
    snprintf(workload, sizeof workload, "%s", definition->workload);
    snprintf(number, sizeof number, "%" PRId64, arg);

    posix_spawn_file_actions_t actions;
    MICRO_CHECK(posix_spawn_file_actions_init(&actions) == 0);
    MICRO_CHECK(posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0);
    char *words[] = {program, path, workload, number, NULL};
    int error = posix_spawnp(child, program, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

void micro_run_script(const struct micro_case *definition, struct micro *run)
{
    FILE *output = tmpfile();
    MICRO_CHECK(output);
    pid_t child;
    if (spawn_node(definition, run->arg, fileno(output), &child) != 0) {
        micro_skip(run, "node is not installed");
    } else {
        int status;
        char line[64];
        MICRO_CHECK(waitpid(child, &status, 0) == child && status == 0);
        rewind(output);
        MICRO_CHECK(fgets(line, sizeof line, output));
        micro_set_figure(run, strtod(line, NULL));
    }
    fclose(output);
}
