#include "kernel-shim/init/sudo.h"

#include <errno.h>
#include <getopt.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/ipc/jail_plan.h"

_Static_assert(JAIL_UID == 1000 && JAIL_GID == 1000, "the variables below spell these out");

static const unsigned feigned_calls[] = {
    SYS_getuid,   SYS_geteuid,   SYS_getgid,    SYS_getegid,  SYS_getgroups, SYS_setuid,
    SYS_setgid,   SYS_setreuid,  SYS_setregid,  SYS_setfsuid, SYS_setfsgid,  SYS_setgroups,
    SYS_fchownat, SYS_setresuid, SYS_setresgid, SYS_fchown,
#ifdef SYS_chown
    SYS_chown,    SYS_lchown,
#endif
};

struct wish {
    bool is_root;
    bool is_login;
    bool wants_shell;
    bool only_asks;
};

/* A call that a filter fails with the errno 0 is not made, and returns 0. Unlike a preloaded
 * library, that holds for static programs too. The jail's own filter refuses foreign ABIs. */
static bool feign_root(void)
{
    enum {
        COUNT = ARRAY_LEN(feigned_calls)
    };
    struct sock_filter code[COUNT + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [COUNT + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
    };

    for (unsigned i = 0; i < COUNT; i++)
        code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, feigned_calls[i],
                                                   (unsigned char)(COUNT - i), 0);
    return getuid() == 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                                  &(struct sock_fprog){ARRAY_LEN(code), code}, 0, 0) == 0;
}

/* git trusts the repositories of SUDO_UID. What pip installs for root is for the kernels too. */
static void take_variables(bool is_root)
{
    setenv("HOME", is_root ? JAIL_ROOT_HOME : JAIL_HOME, true);
    setenv("USER", is_root ? "root" : JAIL_USER, true);
    setenv("LOGNAME", is_root ? "root" : JAIL_USER, true);
    setenv("SUDO_USER", JAIL_USER, true);
    setenv("SUDO_UID", "1000", true);
    setenv("SUDO_GID", "1000", true);
    setenv("PYTHONUSERBASE", JAIL_HOME "/.local", false);
}

static bool read_options(int count, char **words, struct wish *wish)
{
    static const struct option options[] = {
        {"user", required_argument, NULL, 'u'}, {"preserve-env", optional_argument, NULL, 'E'},
        {"set-home", no_argument, NULL, 'H'},   {"non-interactive", no_argument, NULL, 'n'},
        {"login", no_argument, NULL, 'i'},      {"shell", no_argument, NULL, 's'},
        {"stdin", no_argument, NULL, 'S'},      {0},
    };

    for (int option; (option = getopt_long(count, words, "+EHSKknvisu:g:p:", options, NULL)) > 0;) {
        if (option == '?')
            return false;
        if (option == 'u')
            wish->is_root = strcmp(optarg, "root") == 0 || strcmp(optarg, "#0") == 0;
        wish->is_login |= option == 'i';
        wish->wants_shell |= option == 'i' || option == 's';
        wish->only_asks |= strchr("Kkv", option) != NULL;
    }
    return true;
}

static void run_shell(char **words)
{
    const char *shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    AUTO_STRINGS struct string_list argv = {0};

    string_list_add(&argv, shell);
    if (*words) {
        string_list_add(&argv, "-c");
        string_list_add(&argv, "\"$0\" \"$@\"");
    }
    for (; *words; words++)
        string_list_add(&argv, *words);
    execv(shell, argv.items);
}

int sudo_main(int count, char **words)
{
    struct wish wish = {.is_root = true};

    if (!read_options(count, words, &wish))
        return EXIT_FAILURE;
    take_variables(wish.is_root);
    for (words += optind; *words && (*words)[strcspn(*words, "=/")] == '='; words++)
        putenv(*words);

    if (!*words && !wish.wants_shell) {
        if (wish.only_asks)
            return EXIT_SUCCESS;
        fputs("usage: sudo [-E] [-i | -s] [-u USER] [NAME=VALUE...] COMMAND...\n", stderr);
        return EXIT_FAILURE;
    }
    if ((wish.is_root && !feign_root()) ||
        (wish.is_login && chdir(wish.is_root ? JAIL_ROOT_HOME : JAIL_HOME) < 0)) {
        perror("sudo");
        return EXIT_FAILURE;
    }

    /* Small images have no bash, and E2B's clients ask for it by name. */
    if (*words && strcmp(*words, "/bin/bash") == 0 && access(*words, X_OK) < 0)
        *words = alloc_string("/bin/sh");
    if (wish.wants_shell)
        run_shell(words);
    else
        execvp(*words, words);
    fprintf(stderr, "sudo: %s: %s\n", *words ?: "the shell", strerror(errno));
    return errno == ENOENT ? 127 : 126;
}
