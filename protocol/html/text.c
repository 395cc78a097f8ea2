#include "protocol/html/text.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/html/grid.h"
#include "protocol/html/references.h"
#include "protocol/html/tokens.h"

enum {
    MAX_LIST_DEPTH = 8, /* deeper lists are not indented further */
    MAX_ADDRESS_BYTES = 2000,
    SPARE_BYTES = 4096,
};

enum role {
    ROLE_INLINE,
    ROLE_BLOCK,
    ROLE_BREAK,
    ROLE_CELL,
    ROLE_EMBEDDED,
    ROLE_HEADING,
    ROLE_ITEM,
    ROLE_LINK,
    ROLE_LIST,
    ROLE_PREFORMATTED,
    ROLE_ROW,
    ROLE_TABLE,
    ROLE_UNSEEN,
};

struct element {
    const char *name;
    enum role role;
    bool may_stay_open; /* it needs no end tag, so none can be waited for */
    const char *before;
    const char *after;
};

/* In the order of strcmp. */
static const struct element elements[] = {
    {"a", .role = ROLE_LINK},
    {"address", .role = ROLE_BLOCK},
    {"area", .may_stay_open = true},
    {"article", .role = ROLE_BLOCK},
    {"aside", .role = ROLE_BLOCK},
    {"audio", .role = ROLE_EMBEDDED},
    {"blockquote", .role = ROLE_BLOCK},
    {"br", .role = ROLE_BREAK, .may_stay_open = true},
    {"button", .before = " ", .after = " "},
    {"caption", .role = ROLE_BLOCK, .may_stay_open = true},
    {"center", .role = ROLE_BLOCK},
    {"col", .may_stay_open = true},
    {"colgroup", .may_stay_open = true},
    {"dd", .role = ROLE_BLOCK, .may_stay_open = true},
    {"defs", .role = ROLE_UNSEEN},
    {"del", .before = "~~", .after = "~~"},
    {"details", .role = ROLE_BLOCK},
    {"div", .role = ROLE_BLOCK},
    {"dl", .role = ROLE_BLOCK},
    {"dt", .role = ROLE_BLOCK, .may_stay_open = true},
    {"embed", .role = ROLE_EMBEDDED, .may_stay_open = true},
    {"fieldset", .role = ROLE_BLOCK},
    {"figcaption", .role = ROLE_BLOCK},
    {"figure", .role = ROLE_BLOCK},
    {"footer", .role = ROLE_BLOCK},
    {"form", .role = ROLE_BLOCK},
    {"h1", .role = ROLE_HEADING},
    {"h2", .role = ROLE_HEADING},
    {"h3", .role = ROLE_HEADING},
    {"h4", .role = ROLE_HEADING},
    {"h5", .role = ROLE_HEADING},
    {"h6", .role = ROLE_HEADING},
    {"header", .role = ROLE_BLOCK},
    {"hr", .role = ROLE_BLOCK, .may_stay_open = true},
    {"iframe", .role = ROLE_EMBEDDED},
    {"img", .role = ROLE_EMBEDDED, .may_stay_open = true},
    {"input", .may_stay_open = true},
    {"legend", .role = ROLE_BLOCK},
    {"li", .role = ROLE_ITEM, .may_stay_open = true},
    {"link", .may_stay_open = true},
    {"main", .role = ROLE_BLOCK},
    {"meta", .may_stay_open = true},
    {"metadata", .role = ROLE_UNSEEN},
    {"nav", .role = ROLE_BLOCK},
    {"ol", .role = ROLE_LIST},
    {"option", .role = ROLE_BLOCK, .may_stay_open = true},
    {"p", .role = ROLE_BLOCK, .may_stay_open = true},
    {"pre", .role = ROLE_PREFORMATTED},
    {"s", .before = "~~", .after = "~~"},
    {"section", .role = ROLE_BLOCK},
    {"sub", .before = "_"},
    {"summary", .role = ROLE_BLOCK},
    {"sup", .before = "^"},
    {"table", .role = ROLE_TABLE},
    {"tbody", .role = ROLE_ROW, .may_stay_open = true},
    {"td", .role = ROLE_CELL, .may_stay_open = true},
    {"template", .role = ROLE_UNSEEN},
    {"text", .role = ROLE_BLOCK},
    {"textarea", .role = ROLE_PREFORMATTED},
    {"tfoot", .role = ROLE_ROW, .may_stay_open = true},
    {"th", .role = ROLE_CELL, .may_stay_open = true},
    {"thead", .role = ROLE_ROW, .may_stay_open = true},
    {"title", .role = ROLE_UNSEEN},
    {"tr", .role = ROLE_ROW, .may_stay_open = true},
    {"ul", .role = ROLE_LIST},
    {"video", .role = ROLE_EMBEDDED},
};

/* What separates the next word from the last. */
enum gap {
    GAP_NONE,
    GAP_SPACE,
    GAP_LINE,
};

struct page {
    struct buffer text;
    enum gap gap;
    struct buffer marker; /* of the item or heading that the next word starts */
    struct buffer link;
    size_t preformatted_depth;
    bool shows_raw_text;

    struct html_token hidden; /* the start tag of what is being passed over */
    size_t hidden_depth;

    size_t list_depth;
    long numbers[MAX_LIST_DEPTH]; /* of each list's next item, or -1 for bullets */

    size_t table_depth; /* an inner table is plain text within the outer one's cell */
    struct grid grid;
    bool is_in_cell;
    struct buffer cell;
    size_t cell_columns;
    size_t cell_rows;
};

static int compare_elements(const void *name, const void *element)
{
    return strcmp(name, ((const struct element *)element)->name);
}

static const struct element *element_of(const struct html_token *tag)
{
    static const struct element other = {.name = ""};

    return bsearch(tag->name, elements, ARRAY_LEN(elements), sizeof(other), compare_elements)
               ?: &other;
}

static void widen_gap(struct page *page, enum gap gap)
{
    page->gap = MAX(page->gap, gap);
}

static void put(struct page *page, struct bytes word)
{
    struct buffer *target = page->is_in_cell ? &page->cell : &page->text;

    /* Words that stray between a row's cells must not join them. */
    if (!page->is_in_cell)
        grid_end_row(&page->grid);
    if (page->gap == GAP_LINE && !page->is_in_cell)
        buffer_end_line(target);
    else if (page->gap != GAP_NONE && target->len > 0 && target->data[target->len - 1] != '\n')
        buffer_add(target, " ");
    page->gap = GAP_NONE;
    if (page->marker.len > 0 && !page->is_in_cell)
        buffer_append(target, buffer_bytes(&page->marker));
    page->marker.len = 0;
    buffer_append(target, word);
}

/* The no-break space and the figure space only pad. */
static size_t space_len(struct bytes text, size_t at)
{
    struct bytes rest = bytes_slice(text, at, text.len);

    if ((unsigned char)rest.data[0] < 0x80)
        return isspace(rest.data[0]) != 0;
    return bytes_starts_with(rest, "\u00a0") ? 2 : bytes_starts_with(rest, "\u2007") ? 3 : 0;
}

static void add_words(struct page *page, struct bytes text)
{
    for (size_t at = 0; at < text.len;) {
        size_t start = at;

        while (at < text.len && space_len(text, at) == 0)
            at++;
        if (at > start)
            put(page, bytes_slice(text, start, at));
        if (at < text.len) {
            widen_gap(page, GAP_SPACE);
            at += space_len(text, at);
        }
    }
}

/* In HTML, a carriage return is a line break. */
static void add_lines(struct page *page, struct bytes text)
{
    if (page->gap == GAP_LINE && bytes_starts_with(text, "\n"))
        text = bytes_slice(text, 1, text.len);
    for (const char *found; (found = memchr(text.data, '\r', text.len));) {
        size_t len = (size_t)(found - text.data);

        put(page, bytes_slice(text, 0, len));
        text = bytes_slice(text, len + 1, text.len);
        put(page, bytes_starts_with(text, "\n") ? BYTES("") : BYTES("\n"));
    }
    put(page, text);
}

static void add_text(struct page *page, struct bytes encoded)
{
    AUTO_BUFFER struct buffer text = {0};

    html_decode(encoded, &text);
    if (page->preformatted_depth > 0 && !page->is_in_cell)
        add_lines(page, buffer_bytes(&text));
    else
        add_words(page, buffer_bytes(&text));
}

static size_t number_of(const struct html_token *tag, const char *name, size_t fallback)
{
    enum {
        MAX_DIGITS = 9
    };
    struct bytes value;
    size_t number = 0;
    size_t at = 0;

    html_attribute(tag, name, &value);
    for (; at < MIN(value.len, MAX_DIGITS) && isdigit((unsigned char)value.data[at]); at++)
        number = 10 * number + (size_t)(value.data[at] - '0');
    return at > 0 ? number : fallback;
}

/* Empty unless it is one that a reader could use. */
static struct bytes address_of(const struct html_token *tag, const char *name)
{
    struct bytes address;

    html_attribute(tag, name, &address);
    return address.len > MAX_ADDRESS_BYTES || bytes_starts_with(address, "#") ||
                   bytes_starts_with(address, "data:") || bytes_starts_with(address, "javascript:")
               ? BYTES("")
               : address;
}

static void describe_embedded(struct page *page, const struct html_token *tag)
{
    struct bytes name;

    if (!html_attribute(tag, "alt", &name) || name.len == 0)
        name = address_of(tag, "src");
    put(page, BYTES("["));
    put(page, bytes_of(strcmp(tag->name, "img") == 0 ? "image" : tag->name));
    add_words(page, name.len > 0 ? BYTES(": ") : BYTES(""));
    add_text(page, name);
    put(page, BYTES("]"));
}

static void end_link(struct page *page)
{
    struct bytes shown = buffer_bytes(page->is_in_cell ? &page->cell : &page->text);

    if (page->link.len > 0 && !bytes_ends_with(shown, page->link.data)) {
        add_words(page, BYTES(" ("));
        add_words(page, buffer_bytes(&page->link));
        put(page, BYTES(")"));
    }
    buffer_clear(&page->link);
}

static void start_item(struct page *page)
{
    size_t level = MIN(MAX(page->list_depth, 1), MAX_LIST_DEPTH) - 1;

    buffer_clear(&page->marker);
    buffer_format(&page->marker, "%*s", (int)(2 * level), "");
    if (page->list_depth > 0 && page->numbers[level] >= 0)
        buffer_format(&page->marker, "%ld. ", page->numbers[level]++);
    else
        buffer_add(&page->marker, "- ");
}

static void end_cell(struct page *page)
{
    if (page->is_in_cell)
        grid_add_cell(&page->grid, buffer_bytes(&page->cell), page->cell_columns, page->cell_rows);
    page->is_in_cell = false;
    buffer_clear(&page->cell);
}

static void step(size_t *depth, bool is_start)
{
    *depth = is_start ? *depth + 1 : *depth - (*depth > 0);
}

static void take_table_tag(struct page *page, const struct html_token *tag, enum role role)
{
    bool is_start = tag->kind == HTML_START;
    size_t depth = page->table_depth + (role == ROLE_TABLE && is_start);

    if (role == ROLE_TABLE)
        step(&page->table_depth, is_start);
    if (depth != 1) {
        widen_gap(page, role == ROLE_CELL ? GAP_SPACE : GAP_LINE);
        return;
    }
    end_cell(page);
    widen_gap(page, GAP_LINE);
    if (role == ROLE_TABLE) {
        grid_end(&page->grid);
    } else if (role == ROLE_ROW) {
        grid_end_row(&page->grid);
    } else if (is_start) {
        page->is_in_cell = true;
        page->cell_columns = number_of(tag, "colspan", 1);
        page->cell_rows = number_of(tag, "rowspan", 1);
    }
}

static void take_block_tag(struct page *page, const struct html_token *tag, enum role role)
{
    bool is_start = tag->kind == HTML_START;

    widen_gap(page, GAP_LINE);
    if (role == ROLE_PREFORMATTED) {
        step(&page->preformatted_depth, is_start);
    } else if (role == ROLE_LIST) {
        if (is_start && page->list_depth < MAX_LIST_DEPTH) {
            page->numbers[page->list_depth] =
                strcmp(tag->name, "ol") == 0 ? (long)number_of(tag, "start", 1) : -1;
        }
        step(&page->list_depth, is_start);
    } else if (role == ROLE_ITEM && is_start) {
        start_item(page);
    } else if (role == ROLE_ITEM || role == ROLE_HEADING) {
        buffer_clear(&page->marker);
        if (is_start)
            buffer_format(&page->marker, "%.*s ", tag->name[1] - '0', "######");
    }
}

static bool is_hidden(const struct html_token *tag)
{
    struct bytes style;

    if (html_attribute(tag, "hidden", &style))
        return true;
    html_attribute(tag, "style", &style);
    return memmem(style.data, style.len, "display:none", strlen("display:none")) ||
           memmem(style.data, style.len, "display: none", strlen("display: none"));
}

static void pass_over(struct page *page, const struct html_token *tag)
{
    page->hidden = *tag;
    page->hidden_depth = tag->kind == HTML_START && !tag->closes_itself;
}

static void take_tag(struct page *page, const struct html_token *tag)
{
    const struct element *element = element_of(tag);
    bool is_start = tag->kind == HTML_START;
    const char *sign = is_start ? element->before : element->after;

    page->shows_raw_text = element->role == ROLE_PREFORMATTED;
    if (element->role == ROLE_UNSEEN || (is_start && !element->may_stay_open && is_hidden(tag))) {
        pass_over(page, tag);
        return;
    }
    switch (element->role) {
    case ROLE_INLINE:
        add_words(page, bytes_of(sign ?: ""));
        break;
    case ROLE_BREAK:
        if (page->gap == GAP_LINE && !page->is_in_cell && page->text.len > 0)
            put(page, BYTES("\n"));
        widen_gap(page, GAP_LINE);
        break;
    case ROLE_EMBEDDED:
        if (is_start)
            describe_embedded(page, tag);
        if (!element->may_stay_open)
            pass_over(page, tag);
        break;
    case ROLE_LINK:
        end_link(page);
        html_decode(address_of(tag, "href"), &page->link);
        break;
    case ROLE_TABLE:
    case ROLE_ROW:
    case ROLE_CELL:
        take_table_tag(page, tag, element->role);
        break;
    default:
        take_block_tag(page, tag, element->role);
    }
}

void html_text(struct bytes html, struct buffer *out)
{
    struct html_reader reader = {.rest = html};
    struct page page = {.grid = {.out = &page.text, .spare_bytes = html.len + SPARE_BYTES}};

    for (struct html_token token; html_next(&reader, &token);) {
        bool is_tag = token.kind == HTML_START || token.kind == HTML_END;

        if (page.hidden_depth > 0) {
            if (is_tag && !token.closes_itself && strcmp(token.name, page.hidden.name) == 0)
                step(&page.hidden_depth, token.kind == HTML_START);
        } else if (is_tag) {
            take_tag(&page, &token);
        } else if (token.kind == HTML_TEXT || page.shows_raw_text) {
            add_text(&page, token.text);
        }
    }
    end_cell(&page);
    grid_end(&page.grid);
    while (page.text.len > 0 && isspace((unsigned char)page.text.data[page.text.len - 1]))
        page.text.len--;
    buffer_append(out, buffer_bytes(&page.text));
    buffer_clear(&page.text);
    buffer_clear(&page.marker);
    buffer_clear(&page.link);
}
