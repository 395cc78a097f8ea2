/* Any bytes, read as HTML, must give a text that is not much longer than they are. */

#include <assert.h>
#include <stdint.h>

#include "protocol/html/text.h"
#include "protocol/nbformat/figures/figures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes html = {(const char *)data, size};
    AUTO_BUFFER struct buffer text = {0};

    html_text(html, &text);
    assert(text.len <= 8 * size + 16 * KIB);
    figures_describe_html(html, &text);
    return 0;
}
