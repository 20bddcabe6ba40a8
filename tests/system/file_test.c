/* What each file operation does. */
#include "tests/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static struct outcome got;

/* Makes a request, and returns its status. */
#define DO(call, record, ...) status_after(call(loop, __VA_ARGS__, record, &got, NULL), &got)

START_TEST(a_file_is_created_written_synced_and_closed)
{
    enter_scratch_directory();
    int fd = DO(rota_file_open, record_status, "new", O_WRONLY | O_CREAT | O_EXCL, 0600);
    ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    ck_ok(DO(rota_file_write, record_status, fd, "hello world", 11, 0));
    ck_ok(DO(rota_file_write_ref, record_status, fd, "there", 5, 6));
    ck_ok(DO(rota_file_write, record_status, fd, NULL, 0, 0));
    ck_ok(DO(rota_file_sync, record_status, fd));
    ck_ok(DO(rota_file_close, record_status, fd));
    ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
    ck_assert_str_eq(text_of("new"), "hello there");
    ck_assert_int_eq(DO(rota_file_open, record_status, "new", O_CREAT | O_EXCL, 0600), -EEXIST);
    ck_assert_int_eq(DO(rota_file_open, record_status, "missing", O_RDONLY, 0), -ENOENT);
}

START_TEST(paths_and_written_bytes_are_copied)
{
    enter_scratch_directory();
    int fd = open_pattern("file", 0);
    char text[] = "file";
    ck_ok(rota_file_write(loop, fd, text, 4, 0, NULL, NULL, NULL));
    int started = rota_file_stat(loop, text, record_info, &got, NULL);
    strcpy(text, "lost");
    ck_ok(status_after(started, &got));
    ck_assert_str_eq(text_of("file"), "file");
    close(fd);
}

START_TEST(reads_are_complete_whether_cached_or_not)
{
    static char buffer[PATTERN_SIZE];
    const size_t sizes[] = {0, 1, 4096, 1 << 20, (1 << 20) + 1, PATTERN_SIZE - 7, PATTERN_SIZE};
    enter_scratch_directory();
    int fd = open_pattern("file", PATTERN_SIZE);
    got.offset = 7;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        if (_i & 1)
            evict(fd);
        ck_ok(_i & 2 ? DO(rota_file_read_into, record_data, fd, buffer, sizes[i], 7)
                     : DO(rota_file_read, record_data, fd, sizes[i], 7));
        ck_assert_uint_eq(got.size, sizes[i] == PATTERN_SIZE ? PATTERN_SIZE - 7 : sizes[i]);
        ck_assert(got.is_pattern);
    }
    ck_ok(DO(rota_file_read, record_data, fd, 10, INT64_C(1) << 40));
    ck_assert_uint_eq(got.size, 0);
    close(fd);
}

START_TEST(a_large_write_arrives_whole)
{
    enter_scratch_directory();
    int fd = open_pattern("file", 0);
    ck_ok(DO(rota_file_write, record_status, fd, pattern_bytes(), PATTERN_SIZE, 0));
    ck_ok(DO(rota_file_read_all, record_data, "file", SIZE_MAX));
    ck_assert(got.size == PATTERN_SIZE && got.is_pattern);
    close(fd);
}

START_TEST(a_write_that_is_cut_short_is_an_error)
{
    enter_scratch_directory();
    int fd = open_pattern("file", 0);
    signal(SIGXFSZ, SIG_IGN);
    ck_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}));
    ck_assert_int_eq(DO(rota_file_write, record_status, fd, pattern_bytes(), 2 << 20, 0), -EFBIG);
    close(fd);
}

START_TEST(requests_on_one_descriptor_take_effect_in_order)
{
    enter_scratch_directory();
    int fd = open_pattern("file", 0);
    for (size_t i = 0; i < 500; i++)
        ck_ok(rota_file_write(loop, fd, pattern_bytes() + 100 * i, 100, ROTA_FILE_POSITION, NULL,
                              NULL, NULL));
    ck_ok(rota_file_write(loop, fd, "wrong", 5, 0, NULL, NULL, NULL));
    ck_ok(rota_file_write(loop, fd, pattern_bytes(), 5, 0, NULL, NULL, NULL));
    struct outcome info = {0}, data = {0};
    ck_ok(rota_file_fstat(loop, fd, record_info, &info, NULL));
    ck_ok(rota_file_read(loop, fd, 60000, 0, record_data, &data, NULL));
    ck_ok(DO(rota_file_close, record_status, fd));
    ck_assert_uint_eq(info.info.size, 50000);
    ck_assert(data.size == 50000 && data.is_pattern);
}

START_TEST(overlapping_writes_agree_with_a_model)
{
    enum { SIZE = 512, STEPS = 2000 };
    enter_scratch_directory();
    int fd = open_pattern("file", SIZE);
    char model[SIZE], actual[SIZE];
    memcpy(model, pattern_bytes(), SIZE);
    const unsigned char *random = (const unsigned char *)pattern_bytes();
    for (size_t i = 0; i < STEPS; i++) {
        size_t offset = random[2 * i], size = random[2 * i + 1] % 64;
        memcpy(model + offset, random + 3 * i, size);
        ck_ok(rota_file_write(loop, fd, random + 3 * i, size, (int64_t)offset, NULL, NULL, NULL));
    }
    ck_ok(DO(rota_file_read_into, record_data, fd, actual, SIZE, 0));
    ck_assert_mem_eq(actual, model, SIZE);
    close(fd);
}

START_TEST(the_position_moves_and_appending_appends)
{
    enter_scratch_directory();
    put_text("log", "one");
    int fd = DO(rota_file_open, record_status, "log", O_RDWR | O_APPEND, 0);
    ck_ok(DO(rota_file_read, record_data, fd, 1, ROTA_FILE_POSITION));
    ck_ok(DO(rota_file_read, record_data, fd, 1, ROTA_FILE_POSITION));
    ck_assert_str_eq(got.text, "n");
    ck_ok(DO(rota_file_write, record_status, fd, " two", 4, ROTA_FILE_POSITION));
    ck_assert_str_eq(text_of("log"), "one two");
    close(fd);
}

enum { BLOCK = 4096 };

static int open_direct(const char *path, int flags)
{
#ifdef O_DIRECT
    int fd = open(path, O_RDWR | O_CREAT | O_DIRECT | flags, 0600);
    if (fd >= 0)
        return fd;
#endif
    (void)path, (void)flags;
    skip_test("the file system has no O_DIRECT");
}

/* Over blocks that exist, at the end of the file, and with O_APPEND. */
START_TEST(direct_writes_move_the_position)
{
    static _Alignas(BLOCK) char blocks[3][BLOCK];
    enter_scratch_directory();
    int plain = open_pattern("file", _i == 0 ? sizeof blocks : 0);
    ck_ok(fsync(plain));
    int fd = open_direct("file", _i == 2 ? O_APPEND : 0);
    for (int i = 0; i < 3; i++) {
        memset(blocks[i], 'A' + i, BLOCK);
        ck_ok(DO(rota_file_write_ref, record_status, fd, blocks[i], BLOCK, ROTA_FILE_POSITION));
    }
    static char contents[sizeof blocks + 1];
    ck_assert_int_eq(pread(plain, contents, sizeof contents, 0), sizeof blocks);
    ck_assert(memcmp(contents, blocks, sizeof blocks) == 0);
    ck_assert_int_eq(lseek(fd, 0, SEEK_CUR), sizeof blocks);
    close(fd);
    close(plain);
}

/* The file ends within a block, so the last read that gives anything is short. */
START_TEST(direct_reads_move_the_position)
{
    static _Alignas(BLOCK) char buffer[2 * BLOCK];
    const size_t sizes[] = {sizeof buffer, BLOCK + 100, 0};
    enter_scratch_directory();
    int plain = open_pattern("file", sizes[0] + sizes[1]);
    evict(plain);
    int fd = open_direct("file", 0);
    for (int i = 0; i < 3; i++) {
        ck_ok(DO(rota_file_read_into, record_data, fd, buffer, sizeof buffer, ROTA_FILE_POSITION));
        ck_assert_uint_eq(got.size, sizes[i]);
        ck_assert(got.is_pattern);
        got.offset += got.size;
    }
    close(fd);
    close(plain);
}

static void expect_terminated(rota_loop *unused, int status, const char *data, size_t size,
                              void *arg)
{
    record_data(unused, status, data, size, arg);
    ck_assert(!data || data[size] == '\0');
}

START_TEST(a_whole_file_is_read_up_to_its_limit)
{
    const size_t sizes[] = {0, 1, 4096, 1 << 20, PATTERN_SIZE};
    enter_scratch_directory();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        int fd = open_pattern("file", sizes[i]);
        if (_i)
            evict(fd);
        close(fd);
        ck_ok(DO(rota_file_read_all, expect_terminated, "file", sizes[i]));
        ck_assert(got.size == sizes[i] && got.is_pattern);
        if (sizes[i])
            ck_assert_int_eq(DO(rota_file_read_all, record_data, "file", sizes[i] - 1), -EFBIG);
    }
    ck_assert_int_eq(DO(rota_file_read_all, record_data, "missing", 10), -ENOENT);
    ck_assert_int_eq(DO(rota_file_read_all, record_data, ".", 10), -EISDIR);
}

START_TEST(a_whole_file_need_not_know_its_size)
{
    if (access("/proc/self/status", R_OK) != 0 || access("/dev/zero", R_OK) != 0)
        skip_test("needs /proc and /dev/zero");
    ck_ok(DO(rota_file_read_all, expect_terminated, "/proc/self/status", SIZE_MAX));
    ck_assert(got.size > 100 && strncmp(got.text, "Name:", 5) == 0);
    ck_assert_int_eq(DO(rota_file_read_all, record_data, "/dev/zero", 1 << 20), -EFBIG);
}

static void expect_status_of(const char *path, rota_file_type type)
{
    struct stat status;
    ck_ok(stat(path, &status));
    ck_assert_int_eq(got.info.type, type);
    ck_assert_uint_eq(got.info.permissions, status.st_mode & 07777);
    ck_assert_uint_eq(got.info.size, status.st_size);
    ck_assert(got.info.device == (uint64_t)status.st_dev && got.info.inode == status.st_ino);
    ck_assert(got.info.user == status.st_uid && got.info.group == status.st_gid);
    ck_assert_uint_eq(got.info.links, status.st_nlink);
    ck_assert_int_eq(got.info.changed_ns / 1000000000, status.st_ctime);
}

START_TEST(a_file_may_be_dated_after_2038_and_larger_than_4_gib)
{
    const int64_t in_2040 = 2208988800, size = INT64_C(5) << 30;
    enter_scratch_directory();
    int fd = open_pattern("file", 1);
    if (sizeof(time_t) < sizeof in_2040)
        skip_test("the C library has no 64-bit time");
    struct timespec date = {(time_t)in_2040, 0};
    struct stat stored;
    if (ftruncate(fd, size) < 0 || futimens(fd, (struct timespec[]){date, date}) < 0 ||
        fstat(fd, &stored) < 0 || stored.st_mtime != date.tv_sec)
        skip_test("the file system cannot hold such a file");
    ck_ok(DO(rota_file_stat, record_info, "file"));
    ck_assert_int_eq(got.info.modified_ns / 1000000000, in_2040);
    ck_assert_uint_eq(got.info.size, size);
    close(fd);
}

START_TEST(stat_agrees_with_the_system)
{
    enter_scratch_directory();
    int fd = open_pattern("file", 1234);
    ck_ok(futimens(fd, (struct timespec[]){{1000, 0}, {2000, 0}}));
    ck_ok(symlink("file", "link"));
    ck_ok(DO(rota_file_stat, record_info, "link"));
    expect_status_of("file", ROTA_FILE_REGULAR);
    ck_assert(got.info.accessed_ns == 1000000000000 && got.info.modified_ns == 2000000000000);
    ck_ok(DO(rota_file_stat, record_info, "."));
    expect_status_of(".", ROTA_FILE_DIRECTORY);
    ck_ok(DO(rota_file_fstat, record_info, fd));
    expect_status_of("file", ROTA_FILE_REGULAR);
    close(fd);
    ck_assert_int_eq(DO(rota_file_stat, record_info, "missing"), -ENOENT);
    ck_assert_int_eq(DO(rota_file_stat, record_info, "file/below"), -ENOTDIR);
    ck_assert_int_eq(DO(rota_file_stat, record_info, ""), -ENOENT);
}

/* /dev is on no disk, so no cache can vouch for it. */
START_TEST(stat_agrees_with_the_system_off_the_loops_thread)
{
    int fd = open("/dev/null", O_RDONLY);
    ck_ok(_i ? DO(rota_file_fstat, record_info, fd) : DO(rota_file_stat, record_info, "/dev/null"));
    expect_status_of("/dev/null", ROTA_FILE_OTHER);
    close(fd);
}

START_TEST(each_of_a_crowd_of_stats_gets_its_own_answer)
{
    struct outcome outcomes[100] = {0};
    enter_scratch_directory();
    for (size_t i = 0; i < 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "%zu", i);
        put_bytes(name, pattern_bytes(), i);
        ck_ok(rota_file_stat(loop, name, record_info, &outcomes[i], NULL));
    }
    ck_ok(rota_loop_run(loop));
    for (size_t i = 0; i < 100; i++)
        ck_assert(outcomes[i].calls == 1 && !outcomes[i].status && outcomes[i].info.size == i);
}

START_TEST(names_are_made_moved_and_removed)
{
    enter_scratch_directory();
    put_text("file", "text");
    umask(022);
    ck_ok(DO(rota_file_mkdir, record_status, "folder", 0750));
    ck_ok(DO(rota_file_stat, record_info, "folder"));
    ck_assert_uint_eq(got.info.permissions & 0777, 0750);
    ck_assert_int_eq(DO(rota_file_mkdir, record_status, "folder", 0700), -EEXIST);
    ck_ok(DO(rota_file_rename, record_status, "file", "folder/moved"));
    ck_assert_str_eq(text_of("folder/moved"), "text");
    ck_assert_int_eq(DO(rota_file_rename, record_status, "file", "other"), -ENOENT);
    ck_assert_int_eq(DO(rota_file_rmdir, record_status, "folder"), -ENOTEMPTY);
    ck_ok(DO(rota_file_unlink, record_status, "folder/moved"));
    ck_assert_int_eq(DO(rota_file_unlink, record_status, "folder/moved"), -ENOENT);
    ck_ok(DO(rota_file_rmdir, record_status, "folder"));
    ck_assert_int_eq(access("folder", F_OK), -1);
}

START_TEST(a_listing_is_sorted_and_typed)
{
    enter_scratch_directory();
    ck_ok(DO(rota_file_list, record_list, "."));
    ck_assert_uint_eq(got.size, 0);
    put_text("b", "");
    ck_ok(mkfifo("d", 0600));
    ck_ok(mkdir(".a", 0700));
    ck_ok(symlink("b", "c"));
    ck_ok(DO(rota_file_list, record_list, "."));
    ck_assert_str_eq(got.text, ".a:d b:r c:l d:o ");
    ck_assert_int_eq(DO(rota_file_list, record_list, "d"), -ENOTDIR);
    ck_assert_int_eq(DO(rota_file_list, record_list, "missing"), -ENOENT);
}

START_TEST(a_long_listing_is_complete)
{
    enter_scratch_directory();
    put_text("first", "");
    for (int i = 0; i < 600; i++) {
        char name[256];
        snprintf(name, sizeof name, "%0*d", 1 + i % 255, i);
        ck_ok(link("first", name));
    }
    ck_ok(DO(rota_file_list, record_list, "."));
    ck_assert_uint_eq(got.size, 601);
}

START_TEST(a_pipe_is_refused_rather_than_waited_for)
{
    enter_scratch_directory();
    int fds[2];
    ck_ok(pipe(fds));
    int64_t offset = _i ? ROTA_FILE_POSITION : 0;
    ck_assert_int_eq(DO(rota_file_read, record_data, fds[0], 1, offset), -ESPIPE);
    close(fds[0]);
    ck_assert_int_eq(DO(rota_file_write, record_status, fds[1], "x", 1, offset), -ESPIPE);
    close(fds[1]);
    ck_ok(mkfifo("fifo", 0600));
    ck_assert_int_eq(DO(rota_file_open, record_status, "fifo", O_WRONLY, 0), -ENXIO);
    ck_assert_int_eq(DO(rota_file_read_all, record_data, "fifo", 10), -ESPIPE);
}

START_TEST(the_wrong_access_mode_is_an_error)
{
    enter_scratch_directory();
    put_text("file", "text");
    int reader = open("file", O_RDONLY), writer = open("file", O_WRONLY);
    ck_assert_int_eq(DO(rota_file_write, record_status, reader, "x", 1, 0), -EBADF);
    ck_assert_int_eq(DO(rota_file_read, record_data, writer, 1, 0), -EBADF);
    close(reader);
    close(writer);
}

START_TEST(bad_arguments_are_refused_at_once)
{
    static char long_path[100000];
    memset(long_path, 'x', sizeof long_path - 1);
    ck_assert_int_eq(rota_file_stat(loop, long_path, record_info, &got, NULL), -ENAMETOOLONG);
    ck_assert_int_eq(rota_file_stat(loop, NULL, record_info, &got, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_stat(NULL, ".", record_info, &got, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_open(loop, ".", O_RDONLY, 0, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_rename(loop, "missing", NULL, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_close(loop, -1, NULL, NULL, NULL), -EBADF);
    ck_assert_int_eq(rota_file_sync(loop, INT32_MAX, NULL, NULL, NULL), -EBADF);
    ck_assert_int_eq(rota_file_read(loop, 0, 1, -2, record_data, &got, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_read(loop, 0, 2, INT64_MAX, record_data, &got, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_read_into(loop, 0, NULL, 1, 0, record_data, &got, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_write(loop, 1, NULL, 1, 0, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_file_cancel((rota_file_request){0}), -ESTALE);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(got.calls, 0);
}

void add_tests(void)
{
    add_test(a_file_is_created_written_synced_and_closed);
    add_test(paths_and_written_bytes_are_copied);
    add_loop_test(reads_are_complete_whether_cached_or_not, 4);
    add_test(a_large_write_arrives_whole);
    add_test(a_write_that_is_cut_short_is_an_error);
    add_test(requests_on_one_descriptor_take_effect_in_order);
    add_test(overlapping_writes_agree_with_a_model);
    add_test(the_position_moves_and_appending_appends);
    add_loop_test(direct_writes_move_the_position, 3);
    add_test(direct_reads_move_the_position);
    add_loop_test(a_whole_file_is_read_up_to_its_limit, 2);
    add_test(a_whole_file_need_not_know_its_size);
    add_test(stat_agrees_with_the_system);
    add_test(a_file_may_be_dated_after_2038_and_larger_than_4_gib);
    add_loop_test(stat_agrees_with_the_system_off_the_loops_thread, 2);
    add_test(each_of_a_crowd_of_stats_gets_its_own_answer);
    add_test(names_are_made_moved_and_removed);
    add_test(a_listing_is_sorted_and_typed);
    add_test(a_long_listing_is_complete);
    add_loop_test(a_pipe_is_refused_rather_than_waited_for, 2);
    add_test(the_wrong_access_mode_is_an_error);
    add_plain_test(bad_arguments_are_refused_at_once);
}
