#include "http2-files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int root;

int files_set_root(const char *directory)
{
    root = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -errno : 0;
}

/* Undoes each %XX and drops the query. `name` has room for the path and "index.html". */
static bool decode(const char *path, char *name)
{
    if (*path != '/')
        return false;
    for (; *path && *path != '?'; path++, name++) {
        *name = *path;
        if (*path != '%')
            continue;
        if (!isxdigit((unsigned char)path[1]) || !isxdigit((unsigned char)path[2]))
            return false;
        *name = (char)strtol((char[]){path[1], path[2], '\0'}, NULL, 16);
        if (*name == '\0')
            return false;
        path += 2;
    }
    sprintf(name, "%s", name[-1] == '/' ? "index.html" : "");
    return true;
}

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {{".html", "text/html"},     {".css", "text/css"},
                                           {".js", "text/javascript"}, {".txt", "text/plain"},
                                           {".png", "image/png"},      {".svg", "image/svg+xml"}};
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < sizeof types / sizeof *types; i++) {
        if (strcmp(suffix, types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}

/* One step at a time, since O_NOFOLLOW applies only to the last. O_NONBLOCK is for a FIFO, which
 * would wait for a writer. */
static int open_below_root(char *name)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = root;
    for (char *step; fd >= 0 && (step = strsep(&name, "/")) != NULL;) {
        int directory = fd;
        if (*step == '.')
            fd = -ENOENT;
        else if ((fd = openat(directory, step, flags)) < 0)
            fd = -errno;
        if (directory != root)
            close(directory);
    }
    return fd;
}

/* On success the file replaces the one in `place`. */
static int open_afresh(const char *path, struct file **place)
{
    char name[MAX_PATH + sizeof "index.html"];
    size_t length = strlen(path);
    if (length >= MAX_PATH || !decode(path, name))
        return -ENOENT;
    const char *type = type_of(name);
    int fd = open_below_root(name + 1);
    if (fd < 0)
        return fd;
    struct stat status;
    bool is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    size_t copied = is_regular && status.st_size <= MAX_COPIED_FILE ? (size_t)status.st_size : 0;
    struct file *opened = is_regular ? malloc(sizeof *opened + length + 1 + copied) : NULL;
    if (!opened) {
        close(fd);
        return is_regular ? -ENOMEM : -ENOENT;
    }
    *opened = (struct file){fd, .references = 1, .size = (uint64_t)status.st_size, .type = type};
    snprintf(opened->size_text, sizeof opened->size_text, "%" PRIu64, opened->size);
    memcpy(opened->path, path, length + 1);
    char *copy = opened->path + length + 1;
    if (copied && pread(fd, copy, copied, 0) == (ssize_t)copied)
        opened->copy = copy;
    file_release(*place);
    *place = opened;
    return 0;
}

/* An old copy is at least whole, but new contents must not be sent with the old length. */
static bool is_current(const struct file *file, const char *path)
{
    struct stat status;
    if (!file || strcmp(file->path, path) != 0)
        return false;
    return file->copy || (fstat(file->fd, &status) == 0 && (uint64_t)status.st_size == file->size);
}

/* Each path has one place in the cache, and takes it from whatever is there. */
int file_open(struct file_cache *cache, const char *path, struct file **file)
{
    unsigned hash = 0;
    for (const char *next = path; *next; next++)
        hash = 31 * hash + (unsigned char)*next;
    struct file **place = &cache->files[hash % CACHED_FILES];
    int error = is_current(*place, path) ? 0 : open_afresh(path, place);
    if (error)
        return error;
    *file = *place;
    (*file)->references++;
    return 0;
}

ssize_t file_read(const struct file *file, void *buffer, size_t size, uint64_t offset)
{
    if (!file->copy)
        return pread(file->fd, buffer, size, (off_t)offset);
    memcpy(buffer, file->copy + offset, size);
    return (ssize_t)size;
}

void file_release(struct file *file)
{
    if (file && --file->references == 0) {
        close(file->fd);
        free(file);
    }
}

void file_cache_clear(struct file_cache *cache)
{
    for (size_t i = 0; i < CACHED_FILES; i++) {
        file_release(cache->files[i]);
        cache->files[i] = NULL;
    }
}
