"""A terminal dashboard for Claude Code, Codex, Gemini CLI and pi sessions."""

__version__ = "0.1.0"
