/* The files that http2 serves. Each loop keeps those that were asked for lately open, and keeps a
 * copy of the small ones.
 *
 * Opening and reading wait for the disk on the loop's thread, which suits files that the system has
 * cached. For others, see rota_file_open(3). */
#ifndef EXAMPLES_HTTP2_FILES_H
#define EXAMPLES_HTTP2_FILES_H

#include <stdint.h>
#include <sys/types.h>

enum { MAX_PATH = 1024, CACHED_FILES = 256, MAX_COPIED_FILE = 4096 };

struct file {
    int fd;
    unsigned references;
    uint64_t size;
    char size_text[24];
    const char *type;
    const char *copy; /* of its contents, or NULL */
    char path[];
};

struct file_cache {
    struct file *files[CACHED_FILES];
};

/* Comes first. Returns 0 or a negative error. */
int files_set_root(const char *directory);
/* Gives a reference to the regular file at the path of a URL, or returns a negative error. No link
 * is followed, and no name that starts with a dot, so the file is always below the root. */
int file_open(struct file_cache *cache, const char *path, struct file **file);
/* As pread(2), for bytes that are within the file's size. */
ssize_t file_read(const struct file *file, void *buffer, size_t size, uint64_t offset);
/* `file` may be NULL. */
void file_release(struct file *file);
void file_cache_clear(struct file_cache *cache);

#endif
