"""toolsift against other tool retrievers. From the repository's root: `python -m benchmarks.peers SETS`."""
