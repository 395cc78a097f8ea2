#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "host/diagnosis.h"

static const struct {
    struct host_facts facts;
    const char *fix; /* NULL if there is nothing to say */
} hosts[] = {
    {{.linux_major = 5, .linux_minor = 12}, NULL},
    {{.linux_major = 6, .linux_minor = 1, .is_root = true}, NULL},
    {{.linux_major = 5, .linux_minor = 4, .apparmor_restricts = true}, "Linux 5.12"},
    {{.no_user_namespaces = true, .is_root = true}, "user.max_user_namespaces"},
    {{.unprivileged_disabled = true}, "unprivileged_userns_clone=1"},
    {{.unprivileged_disabled = true, .is_root = true}, NULL},
    {{.apparmor_restricts = true}, "AppArmor profile"},
    {{.apparmor_restricts = true, .is_root = true}, NULL},
    {{.apparmor_restricts = true, .in_container = true}, "container's host"},
    {{.in_container = true, .seccomp_filtered = true, .proc_masked = true}, "seccomp=unconfined"},
    {{.in_container = true, .proc_masked = true}, "procMount: Unmasked"},
    {{.in_container = true, .is_root = true, .lacks_sys_admin = true}, "--cap-add SYS_ADMIN"},
    {{.in_container = true}, "apparmor=unconfined"},
    {{.in_container = true}, "appArmorProfile: Unconfined"},
    {{.in_container = true, .seccomp_filtered = true}, "seccompProfile: Unconfined"},
    {{.proc_masked = true}, "ProtectKernelTunables="},
    {{.seccomp_filtered = true}, "RestrictNamespaces="},
};

static void each_host_gets_its_own_fix(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++) {
        const char *text = host_diagnose(&hosts[i].facts);

        if (hosts[i].fix ? !text || !strstr(text, hosts[i].fix) : text != NULL)
            fail_msg("host %zu: %s", i, text ? text : "no diagnosis");
    }
}

static void only_a_refusal_is_explained(void **state)
{
    const struct host_facts ubuntu = {.apparmor_restricts = true};
    struct error err;

    (void)state;
    errno = EPERM;
    error_errno(&err, "unshare");
    assert_false(host_explain(&ubuntu, &err));
    assert_non_null(strstr(err.message, "unshare: Operation not permitted. AppArmor restricts"));
    assert_int_equal(err.errnum, EPERM);

    errno = EMFILE;
    error_errno(&err, "unshare");
    host_explain(&ubuntu, &err);
    assert_string_equal(err.message, "unshare: Too many open files");
}

/* The other tests could not build their jails if these were otherwise. */
static void this_hosts_facts_are_read(void **state)
{
    struct host_facts facts = host_facts_read();

    (void)state;
    assert_true(facts.linux_major * 1000 + facts.linux_minor >= 5012);
    assert_int_equal(facts.is_root, geteuid() == 0);
    assert_false(facts.no_user_namespaces);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_host_gets_its_own_fix),
        cmocka_unit_test(only_a_refusal_is_explained),
        cmocka_unit_test(this_hosts_facts_are_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
