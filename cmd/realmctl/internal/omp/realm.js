// Realm's extension for Omp. `realmctl host install omp` writes this file anew.
//
// It replaces Omp's shell and file tools with calls to a child `realmctl acp`,
// and blocks every tool that it does not know. Realm's dispatcher judges the
// calls, so nothing here reads or writes the workspace.

/** @import { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent" */
/** @typedef {{state: string, reason: string, workspaceRoot?: string}} Status */
/** @typedef {{ok: boolean, text: string, value?: any, error?: {code: string, reason: string, hint: string}}} Outcome */

import { spawn } from "node:child_process";
import { realpathSync } from "node:fs";
import { isAbsolute, relative } from "node:path";

const COMMAND = ["realmctl", "acp"];

/** Omp gives up on `session_start` after 30 s and on `session_shutdown` after 2 s. */
const START_WAIT_MS = 25_000;
const STOP_WAIT_MS = 1_500;

/** Omp's own tools that touch only the conversation. */
const HARMLESS = new Set(["ask", "todo", "think", "yield"]);

/** @type {(type: string) => (description: string) => object} */
const field = (type) => (description) => ({ type, description });
const [text, whole, flag] = [field("string"), field("integer"), field("boolean")];
const FILE = text("The file, inside the workspace.");
const BELOW = text("The folder or file to search. Default: the current folder.");
const ALL = flag("Also enter .git and installed dependencies.");

/**
 * @typedef {object} Replacement
 * @property {string} tool The dispatcher's tool.
 * @property {"read" | "write" | "exec"} approval
 * @property {string} description
 * @property {Record<string, object>} properties
 * @property {string[]} required
 * @property {(input: any, place: (path?: string, glob?: string) => string) => object} params
 */

/** @type {Record<string, Replacement>} */
const TOOLS = {
	bash: {
		tool: "exec",
		approval: "exec",
		description:
			"Run a command in the sandbox, which holds the workspace and the system's programs, and reaches only the hosts that the user allowed. " +
			"Give either command or argv. Each call starts afresh. Long output keeps its start and end. " +
			"To leave a server running, redirect its output to a file and end the command with &.",
		properties: {
			command: text("A bash script."),
			argv: { type: "array", items: { type: "string" }, description: "A program and its arguments, run without a shell." },
			cwd: text("The folder to run in. Default: the current folder."),
			timeout: whole("Seconds after which the command is killed. Default: 120."),
		},
		required: [],
		params: (i, place) => ({ script: i.command, argv: i.argv, cwd: place(i.cwd), timeoutMs: (i.timeout || 120) * 1000 }),
	},
	read: {
		tool: "read",
		approval: "read",
		description: "Read a file in the workspace, or some of its lines. It takes plain paths, not URLs. Credential files are refused. Use glob to see what a folder holds.",
		properties: { path: FILE, startLine: whole("The first line, from 1."), endLine: whole("The last line.") },
		required: ["path"],
		params: (i, place) => ({ path: place(i.path), startLine: i.startLine, endLine: i.endLine }),
	},
	write: {
		tool: "write",
		approval: "write",
		description: "Create or replace a file in the workspace, atomically. Credential files, git hooks and editor settings are refused.",
		properties: { path: FILE, content: text("The whole new content.") },
		required: ["path", "content"],
		params: (i, place) => ({ path: place(i.path), content: i.content }),
	},
	edit: {
		tool: "edit",
		approval: "write",
		description: "Replace exact text in a file in the workspace. Each old text must occur once, unless all is set. Either every edit is made or none.",
		properties: {
			path: FILE,
			edits: {
				type: "array",
				items: {
					type: "object",
					properties: { old: text("The text to find."), new: text("What takes its place."), all: flag("Replace every occurrence.") },
					required: ["old", "new"],
				},
			},
		},
		required: ["path", "edits"],
		params: (i, place) => ({ path: place(i.path), edits: i.edits }),
	},
	grep: {
		tool: "search",
		approval: "read",
		description: "Find the lines that match a pattern in the workspace's files. Credential files are skipped.",
		properties: { pattern: text("An RE2 expression."), path: BELOW, glob: text("Only files that match, such as *.go."), ignoreCase: flag("Ignore case."), all: ALL },
		required: ["pattern"],
		params: (i, place) => ({ pattern: i.pattern, path: place(i.path, i.glob), glob: i.glob, ignoreCase: i.ignoreCase, all: i.all }),
	},
	glob: {
		tool: "search",
		approval: "read",
		description: "Find files in the workspace by name.",
		properties: { pattern: text("A glob such as src/**/*.ts. Without a slash it matches names at any depth."), path: BELOW, all: ALL },
		required: ["pattern"],
		params: (i, place) => ({ glob: i.pattern, path: place(i.path, i.pattern), all: i.all }),
	},
};

/**
 * Realm's advice names its own tools and parameters, which Omp's model lacks.
 * @type {[RegExp, string][]}
 */
const WORDING = [
	[/raise timeoutMs, .*job_start/, "raise timeout, which is in seconds; to leave a server running, redirect its output to a file and end the command with &"],
	[/timeoutMs must be from 0 to (\d+)\d{3}/, "timeout must be from 0 to $1"],
	[/exec takes either argv or script/, "bash takes either argv or command"],
	[/instead of script/, "instead of command"],
	[/see the (cause|current state) with the status tool/, "ask the user for the $1, which Realm's status line shows"],
	[/call the retry tool/, "have the user run /realm-retry"],
	[/list the parent folder/, "use glob on the parent folder"],
	[/, or ask for a literal search|, or raise maxResults|raise maxBytes, up to \d+, or /, ""],
];

/** @param {string} advice */
const reword = (advice) => WORDING.reduce((said, [from, to]) => said.replace(from, to), advice);

/**
 * Changes only the lines that are Realm's own, never a file's or a command's.
 * @param {string} tool
 * @param {Outcome} outcome
 * @param {(path: string) => string} [rebase] Turns a path in the workspace into the model's.
 */
function present(tool, { text, value, error }, rebase) {
	if (error) {
		const refusal = `${error.code}: ${error.reason}\nhint: ${error.hint}`;
		return text.replace(refusal, () => reword(refusal));
	}
	const lines = text.split("\n");
	if (value?.truncated && (tool === "read" || tool === "search")) {
		// A read ends with a line about the whole file.
		const remark = lines.length - (tool === "read" ? 2 : 1);
		lines[remark] = reword(lines[remark]);
	}
	if (tool === "search" && rebase) {
		for (const [i, match] of (value?.matches ?? []).entries()) {
			const path = rebase(match.path);
			const name = /\p{Cc}/u.test(path) ? JSON.stringify(path) : path;
			lines[i] = match.line ? `${name}:${match.line}:${match.text ?? ""}` : name;
		}
	}
	return lines.join("\n");
}

/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Keeps a path's control characters out of the terminal.
 * @param {string} line
 */
const printable = (line) => line.replace(/[\p{Cc}\p{Cf}]+/gu, " ").trim();

/**
 * A child `realmctl acp`, which stays attached until its input closes, as it
 * does if Omp is killed. An exception from one of its listeners would end Omp.
 */
class Link {
	/** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
	#pending = new Map();
	#nextId = 0;
	#child;
	/** Why the child is gone, once it is. */
	lost = "";

	/**
	 * @param {string} cwd
	 * @param {(status: Status) => void} onStatus
	 */
	constructor(cwd, onStatus) {
		// Detached, so that Ctrl-C in Omp's terminal does not reach it.
		const child = (this.#child = spawn(COMMAND[0], COMMAND.slice(1), { cwd, detached: true }));
		let complaint = "";
		child.stderr.setEncoding("utf8").on("data", (part) => (complaint = (complaint + part).slice(0, 500)));
		child.stdin.on("error", () => {});
		// Not readline, which also breaks at U+2028, a character that JSON leaves as it is.
		let rest = "";
		child.stdout.setEncoding("utf8").on("data", (part) => {
			const lines = (rest + part).split("\n");
			rest = lines.pop() ?? "";
			try {
				for (const line of lines) this.#receive(JSON.parse(line), onStatus);
			} catch (error) {
				complaint = `cannot read realmctl's answer: ${messageOf(error)}`;
				child.kill();
			}
		});
		/** @type {Promise<string>} */
		const gone = new Promise((resolve) => {
			child.on("error", (error) => resolve(`cannot run ${COMMAND[0]}: ${error.message}`));
			child.on("close", (code, signal) => resolve(complaint || `realmctl ended with ${signal ?? code}`));
		});
		this.closed = gone.then((reason) => {
			this.lost = reason;
			for (const call of this.#pending.values()) call.reject(new Error(reason));
			onStatus({ state: "unbound", reason });
		});
	}

	/**
	 * @param {any} message
	 * @param {(status: Status) => void} onStatus
	 */
	#receive(message, onStatus) {
		if (message.method === "_realm/status") return onStatus(message.params);
		const call = this.#pending.get(message.id);
		this.#pending.delete(message.id);
		if (message.error) call?.reject(new Error(message.error.message));
		else call?.resolve(message.result);
	}

	/** @param {object} message */
	#send(message) {
		this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
	}

	/**
	 * @param {string} method
	 * @param {object} params
	 * @param {AbortSignal} [signal]
	 * @returns {Promise<any>}
	 */
	async request(method, params, signal) {
		if (this.lost) throw new Error(this.lost);
		signal?.throwIfAborted();
		// An overlong line is answered without its id, so its call would never end.
		if (Buffer.byteLength(JSON.stringify(params)) > 16 << 20) throw new Error("LIMIT_EXCEEDED: the call is over 16 MiB; split it");
		const id = this.#nextId++;
		const cancel = () => this.#send({ method: "$/cancel_request", params: { requestId: id } });
		signal?.addEventListener("abort", cancel);
		return new Promise((resolve, reject) => {
			this.#pending.set(id, { resolve, reject });
			this.#send({ id, method, params });
		}).finally(() => signal?.removeEventListener("abort", cancel));
	}

	close() {
		this.#child.stdin.end();
		return this.closed;
	}
}

/**
 * @param {ExtensionContext} ctx
 * @param {number} ms
 * @param {Promise<unknown>} work
 */
function atMost(ctx, ms, work) {
	return new Promise((resolve) => {
		const timer = ctx.setTimeout(resolve, ms);
		work.then(resolve, resolve).then(() => ctx.clearTimer(timer));
	});
}

/**
 * Omp runs this once for each agent, so all state is local to it.
 * @param {ExtensionAPI} pi
 */
export default function realm(pi) {
	/** @type {Link | undefined} */
	let link;
	/** @type {Status} */
	let status = { state: "unbound", reason: "the session has not started" };
	const summary = () => (status.state === "active" ? "realm active" : `realm disconnected: ${printable(status.reason)}`);

	/**
	 * @param {ExtensionContext} ctx
	 * @param {Status} next
	 */
	function show(ctx, next) {
		status = next;
		ctx.ui.setStatus("realm", summary());
	}

	/**
	 * Never throws: a failure becomes the status.
	 * @param {ExtensionContext} ctx
	 * @param {boolean} retry
	 */
	async function attach(ctx, retry) {
		try {
			if (!link || link.lost) {
				show(ctx, { state: "unbound", reason: "starting" });
				const mine = new Link(ctx.cwd, (next) => link === mine && show(ctx, next));
				link = mine;
				await mine.request("initialize", { protocolVersion: 1, clientInfo: { name: "omp", version: "1" } });
			}
			if (retry) await link.request("_realm/tool", { tool: "retry" });
			await link.request("_realm/watch", {});
		} catch (error) {
			show(ctx, { state: "unbound", reason: messageOf(error) });
		}
	}

	/**
	 * A name proves nothing: a later Omp, or another extension, may put its own
	 * tool behind it.
	 */
	function allowedTools() {
		/** @param {ReturnType<ExtensionAPI["getAllTools"]>[number]} tool */
		const allowed = ({ name, description, sourceInfo }) =>
			sourceInfo.source === "builtin" ? HARMLESS.has(name) : Object.hasOwn(TOOLS, name) && TOOLS[name].description === description;
		return pi.getAllTools().filter(allowed).map((tool) => tool.name);
	}

	pi.on("tool_call", ({ toolName }) => {
		if (!allowedTools().includes(toolName)) {
			return { block: true, reason: `Realm blocks ${toolName}, which would run outside the sandbox. Use ${Object.keys(TOOLS).join(", ")}.` };
		}
		if (status.state === "unbound" && !HARMLESS.has(toolName)) {
			return { block: true, reason: `REALM_UNBOUND: ${summary()}. Ask the user to fix that and run /realm-retry.` };
		}
	});

	pi.on("session_start", async (_, ctx) => {
		await atMost(ctx, START_WAIT_MS, attach(ctx, false));
		if (status.state !== "active") {
			if (ctx.hasUI) ctx.ui.notify(summary(), "error");
			else console.error(summary());
		}
		// This only spares the model a refusal; the guard above does not rely on it.
		const allowed = allowedTools();
		await pi.setActiveTools(pi.getActiveTools().filter((name) => allowed.includes(name)));
	});

	pi.on("session_shutdown", async (_, ctx) => {
		const leaving = link;
		[link, status] = [undefined, { state: "unbound", reason: "the session has ended" }];
		if (leaving) await atMost(ctx, STOP_WAIT_MS, leaving.close());
	});

	pi.registerCommand("realm-retry", {
		description: "Read Realm's policy again and restart its sandbox",
		async handler(_, ctx) {
			await attach(ctx, true);
			ctx.ui.notify(summary(), status.state === "active" ? "info" : "error");
		},
	});

	for (const [name, { tool, approval, description, properties, required, params }] of Object.entries(TOOLS)) {
		pi.registerTool({
			name,
			label: name,
			description,
			approval,
			loadMode: "essential",
			parameters: { type: "object", properties, required },
			async execute(_id, input, signal, _onUpdate, ctx) {
				if (!link) throw new Error(`REALM_UNBOUND: ${summary()}`);
				// The model's paths start at Omp's folder, which may lie below the
				// workspace's top. Dots and links are the dispatcher's to resolve.
				const cwd = realpathSync(ctx.cwd);
				const top = status.workspaceRoot ?? cwd;
				/** @type {(path?: string, glob?: string) => string} */
				const place = (path, glob = "") => {
					// An absolute glob says for itself where to look.
					path ??= isAbsolute(glob) ? top : ".";
					return cwd === top || isAbsolute(path) ? path : `${cwd}/${path}`;
				};
				/** @type {Outcome} */
				const outcome = await link.request("_realm/tool", { tool, params: params(input, place) }, signal);
				const said = present(tool, outcome, cwd === top ? undefined : (path) => relative(cwd, `${top}/${path}`));
				return { content: [{ type: "text", text: said }], isError: !outcome.ok };
			},
		});
	}
}
