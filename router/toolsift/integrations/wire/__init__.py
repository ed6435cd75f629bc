"""The three wire formats, each rewritten in one place for both the SDK wrapper and the proxy."""
