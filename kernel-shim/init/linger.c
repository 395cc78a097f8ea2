#include "kernel-shim/init/linger.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#include "host/process_level.h"

/* Returns whether any process was spared. */
static bool kill_own_processes(void)
{
    DIR *processes = opendir("/proc");
    bool spared = false;

    if (!processes)
        return false;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 1 && process_is_nested(dirfd(processes), entry->d_name))
            spared = true;
        else if (pid > 1)
            kill(pid, SIGKILL);
    }
    closedir(processes);
    return spared;
}

void linger_for_forks(void)
{
    sigset_t ended;

    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);

    /* A fork's init is a child of this one, and so is whatever slipped through a pass. */
    while (kill_own_processes()) {
        sigtimedwait(&ended, NULL, &(struct timespec){.tv_sec = 10});
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
}
