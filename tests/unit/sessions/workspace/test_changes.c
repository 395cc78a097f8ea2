#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/changes.h"
#include "sessions/workspace/file_clock.h"
#include "sessions/workspace/watch_table.h"

enum {
    PATIENCE_MS = 30000,
    FILE_CLOCK_LAG_US = 20000,
};

/* The tests run in `directory`/home, which is the workspace. */
static struct {
    char directory[40];
    struct event_base *loop;
    struct change_hub *hub;
    struct changes *changes;
    struct changes_mark mark;
} rig;

static struct changes *follow(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_PATH);

    return changes_new(rig.hub, fd);
}

static int set_up(void **state)
{
    struct error err;

    snprintf(rig.directory, sizeof(rig.directory), "/tmp/cellblock-changes-XXXXXX");
    assert_int_equal(chdir(mkdtemp(rig.directory)) | mkdir("home", 0700) | chdir("home"), 0);
    rig.loop = event_base_new();
    rig.hub = change_hub_new(rig.loop, &err);
    assert_non_null(rig.hub);
    rig.changes = follow(".");
    rig.mark = changes_mark(rig.changes);
    return 0;
}

static int tear_down(void **state)
{
    changes_free(rig.changes);
    change_hub_free(rig.hub);
    event_base_free(rig.loop);
    return chdir("/") || !tree_remove(AT_FDCWD, rig.directory, &(struct error){0});
}

static void append(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);

    assert_int_equal(write(fd, "x", 1), 1);
}

static void make(const char *directory)
{
    assert_true(file_make_directories(directory, 0700, &(struct error){0}));
}

/* Until the times of existing files can be told from those of new ones. */
static void let_files_age(void)
{
    usleep(FILE_CLOCK_LAG_US);
}

struct answer {
    struct string_list paths;
    bool is_whole;
    bool has_come;
};

static void answer_clear(struct answer *answer)
{
    string_list_clear(&answer->paths);
}

static void take_answer(void *context)
{
    struct answer *answer = context;

    answer->is_whole = changes_since(rig.changes, rig.mark, &answer->paths);
    answer->has_come = true;
}

/* Where directories must be read, one wait may run out of time on a busy machine. */
static struct answer ask(void)
{
    int64_t give_up_ms = clock_now_ms() + PATIENCE_MS;

    for (;;) {
        int64_t start_ms = clock_now_ms();
        struct answer answer = {0};

        if (!changes_await(rig.changes, take_answer, &answer))
            take_answer(&answer);
        while (!answer.has_come)
            event_base_loop(rig.loop, EVLOOP_ONCE);
        if (answer.is_whole || clock_now_ms() - start_ms < CHANGES_PATIENCE_MS ||
            clock_now_ms() > give_up_ms) {
            rig.mark = changes_mark(rig.changes);
            return answer;
        }
        answer_clear(&answer);
    }
}

/* `paths` ends with "..." if the list is to say that there may be more. */
static void expect(const char *paths)
{
    CLEANUP(answer_clear) struct answer answer = ask();
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < answer.paths.count; i++)
        buffer_format(&text, "%s%s", i > 0 ? " " : "", answer.paths.items[i]);
    buffer_add(&text, answer.is_whole ? "" : "...");
    assert_string_equal(buffer_bytes(&text).data, paths);
}

static void test_each_write_belongs_to_one_interval(void **state)
{
    append("b");
    append("a");
    append("b");
    append("\xff");
    expect("? a b");
    expect("");

    AUTO_CLOSE int fd = open("a", O_WRONLY);

    expect("");
    assert_int_equal(write(fd, "y", 1), 1);
    expect("a");
    let_files_age();
    expect("");
    fd_close(&fd);
    expect("");
}

static void test_only_regular_files_that_remain_count(void **state)
{
    append("gone");
    append("draft");
    append("../outside");
    make("empty");
    make("pkg/__pycache__");
    append("pkg/__pycache__/a.pyc");
    assert_int_equal(unlink("gone") | rename("draft", "final") | mkfifo("fifo", 0600) |
                         symlink("final", "link") | symlink("..", "up"),
                     0);
    expect("final");
    append("../outside");
    append("pkg/__pycache__/a.pyc");
    expect("");
}

static void test_directories_are_followed_as_they_come_and_move(void **state)
{
    make("a/b/c");
    append("a/b/c/file");
    expect("a/b/c/file");
    let_files_age();
    expect("");
    assert_int_equal(rename("a/b", "moved"), 0);
    expect("moved/c/file");
    append("moved/c/later");
    expect("moved/c/later");
    assert_true(tree_remove(AT_FDCWD, "moved", &(struct error){0}));
    make("moved/c");
    append("moved/c/again");
    expect("moved/c/again");
}

static void test_files_from_before_are_not_changes(void **state)
{
    changes_free(rig.changes);
    make("old/deep");
    append("old/deep/kept");
    append("old/deep/touched");
    let_files_age();
    rig.changes = follow(".");
    rig.mark = changes_mark(rig.changes);
    append("old/deep/touched");
    expect("old/deep/touched");
}

/* An older Linux cannot tell apart what happens within one tick. */
static void pass_a_tick_unless_stamps_are_exact(void)
{
    struct utsname system;
    int64_t now_us = clock_wall_us();

    uname(&system);
    while (strverscmp(system.release, "6.13") < 0 && file_clock_read_us() <= now_us)
        sched_yield();
}

static void test_files_from_just_before_a_long_survey_are_not_changes(void **state)
{
    for (int i = 0; i < 2000; i++) {
        AUTO_FREE char *name = alloc_format("%d", i);

        append(name);
    }
    make("last");
    for (int round = 0; round < 5; round++) {
        changes_free(rig.changes);
        append("last/before");
        pass_a_tick_unless_stamps_are_exact();
        rig.changes = follow(".");
        rig.mark = changes_mark(rig.changes);
        append("last/after");
        expect("last/after");
    }
}

static void test_two_followers_share_a_workspace(void **state)
{
    struct changes *first = rig.changes;

    append("early");
    rig.changes = follow(".");
    expect("early");
    changes_free(first);
    append("late");
    expect("late");
}

static void flood(const char *one, const char *other, int count)
{
    AUTO_CLOSE int first = open(one, O_WRONLY | O_CREAT, 0600);
    AUTO_CLOSE int second = open(other, O_WRONLY | O_CREAT, 0600);

    /* In turns, or Linux would merge the events. */
    for (int i = 0; i < count; i++)
        assert_int_equal(pwrite(i % 2 ? first : second, "x", 1, 0), 1);
}

static void test_nothing_is_lost_to_a_flood(void **state)
{
    make("known");
    append("known/quiet");
    append("quiet");
    expect("known/quiet quiet");
    let_files_age();
    expect("");

    flood("a", "b", 10000);
    make("new");
    append("new/file");
    append("last");
    expect("a b last new/file");
    append("new/more");
    append("after");
    expect("after new/more");
}

static void test_nothing_is_lost_to_a_neighbour_that_overflows_the_queue(void **state)
{
    make("../neighbour");

    struct changes *neighbour = follow("../neighbour");

    changes_mark(neighbour);
    flood("../neighbour/a", "../neighbour/b", 40000);
    make("unseen");
    append("unseen/file");
    expect("unseen/file");
    changes_free(neighbour);
}

static void append_many(int first, int count)
{
    for (int i = first; i < first + count; i++) {
        AUTO_FREE char *name = alloc_format("%04d", i);

        append(name);
    }
}

static void test_the_list_is_bounded_and_says_so(void **state)
{
    append_many(0, CHANGES_MAX_PATHS + 1);

    CLEANUP(answer_clear) struct answer over = ask();
    assert_int_equal(over.paths.count, CHANGES_MAX_PATHS);
    assert_string_equal(over.paths.items[0], "0001");
    assert_false(over.is_whole);

    let_files_age();
    rig.mark = changes_mark(rig.changes);
    append_many(0, CHANGES_MAX_PATHS);

    CLEANUP(answer_clear) struct answer full = ask();
    assert_int_equal(full.paths.count, CHANGES_MAX_PATHS);
    assert_true(full.is_whole);
}

static void test_a_file_that_others_pushed_out_is_not_lost_in_silence(void **state)
{
    make("links");
    expect("");
    append("first");
    for (int i = 0; i < 2100; i++) {
        AUTO_FREE char *name = alloc_format("links/%d", i);

        assert_int_equal(symlink("nowhere", name), 0);
    }
    expect("...");
    append("next");
    expect("next");
}

static void test_a_path_that_is_too_long_is_not_lost_in_silence(void **state)
{
    AUTO_FREE char *directory = alloc_format("%0250d/%0250d/%0250d/%0250d", 1, 2, 3, 4);
    AUTO_FREE char *path = alloc_format("%s/%0100d", directory, 5);
    AUTO_FREE char *deeper = alloc_format("%s/file", path);

    make(directory);
    expect("");
    append(path);
    expect("...");
    assert_int_equal(unlink(path), 0);
    expect("");
    make(path);
    expect("...");
    append(deeper);
    expect("...");
    assert_true(tree_remove(AT_FDCWD, path, &(struct error){0}));
    let_files_age();
    append("short");

    CLEANUP(answer_clear) struct answer answer = ask();
    assert_string_equal(answer.paths.items[0], "short");
    let_files_age();
    expect("");
}

static void test_a_closed_directory_is_not_passed_over_in_silence(void **state)
{
    const uid_t nobody = 65534;
    bool is_root = geteuid() == 0;

    make("closed");
    append("closed/file");
    assert_int_equal(chmod("closed", 0300) | chmod(".", 0755), 0);
    assert_int_equal(is_root ? seteuid(nobody) : 0, 0);

    CLEANUP(answer_clear) struct answer answer = ask();
    assert_int_equal(is_root ? seteuid(0) : 0, 0);
    assert_false(answer.is_whole);
}

static void test_a_move_that_went_unseen_is_not_lost_in_silence(void **state)
{
    make("../neighbour");
    make("before");
    append("before/file");
    expect("before/file");
    let_files_age();
    expect("");

    struct changes *neighbour = follow("../neighbour");

    changes_mark(neighbour);
    flood("../neighbour/a", "../neighbour/b", 40000);
    assert_int_equal(rename("before", "after"), 0);
    expect("...");
    changes_free(neighbour);
}

static void test_names_that_look_special_are_listed(void **state)
{
    make("~");
    append("~/a");
    append("~$b.docx");
    append(".git");
    expect(".git ~$b.docx ~/~/a");
}

static void test_directories_beyond_the_watches_are_read(void **state)
{
    AUTO_BUFFER struct buffer all = {0};

    for (int i = 0; i < WATCH_MAX_DIRECTORIES + 10; i++) {
        AUTO_FREE char *name = alloc_format("%02d/%02d", i / 100, i % 100);

        make(name);
        if (i % 100 == 0)
            changes_mark(rig.changes);
    }
    let_files_age();

    /* Some were found only by a survey, which cannot tell that they were not moved there. */
    CLEANUP(answer_clear) struct answer made = ask();
    assert_int_equal(made.paths.count, 0);
    expect("");
    for (int i = WATCH_MAX_DIRECTORIES; i < WATCH_MAX_DIRECTORIES + 10; i++) {
        AUTO_FREE char *name = alloc_format("%02d/%02d/file", i / 100, i % 100);

        append(name);
        buffer_format(&all, "%s%s", all.len > 0 ? " " : "", name);
    }
    expect(all.data);
}

#define CHANGES_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHANGES_TEST(test_each_write_belongs_to_one_interval),
        CHANGES_TEST(test_only_regular_files_that_remain_count),
        CHANGES_TEST(test_directories_are_followed_as_they_come_and_move),
        CHANGES_TEST(test_files_from_before_are_not_changes),
        CHANGES_TEST(test_files_from_just_before_a_long_survey_are_not_changes),
        CHANGES_TEST(test_two_followers_share_a_workspace),
        CHANGES_TEST(test_nothing_is_lost_to_a_flood),
        CHANGES_TEST(test_nothing_is_lost_to_a_neighbour_that_overflows_the_queue),
        CHANGES_TEST(test_the_list_is_bounded_and_says_so),
        CHANGES_TEST(test_a_file_that_others_pushed_out_is_not_lost_in_silence),
        CHANGES_TEST(test_a_path_that_is_too_long_is_not_lost_in_silence),
        CHANGES_TEST(test_a_closed_directory_is_not_passed_over_in_silence),
        CHANGES_TEST(test_a_move_that_went_unseen_is_not_lost_in_silence),
        CHANGES_TEST(test_names_that_look_special_are_listed),
        CHANGES_TEST(test_directories_beyond_the_watches_are_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
