// Altair's charts and LaTeX are drawn, and Bokeh's figures are named. None reaches OUTSIDE.
const { api, assert, inBrowser } = require("./browser.cjs");

const { OUTSIDE } = process.env;
const CHART = `import altair as alt, pandas as pd
sales = pd.DataFrame({"month": ["Jan", "Feb", "}, {"], "sum": [4, 7, 5], "to": "${OUTSIDE}/to"})
chart = alt.Chart(sales).transform_filter("datum.sum > 0").encode(y="month", x="sum", href="to")
chart.mark_bar() + chart.mark_image(width=9, height=9).encode(url="to")`;
const BUNDLE = `with alt.renderers.enable("mimetype"): display(chart.mark_point())`;
const ELSEWHERE = `alt.Chart("${OUTSIDE}/data.json").mark_point().encode(x="a:Q")`;
const LATEX = String.raw`from IPython.display import Latex, Markdown, Math
display(Math(r"\frac{a}{b} = \sqrt{x^2}"))
display(Latex(r"So 1 < 2: \begin{align} a &= b \\ c &= d \end{align}"))
display(Markdown("From $5 to $6, **and** $x_1 * y_2 * z$, but \x60$code$\x60"))`;
const BOKEH = `from bokeh.plotting import figure, output_notebook, show
output_notebook(); plot = figure(); plot.line([1, 2], [3, 4]); show(plot)`;

inBrowser(
  async (tab) => {
    const { id } = await api("POST", "sessions", {});
    const run = async (code) => {
      const { status, text, execution_count } = await api("POST", `sessions/${id}/execute`, {
        code,
      });

      assert.equal(status, "ok", text);
      return tab.page.locator(".cell.ok", { hasText: `[${execution_count}]` }).last();
    };
    const frame = (cell, index = 0) => cell.locator("iframe").nth(index).contentFrame();

    await tab.open(`sessions/${id}`);
    await tab.signIn();

    const bars = frame(await run(CHART)).locator(".mark-rect path");
    await bars.nth(2).click({ position: { x: 3, y: 3 } });
    assert.equal(await bars.count(), 3);
    await frame(await run(BUNDLE))
      .getByText("Feb")
      .waitFor();
    await tab.see("Not drawn here", await run(ELSEWHERE));

    const latex = await run(LATEX);
    await frame(latex, 0).locator("mfrac").waitFor();
    await frame(latex, 1).locator("mtr").nth(1).waitFor();
    await frame(latex, 1).getByText("So 1 < 2:").waitFor();
    await frame(latex, 2).getByText("From $5 to $6, and").locator("msub").nth(1).waitFor();
    assert.equal(await frame(latex, 2).locator("code").textContent(), "$code$");

    const bokeh = await run(BOKEH);
    await tab.see("A Bokeh figure is not drawn", bokeh);
    assert.equal(await bokeh.locator(".outputs > *").count(), 1);
    await tab.picture("figures");
  },
  { viewport: { width: 1000, height: 1300 }, colorScheme: "dark" },
);
