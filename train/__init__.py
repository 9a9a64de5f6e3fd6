"""Data sets, networks, losses, export and metrics. The only package that imports torch."""
