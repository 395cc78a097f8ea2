#include "sessions/kernelspec/catalog.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/image.h"

/* An image may be a stranger's, and it is read on the loop. */
enum {
    MAX_IMAGE_ENTRIES = 128 /* over all of its folders of kernelspecs */
};

static void add_prefix(struct string_list *data_directories, const char *prefix)
{
    if (!prefix || prefix[0] != '/')
        return;

    AUTO_FREE char *data = path_resolve(prefix, "share/jupyter");
    string_list_add(data_directories, data);
}

static void add_prefix_of(struct string_list *data_directories, const char *program)
{
    AUTO_FREE char *found = layout_find_on_path(program);
    AUTO_FREE char *prefix = found ? path_resolve(found, "../..") : NULL;

    add_prefix(data_directories, prefix);
}

static void list_data_directories(struct string_list *out)
{
    AUTO_FREE char *user = layout_jupyter_data();
    AUTO_FREE char *bundled = layout_helper("kernel-env");

    string_list_split(out, getenv("JUPYTER_PATH"), ':');
    add_prefix(out, getenv("VIRTUAL_ENV"));
    add_prefix(out, getenv("CONDA_PREFIX"));
    string_list_add(out, user);
    add_prefix(out, bundled);
    add_prefix_of(out, "jupyter");
    add_prefix_of(out, "python3");
    add_prefix(out, "/usr/local");
    add_prefix(out, "/usr");
}

static const char *root_of(const struct profile *profile)
{
    return profile ? profile->root : NULL;
}

/* With its links resolved, or NULL. */
static char *resolve(const struct profile *profile, const char *path)
{
    return root_of(profile) ? image_resolve(profile->root, path) : realpath(path, NULL);
}

static struct kernelspec *load(const struct profile *profile, const char *name,
                               const char *directory, struct error *err)
{
    return root_of(profile) ? image_load_spec(profile->root, name, directory, err)
                            : kernelspec_load(name, directory, err);
}

static bool has_spec(const struct profile *profile, const char *directory)
{
    AUTO_FREE char *file = path_resolve(directory, "kernel.json");
    AUTO_FREE char *real = root_of(profile) ? resolve(profile, file) : NULL;

    return root_of(profile) ? real != NULL : access(file, R_OK) == 0;
}

static bool is_wrapper(const struct profile *profile, const char *name, const char *directory)
{
    struct error ignored;
    struct kernelspec *spec = load(profile, name, directory, &ignored);
    bool wraps = spec && kernelspec_is_wrapper(spec);

    kernelspec_free(spec);
    return wraps;
}

static char *lower_case(const char *name)
{
    char *lower = alloc_string(name);

    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return lower;
}

static bool names_its_kernels(const struct profile *profile)
{
    return profile && profile->kernels.count > 0;
}

static bool offers(const struct profile *profile, const char *name)
{
    if (!names_its_kernels(profile))
        return true;
    for (size_t i = 0; i < profile->kernels.count; i++) {
        if (strcasecmp(profile->kernels.items[i], name) == 0)
            return true;
    }
    return false;
}

static void consider(const struct profile *profile, const char *kernels, const char *entry,
                     struct string_list *names, struct string_list *directories)
{
    AUTO_FREE char *name = lower_case(entry);
    AUTO_FREE char *directory = path_resolve(kernels, entry);

    if (!kernelspec_name_is_valid(name) || string_list_has(names, name) || !offers(profile, name) ||
        !has_spec(profile, directory) || is_wrapper(profile, name, directory))
        return;
    string_list_add(names, name);
    string_list_add(directories, directory);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Sorted. Takes their number from `*room`. */
static void list_entries(const char *path, size_t *room, struct string_list *entries)
{
    DIR *directory = path ? opendir(path) : NULL;

    if (!directory)
        return;
    for (const struct dirent *entry; *room > 0 && (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            string_list_add(entries, entry->d_name);
            --*room;
        }
    }
    closedir(directory);
    if (entries->count > 0)
        qsort(entries->items, entries->count, sizeof(*entries->items), compare_names);
}

/* Fills two lists that run in step. Unless `only` is NULL, it looks for that name alone. */
static void scan(const struct profile *profile, const char *only, struct string_list *names,
                 struct string_list *directories)
{
    AUTO_STRINGS struct string_list data_directories = {0};
    size_t room = root_of(profile) ? MAX_IMAGE_ENTRIES : SIZE_MAX;

    if (root_of(profile))
        image_list_data_directories(&profile->env, &data_directories);
    else
        list_data_directories(&data_directories);
    for (size_t i = 0; i < data_directories.count && !(only && names->count > 0); i++) {
        AUTO_FREE char *named = alloc_format("%s/kernels", data_directories.items[i]);
        AUTO_FREE char *kernels = resolve(profile, named);
        AUTO_FREE char *on_host = kernels && root_of(profile)
                                      ? alloc_format("%s%s", profile->root, kernels)
                                      : alloc_string(kernels);
        AUTO_STRINGS struct string_list entries = {0};

        list_entries(on_host, &room, &entries);
        for (size_t j = 0; j < entries.count; j++) {
            if (!only || strcasecmp(entries.items[j], only) == 0)
                consider(profile, kernels, entries.items[j], names, directories);
        }
    }
}

void catalog_list(const struct profile *profile, struct string_list *names)
{
    AUTO_STRINGS struct string_list directories = {0};

    scan(profile, NULL, names, &directories);
}

static bool is_installed(const struct profile *profile, const char *name)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list directories = {0};

    scan(profile, name, &names, &directories);
    return names.count > 0;
}

bool catalog_is_bare(const struct profile *profile)
{
    AUTO_STRINGS struct string_list names = {0};

    if (root_of(profile))
        catalog_list(profile, &names);
    return root_of(profile) && names.count == 0;
}

static void report_bare(struct error *err)
{
    error_set(err, ERROR_INVALID,
              "the image has no Jupyter kernel, so it runs commands but no cells; for those, use "
              "an image that has ipykernel or another kernel");
}

/* `names` are those that there are. */
static void report_unknown(const struct profile *profile, const char *problem, const char *wanted,
                           const struct string_list *names, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    if (root_of(profile) && names->count == 0 && !names_its_kernels(profile)) {
        report_bare(err);
        return;
    }
    for (size_t i = 0; i < names->count; i++)
        buffer_format(&known, "%s%s", i > 0 ? ", " : "", names->items[i]);
    if (names_its_kernels(profile)) {
        error_set(err, ERROR_NOT_FOUND, "%s \"%.128s\" (profile \"%s\" offers: %s)", problem,
                  wanted, profile->name, names->count > 0 ? known.data : "none that is installed");
    } else {
        error_set(err, ERROR_NOT_FOUND, "%s \"%.128s\" (installed: %s)", problem, wanted,
                  names->count > 0 ? known.data : "none; is JUPYTER_PATH set?");
    }
}

struct kernelspec *catalog_load(const struct profile *profile, const char *name, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list directories = {0};

    scan(profile, name, &names, &directories);
    if (names.count > 0)
        return load(profile, names.items[0], directories.items[0], err);
    catalog_list(profile, &names);
    report_unknown(profile, "there is no kernelspec", name, &names, err);
    return NULL;
}

static char *first_offered(const struct profile *profile)
{
    for (size_t i = 0; i < profile->kernels.count; i++) {
        if (is_installed(profile, profile->kernels.items[i]))
            return lower_case(profile->kernels.items[i]);
    }
    return lower_case(profile->kernels.items[0]);
}

char *catalog_default(const struct profile *profile, const char *preferred)
{
    AUTO_STRINGS struct string_list names = {0};

    if (preferred && offers(profile, preferred))
        return lower_case(preferred);
    if (names_its_kernels(profile))
        return first_offered(profile);
    if (!is_installed(profile, "python3"))
        catalog_list(profile, &names);
    return alloc_string(names.count > 0 ? names.items[0] : "python3");
}

char *catalog_choose(const struct profile *profile, const char *name, const char *preferred_default)
{
    return name ? lower_case(name) : catalog_default(profile, preferred_default);
}

void catalog_list_aliases(const struct kernelspec *spec, struct string_list *aliases)
{
    static const struct {
        const char *language, *aliases;
    } known[] = {
        {"python", "py"},     {"javascript", "js"}, {"typescript", "ts javascript js"},
        {"bash", "sh shell"}, {"c++17", "c++ cpp"}, /* the latest of xeus-cling's three */
    };
    const char *stated = json_string_value(json_object_get(spec->json, "language"));
    AUTO_FREE char *language = lower_case(stated ? stated : "");

    if (language[0])
        string_list_add(aliases, language);
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        if (strcmp(language, known[i].language) == 0)
            string_list_split(aliases, known[i].aliases, ' ');
    }
}

bool catalog_speaks(const struct kernelspec *spec, const char *language)
{
    AUTO_STRINGS struct string_list aliases = {0};
    AUTO_FREE char *wanted = lower_case(language);

    catalog_list_aliases(spec, &aliases);
    return string_list_has(&aliases, wanted);
}

static int favour(const char *name, const char *preferred)
{
    return preferred && strcasecmp(name, preferred) == 0 ? 2 : strcmp(name, "python3") == 0;
}

char *catalog_resolve(const struct profile *profile, const char *name_or_language,
                      const char *preferred_default, struct error *err)
{
    if (!name_or_language)
        return catalog_default(profile, preferred_default);

    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list directories = {0};
    AUTO_FREE char *wanted = lower_case(name_or_language);
    const char *best = NULL;

    if (is_installed(profile, wanted))
        return TAKE(wanted);
    scan(profile, NULL, &names, &directories);
    for (size_t i = 0; i < names.count; i++) {
        struct error ignored;
        struct kernelspec *spec = load(profile, names.items[i], directories.items[i], &ignored);

        if (spec && catalog_speaks(spec, wanted) &&
            (!best || favour(names.items[i], preferred_default) > favour(best, preferred_default)))
            best = names.items[i];
        kernelspec_free(spec);
    }
    if (!best)
        report_unknown(profile, "no kernelspec has the name or language", name_or_language, &names,
                       err);
    return alloc_string(best);
}
