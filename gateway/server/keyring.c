#include "gateway/server/keyring.h"

#include <sodium.h>
#include <stdlib.h>

#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/jupyter/kernelspec.h"

enum {
    MAX_NAME_BYTES = 64
};

struct key {
    struct key_digest digest;
    struct owner *owner;
    bool is_issued; /* it is not the config's */
};

struct key_digest keyring_digest_token(const char *token)
{
    struct key_digest digest;

    crypto_generichash(digest.bytes, sizeof(digest.bytes), (const unsigned char *)token,
                       strlen(token), NULL, 0);
    return digest;
}

static struct key cut_key(const char *token, struct owner *owner)
{
    return (struct key){.digest = keyring_digest_token(token), .owner = owner};
}

/* Compares digests, so that the time taken shows neither a token nor its length. */
static bool are_alike(const struct key *one, const struct key *other)
{
    return sodium_memcmp(&one->digest, &other->digest, sizeof(one->digest)) == 0;
}

struct owner *keyring_find(const struct keyring *ring, const char *token)
{
    struct key presented = cut_key(token, NULL);

    for (size_t i = 0; i < ring->count; i++) {
        if (!ring->keys[i].owner->is_revoked && are_alike(&ring->keys[i], &presented))
            return ring->keys[i].owner;
    }
    return NULL;
}

static struct key *find_key(const struct keyring *ring, const char *name)
{
    for (size_t i = 0; i < ring->count; i++) {
        if (strcmp(ring->keys[i].owner->name, name) == 0)
            return &ring->keys[i];
    }
    return NULL;
}

struct owner *keyring_find_by_name(const struct keyring *ring, const char *name)
{
    const struct key *key = find_key(ring, name);

    return key ? key->owner : NULL;
}

static void append(struct keyring *ring, struct key key)
{
    owner_retain(key.owner);
    ring->keys = alloc_resize(ring->keys, ring->count + 1, sizeof(key));
    ring->keys[ring->count++] = key;
}

static bool add(struct keyring *ring, const char *token, struct owner *owner, struct error *err)
{
    const struct owner *holder = keyring_find(ring, token);

    if (holder) {
        return error_set(err, ERROR_INVALID, "\"%s\" and \"%s\" have the same token", holder->name,
                         owner->name);
    }
    append(ring, cut_key(token, owner));
    return true;
}

bool keyring_add_admin(struct keyring *ring, const char *token, struct error *err)
{
    struct owner *admin = owner_new(OWNER_ADMIN, true);
    bool added = add(ring, token, admin, err);

    owner_release(admin);
    return added;
}

static bool check_name(const char *name, struct error *err)
{
    /* A name may become part of a path. */
    if (!kernelspec_name_is_valid(name) || name[0] == '.' || strlen(name) > MAX_NAME_BYTES) {
        return error_set(err, ERROR_INVALID,
                         "\"name\" has up to %d letters, digits, '.', '_' and '-', and does not "
                         "start with '.'",
                         MAX_NAME_BYTES);
    }
    return strcmp(name, OWNER_ADMIN) != 0 ||
           error_set(err, ERROR_INVALID, "\"%s\" names the gateway's own token", name);
}

static bool read_rights(struct owner *owner, const json_t *json, const struct profiles *profiles,
                        struct error *err)
{
    if (!json_field_bool(json, "admin", &owner->is_admin, err) ||
        !json_field_bool(json, "metrics_only", &owner->is_monitor, err) ||
        !json_field_integer(json, "max_sessions", 1, INT32_MAX, &owner->max_sessions, err) ||
        !json_field_integer(json, "max_memory_mb", 1, INT32_MAX, &owner->max_memory_mb, err) ||
        !json_field_strings(json, "profiles", &owner->profiles, err))
        return false;
    if (owner->is_admin && owner->is_monitor)
        return error_set(err, ERROR_INVALID, "\"metrics_only\" rules out \"admin\"");
    if (json_is_array(json_object_get(json, "profiles")) && owner->profiles.count == 0)
        return error_set(err, ERROR_INVALID, "\"profiles\" is empty: leave it out to allow all");
    for (size_t i = 0; profiles && i < owner->profiles.count; i++) {
        if (!profiles_find(profiles, owner->profiles.items[i], err))
            return false;
    }
    return true;
}

struct owner *keyring_read_owner(const char *name, const json_t *rights,
                                 const struct profiles *profiles, struct error *err)
{
    struct owner *owner = check_name(name, err) ? owner_new(name, false) : NULL;

    if (owner && !read_rights(owner, rights, profiles, err))
        owner_release(TAKE(owner));
    return owner;
}

static bool read_token(struct token *token, const json_t *json, const char *base, struct error *err)
{
    const char *text = NULL;
    const char *file = NULL;

    if (!json_field_string(json, "token", &text, err) ||
        !json_field_string(json, "token_file", &file, err))
        return false;
    if (!text == !file) {
        error_set(err, ERROR_INVALID, "give either \"token\" or \"token_file\"");
        return false;
    }
    token->text = alloc_string(text);
    token->file = file ? path_resolve(base, file) : NULL;
    return token_complete(token, err);
}

static bool read_entry(struct keyring *ring, json_t *json, const struct keyring_source *source,
                       struct string_list *secrets, struct error *err)
{
    static const char *const keys[] = {"name",          "token",        "token_file",
                                       "admin",         "profiles",     "max_sessions",
                                       "max_memory_mb", "metrics_only", NULL};
    CLEANUP(token_clear) struct token token = {0};
    const char *name = NULL;

    if (!json_is_object(json))
        return error_set(err, ERROR_INVALID, "expected an object");
    if (!json_field_only(json, keys, err) || !json_field_require(json, "name", err) ||
        !json_field_string(json, "name", &name, err) || !check_name(name, err))
        return false;
    if (keyring_find_by_name(ring, name))
        return error_set(err, ERROR_INVALID, "the name \"%s\" is used twice", name);
    if (!read_token(&token, json, source->base, err))
        return false;
    if (token.file || source->file)
        string_list_add(secrets, token.file ? token.file : source->file);

    struct owner *owner = keyring_read_owner(name, json, source->profiles, err);
    bool added = owner && add(ring, token.text, owner, err);

    owner_release(owner);
    return added;
}

bool keyring_read(struct keyring *ring, const struct keyring_source *source,
                  struct string_list *secrets, struct error *err)
{
    size_t index;
    json_t *entry;

    json_array_foreach (source->tokens, index, entry) {
        if (!read_entry(ring, entry, source, secrets, err))
            return error_wrap(err, "\"tokens\"[%zu]", index);
    }
    return true;
}

/* Returns whether its holder has lost anything. `fresh` is NULL if the name has gone. */
static bool update_key(struct key *key, const struct key *fresh)
{
    struct owner *owner = key->owner;
    bool loses = !owner->is_revoked &&
                 (!fresh || !are_alike(key, fresh) || owner->is_admin > fresh->owner->is_admin ||
                  owner->is_monitor < fresh->owner->is_monitor);

    owner->is_revoked = true;
    if (fresh) {
        key->digest = fresh->digest;
        key->is_issued = fresh->is_issued;
        owner_update(owner, fresh->owner);
    }
    return loses;
}

void keyring_update(struct keyring *ring, const struct keyring *fresh,
                    void (*on_loss)(const struct owner *owner, void *context), void *context)
{
    for (struct key *key = ring->keys; key < ring->keys + ring->count; key++) {
        const struct key *successor = find_key(fresh, key->owner->name);

        if ((successor || !key->is_issued) && update_key(key, successor))
            on_loss(key->owner, context);
    }
    for (size_t i = 0; i < fresh->count; i++) {
        if (!find_key(ring, fresh->keys[i].owner->name))
            append(ring, fresh->keys[i]);
    }
}

bool keyring_is_configured(const struct keyring *ring, const char *name)
{
    const struct key *key = find_key(ring, name);

    return key && !key->is_issued && !key->owner->is_revoked;
}

void keyring_issue(struct keyring *ring, struct owner *model, struct key_digest digest)
{
    struct key fresh = {digest, model, true};
    struct key *key = find_key(ring, model->name);

    if (!key)
        append(ring, fresh);
    else if (!keyring_is_configured(ring, model->name))
        update_key(key, &fresh);
}

bool keyring_withdraw(struct keyring *ring, const char *name)
{
    struct key *key = find_key(ring, name);

    return key && key->is_issued && update_key(key, NULL);
}

struct owner *keyring_owner_at(const struct keyring *ring, size_t index)
{
    return ring->keys[index].owner;
}

void keyring_clear(struct keyring *ring)
{
    for (size_t i = 0; i < ring->count; i++)
        owner_release(ring->keys[i].owner);
    free(ring->keys);
    *ring = (struct keyring){0};
}

struct bytes keyring_digest(const struct keyring *ring, const char *name)
{
    const struct key *key = find_key(ring, name);

    return key && !key->owner->is_revoked
               ? (struct bytes){(const char *)&key->digest, sizeof(key->digest)}
               : BYTES("");
}

struct bytes keyring_admin_digest(const struct keyring *ring)
{
    return keyring_digest(ring, OWNER_ADMIN);
}
