#include "sessions/kernelspec/libraries.h"

#include <dirent.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"
#include "sessions/kernelspec/installation.h"
#include "sessions/kernelspec/interpreter.h"
#include "sessions/kernelspec/prefix.h"

/* As their records are named, and in the order to list them. */
static const char *const known[] = {
    "numpy",          "pandas",      "polars",  "pyarrow",    "duckdb",   "scipy",
    "scikit_learn",   "statsmodels", "sympy",   "matplotlib", "seaborn",  "plotly",
    "altair",         "bokeh",       "pillow",  "openpyxl",   "requests", "httpx",
    "beautifulsoup4", "sqlalchemy",  "torch",   "tensorflow", "jax",      "transformers",
    "xgboost",        "lightgbm",    "xarray",  "geopandas",  "networkx", "opencv_python",
    "streamlit",      "flask",       "fastapi", "django",     "pytest",
};

/* A record is NAME-VERSION.dist-info, or in Debian also NAME-VERSION.egg-info. */
static void note_record(const char *name, char *versions[])
{
    size_t len = strcspn(name, "-");

    if (!bytes_ends_with(bytes_of(name), "-info"))
        return;
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        if (!versions[i] && strncasecmp(name, known[i], len) == 0 && known[i][len] == '\0') {
            const char *version = name + len + 1;
            size_t digits = strspn(version, "0123456789.");

            versions[i] = alloc_substring(version, digits - (digits && version[digits - 1] == '.'));
        }
    }
}

static void read_records(const char *prefix, const char *python, const char *name, char *versions[])
{
    AUTO_FREE char *path = alloc_format("%s/lib/%s/%s", prefix, python, name);
    DIR *directory = opendir(path);

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        note_record(entry->d_name, versions);
    closedir(directory);
}

void libraries_list(const struct kernelspec *spec, struct string_list *libraries)
{
    CLEANUP(installation_clear) struct installation installation = {0};
    char *versions[ARRAY_LEN(known)] = {0};

    if (spec->root ||
        !installation_find(spec->directory, &spec->argv, &installation, &(struct error){0}))
        return;

    const char *program = installation.argv.items[interpreter_skip_env(&installation.argv)];
    AUTO_FREE char *python = prefix_python_name(program);
    AUTO_FREE char *prefix = prefix_of(program);

    if (!python)
        return;
    if (bytes_starts_with(bytes_of(program), "/usr/bin/")) {
        read_records("/usr/local", python, "dist-packages", versions);
        read_records("/usr", "python3", "dist-packages", versions);
    }
    read_records(prefix ?: "/usr", python, "site-packages", versions);
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        AUTO_FREE char *version = versions[i];
        AUTO_FREE char *entry = version ? alloc_format("%s %s", known[i], version) : NULL;

        if (entry)
            string_list_add(libraries, entry);
    }
}
