const { assert, run, until } = require("./sdk.cjs");

async function succeed(sandbox, code, options) {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined, execution.error?.traceback);
  return execution;
}

const result = async (sandbox, code) => (await succeed(sandbox, code)).results[0];
const printed = async (...args) => (await succeed(...args)).logs.stdout.join("").trim();

const AWKWARD = `it's "a" $b \\n \`c\` %d !! é 😀\nline two`;

// Each prints the variable A, or "unset".
const PRINT_VARIABLE = {
  python: "import os; print(os.environ.get('A', 'unset'))",
  r: "cat(Sys.getenv('A', 'unset'))",
  js: "console.log(process.env.A ?? 'unset')",
  bash: "printenv A || echo unset",
};

async function checkVariables(sandbox, language) {
  const show = async (envs) =>
    (await printed(sandbox, PRINT_VARIABLE[language], { language, envs })).replaceAll("\r", "");
  assert.equal(await show({ A: AWKWARD }), AWKWARD);
  assert.equal(await show(), "unset");
  const home = PRINT_VARIABLE[language].replace(/\bA\b/, "HOME");
  assert.equal(await printed(sandbox, home, { language, envs: { HOME: "/tmp" } }), "/tmp");
  assert.equal(await printed(sandbox, home, { language }), "/home/user");
}

run({
  async running(sandbox) {
    const first = await succeed(
      sandbox,
      "import os, sys, time; x = 6; print('é😀\\u2028'); 'a' * x",
    );
    assert.deepEqual([first.text, first.executionCount], ["aaaaaa", 1]);
    assert.deepEqual(first.logs, { stdout: ["é😀\u2028\n"], stderr: [] });

    // The cell cannot end until its first line has been heard.
    const heard = [];
    const waiting = `print('ready', file=sys.stderr, flush=True)
while not os.path.exists('go'): time.sleep(0.01)
print('gone'); 1 / 0`;
    const failed = await sandbox.runCode(waiting, {
      onStderr: ({ line }) => sandbox.files.write("go", "").then(() => heard.push(line)),
      onStdout: ({ line }) => heard.push(line),
      onError: ({ name }) => heard.push(name),
    });
    assert.deepEqual(heard, ["ready\n", "gone\n", "ZeroDivisionError"]);
    assert.equal(failed.error.value, "division by zero");
    assert.match(failed.error.traceback, /^[^\x1b]*\nZeroDivisionError: division by zero$/);

    const flood = await printed(sandbox, "for n in range(200_000): print(n, 'é' * 5)");
    assert.equal(flood, Array.from({ length: 200_000 }, (_, n) => `${n} ééééé`).join("\n"));

    const endless = sandbox.runCode("time.sleep(600)", { timeoutMs: 300, envs: { A: "lent" } });
    await assert.rejects(endless, { name: "TimeoutError" });
    assert.equal((await succeed(sandbox, "x")).text, "6");
    await checkVariables(sandbox, "python");
    await assert.rejects(sandbox.runCode("1", { envs: { "A B": "" } }), /400/);

    assert.equal((await sandbox.runCode("os._exit(1)")).error.name, "KernelDied");
    assert.deepEqual((await result(sandbox, "[1]")).json, [1]);
  },

  async contexts(sandbox) {
    await sandbox.files.makeDir("sub");
    const context = await sandbox.createCodeContext({ cwd: "sub" });
    assert.deepEqual([context.language, context.cwd], ["python", "/home/user/sub"]);
    const where = await succeed(sandbox, "import os; x = 1; os.getcwd()", { context });
    assert.equal(where.text, "/home/user/sub");

    const [usual, scripts, listed] = await sandbox.listCodeContexts();
    assert.equal(scripts.language, "javascript");
    assert.deepEqual([usual.cwd, listed], ["/home/user", context]);
    await sandbox.removeCodeContext(usual);
    assert.equal((await sandbox.runCode("x", { language: "python" })).error.name, "NameError");

    await sandbox.restartCodeContext(context);
    assert.equal((await sandbox.runCode("x", { context })).error.name, "NameError");
    assert.deepEqual((await succeed(sandbox, "[1]", { context })).results[0].json, [1]);
    await sandbox.removeCodeContext(context);
    await assert.rejects(sandbox.runCode("x", { context }), { name: "NotFoundError" });
    await assert.rejects(sandbox.createCodeContext({ cwd: "absent" }), /enter .*absent/);
    await until(async () => (await sandbox.listCodeContexts()).length === 2);
  },

  async formats(sandbox) {
    const bundle = {
      "text/plain": "plain",
      "text/html": "<b>html</b>",
      "text/markdown": "*markdown*",
      "text/latex": "$x$",
      "image/svg+xml": "<svg/>",
      "image/png": "AAAA",
      "image/jpeg": "BBBB",
      "application/pdf": "CCCC",
      "application/json": { a: [1] },
      "application/javascript": "1;",
    };
    const all = JSON.stringify({ ...bundle, "text/csv": "a,b" });
    const shown = await result(sandbox, `display(${all}, raw=True)`);
    const names = "text html markdown latex svg png jpeg pdf json javascript".split(" ");
    assert.deepEqual(
      names.map((name) => shown[name]),
      Object.values(bundle),
    );
    assert.deepEqual([shown.isMainResult, shown.raw.extra], [false, { "text/csv": "a,b" }]);

    await succeed(sandbox, "import io; from PIL import Image; image = Image.new('RGB', (3, 2))");
    for (const code of ["image.show()", "image.save('/tmp/a.png')"])
      assert.match((await result(sandbox, code)).png, /^iVBORw0KGgo/, code);
    assert.deepEqual((await succeed(sandbox, "image.save(io.BytesIO(), 'png')")).results, []);
    assert.ok(await sandbox.files.exists("/tmp/a.png"));

    await succeed(sandbox, "import numpy as np, pandas as pd");
    const value = await result(sandbox, "{'a': np.arange(2), 3: (float('nan'), 'x' * 20_000)}");
    assert.deepEqual(value.json, { a: [0, 1], 3: [null, "x".repeat(20_000)] });
    const [members, bytes] = (await result(sandbox, "[set(range(2000)), bytes(30_000)]")).json;
    assert.deepEqual([members.length, bytes], [2000, "A".repeat(40_000)]);
    const frame = await result(
      sandbox,
      "pd.DataFrame({'n': [1, 2], 'x': [0.5, None], 'day': pd.to_datetime(['2026-01-02', None])})",
    );
    assert.deepEqual(frame.data, { n: [1, 2], x: [0.5, null], day: ["2026-01-02T00:00:00", null] });
    assert.match(frame.html, /<table/);
    assert.equal((await result(sandbox, "pd.DataFrame({'n': range(5000)})")).data.n.length, 5000);

    for (const tooMuch of ["pd.DataFrame({'n': range(600_000)})", "a = []; a.append(a); a"]) {
      const { text, data, json } = await result(sandbox, tooMuch);
      assert.deepEqual([text.length > 0, data, json], [true, undefined, undefined]);
    }
  },

  async charts(sandbox) {
    await succeed(
      sandbox,
      "import datetime, matplotlib.pyplot as plt, pandas as pd; plt.rc('figure', dpi=20)",
    );
    const chart = async (code) => {
      const { png, chart } = await result(sandbox, `${code}; plt.show()`);
      assert.ok(png.startsWith("iVBORw0KGgo"));
      return chart;
    };

    const line = await chart(`plt.plot([1, 2], [10, 100], label='up'); plt.plot([1, 2], [5, 5])
plt.axhline(7); plt.yscale('log'); plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('Height')`);
    assert.deepEqual(
      [line.type, line.title, line.x_unit, line.y_label, line.y_unit, line.x_scale, line.y_scale],
      ["line", "T", "s", "Height", null, "linear", "log"],
    );
    assert.equal(line.x_ticks.length, line.x_tick_labels.length);
    assert.deepEqual(line.elements, [
      {
        label: "up",
        points: [
          [1, 10],
          [2, 100],
        ],
      },
      {
        label: "Line 1",
        points: [
          [1, 5],
          [2, 5],
        ],
      },
    ]);

    const scatter = await chart(
      "plt.scatter([datetime.date(2026, 1, 2)], ['a'], c=[1]); plt.colorbar()",
    );
    assert.deepEqual(
      [scatter.type, scatter.x_scale, scatter.y_scale],
      ["scatter", "datetime", "categorical"],
    );
    assert.deepEqual(scatter.elements[0].points, [["2026-01-02T00:00:00+00:00", "a"]]);
    const months = await chart(
      "pd.Series([1, 2, 3], pd.date_range('2026', periods=3, freq='MS')).plot()",
    );
    assert.deepEqual(months.elements[0].points[1], ["2026-02-01T00:00:00", 2]);

    const bar = (label, value, group) => ({ label, value, group });
    const lying = await chart(
      "plt.barh(['a', 'b'], [3, 3]); plt.xlabel('Books'); plt.ylabel('Who')",
    );
    assert.deepEqual([lying.type, lying.x_label, lying.y_label], ["bar", "Who", "Books"]);
    assert.deepEqual(lying.elements, [bar("a", 3, "Group 0"), bar("b", 3, "Group 0")]);
    const grouped = await chart("pd.DataFrame({'p': [1, 1], 'q': [3, 4]}, ['a', 'b']).plot.bar()");
    assert.deepEqual(grouped.elements, [
      bar("a", 1, "p"),
      bar("b", 1, "p"),
      bar("a", 3, "q"),
      bar("b", 4, "q"),
    ]);

    assert.deepEqual((await chart("plt.pie([90, 10], labels=['no', 'yes'])")).elements, [
      { label: "no", angle: 324, radius: 1 },
      { label: "yes", angle: 36, radius: 1 },
    ]);

    const quartiles = { min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4 };
    for (const style of ["", "patch_artist=True, showmeans=True", "orientation='horizontal'"]) {
      const boxes = await chart(
        `plt.boxplot([[1, 2, 3, 4, 50], [7, 8, 9]], tick_labels=['a', 'b'], ${style})`,
      );
      assert.equal(boxes.type, "box_and_whisker", style);
      assert.deepEqual(boxes.elements[0], { label: "a", ...quartiles, outliers: [50] });
      assert.deepEqual([boxes.elements[1].label, boxes.elements[1].median], ["b", 8]);
    }

    const pair = await chart(
      "_, (a, b) = plt.subplots(2); a.plot([1]); b.imshow([[1]]); plt.suptitle('S')",
    );
    assert.deepEqual([pair.type, pair.title], ["superchart", "S"]);
    assert.deepEqual(
      pair.elements.map(({ type }) => type),
      ["line", "unknown"],
    );
  },

  async language(sandbox) {
    const language = process.env.CODE_LANGUAGE;
    await checkVariables(sandbox, language);
    const code = { r: "stop('no')", js: "throw new Error('no')", bash: "false" }[language];
    assert.ok((await sandbox.runCode(code, { language, envs: { A: "lent" } })).error);
    assert.equal(await printed(sandbox, PRINT_VARIABLE[language], { language }), "unset");
    const contexts = await sandbox.listCodeContexts();
    assert.equal(contexts.length, language === "js" ? 2 : 3);
    if (language !== "js") return;
    await succeed(sandbox, "const fs = require('fs'); fs.writeFileSync('/tmp/a', 'b')", { language });
    const read = "console.log(fs.readFileSync('/tmp/a', 'utf8'))";
    assert.equal(await printed(sandbox, read, { context: contexts[1] }), "b");
  },
});
