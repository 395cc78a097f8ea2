// Loads E2B's SDK, unmodified, into a process that can reach nothing but the test's gateway.
// Left to itself the SDK talks to E2B's cloud, so every script here gets it from this file.
const assert = require("node:assert/strict");
const net = require("node:net");

const gateway = new URL(process.env.E2B_API_URL);
assert.equal(gateway.hostname, "127.0.0.1");
assert.equal(process.env.E2B_SANDBOX_URL, process.env.E2B_API_URL);

// Every TCP and TLS connection of Node's goes through here, before any name is looked up.
const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [{ host, port, path }] = Array.isArray(args[0]) ? args[0] : args;
  if (path || host !== gateway.hostname || String(port) !== gateway.port) {
    console.error(`refused a connection to ${path ?? `${host}:${port}`}`);
    process.exit(3);
  }
  return connect.apply(this, args);
};

const sdk = require("@e2b/code-interpreter");

// The test's own time limit ends a wait that is in vain.
async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 20));
}

// Runs the scenario that SCENARIO names. One that takes an argument is given a new sandbox.
async function run(scenarios) {
  const scenario = scenarios[process.env.SCENARIO];
  const sandbox = scenario.length > 0 ? await sdk.Sandbox.create() : undefined;
  await scenario(sandbox).catch((error) => {
    console.error(error.message); // the stack of a BuildError is that of its step, without this
    throw error;
  });
  await sandbox?.kill();
  console.log(`passed ${process.env.SCENARIO}`);
  process.exit(0);
}

module.exports = { ...sdk, assert, run, until };
