#include "tests/unit/kernel-shim/jail/jail_rig.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernel-shim/init/requests.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"

static struct rig *built(void **state)
{
    assert_true(rig_build(*state));
    return *state;
}

/* Single quotes stand for double ones. */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = alloc_string(text);

    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    return alloc_check(json_loads(copy, 0, NULL));
}

static void request(const struct rig *rig, const char *text)
{
    rig_send(rig, parse(text), -1);
}

static void expect(const struct rig *rig, const char *text)
{
    AUTO_JSON json_t *event = rig_receive(rig);
    AUTO_JSON json_t *expected = parse(text);

    if (!json_equal(event, expected))
        fail_msg("got %s", json_to_text(event));
}

static void expect_failure(const struct rig *rig, const char *part)
{
    AUTO_JSON json_t *event = rig_receive(rig);

    assert_string_equal(json_string_value(json_object_get(event, "event")), "failed");
    assert_contains(json_string_value(json_object_get(event, "error")), part);
}

/* Returns a pipe that the process and its children hold, once it has printed a line. */
static int start_talking(const struct rig *rig, const char *script)
{
    int ends[2];
    char byte;

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    rig_send(rig, json_pack("{ss si s[sss]}", "op", "spawn", "id", 7, "argv", "sh", "-c", script),
             ends[1]);
    close(ends[1]);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    return ends[0];
}

static void assert_abandoned(int pipe)
{
    struct pollfd watched = {.fd = pipe};

    assert_int_equal(poll(&watched, 1, 60000), 1);
    assert_true(watched.revents & POLLHUP);
}

static void it_reports_how_a_process_ends(void **state)
{
    struct rig *rig = built(state);

    request(rig, "{'op':'spawn', 'id':5, 'argv':['sh', '-c', 'exit 127']}");
    expect(rig, "{'event':'exited', 'id':5, 'code':127}");
    request(rig, "{'op':'spawn', 'id':6, 'argv':['sleep', '600']}");
    request(rig, "{'op':'signal', 'id':5, 'signal':9}");
    request(rig, "{'op':'signal', 'id':6, 'signal':15}");
    expect(rig, "{'event':'exited', 'id':6, 'signal':15}");
}

static void a_process_gets_what_was_asked_for(void **state)
{
    struct rig *rig = built(state);

    assert_int_equal(rig_run_argv(rig, parse("['env']"), parse("['A=b c']")), 0);
    assert_string_equal(rig->output, "A=b c\n");
    assert_prints(rig, "mkdir bin; echo '#!/bin/sh\npwd >> ~user/seen' > bin/note; chmod +x bin/*",
                  "");
    request(rig, "{'op':'spawn', 'id':1, 'argv':['note'], 'env':['PATH=/home/user/bin'], "
                 "'cwd':'/tmp'}");
    expect(rig, "{'event':'exited', 'id':1, 'code':0}");
    request(rig, "{'op':'spawn', 'id':2, 'argv':['bin/note'], 'cwd':'/absent'}");
    expect(rig, "{'event':'exited', 'id':2, 'code':0}");
    assert_prints(rig, "cat seen; test $(cut -d' ' -f6 /proc/$$/stat) = $$", "/tmp\n/home/user\n");
}

static void files_replace_what_was_planted_and_go_with_the_process(void **state)
{
    struct rig *rig = built(state);

    assert_prints(rig, "cd /run/cellblock; mkfifo a; ln -s /tmp/canary b", "");
    request(rig,
            "{'op':'spawn', 'id':1, 'argv':['cp', '-p', 'a', 'b', '/home/user'], "
            "'cwd':'/run/cellblock', 'files':{'/run/cellblock/a':'1', '/run/cellblock/b':'2'}}");
    expect(rig, "{'event':'exited', 'id':1, 'code':0}");
    assert_prints(rig, "stat -c %a a b; cat a b; ls /tmp; ls /run/cellblock", "600\n600\n12");
}

static void a_signal_reaches_the_group(void **state)
{
    struct rig *rig = built(state);
    AUTO_CLOSE int pipe = start_talking(rig, "trap : TERM; sh -c 'echo; exec sleep 600'; exit $?");

    request(rig, "{'op':'signal', 'id':7, 'signal':15}");
    expect(rig, "{'event':'exited', 'id':7, 'code':143}");
}

static void the_group_ends_with_its_leader(void **state)
{
    struct rig *rig = built(state);
    AUTO_CLOSE int pipe = start_talking(rig, "sleep 600 & echo");

    expect(rig, "{'event':'exited', 'id':7, 'code':0}");
    assert_abandoned(pipe);
}

static void everything_ends_with_the_socket(void **state)
{
    struct rig *rig = built(state);
    AUTO_CLOSE int pipe = start_talking(rig, "setsid sh -c 'echo; sleep 600'");

    fd_close(&rig->init_socket);
    assert_abandoned(pipe);
}

static void a_failed_spawn_gives_its_reason(void **state)
{
    struct rig *rig = built(state);
    AUTO_JSON json_t *bare = parse("{'op':'spawn', 'id':1, 'argv':['true']}");

    request(rig, "{'op':'spawn', 'id':1, 'argv':['absent'], 'files':{'/tmp/a':''}}");
    expect_failure(rig, "run absent: No such file");
    request(rig, "{'op':'spawn', 'id':1, 'argv':[]}");
    expect_failure(rig, "\"argv\" is empty");
    request(rig, "{'op':'spawn', 'id':1, 'argv':['true'], 'files':{'/tmp/b':'', '/etc/c':''}}");
    expect_failure(rig, "create /etc/c: Read-only");
    assert_true(packet_send(rig->init_socket, bare, NULL, &rig->error));
    expect_failure(rig, "three descriptors");
    assert_prints(rig, "ls /tmp", "");
}

static void nonsense_is_dropped(void **state)
{
    struct rig *rig = built(state);

    assert_int_equal(send(rig->init_socket, "{", 1, 0), 1);
    request(rig, "{'op':'dance', 'id':1}");
    request(rig, "{'op':'spawn', 'argv':['false']}");
    request(rig, "{'op':'signal', 'id':1, 'signal':-1}");
    assert_prints(rig, "echo alive", "alive\n");
}

static void processes_are_limited_in_number(void **state)
{
    struct rig *rig = built(state);

    for (int id = 1; id <= INIT_MAX_PROCESSES + 1; id++)
        rig_send(rig, json_pack("{ss si s[ss]}", "op", "spawn", "id", id, "argv", "sleep", "600"),
                 -1);
    expect_failure(rig, "at most 256");
}

static void init_is_out_of_reach(void **state)
{
    struct rig *rig = built(state);

    assert_prints(rig, "for n in $(seq 64); do kill -$n 1; done", "");
    assert_prints(rig, "test ! -r /proc/1/fd/0 -a ! -r /proc/1/exe -a ! -r /proc/1/mem", "");
    assert_int_not_equal(rig_run(rig, "prlimit --pid 1 --nofile=0"), 0);
    assert_contains(rig->output, "not permitted");
}

/* The child may run before init has lowered its own score again, hence the loop. */
static void a_process_is_killed_for_memory_before_init(void **state)
{
    struct rig *rig = built(state);
    AUTO_CLOSE int pipe = start_talking(
        rig, "echo; until test $(cat /proc/$$/oom_score_adj) -gt $(cat /proc/1/oom_score_adj); "
             "do :; done");

    expect(rig, "{'event':'exited', 'id':7, 'code':0}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_reports_how_a_process_ends),
        RIG_TEST(a_process_gets_what_was_asked_for),
        RIG_TEST(files_replace_what_was_planted_and_go_with_the_process),
        RIG_TEST(a_signal_reaches_the_group),
        RIG_TEST(the_group_ends_with_its_leader),
        RIG_TEST(everything_ends_with_the_socket),
        RIG_TEST(a_failed_spawn_gives_its_reason),
        RIG_TEST(nonsense_is_dropped),
        RIG_TEST(processes_are_limited_in_number),
        RIG_TEST(init_is_out_of_reach),
        RIG_TEST(a_process_is_killed_for_memory_before_init),
    };

    return rig_main(tests, ARRAY_LEN(tests));
}
