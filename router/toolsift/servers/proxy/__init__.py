"""The HTTP proxy behind `toolsift proxy`."""
