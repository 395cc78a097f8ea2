#include "gateway/fronts/e2b/template_names.h"

#include <string.h>

#include "protocol/base/alloc.h"

#define TAG_MARK ".."

char *template_bare_name(const char *template)
{
    const char *slash = strrchr(template, '/');
    const char *name = slash ? slash + 1 : template;

    return alloc_substring(name, strcspn(name, "@:"));
}

const char *template_tag(const char *template)
{
    const char *colon = strchr(template, ':');

    return colon ? colon + 1 : NULL;
}

char *template_snapshot_of_tag(const char *template, const char *tag)
{
    AUTO_FREE char *name = template_bare_name(template);

    return strcmp(tag, USUAL_TAG) == 0 ? TAKE(name) : alloc_format("%s" TAG_MARK "%s", name, tag);
}

char *template_snapshot(const char *template)
{
    return template_snapshot_of_tag(template, template_tag(template) ?: USUAL_TAG);
}

char *template_of_snapshot(const char *snapshot)
{
    const char *mark = strstr(snapshot, TAG_MARK);

    return mark ? alloc_format("%.*s:%s", (int)(mark - snapshot), snapshot, mark + strlen(TAG_MARK))
                : alloc_format("%s:" USUAL_TAG, snapshot);
}

const char *template_tag_of(const char *template, const char *snapshot)
{
    AUTO_FREE char *name = template_bare_name(template);
    AUTO_FREE char *prefix = alloc_format("%s" TAG_MARK, name);

    if (strcmp(name, snapshot) == 0)
        return USUAL_TAG;
    return bytes_starts_with(bytes_of(snapshot), prefix) ? snapshot + strlen(prefix) : NULL;
}

static bool is_stock(const char *template)
{
    return strcmp(template, DEFAULT_TEMPLATE) == 0 || strcmp(template, "base") == 0;
}

static bool names_profile(const struct e2b *e2b, const char *template)
{
    return profiles_find(e2b->options.profiles, template, &(struct error){0}) != NULL;
}

char *template_unless_profile(const struct e2b *e2b, const char *template)
{
    return is_stock(template) || names_profile(e2b, template) ? NULL : template_snapshot(template);
}

struct profile *template_profile(const struct e2b *e2b, const struct owner *caller,
                                 const char *template, struct error *err)
{
    bool is_default = is_stock(template) && !names_profile(e2b, template);
    struct profile *profile =
        owner_choose_profile(caller, e2b->options.profiles, is_default ? NULL : template, err);

    if (!profile) {
        err->kind = err->kind == ERROR_INVALID ? ERROR_NOT_FOUND : err->kind;
        error_wrap(err, "a template's name selects a profile or a snapshot");
    }
    return profile;
}
