#include <endian.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#include "sessions/kernel/saved/pump.h"

struct rig {
    struct event_base *loop;
    struct pump *pump;
    int file, jail;
    int64_t received;
    bool is_done, has_failed;
    enum error_kind kind;
};

static void on_done(int64_t bytes_received, const struct error *err, void *context)
{
    struct rig *rig = context;

    rig->is_done = true;
    rig->received = bytes_received;
    rig->has_failed = err != NULL;
    rig->kind = err ? err->kind : ERROR_FAILED;
}

static void begin(struct rig *rig, enum pump_mode mode, int file)
{
    struct pump_plan plan = {mode, file, 10, BYTES("hi"), on_done, rig};
    struct error err;
    char greeting[2];

    *rig = (struct rig){.loop = event_base_new(), .file = file};
    rig->pump = pump_start(rig->loop, plan, &rig->jail, &err);
    assert_non_null(rig->pump);
    assert_int_equal(recv(rig->jail, greeting, 2, MSG_WAITALL), 2);
    assert_memory_equal(greeting, "hi", 2);
}

/* Returns the size of the file. */
static off_t end(struct rig *rig)
{
    close(rig->jail);
    while (!rig->is_done)
        event_base_loop(rig->loop, EVLOOP_ONCE);

    off_t size = lseek(rig->file, 0, SEEK_END);
    pump_free(rig->pump);
    event_base_free(rig->loop);
    close(rig->file);
    return size;
}

static void receives_up_to_the_limit(void **state)
{
    struct rig rig;

    begin(&rig, PUMP_RECEIVE, memfd_create("state", 0));
    assert_int_equal(write(rig.jail, "0123456789", 10), 10);
    assert_int_equal(end(&rig), 10);
    assert_false(rig.has_failed);
    assert_int_equal(rig.received, 10);
}

static void writes_nothing_past_the_limit(void **state)
{
    struct rig rig;

    begin(&rig, PUMP_RECEIVE, memfd_create("state", 0));
    assert_int_equal(write(rig.jail, "0123456789a", 11), 11);
    assert_true(end(&rig) <= 10);
    assert_int_equal(rig.kind, ERROR_TOO_LARGE);
}

static void tells_of_a_full_disk(void **state)
{
    struct rig rig;

    begin(&rig, PUMP_RECEIVE, open("/dev/full", O_WRONLY));
    assert_int_equal(write(rig.jail, "0", 1), 1);
    end(&rig);
    assert_int_equal(rig.kind, ERROR_NO_SPACE);
}

static void sends_ranges_and_hangs_up_on_one_past_the_end(void **state)
{
    const uint64_t requests[] = {htole64(2), htole64(3), UINT64_MAX, UINT64_MAX};
    int file = memfd_create("state", 0);
    struct rig rig;
    char text[8];

    assert_int_equal(write(file, "abcdef", 6), 6);
    begin(&rig, PUMP_SEND_RANGES, file);
    assert_int_equal(write(rig.jail, requests, sizeof(requests)), sizeof(requests));
    assert_int_equal(recv(rig.jail, text, sizeof(text), MSG_WAITALL), 3);
    assert_memory_equal(text, "cde", 3);
    assert_int_equal(end(&rig), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(receives_up_to_the_limit),
        cmocka_unit_test(writes_nothing_past_the_limit),
        cmocka_unit_test(tells_of_a_full_disk),
        cmocka_unit_test(sends_ranges_and_hangs_up_on_one_past_the_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
