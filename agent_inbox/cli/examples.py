"""The examples in `--help`: a description and a command line for each, by command."""

from agent_inbox.providers import list_provider_names

_AGENT = next(iter(list_provider_names()))

EXAMPLES: dict[str, list[tuple[str, str]]] = {
    "": [
        ("Open the board", "agent-inbox"),
        ("Try it on sample data", "agent-inbox --demo"),
        ("List the sessions that need you", "agent-inbox list --band needs_you"),
        ("Show this week's cost by project", "agent-inbox usage --since week --by project"),
        ("Add the keys and the status line to this tmux server", "agent-inbox tmux | tmux source-file -"),
    ],
    "list": [
        ("Sessions that need you", "agent-inbox list --band needs_you"),
        ("One project's sessions of this week", "agent-inbox list --project api --since week"),
        ("Every session, for a script", "agent-inbox list --all --json"),
    ],
    "show": [
        ("Any unique part of an id is enough", "agent-inbox show 5b0e"),
        ("Include the uncommitted diff", "agent-inbox show 5b0e --json --git-diff"),
    ],
    "search": [
        ("Sessions that match both words", "agent-inbox search billing migration"),
        ("Search prompts and replies too, from now on", "agent-inbox search --enable"),
    ],
    "explain": [("Check why a session is shown as waiting", "agent-inbox explain 5b0e")],
    "jump": [
        ("Switch to the session's pane", "agent-inbox jump 5b0e"),
        ("Choose among several possible panes", "agent-inbox jump 5b0e --pane work:1.0"),
    ],
    "resume": [("Resume the session in this terminal", 'eval "$(agent-inbox resume 5b0e)"')],
    "forget": [("Erase it without confirmation", "agent-inbox forget 5b0e --yes")],
    "answer": [
        ("Allow the request that `show` printed", "agent-inbox answer 5b0e --ask toolu_01 --choice allow"),
        ("Deny it with a reason", "agent-inbox answer 5b0e --ask toolu_01 --text 'Use a new branch'"),
        ("Answer two questions", "agent-inbox answer 5b0e --choice 1=Yes --choice 2=Postgres"),
    ],
    "send": [
        ("Send a message", "agent-inbox send 5b0e 'Now add tests'"),
        ("Send a file's text", "agent-inbox send 5b0e - < review.md"),
    ],
    "stop": [("Interrupt the turn; the session stays open", "agent-inbox stop 5b0e")],
    "cancel": [("Discard a reply before it is sent", "agent-inbox cancel 5b0e")],
    "away": [("Before you leave", "agent-inbox away on"), ("See which sessions it covers", "agent-inbox away")],
    "inbox": [
        ("List unread items", "agent-inbox inbox list --unread"),
        ("Close an item", "agent-inbox inbox dismiss 7f3a"),
    ],
    "inbox list": [
        ("Items that wait for an answer", "agent-inbox inbox list --status open --type question,approval"),
        ("Unread items, for a script", "agent-inbox inbox list --unread --json"),
    ],
    "inbox read": [("Any unique part of an id is enough", "agent-inbox inbox read 7f3a")],
    "inbox dismiss": [("Any unique part of an id is enough", "agent-inbox inbox dismiss 7f3a")],
    "inbox withdraw": [("Withdraw a question that no longer matters", "agent-inbox inbox withdraw 7f3a")],
    "inbox wait": [("Continue only if the item is answered or approved", "agent-inbox inbox wait 7f3a && make deploy")],
    "inbox status": [
        ("Announce what is ready", "agent-inbox inbox status 'Try the new cart on :3000'"),
        ("Clear the line", "agent-inbox inbox status ''"),
    ],
    "notify": [
        ("Post a result", "agent-inbox notify 'The import is done'"),
        ("Keep one item up to date", "agent-inbox notify --dedupe-key import '3 of 5 tables'"),
    ],
    "ask": [
        ("Wait for a choice, and print it", "agent-inbox ask 'Which region?' --choice eu --choice us --wait"),
        ("Gate a command on approval", "agent-inbox ask 'Deploy?' --approve Yes --choice No --wait && make deploy"),
    ],
    "run": [("Be notified when a long job ends", "agent-inbox run --title Tests -- make test")],
    "feed": [("Create a feed in this directory", "agent-inbox feed init")],
    "feed init": [("Create a feed in another directory", "agent-inbox feed init -w ~/api")],
    "feed trust": [
        ("Show this directory's tracked feed", "agent-inbox feed trust"),
        ("Ignore it again", "agent-inbox feed trust --revoke"),
    ],
    "feed schema": [("Save the schema for a validator", "agent-inbox feed schema > schema.json")],
    "status": [
        ("Print a line such as `2 waiting · 3 working`", "agent-inbox status"),
        ("Choose the fields", "agent-inbox status --format '!{waiting} {cost} {quota}'"),
    ],
    "usage": [
        ("This month's cost by model", "agent-inbox usage --since month --by model"),
        ("How much quota is used", "agent-inbox usage --show quota"),
        ("Export daily totals", "agent-inbox usage --csv > usage.csv"),
    ],
    "watch": [("Alert until interrupted", "agent-inbox watch"), ("Test the channels", "agent-inbox watch --test")],
    "prices": [("Download the current prices", "agent-inbox prices update")],
    "prices update": [("Price the models that are newer than this release", "agent-inbox prices update")],
    "connect": [
        ("Connect every agent that is installed", "agent-inbox connect"),
        ("See all that would be written", "agent-inbox connect --dry-run --verbose"),
        ("Connect one agent from a script", f"agent-inbox connect {_AGENT} --yes"),
    ],
    "disconnect": [
        ("Disconnect one agent", f"agent-inbox disconnect {_AGENT}"),
        ("List the files that would change", "agent-inbox disconnect --dry-run --verbose"),
    ],
    "tmux": [
        ("Try it in this tmux server", "agent-inbox tmux | tmux source-file -"),
        ("Keep it", "agent-inbox tmux >> ~/.tmux.conf"),
        ("Choose a key and a width", "agent-inbox tmux --side-key b --width 60"),
    ],
    "tmux toggle": [("Open or close the side pane from a shell", "agent-inbox tmux toggle")],
    "tmux close": [("Close it, whichever window it is in", "agent-inbox tmux close")],
    "tmux next": [("Go to the agent that has waited longest", "agent-inbox tmux next")],
    "sources": [("Find out why a session is missing", "agent-inbox sources")],
    "config": [("Print the settings as TOML", "agent-inbox config")],
    "mcp": [("`connect` registers this command with each agent", "agent-inbox mcp")],
    "stream": [("A board runs it over SSH for you", "agent-inbox --host devbox")],
}
