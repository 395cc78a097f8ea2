// Runs one scenario in Chromium, with a page to start from.
const { chromium } = require("playwright-core");

const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];

module.exports = async function browse(scenario) {
  const browser = await chromium.launch({ executablePath: process.env.BROWSER, args: OFFLINE });
  try {
    const context = await browser.newContext();
    context.setDefaultTimeout(120_000);
    await scenario(await context.newPage(), context);
  } finally {
    await browser.close();
  }
};
