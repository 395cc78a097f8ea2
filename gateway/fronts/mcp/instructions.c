#include "gateway/fronts/mcp/instructions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "gateway/fronts/mcp/session_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernelspec/public.h"

enum {
    MAX_LIST_BYTES = 300
};

/* A line of its own, unless the list is empty. */
static void add_list(struct buffer *out, const char *heading, const struct string_list *items)
{
    size_t start = out->len + strlen(heading);
    size_t shown = 0;

    if (items->count == 0)
        return;
    buffer_format(out, "%s: ", heading);
    for (; shown < items->count && out->len - start < MAX_LIST_BYTES; shown++)
        buffer_format(out, "%s%.100s", shown > 0 ? ", " : "", items->items[shown]);
    if (shown < items->count)
        buffer_format(out, " and %zu more", items->count - shown);
    buffer_add(out, ".\n");
}

static void add_kernel(const struct profile *profile, const char *name, bool is_default,
                       struct string_list *kernels, struct string_list *libraries)
{
    struct kernelspec *spec = catalog_load(profile, name, &(struct error){0});

    if (!spec)
        return;

    AUTO_FREE char *entry = alloc_format("%s (%.30s%s)", name,
                                         json_string_value(json_object_get(spec->json, "language")),
                                         is_default ? ", the default" : "");
    string_list_add(kernels, entry);
    if (libraries->count == 0 && catalog_speaks(spec, "python"))
        libraries_list(spec, libraries);
    kernelspec_free(spec);
}

static void add_kernels(const struct profile *profile, const char *asked, const char *usual,
                        struct buffer *out)
{
    AUTO_FREE char *first = catalog_resolve(profile, asked, usual, &(struct error){0});
    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list kernels = {0};
    AUTO_STRINGS struct string_list libraries = {0};

    catalog_list(profile, &names);
    if (first)
        add_kernel(profile, first, true, &kernels, &libraries);
    for (size_t i = 0; i < names.count; i++) {
        if (!first || strcmp(names.items[i], first) != 0)
            add_kernel(profile, names.items[i], false, &kernels, &libraries);
    }
    for (size_t i = 0; i < libraries.count; i++) {
        if (bytes_starts_with(bytes_of(libraries.items[i]), "duckdb "))
            string_list_add(&kernels, asked && strcasecmp(asked, "sql") == 0
                                          ? "sql (DuckDB, the default)"
                                          : "sql (DuckDB)");
    }
    if (kernels.count == 0)
        buffer_add(out, "There is no kernel, so use run_command.\n");
    add_list(out, "Kernels", &kernels);
    add_list(out, "Python has", &libraries);
}

static void add_programs(struct buffer *out)
{
    static const char *const programs[] = {"git",   "curl", "gcc",  "make",   "node",  "npm",
                                           "cargo", "go",   "java", "ffmpeg", "pandoc"};
    AUTO_STRINGS struct string_list found = {0};

    for (size_t i = 0; i < ARRAY_LEN(programs); i++) {
        AUTO_FREE char *path = alloc_format("/usr/bin/%s", programs[i]);
        AUTO_FREE char *real = realpath(path, NULL);

        if (real && jail_shows_system_path(real))
            string_list_add(&found, programs[i]);
    }
    add_list(out, "Programs include", &found);
}

static void add_packages(const struct package_policy *policy, struct buffer *out)
{
    AUTO_STRINGS struct string_list names = {0};

    for (size_t i = 0; i < json_array_size(policy->wishes); i++) {
        json_field_strings(json_array_get(policy->wishes, i), "pip", &names, &(struct error){0});
        json_field_strings(json_array_get(policy->wishes, i), "conda", &names, &(struct error){0});
    }

    /* A requirement may go on with a URL, and that with a password. */
    for (size_t i = 0; i < names.count; i++)
        names.items[i][strcspn(names.items[i], " @:;")] = '\0';
    add_list(out, "Also installed", &names);
    if (policy->may_ask)
        buffer_add(out, "For other packages, call new_session with \"packages\".\n");
}

static void add_mounts(const struct jail_mounts *mounts, struct buffer *out)
{
    AUTO_STRINGS struct string_list entries = {0};

    for (const struct jail_mount *each = mounts->items; each < mounts->items + mounts->count;
         each++) {
        AUTO_FREE char *entry =
            alloc_format("%s (%s)", each->jail,
                         each->kind == JAIL_MOUNT_COW          ? "a private copy; see show_changes"
                         : each->kind == JAIL_MOUNT_READ_WRITE ? "writes change the user's files"
                                                               : "read-only");

        string_list_add(&entries, entry);
    }
    if (entries.count == 0)
        buffer_add(out, "None of the user's folders is mounted.\n");
    add_list(out, "The user's folders", &entries);
}

static void add_network(const struct network_policy *policy, struct buffer *out)
{
    AUTO_JSON json_t *rules = json_pack("{so}", "allow", egress_rules_to_json(&policy->allow));
    AUTO_STRINGS struct string_list hosts = {0};

    json_field_strings(rules, "allow", &hosts, &(struct error){0});
    if (hosts.count == 0)
        buffer_add(out, "There is no network, so downloads and pip install fail.\n");
    add_list(out, "The network, by an HTTP proxy, reaches only", &hosts);
}

static void add_secrets(const struct secret_policy *policy, struct buffer *out)
{
    AUTO_STRINGS struct string_list variables = {0};
    AUTO_STRINGS struct string_list signed_in = {0};
    const char *name;
    json_t *secret;

    json_object_foreach (policy->wish, name, secret) {
        const json_t *hosts = json_object_get(secret, "hosts");
        AUTO_FREE char *entry =
            alloc_format("%s (for %s%s)", name, json_string_value(json_array_get(hosts, 0)),
                         json_array_size(hosts) > 1 ? " and others" : "");

        if (json_is_string(json_object_get(secret, "header")))
            json_field_strings(secret, "hosts", &signed_in, &(struct error){0});
        else
            string_list_add(&variables, entry);
    }
    add_list(out, "Environment variables that work as credentials in HTTP headers", &variables);
    add_list(out, "Credentials are added for you to requests to", &signed_in);
}

static void add_limits(const struct profile *profile, struct buffer *out)
{
    const struct limits *limits = &profile->limits;

    buffer_format(out,
                  "Limits: %" PRId64 " MiB of memory, %g CPUs, %" PRId64 " processes, %" PRId64
                  " MiB of files, %g s a cell or command (timeout_s).",
                  limits->memory_mb, limits->cpus, limits->pids, limits->disk_mb,
                  limits->timeout_s);
    if (profile->gpus.count > 0)
        buffer_format(out, " GPUs: %zu.", profile->gpus.count);
}

void instructions_write(const struct mcp *mcp, const struct mcp_client *client, struct buffer *out)
{
    const struct profile *profile = owner_choose_profile(client->caller, mcp->options.profiles,
                                                         client->profile, &(struct error){0});

    buffer_add(out, "cellblock runs code in Jupyter kernels in a Linux sandbox, without root. "
                    "Variables and files last from call to call. Paths start from /home/user. ");
    buffer_add(out, choice_is_by_id(client)
                        ? "Begin with new_session, and pass its id as \"session\" in every call.\n"
                        : "Leave out \"session\" unless you were given a session's id.\n");
    if (!profile)
        return;
    if (profile->images.own)
        buffer_format(out, "Its system, with any kernels, is the image %.200s.\n",
                      strrchr(profile->images.own, '/') ? strrchr(profile->images.own, '/') + 1
                                                        : profile->images.own);
    else
        add_kernels(profile, client->kernel, mcp->options.default_kernel, out);
    if (!profile->images.own && !profile->root)
        add_programs(out);
    add_packages(&profile->packages, out);
    add_mounts(&profile->mounts, out);
    add_network(&profile->network, out);
    add_secrets(&profile->secrets, out);
    add_limits(profile, out);
}
