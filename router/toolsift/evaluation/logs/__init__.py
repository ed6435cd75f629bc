"""Agent runs, read from logs as people keep them."""
