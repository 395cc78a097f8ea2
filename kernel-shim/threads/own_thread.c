#include "kernel-shim/threads/own_thread.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc tells debuggers where the number lies: in bits, a count, and an offset. */
pid_t *own_thread_find_tid_field(void)
{
    const uint32_t *layout = dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid");
    pid_t *field = layout ? (pid_t *)((char *)pthread_self() + layout[2]) : NULL;

    return field && *field == gettid() ? field : NULL;
}

void own_thread_register_rseq(void *storage)
{
    if (__rseq_size > 0)
        syscall(SYS_rseq, (char *)storage + __rseq_offset, MAX(__rseq_size, sizeof(struct rseq)), 0,
                RSEQ_SIG);
}
