#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/html/text.h"

static void expect(const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_BUFFER struct buffer text = {0};

        html_text(bytes_of(cases[i][0]), &text);
        assert_string_equal(buffer_bytes(&text).data, cases[i][1]);
    }
}

static void text_reads_as_in_a_browser(void **state)
{
    static const char *const cases[][2] = {
        {"  a\r\n <B>b</B>c <p>d<p>e</p>f", "a bc\nd\ne\nf"},
        {"a<br>b<br/><br>c", "a\nb\n\nc"},
        {"<h2>Title</h2>text", "## Title\ntext"},
        {"<ol start=9><li>a<ul><li><p>b</ul><li>c</ol>", "9. a\n  - b\n10. c"},
        {"<pre>\n a\r\n  <b>b</b>\rc</pre>d", " a\n  b\nc\nd"},
        {"10<sup>3</sup> H<sub>2</sub> <del>5</del> 4", "10^3 H_2 ~~5~~ 4"},
        {"<a href='u?a=1&copy=2&amp;b'>link</a> <a href=u>u</a> <a href=#x>y</a>",
         "link (u?a=1&copy=2&b) u y"},
        {"<img alt='a > b'> <img src='data:image/png;base64,AAAA'> <iframe src=f>no</iframe>",
         "[image: a > b] [image] [iframe: f]"},
        {"<audio><source src=x>Your browser cannot play this</audio>", "[audio]"},
        {"&lt;&eacute;&#233;&#x1F600;&nbsp;&amp &unknown; &#0;&#xD800; R&D",
         "<éé😀 & &unknown; �� R&D"},
        {"1 < 2, 3 <= 4 <", "1 < 2, 3 <= 4 <"},
        {"<svg><title>t</title><text>a</text><text>b</text></svg>", "a\nb"},
    };

    expect(cases, ARRAY_LEN(cases));
}

static void what_is_unseen_is_left_out(void **state)
{
    static const char *const cases[][2] = {
        {"<!DOCTYPE html><?xml?><!-- <p>a</p> -->b<!-->c", "bc"},
        {"<style>p > a {}</style><script>if (a<b) '</div>'</SCRIPT >c", "c"},
        {"<div hidden><div>a</div>b</div>c<span style='display: none'>d</span>", "c"},
        {"<input hidden>a<div hidden />b", "ab"},
        {"a<b title='never closed>c", "a"},
        {"a<script>never closed", "a"},
    };

    expect(cases, ARRAY_LEN(cases));
}

static void tables_become_markdown(void **state)
{
    static const char *const cases[][2] = {
        {"x<table><caption>C</caption><tr><th>&nbsp;<th>a|b<tr><td>1<td>2<br>3</table>y",
         "x\nC\n||a\\|b|\n|-|-|\n|1|2 3|\ny"},
        {"<table><tr><td rowspan=2>a<td colspan=2>b<td rowspan=3>c<tr><td>1<td>2<tr><td>3</table>",
         "|a|b|b|c|\n|-|-|-|-|\n|a|1|2|c|\n|3|||c|"},
        {"<table><tr><td><table><tr><td>1<td>2</table><td>3</table>", "|1 2|3|\n|-|-|"},
        {"<table><td rowspan=9>a</table><table><td>b", "|a|\n|-|\n|b|\n|-|"},
        {"<td>a</td><td>b</td></table>", "a b"},
    };

    expect(cases, ARRAY_LEN(cases));
}

static void the_text_grows_no_faster_than_the_html(void **state)
{
    static const char *const cases[][2] = {
        {"<table>", "<td colspan=1000 rowspan=60000>wide<tr>"},
        {"<table><td colspan=999><td rowspan=60000>", "<tr><td>"},
        {"", "<ul><li>a"},
        {"<a href='an address that is given once'>", "a</a>"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer html = {0};
        AUTO_BUFFER struct buffer text = {0};

        for (buffer_add(&html, cases[i][0]); html.len < 100 * KIB;)
            buffer_add(&html, cases[i][1]);
        html_text(buffer_bytes(&html), &text);
        assert_in_range(text.len, 1, 3 * html.len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_reads_as_in_a_browser),
        cmocka_unit_test(what_is_unseen_is_left_out),
        cmocka_unit_test(tables_become_markdown),
        cmocka_unit_test(the_text_grows_no_faster_than_the_html),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
