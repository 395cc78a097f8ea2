#pragma once

#include <stdbool.h>

/* Where an execution is in its life. state.c has the table of what leads where. */
enum execution_state {
    STATE_NEW = 1,   /* stored, and in no queue yet */
    STATE_HELD,      /* until the rest of its batch is stored */
    STATE_WAITING,   /* for its turn */
    STATE_SEEDING,   /* for the kernel to save the variables that a failure would restore */
    STATE_WITHDRAWN, /* never to be sent, and not yet stored as aborted */
    STATE_SENT,
    STATE_RUNNING,
    STATE_REPLIED,  /* the reply has come, but not the idle status */
    STATE_IDLE,     /* the idle status has come, but not the reply */
    STATE_ANSWERED, /* nothing more is expected, and its table and files are being fetched */
    STATE_FINISHED,
};

enum execution_step {
    STEP_HOLD,
    STEP_QUEUE,
    STEP_SEED,
    STEP_WITHDRAW,
    STEP_SEND,
    STEP_GIVE_UP, /* whatever the kernel has not said yet, it never will */
    STEP_FINISH,

    /* What the kernel says. It is hostile, so one that is out of turn is ignored. */
    STEP_BUSY,
    STEP_REPLY,
    STEP_IDLE,
    STEP_COUNT,
};

struct execution;

/* Nothing else changes an execution's state. If the new state is kept on another of its queue's
 * lists, it moves to the end of that. */
void execution_take_step(struct execution *execution, enum execution_step step);

/* Whether it has been sent, and has not finished. */
bool execution_is_sent(const struct execution *execution);

/* Whether it has been sent, and its reply has not come. */
bool execution_awaits_reply(const struct execution *execution);
