#pragma once

#include "sessions/store/public.h"

/* The idempotency keys that this node has been asked about. Every node that answers is asked before
 * a key's request runs, so those that are left can tell a lost node's retries from new requests. */

struct key_history {
    bool was_asked;
    bool is_being_placed; /* so lately that its request may still be on its way to a node */
};

/* Notes that the key is being asked about, and says what was known before. */
struct key_history asked_keys_note(struct store *store, const char *owner, const char *key);
