// Says on screen why the gateway cannot be used, and connects the kernels again once it can.
// JupyterLab alone would give up after seven tries.

const CALM_MS = 10_000;
const TROUBLED_MS = 1000;
const TIMEOUT_MS = 15_000;

export class Health {
  #app;
  #timer;
  #isChecking = false;
  #wasDown = false;
  #shown = null;
  #notification;

  constructor(app) {
    this.#app = app;
    window.addEventListener("online", () => this.check());
  }

  async check() {
    if (this.#isChecking) return;
    this.#isChecking = true;
    clearTimeout(this.#timer);
    try {
      const problem = await this.#ask();
      if (!problem) this.#reconnect();
      this.#wasDown = Boolean(problem);
      await this.#show(problem);
    } catch {
      this.#wasDown = true; // JupyterLab tells of trouble with its own server
    }
    this.#isChecking = false;
    this.#timer = setTimeout(() => this.check(), this.#wasDown ? TROUBLED_MS : CALM_MS);
  }

  async #ask() {
    const { baseUrl, token } = this.#app.serviceManager.serverSettings;
    const answer = await fetch(`${baseUrl}cellblock/health`, {
      cache: "no-store",
      headers: token ? { Authorization: `token ${token}` } : {},
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!answer.ok) throw new Error(answer.statusText);
    return (await answer.json()).problem;
  }

  #reconnect() {
    if (this.#wasDown) this.#app.serviceManager.kernelspecs.refreshSpecs().catch(() => {});
    for (const widget of this.#app.shell.widgets("main")) {
      const kernel = widget.sessionContext?.session?.kernel;
      const status = kernel?.isDisposed ? null : kernel?.connectionStatus;
      if (status === "disconnected" || (status === "connecting" && this.#wasDown)) {
        kernel.reconnect().catch(() => {});
      }
    }
  }

  async #show(problem) {
    const { commands } = this.#app;
    if (problem === this.#shown) return;
    if (this.#shown) {
      await commands.execute("apputils:dismiss-notification", { id: this.#notification });
    }
    if (problem) {
      const notice = { message: problem, type: "error", options: { autoClose: false } };
      this.#notification = await commands.execute("apputils:notify", notice);
    }
    this.#shown = problem;
  }
}
