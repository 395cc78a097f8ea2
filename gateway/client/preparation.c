#include "gateway/client/preparation.h"

#include "gateway/client/console.h"
#include "gateway/client/creation.h"
#include "gateway/client/listing.h"
#include "gateway/client/parameters.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/metadata.h"

static bool is_skipped(const struct cell *cell)
{
    return metadata_has_tag(buffer_bytes(&cell->metadata), "skip-execution");
}

bool preparation_includes(const struct cell *cell)
{
    return cell_is_runnable(cell) && !is_skipped(cell);
}

static json_t *fetch_catalog(const struct job *job, struct error *err)
{
    const struct job_options *options = job->options;

    return creation_list_kernels(job->server.api, options->profile,
                                 job_options_use_server(options) ? options->image : NULL,
                                 options->is_quiet, err);
}

static bool has_alias(const json_t *spec, const char *word)
{
    const json_t *aliases = json_object_get(spec, "aliases");

    for (size_t i = 0; i < json_array_size(aliases); i++) {
        const char *alias = json_string_value(json_array_get(aliases, i));

        if (alias && strcasecmp(alias, word) == 0)
            return true;
    }
    return false;
}

/* `word` is a name, a language or NULL. */
static const json_t *find_spec(const json_t *catalog, const char *word)
{
    const json_t *specs = json_object_get(catalog, "kernels");
    const json_t *by_alias = NULL;

    for (size_t i = 0; word && i < json_array_size(specs); i++) {
        const json_t *spec = json_array_get(specs, i);

        if (strcasecmp(listing_text(spec, "name"), word) == 0)
            return spec;
        if (!by_alias && has_alias(spec, word))
            by_alias = spec;
    }
    return by_alias;
}

static const json_t *report_missing(const json_t *catalog, const char *word, struct error *err)
{
    const json_t *specs = json_object_get(catalog, "kernels");
    AUTO_BUFFER struct buffer names = {0};

    for (size_t i = 0; i < json_array_size(specs); i++)
        buffer_format(&names, "%s%s", i ? ", " : "",
                      listing_text(json_array_get(specs, i), "name"));
    error_set(err, ERROR_NOT_FOUND, "there is no kernel \"%.128s\"; --kernel takes: %s", word,
              names.len > 0 ? names.data : "none is installed");
    return NULL;
}

/* A notebook often names a kernelspec of its author's machine, so its language is the next guide.
 */
static const json_t *choose_spec(const json_t *catalog, const char *asked, struct bytes metadata,
                                 struct error *err)
{
    AUTO_FREE char *name = metadata_kernel_name(metadata);
    AUTO_FREE char *language = metadata_language(metadata);
    const char *wanted = asked ?: name ?: language ?: listing_text(catalog, "default");
    const json_t *spec = find_spec(catalog, wanted);

    if (!spec && !asked && (spec = find_spec(catalog, language)))
        console_say("there is no kernel \"%s\", so %s runs it", wanted, listing_text(spec, "name"));
    return spec ? spec : report_missing(catalog, wanted, err);
}

static bool add_parameters(struct ipynb *notebook, struct bytes parameters, const json_t *catalog,
                           const json_t *spec, struct error *err)
{
    const struct cell *defaults = parameters_find_cell(notebook);
    AUTO_FREE char *own = defaults ? metadata_cell_kernel(buffer_bytes(&defaults->metadata)) : NULL;

    if (parameters.len == 0)
        return true;
    if (own && !(spec = find_spec(catalog, own)))
        return report_missing(catalog, own, err) != NULL;
    return parameters_inject(notebook, parameters, listing_text(spec, "language"), err);
}

static void set_metadata(struct ipynb *notebook, const char *key, struct bytes value)
{
    struct buffer changed = {0};

    members_replace(buffer_bytes(&notebook->metadata), key, value, &changed);
    buffer_clear(&notebook->metadata);
    notebook->metadata = changed;
}

/* The session's own notebook is still empty, but it has the kernel's account of its language. */
static bool describe_kernel(const struct job *job, const char *path, struct ipynb *notebook,
                            const json_t *spec, struct error *err)
{
    AUTO_FREE char *named = metadata_kernel_name(buffer_bytes(&notebook->metadata));
    AUTO_BUFFER struct buffer blank = {0};

    if (!api_call(job->server.api, "GET", path, BYTES(""), &blank, err))
        return false;
    if (!named || job->options->kernel) {
        AUTO_JSON json_t *kernelspec =
            json_pack("{ss ss ss}", "display_name", listing_text(spec, "display_name"), "language",
                      listing_text(spec, "language"), "name", listing_text(spec, "name"));
        AUTO_FREE char *text = json_to_text(kernelspec);

        set_metadata(notebook, "kernelspec", bytes_of(text));
    }

    /* SQL runs in a Python kernel, whose account would not be true of it. */
    struct bytes metadata = json_raw_member(buffer_bytes(&blank), "metadata");
    AUTO_FREE char *running = metadata_kernel_name(metadata);
    if (running && strcmp(running, listing_text(spec, "name")) == 0)
        set_metadata(notebook, "language_info", json_raw_member(metadata, "language_info"));
    else if (job->options->kernel)
        set_metadata(notebook, "language_info", BYTES(""));
    return true;
}

/* Or a run that stops early would show old results as if they were its own. */
static void drop_outputs(struct ipynb *notebook)
{
    for (size_t i = 0; i < notebook->count; i++) {
        if (!is_skipped(&notebook->cells[i])) {
            buffer_clear(&notebook->cells[i].outputs);
            buffer_clear(&notebook->cells[i].execution_count);
        }
    }
}

bool preparation_upload(struct job *job, struct ipynb *notebook, struct bytes parameters,
                        const char *label, struct error *err)
{
    AUTO_JSON json_t *catalog = fetch_catalog(job, err);
    const json_t *spec =
        catalog ? choose_spec(catalog, job->options->kernel, buffer_bytes(&notebook->metadata), err)
                : NULL;

    if (!spec || !add_parameters(notebook, parameters, catalog, spec, err) ||
        !job_open_session(job, listing_text(spec, "name"), label, err))
        return false;

    AUTO_FREE char *path = alloc_format("%s/notebook", job->path);
    AUTO_BUFFER struct buffer file = {0};
    AUTO_BUFFER struct buffer reply = {0};

    if (!describe_kernel(job, path, notebook, spec, err))
        return false;
    drop_outputs(notebook);
    ipynb_write(notebook, &file);
    return api_call(job->server.api, "PUT", path, buffer_bytes(&file), &reply, err);
}
