/* Takes each input as a notebook file, as the content of every kind of output, and as text for a
 * terminal. Whatever is written must be JSON, and must read back unchanged. */

#include <stdint.h>
#include <stdlib.h>

#include "protocol/base/json_check.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/document.h"
#include "protocol/nbformat/ipynb.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/outputs.h"
#include "protocol/nbformat/terminal.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_terminal(struct bytes text)
{
    AUTO_BUFFER struct buffer shown = {0};

    terminal_render(text, &shown);
    require(utf8_is_valid(buffer_bytes(&shown)));
    require(strcspn(buffer_bytes(&shown).data, "\r\b\x1b") == shown.len);
    require(shown.len <= 4 * text.len + 4096);
}

static void check_outputs(struct outputs *outputs)
{
    AUTO_BUFFER struct buffer json = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer item = {0};
    struct error err;
    const char *mime;

    buffer_add(&json, "{\"outputs\":");
    outputs_write(outputs, &json, &(struct output_references){8, "/outputs"});
    buffer_add(&json, "}");
    require(json_check_object(buffer_bytes(&json)));
    outputs_text(outputs, &text);
    outputs_stream(outputs, "stdout", &text);
    require(utf8_is_valid(buffer_bytes(&text)));
    for (size_t i = 0; i < outputs_count(outputs); i++) {
        if (outputs_item(outputs, i, NULL, &item, &mime, &err))
            require(!strpbrk(mime, "\r\n"));
    }
}

static void check_round_trip(const struct ipynb *notebook)
{
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    AUTO_IPYNB struct ipynb again = {0};
    struct error err;

    ipynb_write(notebook, &first);
    require(json_check_object(buffer_bytes(&first)));
    require(ipynb_read(buffer_bytes(&first), &again, &err));
    ipynb_write(&again, &second);
    require(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
}

static void check_document(struct bytes file)
{
    AUTO_BUFFER struct buffer opened = {0};
    AUTO_BUFFER struct buffer saved = {0};
    struct error err;
    bool is_trusted;

    if (!document_from_file(file, false, &opened, &err))
        return;
    require(json_check_object(buffer_bytes(&opened)));
    require(document_to_file(buffer_bytes(&opened), &saved, &is_trusted, &err));
    require(json_check_object(buffer_bytes(&saved)));
}

static void check_file(struct bytes file)
{
    AUTO_IPYNB struct ipynb notebook = {0};
    struct error err;

    check_document(file);
    if (!ipynb_read(file, &notebook, &err)) {
        require(notebook.count == 0 && utf8_is_valid(bytes_of(err.message)));
        return;
    }
    for (size_t i = 0; i < notebook.count; i++) {
        AUTO_OUTPUTS struct outputs *outputs = outputs_new();

        require(cell_id_is_valid(bytes_of(notebook.cells[i].id)));
        outputs_add_list(outputs, buffer_bytes(&notebook.cells[i].outputs));
        check_outputs(outputs);
        metadata_set_cell_kernel(&notebook.cells[i].metadata, i % 2 ? "sql" : NULL);
    }
    check_round_trip(&notebook);
}

static void check_content(struct bytes content)
{
    static const char *const types[] = {"stream", "stream", "display_data", "execute_result",
                                        "error"};
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_IPYNB struct ipynb notebook = {0};

    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        outputs_add(outputs, bytes_of(types[i]), content);
    require(outputs_count(outputs) == ARRAY_LEN(types) - 1);
    check_outputs(outputs);
    outputs_write(outputs, &ipynb_insert(&notebook, 0)->outputs, NULL);
    metadata_note_kernel(&notebook.metadata, &(struct kernelspec){.name = "python3"}, content);
    check_round_trip(&notebook);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};

    check_terminal(input);
    check_file(input);
    if (json_check_object(input))
        check_content(input);
    return 0;
}
