#pragma once

#include "gateway/client/job.h"
#include "protocol/nbformat/ipynb.h"

/* Makes a notebook ready to run, in a new session of a connected job: chooses its kernel, adds its
 * parameters (see parameters.h), drops old outputs, and uploads it. */
bool preparation_upload(struct job *job, struct ipynb *notebook, struct bytes parameters,
                        const char *label, struct error *err);

/* Whether a run includes that cell. */
bool preparation_includes(const struct cell *cell);
