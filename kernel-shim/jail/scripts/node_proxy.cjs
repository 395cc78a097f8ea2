// Node before 22.21 ignores https_proxy, and in a jail so has no network. This takes the TLS
// connections of its `fetch` and its `https` through the proxy.
"use strict";

const isNode = typeof Deno === "undefined" && typeof Bun === "undefined";

if (isNode && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
    const net = require("net");
    const tls = require("tls");
    const { Duplex } = require("stream");
    const connect = tls.connect;

    // What TLS writes waits until the proxy has answered.
    const openTunnel = (proxy, host, port) => {
        const authority = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
        const socket = net.connect(Number(proxy.port), proxy.hostname);
        const tunnel = new Duplex({
            read: () => socket.resume(),
            write: (chunk, _, done) => socket.write(chunk, done),
            final: (done) => socket.end(done),
            destroy: (error, done) => {
                socket.destroy();
                done(error);
            },
        });
        let head = "";

        tunnel.cork();
        socket.setNoDelay();
        socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
        socket.on("error", (error) => tunnel.destroy(error));
        socket.on("end", () => tunnel.push(null));
        socket.on("data", (chunk) => {
            if (head === null) {
                if (!tunnel.push(chunk)) socket.pause();
                return;
            }
            head += chunk.toString("latin1");
            if (!head.includes("\r\n\r\n")) return;
            if (!head.startsWith("HTTP/1.1 200")) tunnel.destroy(new Error(head.split("\r\n")[0]));
            head = null;
            tunnel.uncork();
        });
        return { socket, tunnel };
    };

    tls.connect = (...all) => {
        const [options, ...rest] = all;
        const host = options && (options.host || options.hostname);
        const direct = (process.env.no_proxy || "").split(",");

        if (!host || options.socket || options.path || direct.includes(host) || !process.env.https_proxy)
            return connect(...all);

        const { socket, tunnel } = openTunnel(new URL(process.env.https_proxy), host, options.port);
        const secure = connect({ ...options, socket: tunnel }, ...rest);

        // An idle connection that is kept alive must not keep the program running.
        for (const name of ["ref", "unref"]) secure[name] = () => socket[name]() && secure;
        if (options.timeout) secure.setTimeout(options.timeout);
        return secure;
    };
}
