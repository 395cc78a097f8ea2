#pragma once

#include "sessions/store/public.h"

struct manager;

/* What a sleeping session or a snapshot keeps of its kernels: a file for each in saved/ID/, and a
 * manifest among the record's settings. Later versions read it: never change what a key means.
 *
 *   {"bytes", "not_carried", "untold", "kernels": [{"id", "spec", "cwd", "env", "file"?,
 * "bytes"?}]}
 *
 * It may also have "scratch", which describes a bundle: see session/scratch.h.
 *
 * "untold" is the part of "not_carried" of which no kernel will tell its user.
 *
 * A manifest is stored only after its files are whole, and leaves the store before its kernels run
 * any of the user's code. So one that is found is current, however the last gateway ended. */
#define SAVED_SETTING "saved"

/* Borrowed. NULL if the record has none. */
json_t *saved_manifest(const struct record *record);

/* The manifest's entry for a kernel. Borrowed; NULL if there is none. */
json_t *saved_kernel(const struct record *record, const char *kernel_id);

/* A new {"bytes", "not_carried"}, or NULL. */
json_t *saved_model(const struct record *record);

/* Each returns a descriptor, or -1. `id` is the record's. */
int saved_create_file(const struct manager *manager, const char *id, const char *name,
                      struct error *err);
int saved_open_file(const struct manager *manager, const char *id, const char *name,
                    struct error *err);

/* Gives `to` the files that the manifest of `from` names. They share their blocks. */
bool saved_share_files(const struct manager *manager, const struct record *from, const char *to,
                       struct error *err);

/* Removes, off the loop, the files that the record's manifest does not name, and puts the names of
 * the rest on the disk. None may be in the making. */
void saved_tidy(struct manager *manager, const struct record *record);

/* Takes a kernel out of the manifest of a session that is not running. */
bool saved_drop_kernel(struct manager *manager, const struct record *record, const char *kernel_id,
                       struct error *err);
