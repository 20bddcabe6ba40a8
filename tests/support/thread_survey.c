#include "thread_survey.h"

#ifdef __FreeBSD__

#include <sys/types.h>

#include <stdlib.h>
#include <sys/sysctl.h>
#include <sys/user.h>
#include <unistd.h>

struct thread_counts survey_threads(void)
{
    enum { MOST_THREADS = 2048 };
    struct thread_counts counts = {0};
    const int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID | KERN_PROC_INC_THREAD, getpid()};
    size_t size = MOST_THREADS * sizeof(struct kinfo_proc);
    struct kinfo_proc *threads = malloc(size);
    if (threads && sysctl(name, sizeof name / sizeof *name, threads, &size, NULL, 0) == 0)
        counts.all = (int)(size / sizeof *threads);
    for (int i = 0; i < counts.all; i++)
        counts.awake += threads[i].ki_stat != SSLEEP;
    free(threads);
    return counts;
}

#else

#include <glob.h>
#include <stdio.h>

struct thread_counts survey_threads(void)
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

#endif
