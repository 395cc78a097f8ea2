// JupyterLab loads an extension as a module federation container. This one imports nothing of
// JupyterLab's, so it needs no bundler: its modules are served as they are written.
(() => {
  const base = /** @type {HTMLScriptElement} */ (document.currentScript).src;
  const page = /** @type {any} */ (window);
  page._JUPYTERLAB ??= {};
  page._JUPYTERLAB.cellblock = {
    init() {},
    async get(name) {
      const module = await import(new URL(name, base).href);
      return () => ({ __esModule: true, default: module.default });
    },
  };
})();
