/* Directory listings, always on the pool. The buffer collects each entry's type and name, and in
 * the end the sorted array goes before them. Only the loop may allocate, so the job comes back
 * whenever the buffer is full. */
#include "system/file/request.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_SIZE = 16 * 1024,
    LONGEST_RECORD = 2 + sizeof(((struct dirent *)0)->d_name),
    BUFFER_IS_FULL = 1,
};

static bool has_room(const struct file_request *request)
{
    size_t array_size = (request->listing.count + 1) * sizeof(rota_file_entry);
    return request->progress + LONGEST_RECORD + array_size <= request->size;
}

static rota_file_type type_of(DIR *directory, const struct dirent *entry)
{
    if (entry->d_type != DT_UNKNOWN)
        return file_type_of(DTTOIF(entry->d_type));
    struct stat status;
    bool found = fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return found ? file_type_of(status.st_mode) : ROTA_FILE_OTHER;
}

static void add_record(struct file_request *request, const struct dirent *entry)
{
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
        return;
    char *record = request->data + request->progress;
    size_t name_size = strlen(entry->d_name) + 1;
    *record = (char)type_of(request->listing.directory, entry);
    memcpy(record + 1, entry->d_name, name_size);
    request->progress += 1 + name_size;
    request->listing.count++;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const rota_file_entry *)a)->name, ((const rota_file_entry *)b)->name);
}

static void build_array(struct file_request *request)
{
    rota_file_entry *entries = request->block;
    const char *record =
        memmove(entries + request->listing.count, request->data, request->progress);
    for (size_t i = 0; i < request->listing.count; i++) {
        entries[i] = (rota_file_entry){record + 1, (rota_file_type)*record};
        record += strlen(record + 1) + 2;
    }
    qsort(entries, request->listing.count, sizeof *entries, compare_names);
}

static void close_directory(struct file_request *request)
{
    if (request->listing.directory)
        closedir(request->listing.directory);
    request->listing.directory = NULL;
}

static int read_entries(struct file_request *request)
{
    if (!request->listing.directory && !(request->listing.directory = opendir(request->call.path)))
        return -errno;
    while (has_room(request)) {
        errno = 0;
        const struct dirent *entry = readdir(request->listing.directory);
        if (!entry) {
            int error = -errno;
            close_directory(request);
            build_array(request);
            return error;
        }
        add_record(request, entry);
    }
    return BUFFER_IS_FULL;
}

static int advance(rota_loop *loop, struct file_request *request, int result)
{
    if (result != BUFFER_IS_FULL)
        return result;
    int error = rota__file_request_reserve(loop, request, 2 * request->size);
    return error ? error : FILE_NEXT_CALL;
}

static void call_back(rota_loop *loop, const struct file_request *request)
{
    bool failed = request->status != 0;
    ((rota_file_list_fn *)request->caller.fn)(loop, request->status, failed ? NULL : request->block,
                                              failed ? 0 : request->listing.count,
                                              request->caller.arg);
}

static const struct file_task list_task = {
    .name = "file list",
    .advance = advance,
    .work = read_entries,
    .release = close_directory,
    .call_back = call_back,
    .discardable = true,
};

int rota_file_list(rota_loop *loop, const char *path, rota_file_list_fn *fn, void *arg,
                   rota_file_request *handle)
{
    struct file_call call = {.type = FILE_READ, .path = path};
    struct file_request *request;
    int error = path && fn ? rota__file_request_new(loop, &list_task, &call, &request) : -EINVAL;
    if (!error && (error = rota__file_request_reserve(loop, request, FIRST_SIZE)) != 0)
        rota__file_request_discard(loop, request);
    return error ? error : rota__file_request_start(loop, request, FILE_CALLER(fn, arg, handle));
}
