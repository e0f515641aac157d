"""The workspace feed: runs that a wrapper or CI job publishes, and the answers to them."""
