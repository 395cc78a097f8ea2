#pragma once

struct lease;

/* Ends a sandbox's watches on directories, telling their clients that it no longer runs. */
void watches_end(struct lease *lease);
