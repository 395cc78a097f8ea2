#include "sessions/policy/wishes.h"

#include "protocol/base/json_field.h"
#include "sessions/policy/package_policy.h"

/* Text that only begins as JSON is passed on as a string, for the request's reader to refuse. */
static json_t *packages_of(const char *text)
{
    AUTO_STRINGS struct string_list words = {0};

    if (text && text[0] == '{')
        return json_loads(text, 0, NULL) ?: json_lossy_string(text);
    string_list_split(&words, text, ' ');
    return words.count > 0 ? package_wish_of_words(&words) : NULL;
}

json_t *wishes_of_variables(const struct string_list *env)
{
    const char *image = string_list_variable(env, "KERNEL_IMAGE");

    return json_pack("{so* so*}", "packages",
                     packages_of(string_list_variable(env, "KERNEL_PACKAGES")), "image",
                     image && image[0] ? json_lossy_string(image) : NULL);
}
