#include "kernel-shim/threads/threads.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel-shim/threads/own_thread.h"
#include "kernel-shim/threads/safe_point.h"

enum {
    /* glibc's own, for setuid. Pools often block every signal, but glibc leaves this one open, and
     * its handler ignores one that was queued, as a late one of ours would be. */
    PARK_SIGNAL = __SIGRTMIN + 1,
    SIGNAL_SET_BYTES = 8,
    FIRST_PAUSE_US = 50,
    LONGEST_PAUSE_US = 2000,
    PATIENCE_US = 5 * 1000 * 1000,
    START_STACK_BYTES = 2048,
    NAME_BYTES = 16,
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                   CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
};

/* Lies on its thread's stack. */
struct parked {
    struct parked *next;
    pid_t tid;
    pid_t *tid_field;  /* where glibc keeps it */
    pid_t *exit_field; /* what Linux clears at the thread's end, for pthread_join */
    void *storage;
    char name[NAME_BYTES];
    bool is_kept;
    volatile bool is_revived;
    ucontext_t context;
    _Alignas(16) char start_stack[START_STACK_BYTES];
};

/* A struct sigaction as Linux has it, which is only ever copied. */
struct raw_action {
    uint64_t words[4];
};

/* A signal handler has no other way to its state. */
static struct {
    _Atomic(struct parked *) first;
    atomic_int is_parking;
    atomic_int handlers; /* that are running */
    void *(*python_state)(void);
    size_t tid_offset;
} shared;

static pid_t *own_tid_field(void)
{
    return (pid_t *)((char *)pthread_self() + shared.tid_offset);
}

static bool find_tid_field(void)
{
    const pid_t *field = own_thread_find_tid_field();

    if (field)
        shared.tid_offset = (size_t)((const char *)field - (char *)pthread_self());
    return field != NULL;
}

/* Returns whether it is a new thread that returns. */
static bool park(void)
{
    struct parked self = {.tid = gettid(),
                          .tid_field = own_tid_field(),
                          .exit_field = own_tid_field(),
                          .storage = __builtin_thread_pointer(),
                          .is_kept = !shared.python_state()};

    prctl(PR_GET_TID_ADDRESS, &self.exit_field);
    prctl(PR_GET_NAME, self.name);
    getcontext(&self.context);
    if (self.is_revived) {
        prctl(PR_SET_NAME, self.name);
        own_thread_register_rseq(self.storage);
        return true;
    }
    self.next = shared.first;
    while (!atomic_compare_exchange_weak(&shared.first, &self.next, &self)) {
    }
    while (shared.is_parking)
        syscall(SYS_futex, &shared.is_parking, FUTEX_WAIT_PRIVATE, 1, NULL);
    return false;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved = errno;

    shared.handlers++;
    if (!(shared.is_parking && safe_point_is_reached(context) && park()))
        shared.handlers--;
    errno = saved;
}

static void swap_action(int number, const struct raw_action *wanted, struct raw_action *former)
{
    syscall(SYS_rt_sigaction, number, wanted, former, SIGNAL_SET_BYTES);
}

/* sigaction refuses glibc's own signal, but it alone knows how a handler returns. So it fills in
 * the action for a harmless one. */
static struct raw_action take_signal(void)
{
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    struct raw_action ours = {0};
    struct raw_action former = {0};

    sigfillset(&action.sa_mask);
    swap_action(SIGURG, NULL, &former);
    sigaction(SIGURG, &action, NULL);
    swap_action(SIGURG, &former, &ours);
    swap_action(PARK_SIGNAL, &ours, &former);
    return former;
}

static struct parked *find(pid_t tid)
{
    struct parked *each = shared.first;

    while (each && each->tid != tid)
        each = each->next;
    return each;
}

/* strtol would tie the library to the glibc that it was built with. */
static pid_t read_number(const char *text)
{
    pid_t number = 0;

    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (*text - '0');
    return number;
}

/* Returns whether every other thread was parked before it began, so that none could be started. */
static bool signal_the_rest(DIR *tasks)
{
    const struct parked *latest = shared.first;
    pid_t own = gettid();
    bool are_parked = true;

    rewinddir(tasks);
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        pid_t tid = read_number(entry->d_name);

        if (tid == 0 || tid == own || find(tid))
            continue;
        are_parked = false;
        syscall(SYS_rt_tgsigqueueinfo, getpid(), tid, PARK_SIGNAL,
                &(siginfo_t){.si_signo = PARK_SIGNAL, .si_code = SI_QUEUE});
    }
    return are_parked && latest == shared.first;
}

static bool park_all(DIR *tasks)
{
    useconds_t pause_us = FIRST_PAUSE_US;

    shared.first = NULL;
    shared.is_parking = 1;
    for (useconds_t waited_us = 0; waited_us < PATIENCE_US; waited_us += pause_us) {
        if (signal_the_rest(tasks))
            return true;
        usleep(pause_us);
        pause_us = MIN(pause_us * 2, LONGEST_PAUSE_US);
    }
    errno = ETIMEDOUT;
    return false;
}

static void release_all(void)
{
    shared.is_parking = 0;
    syscall(SYS_futex, &shared.is_parking, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* The others look to glibc as if they had ended. */
static void sort_out(const pid_t *unwanted, size_t count)
{
    for (struct parked *each = shared.first; each; each = each->next) {
        for (size_t i = 0; i < count; i++)
            each->is_kept &= each->tid != unwanted[i];
        if (!each->is_kept)
            *each->tid_field = *each->exit_field = 0;
    }
    shared.handlers = 0;
}

static pid_t after_fork(const struct threads_python *python, pid_t child, int failure)
{
    if (child == 0)
        python->after_fork_in_child();
    else
        python->after_fork_in_parent();
    errno = failure;
    return child;
}

pid_t threads_fork(const struct threads_python *python, const pid_t *unwanted, size_t count)
{
    if (!safe_point_is_known() || !find_tid_field()) {
        errno = ENOTSUP;
        return -1;
    }

    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return -1;
    while (shared.handlers > 0) /* from the last fork */
        usleep(FIRST_PAUSE_US);
    shared.python_state = python->this_thread_state;
    python->before_fork();

    struct raw_action former = take_signal();
    pid_t child = park_all(tasks) ? _Fork() : -1;
    int failure = errno;

    if (child == 0)
        sort_out(unwanted, count);
    release_all();
    swap_action(PARK_SIGNAL, &former, NULL);
    closedir(tasks);
    return after_fork(python, child, failure);
}

bool threads_is_kept(pid_t tid)
{
    const struct parked *thread = find(tid);

    return thread && thread->is_kept;
}

pid_t threads_fork_parked(const struct threads_python *python)
{
    python->before_fork();

    pid_t child = _Fork();
    return after_fork(python, child, errno);
}

static int resume(void *context)
{
    return setcontext(context);
}

static bool revive(struct parked *thread)
{
    thread->is_revived = true;
    return clone(resume, thread->start_stack + sizeof(thread->start_stack), THREAD_FLAGS,
                 &thread->context, thread->tid_field, thread->storage, thread->exit_field) > 0;
}

int threads_revive(void)
{
    struct parked *each = atomic_exchange(&shared.first, NULL);
    bool succeeded = true;
    sigset_t all;
    sigset_t former;

    /* No handler would fit on the stack that a thread starts with. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    while (each && succeeded) {
        struct parked *next = each->next; /* `each` ends as its thread goes on */

        succeeded = !each->is_kept || revive(each);
        each = next;
    }
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    return succeeded ? 0 : -1;
}
