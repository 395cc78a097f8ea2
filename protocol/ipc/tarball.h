#pragma once

/* The contract between the gateway and cellblock-tarball.
 *
 * A tarball is a pax archive of what moves from one node to another. Its top holds directories, and
 * the one file TARBALL_ROWS. It keeps what a fork's copy does: see sessions/workspace/copy_tree.h.
 *
 *   pack NAME PATH [NAME PATH]...           writes one to the stream
 *   unpack FOLDER MAX_BYTES RESERVE_BYTES   reads one from it
 *
 * Its last act is to write its verdict: TARBALL_DONE, or why it failed. */

#define TARBALL_ROWS "rows.db"
#define TARBALL_DONE "done"

enum {
    TARBALL_STREAM_FD = 3,
    TARBALL_VERDICT_FD = 4,
};
