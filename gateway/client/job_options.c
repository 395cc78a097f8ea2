#include "gateway/client/job_options.h"

#include <math.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "protocol/base/alloc.h"
#include "protocol/base/utf8.h"

void job_options_clear(struct job_options *options)
{
    string_list_clear(&options->limits);
    string_list_clear(&options->env);
    string_list_clear(&options->hosts);
    string_list_clear(&options->inputs);
    string_list_clear(&options->mounts);
    string_list_clear(&options->with);
    string_list_clear(&options->secret_words);
    json_decref(options->packages);
    json_decref(options->secrets);
    free(options->working);
}

bool job_options_share_working_folder(struct job_options *options, struct error *err)
{
    if (!options->files)
        return true;
    options->folder = options->working = realpath(".", NULL);
    return options->folder || error_errno(err, "find the working directory");
}

bool job_options_use_server(const struct job_options *options)
{
    return server_url(&options->server) || options->session;
}

/* NULL unless all of `text`, which may be NULL, is a number above zero. */
static json_t *positive_number(const char *text)
{
    char *end = NULL;
    double value = strtod(text ? text : "", &end);

    return value > 0 && isfinite(value) && *end == '\0' ? json_real(value) : NULL;
}

static bool is_positive_number(const char *text)
{
    json_t *number = positive_number(text);

    json_decref(number);
    return number != NULL;
}

static char *name_of(const char *setting)
{
    return alloc_substring(setting, strcspn(setting, "="));
}

static const char *value_of(const char *setting)
{
    const char *sign = strchr(setting, '=');

    return sign ? sign + 1 : NULL;
}

static const char *variable_value(const char *setting)
{
    return value_of(setting) ? value_of(setting) : getenv(setting);
}

static bool check_text(const char *flag, const char *text, struct error *err)
{
    return !text || utf8_is_valid(bytes_of(text)) ||
           error_set(err, ERROR_INVALID, "the value of %s is not UTF-8", flag);
}

static bool check_texts(const char *flag, const struct string_list *texts, struct error *err)
{
    for (size_t i = 0; i < texts->count; i++) {
        if (!check_text(flag, texts->items[i], err))
            return false;
    }
    return true;
}

static bool check_values(const struct job_options *options, struct error *err)
{
    if (options->timeout && !is_positive_number(options->timeout))
        return error_set(err, ERROR_INVALID, "--timeout takes a number of seconds above 0");
    if (options->files && strcmp(options->files, "ro") != 0 && strcmp(options->files, "rw") != 0 &&
        strcmp(options->files, "none") != 0)
        return error_set(err, ERROR_INVALID, "--files takes rw, ro or none");
    for (size_t i = 0; i < options->limits.count; i++) {
        if (!is_positive_number(value_of(options->limits.items[i])))
            return error_set(err, ERROR_INVALID, "--limit takes NAME=NUMBER, as in memory_mb=4096");
    }
    for (size_t i = 0; i < options->env.count; i++) {
        const char *value = variable_value(options->env.items[i]);

        if (!value)
            return error_set(err, ERROR_INVALID, "--env: %s is not set", options->env.items[i]);
        if (!check_text("--env", value, err))
            return false;
    }
    return check_text("--kernel", options->kernel, err) &&
           check_text("--image", options->image, err) &&
           check_text("--profile", options->profile, err) &&
           check_text("--workspace", options->workspace, err) &&
           check_texts("--limit", &options->limits, err) &&
           check_texts("--env", &options->env, err) &&
           check_texts("--allow-host", &options->hosts, err) &&
           check_texts("--input", &options->inputs, err);
}

bool job_options_check(struct job_options *options, struct error *err)
{
    const char *const needs_none = "has no effect on a server (--url, CELLBLOCK_URL or --session)";
    const char *const needs_server = "needs a server: add --url";
    const char *const needs_new = "is for a new session, so it rules out --session";
    bool has_server = job_options_use_server(options);
    const struct {
        const char *flag;
        bool is_wrong;
        const char *why;
    } rules[] = {
        {"--config", has_server && options->config, needs_none},
        {"--mount", has_server && options->mounts.count > 0, needs_none},
        {"--files", has_server && options->files, needs_none},
        {"--no-backup", has_server && options->skips_backup, needs_none},
        {"--workspace", !has_server && options->workspace, needs_server},
        {"--keep-session", !has_server && options->keeps_session, needs_server},
        {"--token-file", !has_server && options->server.token_file, needs_server},
        {"--ca-file", !has_server && options->server.ca_file, needs_server},
        {"--profile", options->session && options->profile, needs_new},
        {"--limit", options->session && options->limits.count > 0, needs_new},
        {"--env", options->session && options->env.count > 0, needs_new},
        {"--image", options->session && options->image, needs_new},
        {"--with", options->session && options->with.count > 0, needs_new},
        {"--allow-host", options->session && options->hosts.count > 0, needs_new},
        {"--secret", options->session && options->secret_words.count > 0, needs_new},
        {"--workspace", options->session && options->workspace, needs_new},
    };

    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        if (rules[i].is_wrong)
            return error_set(err, ERROR_INVALID, "%s %s", rules[i].flag, rules[i].why);
    }
    return check_values(options, err) &&
           (options->secrets = secret_flag_read(&options->secret_words, err)) &&
           (options->packages = package_flags_read(&options->with, err));
}

void job_options_write_argv(const struct job_options *options, struct string_list *argv)
{
    string_list_add(argv, options->program);
    string_list_add(argv, "private-gateway");
    cli_add_flag(argv, "--config", options->config);
    cli_add_flag(argv, "--image", options->image);
    for (size_t i = 0; i < options->mounts.count; i++)
        cli_add_flag(argv, "--mount", options->mounts.items[i]);
    for (size_t i = 0; i < options->hosts.count; i++)
        cli_add_flag(argv, "--allow-host", options->hosts.items[i]);
    if (!options->files || strcmp(options->files, "none") != 0) {
        cli_add_flag(argv, "--folder", options->folder);
        cli_add_flag(argv, "--files", options->files);
    }
    cli_add_flag(argv, "--notebook", options->notebook);
    cli_add_flag(argv, "--output", options->output);
    if (options->skips_backup)
        string_list_add(argv, "--no-backup");
}

json_t *job_options_session_body(const struct job_options *options)
{
    json_t *limits = json_object();
    json_t *env = json_object();
    json_t *network = options->hosts.count > 0
                          ? json_pack("{so}", "allow", string_list_to_json(&options->hosts))
                          : NULL;

    if (options->folder && !options->workspace)
        json_object_set_new(env, "KERNEL_WORKING_DIR", json_string(options->folder));
    for (size_t i = 0; i < options->env.count; i++) {
        AUTO_FREE char *name = name_of(options->env.items[i]);
        json_object_set_new(env, name, json_string(variable_value(options->env.items[i])));
    }
    for (size_t i = 0; i < options->limits.count; i++) {
        AUTO_FREE char *name = name_of(options->limits.items[i]);
        json_object_set_new(limits, name, positive_number(value_of(options->limits.items[i])));
    }
    return json_pack("{ss* ss* ss* so so so* sO* sO*}", "image",
                     job_options_use_server(options) ? options->image : NULL, "profile",
                     options->profile, "workspace", options->workspace, "limits", limits, "env",
                     env, "network", network, "packages",
                     json_object_size(options->packages) > 0 ? options->packages : NULL, "secrets",
                     json_object_size(options->secrets) > 0 ? options->secrets : NULL);
}

json_t *job_options_execution_body(const struct job_options *options)
{
    return json_pack("{so* so}", "timeout_s", positive_number(options->timeout), "inputs",
                     string_list_to_json(&options->inputs));
}
