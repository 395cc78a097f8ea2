#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "protocol/base/worker.h"
#include "sessions/workspace/owner_slots.h"

enum {
    THREADS = 8,
    SHARE = THREADS / 4,
};

/* Jobs that each wait to be let through. */
struct crowd {
    sem_t begun;
    sem_t start_queue;
    atomic_int begun_count;
    int done_count;
};

static void wait_at_start_queue(void *context)
{
    struct crowd *crowd = context;

    crowd->begun_count++;
    sem_post(&crowd->begun);
    sem_wait(&crowd->start_queue);
}

static void count_done(void *context)
{
    ((struct crowd *)context)->done_count++;
}

static void send_crowd(struct workers *workers, const char *party, struct crowd *crowd, int count)
{
    *crowd = (struct crowd){0};
    sem_init(&crowd->begun, 0, 0);
    sem_init(&crowd->start_queue, 0, 0);
    for (int i = 0; i < count; i++)
        workers_run_for(workers, party, wait_at_start_queue, count_done, crowd);
}

static void let_through(struct crowd *crowd, int count)
{
    for (int i = 0; i < count; i++)
        sem_post(&crowd->start_queue);
}

static void await_done(struct event_base *loop, const struct crowd *crowd, int count)
{
    while (crowd->done_count < count)
        event_base_loop(loop, EVLOOP_ONCE);
}

static void test_a_newcomer_goes_before_the_backlogs_of_others(void **state)
{
    static const char *const names[] = {"a", "b", "c", "d"};
    const int backlog = 50;
    struct event_base *loop = event_base_new();
    struct workers *workers = workers_new(loop, THREADS, &(struct error){0});
    struct crowd greedy[ARRAY_LEN(names)];
    struct crowd modest;

    /* With threads to spare, it waits for nothing. */
    send_crowd(workers, names[0], &greedy[0], backlog);
    send_crowd(workers, "modest", &modest, 1);
    let_through(&modest, 1);
    await_done(loop, &modest, 1);

    /* With none, it gets the first that comes free. */
    for (size_t i = 1; i < ARRAY_LEN(names); i++)
        send_crowd(workers, names[i], &greedy[i], backlog);
    for (size_t i = 0; i < ARRAY_LEN(names) * SHARE; i++)
        sem_wait(&greedy[i / SHARE].begun);
    send_crowd(workers, "modest", &modest, 1);
    let_through(&greedy[0], 1);
    await_done(loop, &greedy[0], 1);
    sem_wait(&modest.begun);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_int_equal(greedy[i].begun_count, SHARE);

    let_through(&modest, 1);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        let_through(&greedy[i], backlog);
    workers_free(workers);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_int_equal(greedy[i].done_count, backlog);
    event_base_free(loop);
}

static size_t take_all(struct owner_slots *slots, const char *owner)
{
    size_t count = 0;

    while (owner_slots_take(slots, owner))
        count++;
    return count;
}

static void give_back(struct owner_slots *slots, const char *owner, size_t count)
{
    while (count-- > 0)
        owner_slots_give_back(slots, owner);
}

static void test_each_owner_leaves_as_many_places_as_it_takes(void **state)
{
    struct owner_slots slots = {.places = 64};

    assert_int_equal(take_all(&slots, "a"), 32);
    assert_int_equal(take_all(&slots, "b"), 16);
    assert_int_equal(take_all(&slots, "c"), 8);
    give_back(&slots, "a", 32);
    give_back(&slots, "c", 8);
    assert_int_equal(take_all(&slots, "b"), 16);
    give_back(&slots, "b", 32);
    assert_true(LIST_EMPTY(&slots.portions));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_newcomer_goes_before_the_backlogs_of_others),
        cmocka_unit_test(test_each_owner_leaves_as_many_places_as_it_takes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
