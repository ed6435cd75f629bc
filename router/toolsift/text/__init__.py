"""Plain text in, plain text or terms out. Nothing here knows of tools or vectors."""
