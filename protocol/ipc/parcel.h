#pragma once

/* The contract between the gateway and cellblock-parcel.
 *
 * A parcel is a pax archive of what moves from one node to another. Its top holds directories, and
 * the one file PARCEL_ROWS. It keeps what a fork's copy does: see sessions/workspace/copy_tree.h.
 *
 *   pack NAME PATH [NAME PATH]...           writes one to the stream
 *   unpack FOLDER MAX_BYTES RESERVE_BYTES   reads one from it
 *
 * Its last act is to write its verdict: PARCEL_DONE, or why it failed. */

#define PARCEL_ROWS "rows.db"
#define PARCEL_DONE "done"

enum {
    PARCEL_STREAM_FD = 3,
    PARCEL_VERDICT_FD = 4,
};
