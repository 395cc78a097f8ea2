#include "sessions/executions/prompter.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"
#include "protocol/jupyter/compose.h"

/* ipykernel takes Ctrl-D for the end of input. To others it is an answer like any other. */
#define END_OF_INPUT "\x04"

enum {
    PATIENCE_MS = 500,
    MAX_SIGNALS = 4
};

struct prompter {
    struct kernel *kernel;
    uint64_t client;
    bool is_foreign;       /* it has said that it is not ipykernel */
    struct message *reply; /* not sent yet */
    unsigned signals;      /* sent in its place */
    struct timer *patience;
};

static void send_reply(struct prompter *prompter)
{
    AUTO_MESSAGE struct message *reply = TAKE(prompter->reply);

    if (!kernel_send(prompter->kernel, reply, prompter->client, 0, NULL, &(struct error){0}))
        kernel_interrupt(prompter->kernel);
}

/* A signal ends the wait, unless it lands just before the wait begins. A reply that is left unread
 * would answer the next prompt, so it goes only to a kernel that no signal moves. */
static void insist(void *context)
{
    struct prompter *prompter = context;

    if (prompter->signals++ == MAX_SIGNALS) {
        send_reply(prompter);
        return;
    }
    kernel_interrupt(prompter->kernel);
    timer_start(prompter->patience, PATIENCE_MS);
}

static struct message *compose_reply(const struct message *prompt, const char *answer)
{
    AUTO_BUFFER struct buffer content = {0};

    MEMBERS_WRITE(&content, MEMBER_TEXT("status", "ok"), MEMBER_TEXT("value", answer));
    return compose_message(&(struct author){0}, CHANNEL_STDIN, "input_reply",
                           prompt->parts[PART_HEADER], buffer_bytes(&content));
}

void prompter_answer(struct prompter *prompter, struct execution *execution,
                     const struct message *prompt)
{
    bool has_answer = execution->inputs_used < execution->options.inputs.count;
    bool interrupts =
        !has_answer && (prompter->is_foreign || execution->result.cause != CAUSE_NONE);

    prompter_reset(prompter);
    prompter->reply =
        compose_reply(prompt, has_answer ? execution->options.inputs.items[execution->inputs_used++]
                                         : END_OF_INPUT);
    if (!has_answer && execution->result.cause == CAUSE_NONE)
        execution->result.cause = CAUSE_NO_INPUT;
    if (interrupts && !kernel_spec(prompter->kernel)->interrupt_by_message) {
        insist(prompter);
        return;
    }
    if (interrupts)
        kernel_interrupt(prompter->kernel);
    send_reply(prompter);
}

void prompter_reset(struct prompter *prompter)
{
    prompter->signals = 0;
    timer_stop(prompter->patience);
    message_release(TAKE(prompter->reply));
}

void prompter_meet_kernel(struct prompter *prompter, const struct message *info)
{
    prompter->is_foreign =
        !json_raw_says(message_field(info, PART_CONTENT, "implementation"), "ipython");
}

struct prompter *prompter_new(struct event_base *loop, struct kernel *kernel, uint64_t client)
{
    struct prompter *prompter = alloc_zeroed(sizeof(*prompter));

    prompter->kernel = kernel;
    prompter->client = client;
    prompter->patience = timer_new(loop, insist, prompter);
    return prompter;
}

void prompter_free(struct prompter *prompter)
{
    if (!prompter)
        return;
    timer_free(prompter->patience);
    message_release(prompter->reply);
    free(prompter);
}
