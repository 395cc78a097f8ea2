#pragma once

#include "protocol/base/buffer.h"
#include "sessions/store/state_dir.h"

/* Encrypts what must outlast the gateway, and yet not be in the store as it is. The key is the file
 * secrets.key in the state directory. */

/* Where a record's settings have such text: {VAULT_SETTING: {VAULT_MEMBER: TEXT}}. */
#define VAULT_SETTING "secrets"
#define VAULT_MEMBER "sealed"

/* Makes the key if there is none. That waits for the disk, so a server calls this before it serves.
 * Otherwise the first seal does. */
bool vault_prepare(const struct state_dir *state, struct error *err);

/* Returns base64, which the caller frees, or NULL. */
char *vault_seal(const struct state_dir *state, struct bytes text, struct error *err);
bool vault_open(const struct state_dir *state, const char *sealed, struct buffer *text,
                struct error *err);

/* No node has another's key. So in a file of tarball_rows.h, the first changes all that is sealed
 * to a key made from `shared`, which they all know, and the second changes it to the receiver's
 * own. */
bool vault_send_rows(const struct state_dir *state, const char *path, struct bytes shared,
                     struct error *err);
bool vault_receive_rows(const struct state_dir *state, const char *path, struct bytes shared,
                        struct error *err);
