"""Benchmarks of Agent Inbox and its peers, run on generated stores inside the sandbox."""
