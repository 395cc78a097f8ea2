#pragma once

#include "gateway/fronts/e2b/front.h"

/* A template is a profile or a snapshot. A client writes [TEAM/]NAME[@BUILD][:TAG]. Each tag is a
 * snapshot of its own: NAME for "default", and NAME..TAG for any other. The caller frees each
 * `char *`. */

#define USUAL_TAG "default"
#define DEFAULT_TEMPLATE "code-interpreter-v1"

char *template_bare_name(const char *template);

/* Points into `template`; NULL if it has none. */
const char *template_tag(const char *template);

char *template_snapshot(const char *template);
char *template_snapshot_of_tag(const char *template, const char *tag);

/* NAME:TAG, for a snapshot's name. */
char *template_of_snapshot(const char *snapshot);

/* The tag that a snapshot is, or NULL if it is not of that template. It points into `snapshot`, or
 * is static. */
const char *template_tag_of(const char *template, const char *snapshot);

/* As template_snapshot, but NULL if it means a profile. */
char *template_unless_profile(const struct e2b *e2b, const char *template);

/* The SDKs' own defaults mean the caller's default profile, unless a profile has their name. */
struct profile *template_profile(const struct e2b *e2b, const struct owner *caller,
                                 const char *template, struct error *err);
