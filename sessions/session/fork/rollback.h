#pragma once

#include "protocol/base/string_list.h"
#include "sessions/session/fork/operation.h"

struct manager;

/* Ends the first kernel's work, and returns its variables and the files to the checkpoint. Once it
 * has changed anything it goes on to the end, whatever becomes of its caller, its session or the
 * gateway: see restoration.h. */
struct operation *checkpoint_roll_back(struct manager *manager, struct session *session,
                                       const char *name, const struct operation_caller *caller,
                                       struct error *err);

/* Those that an earlier gateway left unfinished. */
struct rollbacks;

/* Takes them up, before any adopted session can start an execution or a kernel. Adds the folders
 * of their checkpoints to `folders`. */
struct rollbacks *rollbacks_recover(struct manager *manager, struct string_list *folders);

/* Lets them go on, once every shim has reported, and frees `rollbacks`. */
void rollbacks_resume(struct rollbacks *rollbacks);
