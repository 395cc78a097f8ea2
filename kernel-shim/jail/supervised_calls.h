#pragma once

/* What a supervisor does for a jail. All that a call brings is hostile. */

struct supervised_places {
    int proc; /* the host's /proc */
    int root; /* the supervisor's own, which is empty */
};

/* Answers the calls that come to `listener`, and to each further one that arrives at the datagram
 * socket `inbox`. Returns when no process is under any of their filters. */
void supervised_calls_serve(const struct supervised_places *places, int listener, int inbox);
