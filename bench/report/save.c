/* The files that the options ask for. */
#include "bench/report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMATS = 3 };

struct output {
    const char *option;
    const char *path; /* NULL if it is not wanted */
    void (*write)(FILE *out, const struct session *session);
};

static struct output output_of(const struct options *options, size_t format)
{
    const struct output outputs[FORMATS] = {
        {"--json", options->json, json_write},
        {"--html", options->html, html_write},
        {"--svg", options->svg, overview_write_with_percentiles},
    };
    return outputs[format];
}

static bool is_stdout(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

/* Returns 0 or an errno. What exists is not opened, since that would end a FIFO's reader. */
static int try_writing(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return EISDIR;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0) {
        close(fd);
        unlink(path);
        return 0;
    }
    if (errno != EEXIST)
        return errno;
    /* A link to nothing yet is no obstacle. */
    return access(path, W_OK) == 0 || errno == ENOENT ? 0 : errno;
}

bool can_save_all(const struct options *options, struct line *problem)
{
    for (size_t i = 0; i < FORMATS; i++) {
        struct output output = output_of(options, i);
        if (!output.path)
            continue;
        for (size_t j = 0; j < i; j++) {
            struct output other = output_of(options, j);
            if (other.path && strcmp(other.path, output.path) == 0)
                return FAIL(problem, "%s and %s name the same file", other.option, output.option);
        }
        int error = is_stdout(output.path) ? 0 : try_writing(output.path);
        if (error)
            return FAIL(problem, "%s: %s: %s", output.option, output.path, strerror(error));
    }
    return true;
}

bool saved_to_stdout(const struct options *options)
{
    for (size_t i = 0; i < FORMATS; i++)
        if (is_stdout(output_of(options, i).path))
            return true;
    return false;
}

static bool save(struct output output, const struct session *session)
{
    FILE *file = is_stdout(output.path) ? stdout : fopen(output.path, "we");
    if (!file)
        return false;
    output.write(file, session);
    if (file == stdout)
        return true; /* main() checks it */
    bool failed = ferror(file);
    return fclose(file) == 0 && !failed;
}

bool save_all(const struct options *options, const struct session *session, struct line *problem)
{
    bool saved = true;
    fflush(stdout);
    for (size_t i = 0; i < FORMATS; i++) {
        struct output output = output_of(options, i);
        if (output.path && !save(output, session))
            saved = FAIL(problem, "%s: %s: %s", output.option, output.path, strerror(errno));
    }
    return saved;
}
