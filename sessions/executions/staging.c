#include "sessions/executions/staging.h"

#include <ctype.h>
#include <inttypes.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"

#define MAX_VARIABLES_BYTES (96 * KIB)

#define PYTHON_SAVED "__import__('sys').__dict__.setdefault('_cellblock_env', {})"
#define PYTHON_ENVIRON "__import__('os').environb"
#define SCRIPT_SAVED "(globalThis[Symbol.for('cellblock.env')] ||= new Map())"

/* Each language keeps the former values where the user's own names cannot meet them. Restoring does
 * nothing in a kernel that has restarted since. */
struct language {
    const char *name;
    void (*lend)(struct buffer *code, const char *name, const char *value);
    const char *restore;
};

static void lend_in_python(struct buffer *code, const char *name, const char *value)
{
    buffer_add(code, "(lambda saved, env, name, value: "
                     "(saved.setdefault(name, env.get(name)), env.update({name: value})))"
                     "(" PYTHON_SAVED ", " PYTHON_ENVIRON ", ");
    python_add_literal(code, bytes_of(name));
    buffer_add(code, ", ");
    python_add_literal(code, bytes_of(value));
    buffer_add(code, ")\n");
}

/* R and JavaScript both read a JSON string. */
static void add_arguments(struct buffer *code, const char *name, const char *value)
{
    buffer_add(code, "(");
    json_raw_add_string(code, bytes_of(name));
    buffer_add(code, ", ");
    json_raw_add_string(code, bytes_of(value));
    buffer_add(code, ");\n");
}

static void lend_in_r(struct buffer *code, const char *name, const char *value)
{
    buffer_add(code, "base::evalq(function(name, value) {"
                     "saved <- getOption('cellblock.env', list()); "
                     "saved[[name]] <- Sys.getenv(name, NA); options(cellblock.env = saved); "
                     "do.call(Sys.setenv, structure(list(value), names = name)); invisible()"
                     "}, base::baseenv())");
    add_arguments(code, name, value);
}

static void lend_in_script(struct buffer *code, const char *name, const char *value)
{
    buffer_add(code, "((name, value) => { const env = globalThis.process.env; " SCRIPT_SAVED
                     ".set(name, env[name]); env[name] = value; })");
    add_arguments(code, name, value);
}

static void lend_in_bash(struct buffer *code, const char *name, const char *value)
{
    buffer_format(code, "_cellblock_env+=\"unset %s; $(declare -p %s 2>/dev/null || echo :);\"; ",
                  name, name);
    buffer_format(code, "export %s=$'", name);
    for (const unsigned char *byte = (const unsigned char *)value; *byte; byte++)
        buffer_format(code, isalnum(*byte) ? "%c" : "\\x%02x", *byte);
    buffer_add(code, "'\n");
}

static const struct language languages[] = {
    {"python", lend_in_python,
     "(lambda saved, env: ([env.pop(name, None) if value is None else env.update({name: value}) "
     "for name, value in saved.items()], saved.clear()))(" PYTHON_SAVED ", " PYTHON_ENVIRON ")"},
    {"r", lend_in_r,
     "base::evalq(local({saved <- getOption('cellblock.env'); for (name in names(saved)) "
     "if (is.na(saved[[name]])) Sys.unsetenv(name) else do.call(Sys.setenv, saved[name]); "
     "options(cellblock.env = NULL); invisible()}), base::baseenv())"},
    {"javascript", lend_in_script,
     "((saved, env) => { saved.forEach((value, name) => value === undefined ? delete env[name] : "
     "env[name] = value); saved.clear(); })(" SCRIPT_SAVED ", globalThis.process.env);"},
    {"bash", lend_in_bash, "eval \"${_cellblock_env-}\"; unset _cellblock_env"},
};

static const struct language *language_of(const struct kernel *kernel)
{
    for (size_t i = 0; i < ARRAY_LEN(languages); i++) {
        if (catalog_speaks(kernel_spec(kernel), languages[i].name))
            return &languages[i];
    }
    return NULL;
}

static void ask_for_json(struct kernel *kernel)
{
    AUTO_BUFFER struct buffer code = {0};

    /* E2B's JavaScript runs in Node, whose programs expect this. Deno has it only as a module. */
    if (catalog_speaks(kernel_spec(kernel), "javascript"))
        query_tell(kernel, BYTES("void (globalThis.require ||= process.getBuiltinModule('module')"
                                 ".createRequire(process.cwd() + '/'));"));
    if (!catalog_speaks(kernel_spec(kernel), "python"))
        return;
    python_add_module(&code, PYTHON_FORMATS);
    buffer_add(&code, ".install('" STAGING_FRAME_TYPE "', '" STAGING_CHART_TYPE
                      "', '" STAGING_VALUE_TYPE "')");
    query_tell(kernel, buffer_bytes(&code));
}

/* The transformer drops the last statement that starts by that line, all after it, and itself. */
static void stop_before(struct kernel *kernel, int64_t line)
{
    AUTO_FREE char *code = alloc_format(
        "exec('''\n"
        "import IPython, sys\n"
        "transformers = IPython.get_ipython().ast_transformers\n"
        "class Stop:\n"
        "    def visit(self, cell):\n"
        "        transformers.remove(self)\n"
        "        begun = [each for each in cell.body if each.lineno <= %" PRId64 "]\n"
        "        cell.body = begun[:-1]\n"
        "        for failed in begun[-1:]:\n"
        "            print('cellblock: the statement at line', failed.lineno,\n"
        "                  'did not finish when it first ran. It is left out, with any change',\n"
        "                  'that it had made.', file=sys.stderr)\n"
        "        return cell\n"
        "transformers.append(Stop())\n"
        "''', {})",
        line);

    query_tell(kernel, bytes_of(code));
}

static bool is_identifier(const char *name, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        if (!isalnum((unsigned char)name[i]) && name[i] != '_')
            return false;
    }
    return len > 0 && !isdigit((unsigned char)name[0]);
}

bool staging_check_variables(const struct kernel *kernel, const struct string_list *env,
                             struct error *err)
{
    size_t bytes = 0;

    for (size_t i = 0; i < env->count; i++) {
        size_t len = strcspn(env->items[i], "=");

        if (!is_identifier(env->items[i], len)) {
            return error_set(err, ERROR_INVALID, "\"%.*s\" is not letters, digits and underscores",
                             (int)len, env->items[i]);
        }
        bytes += strlen(env->items[i]);
    }
    if (bytes > MAX_VARIABLES_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the variables are over %zu bytes",
                         MAX_VARIABLES_BYTES);
    return env->count == 0 || language_of(kernel) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "variables for one execution are not supported in the kernel \"%s\"",
                     kernel_spec(kernel)->name);
}

static void lend_variables(struct kernel *kernel, const struct string_list *env)
{
    const struct language *language = language_of(kernel);
    AUTO_BUFFER struct buffer code = {0};

    for (size_t i = 0; i < env->count; i++) {
        size_t len = strcspn(env->items[i], "=");
        AUTO_FREE char *name = alloc_substring(env->items[i], len);

        language->lend(&code, name, env->items[i] + len + 1);
    }
    query_tell(kernel, buffer_bytes(&code));
}

void staging_begin(struct staging *staging, struct kernel *kernel,
                   const struct execution_options *options)
{
    bool is_next_process = strcmp(kernel_state(kernel), "restarting") == 0;

    if (options->table_rows > 0 && (!staging->gives_tables || is_next_process))
        table_prepare(kernel);
    staging->gives_tables |= options->table_rows > 0;
    if (options->wants_json && (!staging->gives_json || is_next_process))
        ask_for_json(kernel);
    staging->gives_json |= options->wants_json;
    if (options->env.count > 0)
        lend_variables(kernel, &options->env);
    if (options->stop_line > 0)
        stop_before(kernel, options->stop_line);
}

void staging_end(struct kernel *kernel, const struct execution_options *options)
{
    if (options->stop_line > 0)
        query_tell(kernel, BYTES("pass")); /* uses up the transformer, if no cell did */
    if (options->env.count > 0)
        query_tell(kernel, bytes_of(language_of(kernel)->restore));
}
