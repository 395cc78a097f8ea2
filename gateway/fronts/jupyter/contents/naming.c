#include "gateway/fronts/jupyter/contents/naming.h"

#include <errno.h>

#include "gateway/fronts/jupyter/contents/model.h"
#include "protocol/base/alloc.h"

enum {
    MAX_NUMBER = 10000,
    MAX_ATTEMPTS = 64, /* each is lost to another request, or to a kernel */
};

/* The number goes before all of "a.tar.gz"'s extensions, but only the last of "1.2.ipynb"'s. */
static char *spell(struct naming naming, int number)
{
    bool is_notebook = bytes_ends_with(bytes_of(naming.name), ".ipynb");
    const char *dot = is_notebook ? strrchr(naming.name, '.') : strchrnul(naming.name, '.');
    AUTO_FREE char *name = number == 0 ? alloc_string(naming.name)
                                       : alloc_format("%.*s%s%d%s", (int)(dot - naming.name),
                                                      naming.name, naming.insert, number, dot);

    return model_join(naming.folder, name);
}

char *naming_find_free(struct task *task, struct naming naming, struct error *err)
{
    for (int number = 0; number <= MAX_NUMBER; number++) {
        AUTO_FREE char *path = spell(naming, number);

        if (model_kind(task, path) == 0)
            return TAKE(path);
    }
    error_set(err, ERROR_CONFLICT, "\"%.512s\" has %d names like \"%.256s\" already", naming.folder,
              MAX_NUMBER, naming.name);
    return NULL;
}

char *naming_store(struct task *task, struct naming naming, struct draft *draft,
                   struct draft_ending ending, struct error *err)
{
    ending.is_exclusive = true;
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        AUTO_FREE char *path = naming_find_free(task, naming, err);

        if (path && draft_store(draft, file_work_reach(task->work), path, ending, &(struct stat){0},
                                &(bool){false}, err))
            return TAKE(path);
        if (!path || err->errnum != EEXIST)
            break;
    }
    return NULL;
}

char *naming_make_directory(struct task *task, struct naming naming, struct error *err)
{
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        AUTO_FREE char *path = naming_find_free(task, naming, err);
        CLEANUP(file_result_clear) struct file_result result = {0};
        struct file_request request = {.action = FILE_MKDIR, .path = path};

        if (!path || !file_work_perform(task->work, &request, &result, err))
            return NULL;
        if (result.is_new)
            return TAKE(path);
    }
    error_set(err, ERROR_CONFLICT, "others keep taking the names in \"%.512s\"", naming.folder);
    return NULL;
}
