#include "files.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char directory[PATH_MAX];
static pid_t owner;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_directory(void)
{
    if (getpid() == owner)
        nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void enter_scratch_directory(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(directory, sizeof directory, "%s/rota-XXXXXX", parent ? parent : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(directory));
    ck_ok(chdir(directory));
    owner = getpid();
    ck_ok(atexit(remove_directory));
}

void put_bytes(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(write(fd, data, size), size);
    close(fd);
}

void put_text(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

const char *text_of(const char *path)
{
    static char text[4096];
    int fd = open(path, O_RDONLY);
    ck_assert_int_ge(fd, 0);
    ssize_t size = read(fd, text, sizeof text - 1);
    ck_assert_int_ge(size, 0);
    close(fd);
    text[size] = '\0';
    return text;
}

const char *pattern_bytes(void)
{
    static char bytes[PATTERN_SIZE];
    static uint32_t state;
    for (size_t i = state ? PATTERN_SIZE : 0; i < PATTERN_SIZE; i++) {
        state = state * 1664525 + 1013904223;
        bytes[i] = (char)(state >> 24);
    }
    return bytes;
}

int open_pattern(const char *path, size_t size)
{
    put_bytes(path, pattern_bytes(), size);
    int fd = open(path, O_RDWR);
    ck_assert_int_ge(fd, 0);
    return fd;
}

void evict(int fd)
{
    ck_ok(fsync(fd));
#ifdef POSIX_FADV_DONTNEED
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
#endif
}

void record_status(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    struct outcome *outcome = arg;
    outcome->calls++;
    outcome->status = status;
}

void record_data(rota_loop *unused, int status, const char *data, size_t size, void *arg)
{
    struct outcome *outcome = arg;
    record_status(unused, status, outcome);
    ck_assert((data == NULL) == (status < 0));
    outcome->size = size;
    outcome->is_pattern = data && outcome->offset + size <= PATTERN_SIZE &&
                          memcmp(data, pattern_bytes() + outcome->offset, size) == 0;
    snprintf(outcome->text, sizeof outcome->text, "%.*s", (int)size, data ? data : "");
}

void record_info(rota_loop *unused, int status, const rota_file_info *info, void *arg)
{
    record_status(unused, status, arg);
    ck_assert((info == NULL) == (status < 0));
    if (info)
        ((struct outcome *)arg)->info = *info;
}

void record_list(rota_loop *unused, int status, const rota_file_entry *entries, size_t count,
                 void *arg)
{
    struct outcome *outcome = arg;
    record_status(unused, status, outcome);
    outcome->size = count;
    outcome->text[0] = '\0';
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(outcome->text);
        snprintf(outcome->text + used, sizeof outcome->text - used, "%s:%c ", entries[i].name,
                 "ordl"[entries[i].type]);
        ck_assert(i == 0 || strcmp(entries[i - 1].name, entries[i].name) < 0);
    }
}

int status_after(int started, struct outcome *outcome)
{
    ck_ok(started);
    ck_assert_int_eq(outcome->calls, 0);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(outcome->calls, 1);
    outcome->calls = 0;
    return outcome->status;
}
