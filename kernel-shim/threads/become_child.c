#include "kernel-shim/threads/become_child.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "kernel-shim/threads/own_thread.h"
#include "kernel-shim/threads/safe_point.h"

enum {
    START_STACK_BYTES = 2048,
    CHILD_FLAGS = CLONE_VM | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD,
};

struct change {
    ucontext_t context;
    volatile bool is_child;
    atomic_int parent_remains; /* Linux clears it when the parent can run no more */
    _Alignas(16) char start_stack[START_STACK_BYTES];
};

/* Linux walks this list when a process dies, to release the robust mutexes that it holds. A jail
 * may not ask where it is, but glibc links the latest such mutex to it. */
static void *find_robust_list(void)
{
    void *head = NULL;
#if __PTHREAD_MUTEX_HAVE_PREV
    pthread_mutexattr_t attributes;
    pthread_mutex_t mutex;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (pthread_mutex_init(&mutex, &attributes) == 0 && pthread_mutex_lock(&mutex) == 0) {
        head = mutex.__data.__list.__prev;
        pthread_mutex_unlock(&mutex);
    }
#endif
    return head;
}

static int await_parent(void *context)
{
    struct change *change = context;

    while (change->parent_remains)
        syscall(SYS_futex, &change->parent_remains, FUTEX_WAIT, 1, NULL);
    change->is_child = true;
    return setcontext(&change->context);
}

static bool clone_and_exit(pid_t *tid_field)
{
    struct change change = {.parent_remains = 1};

    getcontext(&change.context);
    if (change.is_child)
        return true;
    syscall(SYS_set_tid_address, &change.parent_remains);
    if (clone(await_parent, change.start_stack + sizeof(change.start_stack), CHILD_FLAGS, &change,
              NULL, NULL, tid_field) > 0)
        _exit(0);
    syscall(SYS_set_tid_address, tid_field);
    return false;
}

int threads_become_child(const struct threads_python *python)
{
    pid_t *tid_field = safe_point_is_known() ? own_thread_find_tid_field() : NULL;
    void *robust_list = tid_field ? find_robust_list() : NULL;
    bool was_dumpable = prctl(PR_GET_DUMPABLE) == 1;
    stack_t signal_stack;
    sigset_t all;
    sigset_t former;

    /* The child may be within a jail's sight while the parent is outside its PID namespace. Nothing
     * there may reach the memory until only the child has it. */
    if (!robust_list || sigaltstack(NULL, &signal_stack) < 0 || prctl(PR_SET_DUMPABLE, 0UL) < 0) {
        errno = ENOTSUP;
        return -1;
    }
    if (python)
        python->before_fork();
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);

    bool is_child = clone_and_exit(tid_field);
    int failure = errno;

    if (is_child) {
        syscall(SYS_set_robust_list, robust_list, sizeof(struct robust_list_head));
        own_thread_register_rseq(__builtin_thread_pointer());
        sigaltstack(&signal_stack, NULL);
    }
    prctl(PR_SET_DUMPABLE, (unsigned long)was_dumpable);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    if (python)
        (is_child ? python->after_fork_in_child : python->after_fork_in_parent)();
    errno = failure;
    return is_child ? 0 : -1;
}
