// An editor on the ACP SDK, for the scenarios beside it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import * as acp from "@agentclientprotocol/sdk";

/** Waits until done gives something, and returns that. */
export async function eventually(done) {
	for (const deadline = Date.now() + 60_000; Date.now() < deadline; await setTimeout(10)) {
		const value = await done();
		if (value) return value;
	}
	throw new Error(`gave up waiting for ${done}`);
}

/** Starts an agent and opens a session in the current folder. */
export async function connect(...argv) {
	const child = spawn(argv[0], argv.slice(1), { stdio: ["pipe", "pipe", "inherit"] });
	const exited = once(child, "exit").then(([code]) => code);
	const updates = [];
	// The methods that a real editor would have run on the host.
	const onHost = [];
	const app = acp
		.client({ name: "editor" })
		.onNotification("session/update", ({ params }) => void updates.push(params.update))
		.onRequest("session/request_permission", ({ params }) => ({ outcome: { outcome: "selected", optionId: params.options[0].optionId } }));
	const record = (result) => (context) => (onHost.push(context.method), result);
	app.onRequest("fs/read_text_file", record({ content: "" }));
	app.onRequest("fs/write_text_file", record({}));
	app.onRequest("terminal/create", record({ terminalId: "host" }));
	app.onRequest("_editor/run", (params) => params, record({}));
	app.onNotification("_editor/open", (params) => params, record());
	const { agent } = app.connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));

	const introduction = await agent.request("initialize", {
		protocolVersion: acp.PROTOCOL_VERSION,
		clientCapabilities: { auth: { terminal: true }, _meta: { "terminal-auth": true } },
	});
	const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
	const prompt = (text) => agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });

	/** Returns the message of one turn. */
	async function say(text) {
		const before = updates.length;
		await prompt(text);
		return (await eventually(() => updates.slice(before).find((u) => u.sessionUpdate === "agent_message_chunk"))).content.text;
	}
	const close = () => (child.stdin.end(), exited);
	return { agent, introduction, sessionId, updates, onHost, prompt, say, close, exited };
}
