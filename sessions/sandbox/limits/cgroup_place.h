#pragma once

/* The directory of a process's own cgroup in the v1 hierarchy that has `controller`, or with NULL
 * in the v2 hierarchy. `membership` is the text of /proc/PID/cgroup, and `mountinfo` that of
 * /proc/PID/mountinfo. Returns NULL if no mount shows that cgroup; the caller frees the rest. */
char *cgroup_place(const char *controller, const char *membership, const char *mountinfo);
