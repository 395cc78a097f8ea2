#include "kernel-shim/jail/python_site.h"

#include <stdint.h>

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/embed.h"
#include "protocol/ipc/jail_plan.h"

#define SEED(X, module) X(seed_##module, "cellblock_seed/" #module ".py")
#define EACH_FILE(X)                     \
    X(sitecustomize, "sitecustomize.py") \
    SEED(X, __init__)                    \
    SEED(X, __main__)                    \
    SEED(X, advice)                      \
    SEED(X, call_link)                   \
    SEED(X, channels)                    \
    SEED(X, cuda)                        \
    SEED(X, deadlock)                    \
    SEED(X, debugger)                    \
    SEED(X, entry)                       \
    SEED(X, environment)                 \
    SEED(X, functions)                   \
    SEED(X, handlers)                    \
    SEED(X, handles)                     \
    SEED(X, heap)                        \
    SEED(X, history)                     \
    SEED(X, interrupts)                  \
    SEED(X, kernel)                      \
    SEED(X, linux)                       \
    SEED(X, live)                        \
    SEED(X, mappings)                    \
    SEED(X, orders)                      \
    SEED(X, output)                      \
    SEED(X, overlays)                    \
    SEED(X, packages)                    \
    SEED(X, packets)                     \
    SEED(X, parents)                     \
    SEED(X, pooled)                      \
    SEED(X, pools)                       \
    SEED(X, preloads)                    \
    SEED(X, rehearsal)                   \
    SEED(X, settings)                    \
    SEED(X, startup)                     \
    SEED(X, stock)                       \
    SEED(X, streams)                     \
    SEED(X, subshells)                   \
    SEED(X, template)                    \
    SEED(X, threads)                     \
    SEED(X, wakeups)                     \
    SEED(X, warm)                        \
    SEED(X, workers)                     \
    SEED(X, writers)

#define DEFINE(name, path)             \
    extern const char python_##name[]; \
    EMBED(python_##name, "kernel-shim/python/site/" path);
#define LIST(name, path) {JAIL_PYTHON_SITE "/" path, python_##name},

EACH_FILE(DEFINE)

extern const char threads_library[], threads_library_end[];
EMBED_BYTES(threads_library, "libthreads.so");

static const struct {
    const char *path;
    const char *text;
} files[] = {EACH_FILE(LIST)};

bool python_site_fill(int root, struct error *err)
{
    struct bytes library = {threads_library,
                            (uintptr_t)threads_library_end - (uintptr_t)threads_library};

    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        if (!rootfs_add_file(root, files[i].path, files[i].text, err))
            return false;
    }
    return rootfs_add_bytes(root, JAIL_PYTHON_SITE "/cellblock_seed/libthreads.so", library, err);
}
