"""What a tool is: its spec, its names, and the text that stands for it."""
