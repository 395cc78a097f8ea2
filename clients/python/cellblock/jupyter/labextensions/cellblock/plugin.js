import { ConsoleRecovery } from "./console.js";
import { Health } from "./health.js";
import { NotebookRecovery } from "./notebook.js";

// Their tracker is known only by a token, which it would take a bundler to import.
function forEachConsole({ shell, restored }, callback) {
  const seen = new WeakSet();
  const look = () => {
    for (const widget of shell.widgets("main")) {
      if (!widget.console?.createCodeCell || seen.has(widget)) continue;
      seen.add(widget);
      callback(widget);
    }
  };
  shell.layoutModified?.connect(look);
  restored.then(look);
}

export default {
  id: "cellblock:plugin",
  description: "Recovers cells after a reload or an outage, and shows trouble with the gateway.",
  autoStart: true,
  activate(app) {
    const health = new Health(app);
    const check = () => health.check();
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew: (panel) => new NotebookRecovery(panel, check),
    });
    forEachConsole(app, (panel) => new ConsoleRecovery(panel, check));
    app.started.then(check);
  },
};
