#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/jupyter/compose.h"
#include "sessions/executions/plan.h"
#include "sessions/executions/queue_state.h"
#include "sessions/executions/result.h"

static struct execution *sent_to(struct kernel_queue *queue)
{
    struct execution *execution = alloc_zeroed(sizeof(*execution));

    TAILQ_INIT(&queue->sent);
    execution->queue = queue;
    execution->state = STATE_NEW;
    recording_init(&execution->recording);
    execution_take_step(execution, STEP_SEND);
    return execution;
}

static void hear(struct execution *execution, const char *type, const char *content)
{
    AUTO_MESSAGE struct message *message =
        compose_message(&(struct author){0}, CHANNEL_IOPUB, type, BYTES("{}"), bytes_of(content));

    execution_follow(execution, message);
}

static void assert_next_gateway_agrees(const struct execution *execution)
{
    struct kernel_queue queue = {0};
    struct execution *recovered = sent_to(&queue);
    AUTO_FREE char *progress = progress_write(execution);

    progress_read(bytes_of(progress), recovered);
    assert_int_equal(recovered->state, execution->state);
    execution_free(recovered);
}

static void it_is_answered_by_a_reply_and_idle_in_any_order(void **state)
{
    static const char *const messages[][2] = {{"status", "{\"execution_state\":\"busy\"}"},
                                              {"status", "{\"execution_state\":\"idle\"}"},
                                              {"execute_reply", "{\"status\":\"ok\"}"}};

    /* Each number's four digits in base 3 are an order of messages, with repeats. */
    for (int order = 0; order < 81; order++) {
        struct kernel_queue queue = {0};
        struct execution *execution = sent_to(&queue);
        bool heard[3] = {0};

        for (int i = 0, rest = order; i < 4; i++, rest /= 3) {
            hear(execution, messages[rest % 3][0], messages[rest % 3][1]);
            heard[rest % 3] = true;
            assert_int_equal(execution->result.started_us != 0, heard[0]);
            assert_int_equal(execution_awaits_reply(execution), !heard[2]);
            assert_int_equal(execution->state == STATE_ANSWERED, heard[1] && heard[2]);
            assert_ptr_equal(TAILQ_FIRST(&queue.sent), execution);
            assert_next_gateway_agrees(execution);
        }
        execution_take_step(execution, STEP_GIVE_UP);
        execution_take_step(execution, STEP_FINISH);
        assert_true(TAILQ_EMPTY(&queue.sent));
        execution_free(execution);
    }
}

static void the_flags_of_stored_progress_keep_their_names(void **state)
{
    static const char *const flags[] = {
        "idle",      "input_echo",        "timed_out", "cancelled", "lacked_input", "may_be_table",
        "tentative", "withdraws_earlier", "undone",    "clears",    "widget_clears"};

    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        struct kernel_queue queue = {0};
        struct execution *execution = sent_to(&queue);
        AUTO_FREE char *stored = alloc_format("{\"reply\":\"queued\",\"%s\":true}", flags[i]);

        progress_read(bytes_of(stored), execution);

        AUTO_FREE char *written = progress_write(execution);
        AUTO_JSON json_t *json = json_parse_object(bytes_of(written), &(struct error){0});
        for (size_t j = 0; j < ARRAY_LEN(flags); j++)
            assert_int_equal(json_is_true(json_object_get(json, flags[j])), i == j);
        execution_free(execution);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_answered_by_a_reply_and_idle_in_any_order),
        cmocka_unit_test(the_flags_of_stored_progress_keep_their_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
