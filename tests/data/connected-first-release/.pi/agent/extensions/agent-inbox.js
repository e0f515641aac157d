// Written by `agent-inbox connect`, and removed by `agent-inbox disconnect`.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const { command, environment, instructions, tools } = {"command": ["/opt/first-release/bin/python", "-P", "-m", "agent_inbox"], "environment": {}, "instructions": "The user may not be watching; Agent Inbox reaches them. Use notify_human for a result or problem that they should see, ask_human for a decision that is theirs, and request_approval before a risky or irreversible step. The last two return at once, and the answer comes later as a message: end your turn or do other work, and never poll. No answer is never approval. Put routine progress in set_status, and use withdraw_item for what is moot.", "tools": [{"name": "notify_human", "description": "Tell the user something that they should see. It needs no answer, so keep working.", "parameters": {"type": "object", "properties": {"message": {"description": "Plain text, at most 2 KB.", "type": "string"}, "title": {"description": "At most 140 characters. By default, the first line.", "type": "string", "default": ""}, "link": {"description": "An https address for the user to open.", "type": "string", "default": ""}, "dedupe_key": {"description": "Posting again with the same key updates the open item instead of adding one.", "type": "string", "default": ""}}, "required": ["message"], "additionalProperties": false}}, {"name": "ask_human", "description": "Ask the user a question. It returns at once; the answer arrives later as a message.", "parameters": {"type": "object", "properties": {"question": {"description": "Plain text, at most 2 KB, that makes sense without this conversation.", "type": "string"}, "choices": {"description": "Up to 3 buttons of at most 24 characters each.", "type": "array", "items": {"type": "string"}, "default": []}, "allow_reply": {"description": "Whether the user may answer in their own words.", "type": "boolean", "default": true}, "title": {"description": "At most 140 characters. By default, the first line.", "type": "string", "default": ""}, "link": {"description": "An https address for the user to open.", "type": "string", "default": ""}, "expires_in_minutes": {"description": "From 5 to 10080 (7 days).", "type": "number", "default": 10080}, "dedupe_key": {"description": "Posting again with the same key updates the open item instead of adding one.", "type": "string", "default": ""}}, "required": ["question"], "additionalProperties": false}}, {"name": "request_approval", "description": "Ask the user to approve one risky action. It returns at once; do not act until a message says APPROVED. You can have one open approval at a time.", "parameters": {"type": "object", "properties": {"action": {"description": "Exactly what you would do.", "type": "string"}, "risk": {"description": "What could go wrong, and whether it can be undone.", "type": "string"}, "choices": {"description": "2 or 3 buttons of at most 24 characters each. Only the first one approves.", "type": "array", "items": {"type": "string"}}, "expires_in_minutes": {"description": "From 5 to 10080 (7 days).", "type": "number", "default": 60}, "details": {"description": "Anything else that the user needs to decide.", "type": "string", "default": ""}, "title": {"description": "At most 140 characters. By default, the first line.", "type": "string", "default": ""}, "link": {"description": "An https address for the user to open.", "type": "string", "default": ""}, "dedupe_key": {"description": "Posting again with the same key updates the open item instead of adding one.", "type": "string", "default": ""}}, "required": ["action", "risk", "choices"], "additionalProperties": false}}, {"name": "list_inbox", "description": "List your own inbox items, with their status and the user's answers.", "parameters": {"type": "object", "properties": {}, "required": [], "additionalProperties": false}}, {"name": "withdraw_item", "description": "Take back one of your own unanswered inbox items.", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"], "additionalProperties": false}}, {"name": "set_status", "description": "Show one quiet line on your card, such as the step that you are at. It can change once in 30 seconds.", "parameters": {"type": "object", "properties": {"text": {"description": "At most 280 characters. Empty clears it.", "type": "string"}}, "required": ["text"], "additionalProperties": false}}]};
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
