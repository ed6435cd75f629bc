"""Conversations in any format, and what routing reads from each message."""
