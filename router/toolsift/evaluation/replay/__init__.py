"""Replays logged runs, step by step, against what would have been bound."""
