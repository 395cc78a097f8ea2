#pragma once

/* Kills the jail's own processes, and returns once no jail is left within it: those would end with
 * this init. SIGCHLD is blocked. */
void linger_for_forks(void);
