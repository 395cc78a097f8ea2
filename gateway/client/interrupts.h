#pragma once

/* Ctrl-C and its like, put off until the command has tidied up. */

/* From now on SIGINT, SIGTERM and SIGHUP are only counted. The third ends the process at once. */
void interrupts_catch(void);

unsigned interrupts_count(void);

/* Dies of the first that was caught, if any, so that a calling shell knows to stop as well. */
void interrupts_honour(void);
