#pragma once

#include <jansson.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* A kernel.json and its directory. */
struct kernelspec {
    char *name;
    char *directory;
    char *root;              /* the image in which `directory` and `argv` lie; NULL for this host */
    json_t *json;            /* with every key that clients require */
    struct string_list argv; /* {resource_dir} and {prefix} are filled in */
    struct string_list env;  /* NAME=VALUE; a value may refer to others as ${NAME} */
    bool interrupt_by_message;
};

/* Letters, digits, '.', '_' and '-', as Jupyter requires; never a path. */
bool kernelspec_name_is_valid(const char *name);

/* Takes over the reference to `json`. */
struct kernelspec *kernelspec_new(const char *name, const char *directory, json_t *json,
                                  struct error *err);
struct kernelspec *kernelspec_load(const char *name, const char *directory, struct error *err);
void kernelspec_free(struct kernelspec *spec);

/* Whether it is one that `cellblock install-kernelspec` wrote, and so only wraps another. */
bool kernelspec_is_wrapper(const struct kernelspec *spec);

/* Adds the names of the files that clients may fetch: logos, kernel.js and kernel.css. In an
 * image, links are left out: this host would follow them to its own files. */
void kernelspec_list_resources(const struct kernelspec *spec, struct string_list *files);

/* Sets the spec's variables in `env`. References are filled from `env`, never from the host. */
void kernelspec_apply_env(const struct kernelspec *spec, struct string_list *env);
