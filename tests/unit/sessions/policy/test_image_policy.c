#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/policy/image_policy.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define REFUSED "matches none"
#define MALFORMED "expected"

static const struct {
    const char *pattern, *wish;
    const char *outcome; /* the reference in full, or part of the error */
} cases[] = {
    {"python", "python", "<docker.io/library/python:latest>"},
    {"python", "docker://index.docker.io/library/python:3.12", "<docker.io/library/python:3.12>"},
    {"python", "python:3@" DIGEST, "<docker.io/library/python@" DIGEST ">"},
    {"python", "python2", REFUSED},
    {"python", "other/python", REFUSED},
    {"python:3.*", "python:3.12-slim", "<docker.io/library/python:3.12-slim>"},
    {"python:3.*", "python:2.7", REFUSED},
    {"python:3.*", "python:3.12@" DIGEST, REFUSED},
    {"python@" DIGEST, "python", REFUSED},
    {"*", "Example.test:5000/a/b", "<example.test:5000/a/b:latest>"},
    {"*", "docker://oci:5000/a", "<docker://oci:5000/a:latest>"},
    {"*", "oci:/absent/a", REFUSED},
    {"docker.io/*", "a/b", "<docker.io/a/b:latest>"},
    {"example.test/team/*", "example.test/team/a/b:1", "<example.test/team/a/b:1>"},
    {"example.test/team/*", "example.test/teams/a", REFUSED},
    {"example.test/team/*", "example.test/team/../a", MALFORMED},
    {"example.test/*", "example.test:5000/a", REFUSED},
    {"*.example.test/a", "other.test/b.example.test/a", REFUSED},
    {"localhost:*/a", "localhost:1/a", "<localhost:1/a:latest>"},
    {"oci:/absent/*", "oci:/absent/a:v1", "<oci:/absent/a:v1>"},
    {"oci:images/*", "oci:/absent/images/a", "<oci:/absent/images/a>"},
    {"oci:/absent/*", "oci:/absent/../etc", REFUSED},
    {"oci:/absent/*", "oci:a", "absolute path"},
    {"oci:/absent/*", "docker-archive:/absent/a", REFUSED},
    {"docker-archive:/absent/*", "docker-archive:/absent/a:b/c:1",
     "<docker-archive:/absent/a:b/c:1>"},
    {"*", "docker-daemon:a:1", MALFORMED},
    {"*", "dir:/etc", MALFORMED},
    {"*", "Python", MALFORMED},
    {"*", "a*", MALFORMED},
    {"*", "a b", MALFORMED},
    {"*", "a@sha256:12", MALFORMED},
    {"*", "a:", MALFORMED},
    {"*", "", MALFORMED},
};

static char *grant(const char *pattern, const char *wish)
{
    AUTO_JSON json_t *json = json_pack("{s[s]}", "images", pattern);
    CLEANUP(image_policy_clear) struct image_policy policy = {0};
    AUTO_IMAGE_REFERENCE struct image_reference reference = {0};
    struct error err = {0};
    bool is_own = true;

    assert_true(image_policy_read(&policy, json, "/absent", &err));
    if (!image_policy_grant(&policy, wish, &reference, &is_own, &err))
        return alloc_string(err.message);
    assert_false(is_own);

    AUTO_FREE char *text = image_reference_format(&reference);
    return alloc_format("<%s>", text);
}

static void test_a_wish_is_completed_and_held_to_the_pattern(void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *outcome = grant(cases[i].pattern, cases[i].wish);

        if (!strstr(outcome, cases[i].outcome))
            fail_msg("%s under %s gave: %s", cases[i].wish, cases[i].pattern, outcome);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_wish_is_completed_and_held_to_the_pattern),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
