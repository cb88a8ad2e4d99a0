// Node loads this through NODE_OPTIONS, so that fetch uses the proxy in every
// version that has fetch. It is a convenience: nothing is enforced here.
"use strict";

if (parseInt(process.versions.node) >= 24 || process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  // NODE_USE_ENV_PROXY does the work, but Node 22 warns of it at every start.
  for (const listener of process.listeners("warning")) {
    process.off("warning", listener).on("warning", (warning) => warning.code === "UNDICI-EHPA" || listener(warning));
  }
} else if (typeof fetch === "function" && process.env.https_proxy) {
  const direct = fetch;
  let tunnels;
  globalThis.fetch = async function fetch(input, init) {
    // The first use of Request loads Node's undici, which has no other way in.
    const url = input instanceof Request ? input.url : String(input);
    const usual = globalThis[Symbol.for("undici.globalDispatcher.1")];
    if (!isOutside(url) || (init && init.dispatcher) || !usual || usual.constructor.name !== "Agent") return direct(input, init);
    tunnels = tunnels || new usual.constructor({ connect });
    return direct(input, { ...init, dispatcher: tunnels });
  };
}

function isOutside(url) {
  try {
    const { protocol, hostname } = new URL(url);
    return /^https?:$/.test(protocol) && !String(process.env.no_proxy).split(",").includes(hostname.replace(/[[\]]/g, ""));
  } catch (_) {
    return false;
  }
}

function connect({ protocol, hostname, port }, done) {
  const secure = protocol === "https:";
  const family = require("net").isIP(hostname);
  const path = `${family === 6 ? `[${hostname}]` : hostname}:${port || (secure ? 443 : 80)}`;
  const request = require("http").request(process.env.https_proxy, { method: "CONNECT", path, agent: false });
  request.on("error", done).end();
  request.on("connect", (response, socket) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      done(new Error(`the proxy answered ${response.statusCode} ${response.statusMessage}`));
    } else if (secure) {
      const tls = require("tls").connect({ socket, host: hostname, servername: family ? undefined : hostname });
      tls.once("error", done).once("secureConnect", () => done(null, tls.off("error", done)));
    } else {
      done(null, socket);
    }
  });
}
