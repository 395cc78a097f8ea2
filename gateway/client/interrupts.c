#include "gateway/client/interrupts.h"

#include <signal.h>
#include <stdio.h>

#include "protocol/base/macros.h"

enum {
    MOST_PUT_OFF = 2
};

static volatile sig_atomic_t first;
static volatile sig_atomic_t count;

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void on_signal(int number)
{
    if (count == 0)
        first = number;
    count = count + 1;
    if (count > MOST_PUT_OFF)
        die_of(number);
}

void interrupts_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};

    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        struct sigaction before;

        /* nohup means what it says. */
        if (numbers[i] != SIGHUP ||
            (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler != SIG_IGN))
            sigaction(numbers[i], &action, NULL);
    }
}

unsigned interrupts_count(void)
{
    return (unsigned)count;
}

void interrupts_honour(void)
{
    if (count > 0) {
        fflush(stdout);
        die_of(first);
    }
}
