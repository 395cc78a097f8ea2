#include "gateway/client/images.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "gateway/client/console.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/nbformat/bundle.h"

enum {
    MAX_IMAGES = 1000
};

/* An output that comes in several formats is saved in the first of them. */
static const struct format {
    const char *type;
    const char *extension;
} formats[] = {
    {"image/png", "png"},   {"image/jpeg", "jpg"},    {"image/gif", "gif"},
    {"image/webp", "webp"}, {"image/svg+xml", "svg"}, {"application/pdf", "pdf"},
};

static const struct format *find_image(struct bytes output, struct bytes *item)
{
    struct bytes bundle = json_raw_member(output, "data");

    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        *item = json_raw_member(bundle, formats[i].type);
        if (item->len > 0)
            return &formats[i];
    }
    return NULL;
}

bool images_are_in(struct bytes output)
{
    struct bytes item;

    return find_image(output, &item) != NULL;
}

int images_open_folder(const char *path, struct error *err)
{
    if (!file_make_directories(path, 0777, err))
        return -1;

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_errno(err, "open %s", path);
    return fd;
}

/* Takes the first free name after `*number`. */
static bool save(int folder_fd, const char *extension, struct bytes image, size_t *number,
                 struct string_list *names, struct error *err)
{
    for (;;) {
        AUTO_FREE char *name = alloc_format("image-%zu.%s", ++*number, extension);
        AUTO_CLOSE int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

        if (fd < 0 && errno == EEXIST)
            continue;
        if (fd < 0)
            return error_errno(err, "create %s", name);
        if (!fd_write_all(fd, image, err)) {
            unlinkat(folder_fd, name, 0);
            return error_wrap(err, "%s", name);
        }
        string_list_add(names, name);
        return true;
    }
}

bool images_save(int folder_fd, struct bytes outputs, struct string_list *names, struct error *err)
{
    struct json_raw_cursor each = {.container = outputs};

    for (size_t number = 0; json_raw_next(&each);) {
        AUTO_BUFFER struct buffer image = {0};
        struct bytes item;
        const struct format *format = find_image(each.value, &item);

        if (!format)
            continue;
        if (names->count == MAX_IMAGES) {
            console_say("only the first %d images are saved", MAX_IMAGES);
            break;
        }
        if (!bundle_decode(format->type, item, &image))
            console_say("an output of type %s is not base64, so it is not saved", format->type);
        else if (!save(folder_fd, format->extension, buffer_bytes(&image), &number, names, err))
            return false;
    }
    return true;
}
