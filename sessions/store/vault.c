#include "sessions/store/vault.h"

#include <errno.h>
#include <sodium.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/file.h"

#define SEALED_PATH "'$." VAULT_SETTING "." VAULT_MEMBER "'"
#define SEALED "json_extract(CAST(settings AS TEXT), " SEALED_PATH ")"

enum {
    NONCE_BYTES = crypto_secretbox_NONCEBYTES,
    ADDED_BYTES = NONCE_BYTES + crypto_secretbox_MACBYTES,
    MAX_KEY_FILE_BYTES = 1024,
};

struct key {
    unsigned char bytes[crypto_secretbox_KEYBYTES];
};

static struct key key_of(struct bytes text)
{
    static const unsigned char purpose[] = "cellblock: sealed secrets";
    struct key key;

    crypto_generichash(key.bytes, sizeof(key.bytes), (const unsigned char *)text.data, text.len,
                       purpose, sizeof(purpose));
    return key;
}

static bool make_key_file(const char *path, struct buffer *text, struct error *err)
{
    struct key random;

    randombytes_buf(random.bytes, sizeof(random.bytes));
    base64_encode((struct bytes){(const char *)random.bytes, sizeof(random.bytes)}, text);
    buffer_end_line(text);
    return file_replace(path, buffer_bytes(text), 0600, err);
}

static bool load_key(const struct state_dir *state, bool may_make, struct key *key,
                     struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/secrets.key", state->path);
    AUTO_BUFFER struct buffer text = {0};

    if (!file_read(path, MAX_KEY_FILE_BYTES, &text, err) &&
        !(may_make && err->errnum == ENOENT && make_key_file(path, &text, err)))
        return false;

    struct bytes trimmed = bytes_trim(buffer_bytes(&text));
    *key = key_of(trimmed);
    return trimmed.len >= sizeof(key->bytes) || error_set(err, ERROR_FAILED, "%s is damaged", path);
}

static char *seal(const struct key *key, struct bytes text)
{
    AUTO_FREE unsigned char *box = alloc_zeroed(ADDED_BYTES + text.len);
    AUTO_BUFFER struct buffer sealed = {0};

    randombytes_buf(box, NONCE_BYTES);
    crypto_secretbox_easy(box + NONCE_BYTES, (const unsigned char *)text.data, text.len, box,
                          key->bytes);
    base64_encode((struct bytes){(const char *)box, ADDED_BYTES + text.len}, &sealed);
    return buffer_take(&sealed);
}

static bool unseal(const struct key *key, const char *sealed, struct buffer *text)
{
    AUTO_BUFFER struct buffer box = {0};

    if (!base64_decode(bytes_of(sealed), &box) || box.len < ADDED_BYTES)
        return false;

    const unsigned char *nonce = (const unsigned char *)box.data;
    AUTO_FREE unsigned char *plain = alloc_zeroed(box.len);
    if (crypto_secretbox_open_easy(plain, nonce + NONCE_BYTES, box.len - NONCE_BYTES, nonce,
                                   key->bytes) != 0)
        return false;
    buffer_append(text, (struct bytes){(const char *)plain, box.len - ADDED_BYTES});
    return true;
}

bool vault_prepare(const struct state_dir *state, struct error *err)
{
    return load_key(state, true, &(struct key){0}, err);
}

char *vault_seal(const struct state_dir *state, struct bytes text, struct error *err)
{
    struct key key;

    return load_key(state, true, &key, err) ? seal(&key, text) : NULL;
}

bool vault_open(const struct state_dir *state, const char *sealed, struct buffer *text,
                struct error *err)
{
    struct key key;

    return load_key(state, false, &key, err) &&
           (unseal(&key, sealed, text) ||
            error_set(err, ERROR_FAILED, "they were stored under another secrets.key"));
}

struct change {
    const struct state_dir *state;
    struct key shared;
    bool is_sending;
};

/* What could not be opened here anyway travels as it is, so that its session can still move. */
static void change_key(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    const struct change *change = sqlite3_user_data(call);
    const char *sealed = (const char *)sqlite3_value_text(arguments[0]) ?: "";
    AUTO_BUFFER struct buffer text = {0};
    struct error err;

    if (change->is_sending ? !vault_open(change->state, sealed, &text, &err)
                           : !unseal(&change->shared, sealed, &text)) {
        sqlite3_result_value(call, arguments[0]);
        return;
    }

    char *changed = change->is_sending ? seal(&change->shared, buffer_bytes(&text))
                                       : vault_seal(change->state, buffer_bytes(&text), &err);
    if (changed)
        sqlite3_result_text(call, changed, -1, free);
    else
        sqlite3_result_error(call, err.message, -1);
}

static bool change_rows(struct change change, const char *path, struct error *err)
{
    sqlite3 *db = NULL;
    bool is_well =
        sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK &&
        sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) == SQLITE_OK &&
        sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL) == SQLITE_OK &&
        sqlite3_create_function(db, "change_key", 1, SQLITE_UTF8 | SQLITE_DIRECTONLY, &change,
                                change_key, NULL, NULL) == SQLITE_OK &&
        sqlite3_exec(
            db,
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "UPDATE sessions SET settings = CAST(json_set(CAST(settings AS TEXT), " SEALED_PATH
            ", change_key(" SEALED ")) AS BLOB) WHERE " SEALED " NOTNULL",
            NULL, NULL, NULL) == SQLITE_OK;

    if (!is_well)
        error_set(err, ERROR_FAILED, "the sessions' rows: %s", sqlite3_errmsg(db));
    sqlite3_close(db);
    return is_well;
}

bool vault_send_rows(const struct state_dir *state, const char *path, struct bytes shared,
                     struct error *err)
{
    return change_rows((struct change){state, key_of(shared), true}, path, err);
}

bool vault_receive_rows(const struct state_dir *state, const char *path, struct bytes shared,
                        struct error *err)
{
    return change_rows((struct change){state, key_of(shared), false}, path, err);
}
