"""The indexed catalog, and how well each of its tools fits a text."""
