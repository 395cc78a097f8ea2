/* Preloaded into kernels that are built on xeus, which has no setting for this. libzmq silently
 * drops what is published while 1,000 messages wait, as they do when the shim is short of CPU.
 * Without that limit, memory_mb bounds the queue. */

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

/* The launch put this library first. It stays for `env` or a script that starts the kernel, but
 * the programs that cells start have no need of it. */
__attribute__((constructor)) static void leave_environment(void)
{
    const char *libraries = getenv("LD_PRELOAD");
    const char *others = libraries ? strchr(libraries, ':') : NULL;

    if (!dlsym(RTLD_NEXT, "zmq_socket"))
        return;
    if (others)
        setenv("LD_PRELOAD", others + 1, 1);
    else
        unsetenv("LD_PRELOAD");
}

/* A cell may load libzmq with dlopen, where RTLD_NEXT does not look: ask the caller's own. */
static void *find_for(const void *caller, const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info library;

    if (found || !dladdr(caller, &library))
        return found;

    void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return handle ? dlsym(handle, name) : NULL;
}

static bool is_for_the_kernel(const void *caller)
{
    Dl_info library;

    return dladdr(caller, &library) && strstr(basename(library.dli_fname), "xeus") != NULL;
}

void *zmq_socket(void *context, int type)
{
    const void *caller = __builtin_return_address(0);
    typeof(zmq_socket) *make = find_for(caller, "zmq_socket");
    typeof(zmq_setsockopt) *set = find_for(caller, "zmq_setsockopt");
    void *socket = make ? make(context, type) : NULL;
    const int no_limit = 0;

    /* xeus publishes twice: to a thread of its own, whose limit adds to the sender's, and on. */
    if (socket && set && is_for_the_kernel(caller)) {
        set(socket, ZMQ_SNDHWM, &no_limit, sizeof(no_limit));
        if (type == ZMQ_SUB)
            set(socket, ZMQ_RCVHWM, &no_limit, sizeof(no_limit));
    }
    return socket;
}
