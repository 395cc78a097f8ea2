/* The store's files: what reaches them, when, and what leaves them. */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/tree.h"
#include "sessions/store/store.h"

enum {
    PATIENCE_MS = 60 * 1000,
    CHECKPOINT_LOCK = 1, /* in sqlite.org/walformat.html */
};

static struct {
    char directory[32];
    char *path;
    char *log_path;
    struct event_base *loop;
    struct store *store;
    struct error err;
} rig;

/* SQLite's files, with each checkpoint on a thread held at its start while `holds_checkpoints`. */
static struct {
    sqlite3_vfs vfs;
    sqlite3_vfs *plain_vfs;
    sqlite3_io_methods methods;
    const sqlite3_io_methods *plain;
    pthread_t loop_thread;
    atomic_bool holds_checkpoints;
    atomic_bool is_held;
    sem_t go_on;
} spy;

static int spy_lock(sqlite3_file *file, int offset, int count, int flags)
{
    int status = spy.plain->xShmLock(file, offset, count, flags);

    if (spy.holds_checkpoints && offset == CHECKPOINT_LOCK && (flags & SQLITE_SHM_LOCK) &&
        !pthread_equal(pthread_self(), spy.loop_thread)) {
        spy.is_held = true;
        sem_wait(&spy.go_on);
    }
    return status;
}

static int spy_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out)
{
    int status = spy.plain_vfs->xOpen(spy.plain_vfs, name, file, flags, out);

    if (status != SQLITE_OK || !(flags & SQLITE_OPEN_MAIN_DB) || !name)
        return status;
    if (!spy.plain) {
        spy.plain = file->pMethods;
        spy.methods = *spy.plain;
        spy.methods.xShmLock = spy_lock;
    }
    file->pMethods = &spy.methods;
    return status;
}

static int install_spy(void **state)
{
    spy.plain_vfs = sqlite3_vfs_find(NULL);
    spy.vfs = *spy.plain_vfs;
    spy.vfs.zName = "spy";
    spy.vfs.xOpen = spy_open;
    spy.loop_thread = pthread_self();
    return sem_init(&spy.go_on, 0, 0) || sqlite3_vfs_register(&spy.vfs, 1);
}

static void write_row(struct sql sql)
{
    assert_true(store_write(rig.store, sql, &rig.err));
}

static void open_store(void)
{
    rig.store = store_open(rig.loop, rig.path, &rig.err);
    assert_non_null(rig.store);
}

static int set_up(void **state)
{
    strcpy(rig.directory, "/tmp/cellblock-store-XXXXXX");
    assert_non_null(mkdtemp(rig.directory));
    rig.path = alloc_format("%s/store.db", rig.directory);
    rig.log_path = alloc_format("%s-wal", rig.path);
    rig.loop = event_base_new();
    open_store();
    write_row(SQL("CREATE TABLE notes (key INTEGER PRIMARY KEY, owner, pad, text)"));
    return 0;
}

static int tear_down(void **state)
{
    /* A test that failed may have left the thread held. */
    spy.holds_checkpoints = false;
    if (atomic_exchange(&spy.is_held, false))
        sem_post(&spy.go_on);
    store_close(rig.store);
    event_base_free(rig.loop);
    free(rig.path);
    free(rig.log_path);
    return !tree_remove(AT_FDCWD, rig.directory, &rig.err);
}

#define RUN_UNTIL(condition)                                               \
    for (int64_t deadline = clock_now_ms() + PATIENCE_MS; !(condition);) { \
        assert_true(clock_now_ms() < deadline);                            \
        event_base_loopexit(rig.loop, &(struct timeval){0, 2000});         \
        event_base_dispatch(rig.loop);                                     \
    }

static int64_t size_of(const char *path)
{
    struct stat info;

    assert_int_equal(stat(path, &info), 0);
    return info.st_size;
}

static int64_t ask_number(struct sql sql)
{
    AUTO_ROWS struct rows rows = store_read(rig.store, sql);

    assert_true(rows_next(&rows));
    return rows_int(&rows, 0);
}

static void assert_sound(void)
{
    AUTO_ROWS struct rows rows = store_read(rig.store, SQL("PRAGMA integrity_check"));

    assert_true(rows_next(&rows));
    assert_string_equal(rows_text(&rows, 0), "ok");
}

static bool add_note(int64_t bytes)
{
    return store_write(
        rig.store, SQL("INSERT INTO notes (text) VALUES (zeroblob(?))", SQL_INT(bytes)), &rig.err);
}

/* SQLite's WAL-reset bug needs a checkpoint that begins on a log which the last has copied whole,
 * and a commit at that moment. */
static void test_the_log_never_starts_over_within_a_checkpoint(void **state)
{
    AUTO_FREE char *index_path = alloc_format("%s-shm", rig.path);
    int index_fd = open(index_path, O_RDONLY | O_CLOEXEC);
    enum {
        LAST_FRAME_OFFSET = 16,
        COPIED_FRAMES_OFFSET = 96
    };

    spy.holds_checkpoints = true;
    for (int round = 0; round < 3; round++) {
        uint32_t before;
        uint32_t copied;
        uint32_t after;

        RUN_UNTIL(spy.is_held);
        assert_int_equal(pread(index_fd, &before, 4, LAST_FRAME_OFFSET), 4);
        assert_int_equal(pread(index_fd, &copied, 4, COPIED_FRAMES_OFFSET), 4);
        assert_true(add_note(10));
        assert_int_equal(pread(index_fd, &after, 4, LAST_FRAME_OFFSET), 4);
        spy.holds_checkpoints = round < 2;
        spy.is_held = false;
        sem_post(&spy.go_on);
        assert_true(copied < before);
        assert_true(after > before);
    }

    /* To close it any sooner would drop SQLite's locks. */
    store_close(TAKE(rig.store));
    close(index_fd);
}

static void test_heavy_writing_keeps_every_row_and_bounds_the_log(void **state)
{
    unsigned seed = 1;
    int64_t rows = 0;
    int64_t bytes = 0;
    int emptyings = 0;
    int64_t deadline = clock_now_ms() + PATIENCE_MS;

    for (int64_t last_size = 0; emptyings < 3; rows++) {
        int64_t len = rand_r(&seed) % 20 == 0 ? rand_r(&seed) % 200000 : rand_r(&seed) % 300;

        assert_true(add_note(len));
        bytes += len;
        event_base_loop(rig.loop, EVLOOP_NONBLOCK);

        int64_t size = size_of(rig.log_path);
        emptyings += size < last_size;
        last_size = size;
        assert_true(size < 2048 * (int64_t)MIB && clock_now_ms() < deadline);
    }
    store_close(rig.store);
    open_store();
    assert_sound();
    assert_int_equal(ask_number(SQL("SELECT count(*) FROM notes")), rows);
    assert_int_equal(ask_number(SQL("SELECT sum(length(text)) FROM notes")), bytes);
}

/* In a child, since closing a file here would drop SQLite's locks on it. */
static bool files_hold(const char *text)
{
    AUTO_FREE char *command = alloc_format("grep -rq %s %s", text, rig.directory);

    return system(command) == 0; /* NOLINT(cert-env33-c) */
}

/* Rows of many owners share pages, and move between them as they grow and as others go. */
static void test_a_deleted_row_leaves_no_copy(void **state)
{
    static const int lengths[] = {5, 50, 300, 1500, 6000};
    unsigned seed = 1;

    for (int key = 1; key <= 6000; key++) {
        int owner = rand_r(&seed) % 40;

        write_row(SQL("INSERT INTO notes VALUES (?, ?, zeroblob(?), ? || hex(zeroblob(? / 2)))",
                      SQL_INT(key), SQL_INT(owner), SQL_INT(rand_r(&seed) % 300),
                      SQL_TEXT(owner < 20 ? "doomed" : "spared"),
                      SQL_INT(lengths[rand_r(&seed) % 5])));
        write_row(SQL("UPDATE notes SET pad = zeroblob(?) WHERE key = ?",
                      SQL_INT(rand_r(&seed) % 600), SQL_INT(key - rand_r(&seed) % 20)));
    }
    assert_true(files_hold("doomed"));

    int64_t spared = ask_number(SQL("SELECT count(*) FROM notes WHERE owner >= 20"));
    for (int owner = 0; owner < 20; owner++)
        write_row(SQL("DELETE FROM notes WHERE owner = ?", SQL_INT(owner)));
    RUN_UNTIL(size_of(rig.log_path) == 0);
    assert_false(files_hold("doomed"));

    write_row(SQL("UPDATE notes SET owner = owner + 1"));
    assert_false(files_hold("doomed"));
    assert_sound();
    assert_int_equal(ask_number(SQL("SELECT count(*) FROM notes WHERE text LIKE 'spared%'")),
                     spared);
}

static void test_past_the_reserve_it_grows_by_a_little_and_shrinks(void **state)
{
    assert_true(add_note(8 * MIB));
    store_set_reserve(rig.store, INT64_C(1) << 60);
    assert_false(add_note(2 * MIB));
    assert_int_equal(rig.err.errnum, ENOSPC);
    assert_true(store_check(rig.store, &rig.err));

    int taken = 0;
    while (add_note(100 * KIB))
        assert_true(++taken <= 10);
    assert_true(taken >= 9);
    assert_false(store_check(rig.store, &rig.err));

    write_row(SQL("DELETE FROM notes"));
    RUN_UNTIL(size_of(rig.log_path) == 0);
    assert_true(size_of(rig.path) < (int64_t)MIB);
    assert_true(store_check(rig.store, &rig.err));
}

static void test_a_store_that_could_not_shrink_is_rewritten_whole(void **state)
{
    sqlite3 *db = NULL;

    assert_true(add_note(MIB));
    store_close(rig.store);
    assert_int_equal(sqlite3_open(rig.path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, "PRAGMA auto_vacuum = NONE; VACUUM", NULL, NULL, NULL), 0);
    sqlite3_close(db);

    open_store();
    assert_int_equal(ask_number(SQL("PRAGMA auto_vacuum")), 1);
    assert_int_equal(ask_number(SQL("SELECT length(text) FROM notes")), MIB);
    assert_sound();
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_log_never_starts_over_within_a_checkpoint),
        TEST(test_heavy_writing_keeps_every_row_and_bounds_the_log),
        TEST(test_a_deleted_row_leaves_no_copy),
        TEST(test_past_the_reserve_it_grows_by_a_little_and_shrinks),
        TEST(test_a_store_that_could_not_shrink_is_rewritten_whole),
    };

    return cmocka_run_group_tests(tests, install_spy, NULL);
}
