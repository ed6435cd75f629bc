"""Locks, caches and limits of the process. Nothing here knows of tools or messages."""
