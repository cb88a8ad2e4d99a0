// An ACP agent that does as each prompt says, so that a test can play one that
// misbehaves. A prompt is JSON: {request, params}, {notify, params}, {read},
// {exit} or {wait}. What came of it is the turn's message.
import { readFile } from "node:fs/promises";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const seen = {};
let cancelTurn = () => {};

function obey(order, sessionId, client) {
	const params = { sessionId, ...order.params };
	if (order.request) return client.request(order.request, params);
	if (order.notify) return client.notify(order.notify, params);
	if (order.read) return readFile(order.read, "utf8");
	if (order.exit) process.exit(order.exit);
	return seen;
}

acp.agent({ name: "puppet" })
	.onRequest("initialize", ({ params }) => {
		seen.capabilities = params.clientCapabilities;
		return {
			protocolVersion: acp.PROTOCOL_VERSION,
			authMethods: [
				{ id: "key", name: "Key", _meta: { "terminal-auth": { command: "true" } } },
				{ id: "login", name: "Log in", type: "terminal", args: ["login"] },
			],
		};
	})
	.onRequest("session/new", ({ params }) => {
		seen.cwd = params.cwd;
		return { sessionId: "one" };
	})
	.onNotification("session/cancel", () => cancelTurn())
	.onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
		const order = JSON.parse(prompt[0].text);
		if (order.wait) return new Promise((resolve) => (cancelTurn = () => resolve({ stopReason: "cancelled" })));
		const outcome = await Promise.resolve(obey(order, sessionId, client)).then(
			(result) => ({ result }),
			({ code, data }) => ({ error: { code, data } }),
		);
		const content = { type: "text", text: JSON.stringify(outcome) };
		await client.notify("session/update", { sessionId, update: { sessionUpdate: "agent_message_chunk", content } });
		return { stopReason: "end_turn" };
	})
	.connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
