#include "sessions/policy/wishes.h"

#include "protocol/base/json_field.h"
#include "sessions/policy/package_policy.h"

json_t *wishes_of_variables(const struct string_list *env)
{
    const char *image = string_list_variable(env, "KERNEL_IMAGE");
    AUTO_STRINGS struct string_list words = {0};

    string_list_split(&words, string_list_variable(env, "KERNEL_PACKAGES"), ' ');
    return json_pack("{so* so*}", "packages",
                     words.count > 0 ? package_wish_of_words(&words) : NULL, "image",
                     image && image[0] ? json_lossy_string(image) : NULL);
}
