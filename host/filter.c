#include "host/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <sodium.h>
#include <sys/mman.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/string_list.h"

enum {
    OPTIMIZE_AS_TREE = 2
};

static void release(scmp_filter_ctx *filter)
{
    seccomp_release(*filter);
}

static uint32_t action_for(int answer)
{
    if (answer == FILTER_PRETEND)
        return SCMP_ACT_ERRNO(0);
    if (answer == FILTER_ASK)
        return SCMP_ACT_NOTIFY;
    return answer == FILTER_ALLOW ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO((uint32_t)answer);
}

/* libseccomp returns a negated errno. */
static bool check(int result, const char *what, struct error *err)
{
    errno = -result;
    return result == 0 || error_errno(err, "seccomp: %s", what);
}

static bool add_rule(scmp_filter_ctx filter, const struct filter_rule *rule, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    unsigned conditions = 0;

    while (conditions < FILTER_MAX_CONDITIONS && rule->when[conditions].op != 0)
        conditions++;
    string_list_split(&names, rule->calls, ' ');
    for (size_t i = 0; i < names.count; i++) {
        int call = seccomp_syscall_resolve_name(names.items[i]);

        if (call == __NR_SCMP_ERROR)
            return error_set(err, ERROR_FAILED, "libseccomp does not know %s", names.items[i]);
        if (call < 0)
            continue;
        if (!check(seccomp_rule_add_array(filter, action_for(rule->answer), call, conditions,
                                          rule->when),
                   names.items[i], err))
            return false;
    }
    return true;
}

static bool fill(scmp_filter_ctx filter, const struct filter_rule *rules, size_t count,
                 struct error *err)
{
    if (!filter)
        return error_set(err, ERROR_FAILED, "this host does not support seccomp filters");
    if (!check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, action_for(ENOSYS)),
               "refuse foreign ABIs", err) ||
        !check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE),
               "sort the calls", err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!add_rule(filter, &rules[i], err))
            return false;
    }
    return true;
}

bool filter_load(const struct filter_rule *rules, size_t count, int otherwise, struct error *err)
{
    CLEANUP(release) scmp_filter_ctx filter = seccomp_init(action_for(otherwise));

    return fill(filter, rules, count, err) && check(seccomp_load(filter), "load the filter", err);
}

int filter_load_asking(const struct filter_rule *rules, size_t count, struct error *err)
{
    CLEANUP(release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (!fill(filter, rules, count, err) ||
        !check(seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1), "ask for Linux's errors",
               err) ||
        !check(seccomp_load(filter), "load the filter", err))
        return -1;
    return seccomp_notify_fd(filter);
}

char *filter_export(const struct filter_rule *rules, size_t count, int otherwise, struct error *err)
{
    CLEANUP(release) scmp_filter_ctx filter = seccomp_init(action_for(otherwise));
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    unsigned char program[BPF_MAXINSNS * sizeof(struct sock_filter)];

    if (!fill(filter, rules, count, err) ||
        !check(seccomp_export_bpf(filter, fd), "export the filter", err))
        return NULL;

    ssize_t len = pread(fd, program, sizeof(program), 0);
    if (len <= 0) {
        error_errno(err, "read the filter");
        return NULL;
    }

    size_t size = 2 * (size_t)len + 1;
    return sodium_bin2hex(alloc_zeroed(size), size, program, (size_t)len);
}
