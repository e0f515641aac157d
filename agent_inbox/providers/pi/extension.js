// Written by `agent-inbox connect`, and removed by `agent-inbox disconnect`.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const { command, environment, instructions, tools } = __SETTINGS__;
const UNREACHABLE = { text: "Nothing was done: the inbox cannot be reached, so go on without it.", is_error: true };

export default function (pi) {
  let link;
  let state = "idle";
  const tell = (event) => link?.stdin.write(JSON.stringify(event) + "\n");
  const report = (dialog) => tell({ state, dialog });

  for (const tool of tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      promptGuidelines: tool === tools[0] ? [instructions] : [],
      async execute(call, given) {
        const asked = link;
        const result = await new Promise((resolve) => {
          if (!asked?.calls) return resolve(UNREACHABLE);
          asked.calls.set(call, resolve);
          // A run with no terminal has nothing else that keeps it alive.
          asked.stdout.ref();
          tell({ call, tool: tool.name, arguments: given });
        });
        if (!asked?.calls?.size) asked?.stdout?.unref?.();
        if (result.is_error) throw new Error(result.text);
        return { content: [{ type: "text", text: result.text }], details: {} };
      },
    });
  }

  pi.on("session_start", (_event, ctx) => {
    link?.stdin.end();
    const own = spawn(command[0], [...command.slice(1), "hook", "pi", ctx.sessionManager.getSessionId()], {
      env: { ...process.env, ...environment },
      stdio: ["pipe", "pipe", "ignore"],
    });
    link = Object.assign(own, { calls: new Map() });
    const hangUp = () => {
      own.calls?.forEach((resolve) => resolve(UNREACHABLE));
      own.calls = undefined;
    };
    // pi goes on as before if Agent Inbox is gone, and does not wait for it at exit.
    for (const part of [own, own.stdin, own.stdout]) part?.on("error", hangUp).unref?.();
    const lines = createInterface({ input: own.stdout }).on("close", hangUp);
    lines.on("line", (line) => {
      const message = JSON.parse(line);
      own.calls?.get(message.call)?.(message);
      own.calls?.delete(message.call);
      if (own !== link) return;
      if (message.say) pi.sendUserMessage(message.say, { deliverAs: "followUp" });
      if (message.stop) ctx.abort();
      if (message.note) {
        const note = { customType: "agent-inbox", content: message.note, display: true };
        pi.sendMessage(note, { deliverAs: ctx.isIdle() ? "nextTurn" : "steer" });
      }
    });
    state = ctx.isIdle() ? "idle" : "busy";
    report();
  });
  pi.on("session_shutdown", () => {
    link?.stdin.end();
    link = undefined;
  });
  pi.on("agent_start", () => void ((state = "busy"), report()));
  pi.on("agent_settled", () => void ((state = "idle"), report()));
  pi.on("ui_prompt_start", (event) => void report(event.title || "A dialog is open in its terminal."));
  pi.on("ui_prompt_end", () => void report());
}
