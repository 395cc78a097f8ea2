/* Provides "image". kernel-shim/jail/scripts/pull_image.sh does the work, in the build's jail, in
 * two steps: it finds the image's digest, and, unless the cache has that, fetches and unpacks it.
 */

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/environment/image_config.h"
#include "sessions/environment/provider.h"

/* Where the build sees these. */
#define SOURCE_FILE "/run/cellblock-image/source"
#define CERTIFICATES "/run/cellblock-image/certificates"

enum {
    FRESH_S = 600 /* for which a tag is taken to mean the same digest */
};

extern const char pull_image_script[];
EMBED(pull_image_script, "kernel-shim/jail/scripts/pull_image.sh");

struct pull {
    struct image_reference reference;
    struct string_list env;
    char *digest;
};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* The repository or the file, without a tag. */
static char *name_source(const struct image_reference *reference)
{
    return image_reference_format(&(struct image_reference){
        .transport = reference->transport, .host = reference->host, .name = reference->name});
}

static bool is_writable(const struct profile *profile, const struct image_reference *reference)
{
    for (size_t i = 0; !reference->host && i < profile->mounts.count; i++) {
        const struct jail_mount *mount = &profile->mounts.items[i];

        if (mount->kind == JAIL_MOUNT_READ_WRITE && path_beneath(mount->host, reference->name))
            return true;
    }
    return false;
}

/* Changes whenever the file, or a folder's index, does. */
static json_t *stamp_file(const struct image_reference *reference)
{
    AUTO_FREE char *index = path_resolve(reference->name, "index.json");
    struct stat info;

    if (stat(index, &info) < 0 && stat(reference->name, &info) < 0)
        return json_null();
    return json_pack("[I I I I]", (json_int_t)info.st_ino, (json_int_t)info.st_size,
                     (json_int_t)info.st_ctim.tv_sec, (json_int_t)info.st_ctim.tv_nsec);
}

static bool recall(const struct provision *asked, struct image_reference *reference, bool *is_own,
                   struct error *err)
{
    const char *source = text_of(asked->recorded, "source");

    *is_own = json_is_true(json_object_get(asked->recorded, "own"));
    if (!image_reference_read(reference, source ? source : "", NULL, err))
        return false;
    alloc_replace(&reference->tag, text_of(asked->recorded, "tag"));
    return *is_own || image_policy_knows(&asked->profile->images, reference) ||
           error_set(err, ERROR_FORBIDDEN, "%s no longer matches the profile's \"images\"", source);
}

static bool plan(const struct provision *asked, struct recipe *recipe, struct error *err)
{
    const struct image_policy *policy = &asked->profile->images;
    const char *wish = json_string_value(asked->wish);
    AUTO_IMAGE_REFERENCE struct image_reference reference = {0};
    bool is_own = false;

    if (asked->wish && !wish)
        return error_set(err, ERROR_INVALID, "expected a string");
    if (!wish && !asked->recorded && !policy->own)
        return true;
    if (!(asked->recorded ? recall(asked, &reference, &is_own, err)
                          : image_policy_grant(policy, wish, &reference, &is_own, err)))
        return false;

    /* A session could put a link in its place, between the check of its path and the mount. */
    bool is_exposed = is_writable(asked->profile, &reference);
    if (is_exposed && !is_own)
        return error_set(err, ERROR_FORBIDDEN,
                         "%s lies in a mount that sessions can write to; move it elsewhere",
                         reference.name);

    const char *digest = text_of(asked->recorded, "digest") ?: reference.digest;
    if (digest && reference.host && !reference.digest)
        reference.digest = alloc_string(digest);

    /* What a profile may not reach, it must not get from another's request. */
    AUTO_FREE char *text = image_reference_format(&reference);
    recipe->is_shared = true;
    recipe->is_on_demand = !is_own;
    recipe->fresh_s = reference.host && !digest ? FRESH_S : 0;
    recipe->json =
        json_pack("{ss ss* sb sb sO* so* so}", "reference", text, "digest", digest, "own", is_own,
                  "trusted", is_own && !is_exposed, "registry",
                  reference.host ? json_object_get(policy->registries, reference.host) : NULL,
                  "stamp", reference.host ? NULL : stamp_file(&reference), "private",
                  egress_ranges_to_json(&asked->profile->network.allow_private));
    return recipe->json || error_set(err, ERROR_INVALID, "its path is not UTF-8");
}

static bool check_tool(const char *name, struct error *err)
{
    AUTO_FREE char *packaged = path_resolve("/usr/bin", name);
    AUTO_FREE char *local = path_resolve("/usr/local/bin", name);

    return access(packaged, X_OK) == 0 || access(local, X_OK) == 0 ||
           error_set(err, ERROR_UNSUPPORTED,
                     "the gateway's host lacks %s; images need the packages skopeo and umoci",
                     name);
}

/* The ":PORT" or "" that follows, if the host is this machine's loopback; otherwise NULL. */
static const char *skip_loopback(const char *host)
{
    const char *port = strchrnul(host, ':');
    AUTO_FREE char *name = alloc_substring(host, (size_t)(port - host));

    return strcmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 ? port : NULL;
}

/* Go's programs take no proxy for a loopback address, or for "localhost" in lower case. */
static char *name_in_jail(const char *host)
{
    const char *port = skip_loopback(host);

    return port ? alloc_format("Localhost%s", port) : alloc_string(host);
}

/* A registry sends its clients elsewhere for tokens and for layers. */
static void plan_registry(struct pull *pull, const json_t *settings, struct string_list *hosts,
                          struct jail_mounts *mounts)
{
    AUTO_FREE char *host = name_in_jail(pull->reference.host);
    const json_t *insecure = json_object_get(settings, "insecure");
    bool is_local = skip_loopback(pull->reference.host) != NULL;
    bool is_insecure = json_is_boolean(insecure) ? json_is_true(insecure) : is_local;
    AUTO_JSON json_t *logins =
        json_pack("{s{s{ss}}}", "auths", host, "auth", text_of(settings, "auth"));
    AUTO_FREE char *logins_text = logins ? json_to_text(logins) : NULL;

    string_list_add(hosts, host);
    json_field_strings(settings, "hosts", hosts, &(struct error){0});
    if (!json_is_array(json_object_get(settings, "hosts")) && !is_insecure && !is_local)
        string_list_add(hosts, "*:443");
    string_list_set_variable(&pull->env, "no_proxy", "");
    string_list_set_variable(&pull->env, "NO_PROXY", "");
    string_list_set_variable(&pull->env, "VERIFY", is_insecure ? "false" : "true");
    if (logins_text)
        string_list_set_variable(&pull->env, "LOGINS", logins_text);
    if (text_of(settings, "ca")) {
        jail_mounts_add(mounts, JAIL_MOUNT_READ_ONLY, text_of(settings, "ca"),
                        CERTIFICATES "/ca.crt");
        string_list_set_variable(&pull->env, "CERTIFICATES", CERTIFICATES);
    }
}

static void run_step(struct build *build, const char *step,
                     void (*done)(struct build *build, struct bytes output))
{
    struct pull *pull = build->state;
    struct image_reference seen = pull->reference;
    AUTO_FREE char *host = seen.host ? name_in_jail(seen.host) : NULL;
    char file[] = SOURCE_FILE;
    AUTO_STRINGS struct string_list argv = {0};

    seen.host = host;
    if (!host)
        seen.name = file;
    else if (pull->digest)
        seen.digest = pull->digest;

    AUTO_FREE char *text = image_reference_format(&seen);
    AUTO_FREE char *source =
        alloc_format("%s%s", host && !strstr(text, "://") ? "docker://" : "", text);
    const char *words[] = {"/bin/sh", "-c", pull_image_script, "pull", step, source, pull->digest};

    for (size_t i = 0; i < ARRAY_LEN(words) && words[i]; i++)
        string_list_add(&argv, words[i]);
    build_run(build, &argv, &pull->env, done);
}

/* The source is part of it, or whoever knew a private image's manifest could serve that from a
 * registry of their own, and be given its layers. A file has no way to name a digest but its tag.
 */
static json_t *identify(const struct build *build)
{
    const struct pull *pull = build->state;
    AUTO_FREE char *source = name_source(&pull->reference);

    return json_pack("{ss ss ss* sO sO}", "source", source, "digest", pull->digest, "tag",
                     pull->reference.host ? NULL : pull->reference.tag, "own",
                     json_object_get(build->recipe, "own"), "trusted",
                     json_object_get(build->recipe, "trusted"));
}

static void on_unpacked(struct build *build, struct bytes output)
{
    AUTO_JSON json_t *facts = identify(build);
    struct error err;

    if (json_object_set_new(facts, "env", image_config_read(output, &err)) == 0)
        build_succeed(build, "root", facts);
    else
        build_fail(build, &err);
}

static void on_resolved(struct build *build, struct bytes output)
{
    struct pull *pull = build->state;
    const char *wanted = text_of(build->recipe, "digest");
    struct error err;

    pull->digest = alloc_substring(output.data, strcspn(output.data, "\n"));
    if (!image_digest_is_valid(pull->digest)) {
        error_set(&err, ERROR_INVALID, "skopeo gave no digest for it");
    } else if (wanted && strcmp(wanted, pull->digest) != 0) {
        error_set(&err, ERROR_CONFLICT, "%s is now %s, and the session needs %s",
                  text_of(build->recipe, "reference"), pull->digest, wanted);
    } else {
        AUTO_JSON json_t *identity = identify(build);

        if (!build_resolved(build, identity))
            run_step(build, "unpack", on_unpacked);
        return;
    }
    build_fail(build, &err);
}

static bool open_jail(struct build *build, struct error *err)
{
    struct pull *pull = build->state;
    CLEANUP(jail_mounts_clear) struct jail_mounts mounts = {0};
    AUTO_STRINGS struct string_list hosts = {0};
    AUTO_FREE char *limit = alloc_format("%" PRId64, build->profile->build_limits.disk_mb);

    string_list_set_variable(&pull->env, "MAX_MB", limit);
    if (pull->reference.host)
        plan_registry(pull, json_object_get(build->recipe, "registry"), &hosts, &mounts);
    else if (access(pull->reference.name, F_OK) == 0)
        jail_mounts_add(&mounts, JAIL_MOUNT_READ_ONLY, pull->reference.name, SOURCE_FILE);
    else
        return error_set(err, ERROR_INVALID, "the gateway's host has no %s", pull->reference.name);
    return build_open_jail(
        build, &(struct build_jail){.mounts = &mounts, .hosts = &hosts, .drops_setuid = true}, err);
}

static void start(struct build *build)
{
    const char *reference = text_of(build->recipe, "reference");
    AUTO_FREE char *news = alloc_format("Looking for %s", reference);
    struct pull *pull = build->state = alloc_zeroed(sizeof(*pull));
    struct error err;

    build_progress(build, news);
    if (image_reference_read(&pull->reference, reference, NULL, &err) &&
        check_tool("skopeo", &err) && check_tool("umoci", &err) && open_jail(build, &err))
        run_step(build, "resolve", on_resolved);
    else
        build_fail(build, &err);
}

static void stop(struct build *build)
{
    struct pull *pull = build->state;

    image_reference_clear(&pull->reference);
    string_list_clear(&pull->env);
    free(pull->digest);
    free(pull);
}

/* A template can enter any session, so it never runs an image that a token chose or could change.
 */
static bool apply(struct profile *derived, const char *directory, json_t *facts, struct error *err)
{
    AUTO_FREE char *root = realpath(directory, NULL);

    if (!root)
        return error_errno(err, "open %s", directory);
    alloc_replace(&derived->root, root);
    derived->is_warm &= json_is_true(json_object_get(facts, "trusted"));
    return image_config_apply(facts, &derived->env, err);
}

static json_t *describe(json_t *facts)
{
    return json_pack("{sO sO}", "source", json_object_get(facts, "source"), "digest",
                     json_object_get(facts, "digest"));
}

const struct provider image_provider = {"image", plan, start, stop, apply, describe};
