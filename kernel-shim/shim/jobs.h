#pragma once

#include "kernel-shim/shim/deadline.h"
#include "kernel-shim/shim/spawner.h"
#include "kernel-shim/shim/uplink.h"

/* The commands that run in the jail. Their descriptors and deadlines live here, so that they carry
 * on while no gateway is connected. */
struct jobs;

struct jobs *jobs_new(struct event_base *loop, struct deadlines *clock, struct uplink *uplink,
                      struct spawner *spawner);

/* Acts on one of the requests for commands. One for a command that has ended is ignored. */
void jobs_take_request(struct jobs *jobs, const struct frame *request);

/* Reads output again, once the uplink takes it. */
void jobs_resume(struct jobs *jobs);

/* Emits EVENT_REPORT_COMMAND for each. */
void jobs_report(struct jobs *jobs);
