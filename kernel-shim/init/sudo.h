#pragma once

/* What this program does under the name `sudo`, which only an unsealed jail has. It runs a command
 * that takes itself for root: its ids read as 0, and its changes of ids and of owners succeed and
 * do nothing. It gains no right that the caller lacks. Returns an exit status on failure. */
int sudo_main(int count, char **words);
