#pragma once

#include "protocol/base/json_raw.h"

/* Takes apart and puts together raw JSON objects (see json_raw.h). Values pass through as bytes. */

/* Finds `count` members in one pass. Those that are missing become absent values. */
void members_pick(struct bytes object, const char *const *keys, size_t count, struct bytes *values);

/* The number of an object's members, or of an array's items. */
size_t members_length(struct bytes container);

/* Adds a comma, unless `out` ends with an opening bracket. */
void members_separate(struct buffer *out);

/* Each continues the object that is open at the end of `out`. `key` needs no escaping. */
void members_add_key(struct buffer *out, const char *key);
void members_add(struct buffer *out, const char *key, struct bytes value);
void members_copy(struct buffer *out, const struct json_raw_cursor *member);

/* JSON that never varies, as a string literal: JSON_TEXT({"status":"ok"}). */
#define JSON_TEXT(...) #__VA_ARGS__

/* One member to write. Make it with the macros below. Its key needs no escaping. */
struct member_spec {
    const char *key;
    enum {
        MEMBER_IS_RAW,
        MEMBER_IS_STRING,
        MEMBER_IS_INTEGER,
        MEMBER_IS_OBJECT,
    } kind;
    union {
        struct bytes bytes;
        int64_t integer;
        const struct member_spec *members; /* up to one without a key */
    };
};

#define MEMBER_SPEC(...) ((struct member_spec){__VA_ARGS__})
#define MEMBER_LIST(...) ((const struct member_spec[]){__VA_ARGS__, {0}})

/* `value` is JSON already, and is not read. If it is absent, the member is left out. */
#define MEMBER_RAW(key, value) MEMBER_SPEC(key, MEMBER_IS_RAW, .bytes = (value))
#define MEMBER_LITERAL(key, json) MEMBER_RAW(key, BYTES(json))
#define MEMBER_BOOL(key, value) MEMBER_RAW(key, (value) ? BYTES("true") : BYTES("false"))
#define MEMBER_INT(key, value) MEMBER_SPEC(key, MEMBER_IS_INTEGER, .integer = (int64_t)(value))
#define MEMBER_OBJECT(key, ...) \
    MEMBER_SPEC(key, MEMBER_IS_OBJECT, .members = MEMBER_LIST(__VA_ARGS__))

/* Each is escaped. The second takes a C string, and writes null for NULL. */
#define MEMBER_STRING(key, value) MEMBER_SPEC(key, MEMBER_IS_STRING, .bytes = (value))
#define MEMBER_TEXT(key, text) members_text(key, text)
struct member_spec members_text(const char *key, const char *text);

/* WRITE appends a whole object. OPEN leaves it open, ADD continues it, and CLOSE ends it too:
 *
 *     MEMBERS_WRITE(out, MEMBER_TEXT("name", name), MEMBER_RAW("data", data)); */
#define MEMBERS_WRITE(out, ...) members_write(out, "{", MEMBER_LIST(__VA_ARGS__), "}")
#define MEMBERS_OPEN(out, ...) members_write(out, "{", MEMBER_LIST(__VA_ARGS__), "")
#define MEMBERS_ADD(out, ...) members_write(out, "", MEMBER_LIST(__VA_ARGS__), "")
#define MEMBERS_CLOSE(out, ...) members_write(out, "", MEMBER_LIST(__VA_ARGS__), "}")
void members_write(struct buffer *out, const char *before, const struct member_spec *members,
                   const char *after);

/* Continues the open object with a member that is left open: `opener` is "{", "[" or a quote. */
void members_begin(struct buffer *out, const char *key, const char *opener);

/* Appends `object` with `key` set to `value`, or without `key` if `value` is absent. Anything but
 * an object counts as an empty one. */
void members_replace(struct bytes object, const char *key, struct bytes value, struct buffer *out);

/* Whether `value` has more than `max_depth` levels of objects and arrays. */
bool members_nest_deeper(struct bytes value, size_t max_depth);

/* How much of `value` an error message should show, for "%.*s". */
int members_quote_len(struct bytes value);
