"""Markdown tables."""


def row(*cells: object) -> str:
    return "| " + " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def header(*cells: object) -> str:
    return f"\n{row(*cells)}\n{'|---' * len(cells)}|"
