#include "sessions/executions/state.h"

#include <assert.h>

#include "sessions/executions/queue_state.h"

/* From each state, where each step leads. A sent execution is queued again only when the next
 * gateway finds that the shim never had it. */
static const enum execution_state transitions[STATE_FINISHED + 1][STEP_COUNT] = {
    [STATE_NEW][STEP_HOLD] = STATE_HELD,
    [STATE_NEW][STEP_SEND] = STATE_SENT,
    [STATE_HELD][STEP_QUEUE] = STATE_WAITING,
    [STATE_HELD][STEP_WITHDRAW] = STATE_WITHDRAWN,
    [STATE_HELD][STEP_FINISH] = STATE_FINISHED,
    [STATE_WAITING][STEP_SEED] = STATE_SEEDING,
    [STATE_WAITING][STEP_SEND] = STATE_SENT,
    [STATE_WAITING][STEP_WITHDRAW] = STATE_WITHDRAWN,
    [STATE_WAITING][STEP_FINISH] = STATE_FINISHED,
    [STATE_SEEDING][STEP_QUEUE] = STATE_WAITING,
    [STATE_WITHDRAWN][STEP_FINISH] = STATE_FINISHED,
    [STATE_SENT][STEP_BUSY] = STATE_RUNNING,
    [STATE_SENT][STEP_REPLY] = STATE_REPLIED,
    [STATE_SENT][STEP_IDLE] = STATE_IDLE,
    [STATE_SENT][STEP_GIVE_UP] = STATE_ANSWERED,
    [STATE_SENT][STEP_QUEUE] = STATE_WAITING,
    [STATE_RUNNING][STEP_REPLY] = STATE_REPLIED,
    [STATE_RUNNING][STEP_IDLE] = STATE_IDLE,
    [STATE_RUNNING][STEP_GIVE_UP] = STATE_ANSWERED,
    [STATE_REPLIED][STEP_IDLE] = STATE_ANSWERED,
    [STATE_REPLIED][STEP_GIVE_UP] = STATE_ANSWERED,
    [STATE_IDLE][STEP_REPLY] = STATE_ANSWERED,
    [STATE_IDLE][STEP_GIVE_UP] = STATE_ANSWERED,
    [STATE_IDLE][STEP_QUEUE] = STATE_WAITING,
    [STATE_ANSWERED][STEP_GIVE_UP] = STATE_ANSWERED,
    [STATE_ANSWERED][STEP_FINISH] = STATE_FINISHED,
};

bool execution_is_sent(const struct execution *execution)
{
    return execution->state >= STATE_SENT && execution->state < STATE_FINISHED;
}

bool execution_awaits_reply(const struct execution *execution)
{
    return execution->state == STATE_SENT || execution->state == STATE_RUNNING ||
           execution->state == STATE_IDLE;
}

static struct executions *list_of(const struct execution *execution)
{
    switch (execution->state) {
    case STATE_HELD:
        return &execution->queue->held;
    case STATE_WAITING:
    case STATE_SEEDING:
        return &execution->queue->waiting;
    case STATE_WITHDRAWN:
        return &execution->queue->withdrawn;
    default:
        return execution_is_sent(execution) ? &execution->queue->sent : NULL;
    }
}

void execution_take_step(struct execution *execution, enum execution_step step)
{
    enum execution_state next = transitions[execution->state][step];
    struct executions *from = list_of(execution);

    assert(next || step >= STEP_BUSY);
    execution->state = next ?: execution->state;

    struct executions *to = list_of(execution);
    if (from && from != to)
        TAILQ_REMOVE(from, execution, entry);
    if (to && to != from)
        TAILQ_INSERT_TAIL(to, execution, entry);
}
