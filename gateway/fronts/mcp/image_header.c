#include "gateway/fronts/mcp/image_header.h"

#define PNG_START "\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
#define PNG_END "IEND\xae\x42\x60\x82"

static uint32_t read_number(struct bytes file, size_t at, size_t len)
{
    uint32_t number = 0;

    for (size_t i = 0; i < len; i++)
        number = number << 8 | (unsigned char)file.data[at + i];
    return number;
}

static bool read_png(struct bytes file, struct image_header *header)
{
    struct bytes start = BYTES(PNG_START);

    if (file.len < start.len + 8 || !bytes_equal(bytes_slice(file, 0, start.len), start) ||
        !bytes_ends_with(file, PNG_END))
        return false;
    *header = (struct image_header){"image/png", read_number(file, start.len, 4),
                                    read_number(file, start.len + 4, 4)};
    return true;
}

/* A segment is a two-byte marker, and a length that counts itself. */
static bool read_jpeg(struct bytes file, struct image_header *header)
{
    enum {
        BASELINE_FRAME = 0xffc0,
        PROGRESSIVE_FRAME = 0xffc2,
        FRAME_BYTES = 9
    };

    if (!bytes_starts_with(file, "\xff\xd8") || !bytes_ends_with(file, "\xff\xd9"))
        return false;
    for (size_t at = 2; at + FRAME_BYTES <= file.len && file.data[at] == '\xff';
         at += 2 + read_number(file, at + 2, 2)) {
        uint32_t marker = read_number(file, at, 2);

        if (marker >= BASELINE_FRAME && marker <= PROGRESSIVE_FRAME) {
            *header = (struct image_header){"image/jpeg", read_number(file, at + 7, 2),
                                            read_number(file, at + 5, 2)};
            return true;
        }
    }
    return false;
}

bool image_header_read(struct bytes file, struct image_header *header)
{
    return (read_png(file, header) || read_jpeg(file, header)) && header->width > 0 &&
           header->height > 0;
}
