import { Health } from "./health.js";
import { Recovery } from "./recovery.js";

export default {
  id: "cellblock:plugin",
  description: "Recovers cells after a reload or an outage, and shows trouble with the gateway.",
  autoStart: true,
  activate(app) {
    const health = new Health(app);
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew: (panel) => new Recovery(panel, () => health.check()),
    });
    app.started.then(() => health.check());
  },
};
