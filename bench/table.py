"""Tables that read well in a terminal and as Markdown."""


def format_table(rows: list[list[str]]) -> str:
    """The first row holds the headings."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in [rows[0], ["-" * width for width in widths], *rows[1:]]
    )


class StreamingTable:
    """Prints each row as it is added. A heading is padded with spaces to the width that its column needs."""

    def __init__(self, title: str, *headings: str) -> None:
        self.headings = list(headings)
        print(f"\n## {title}\n\n{format_table([self.headings])}", flush=True)

    def add_row(self, *cells: str) -> None:
        print(format_table([self.headings, list(cells)]).splitlines()[-1], flush=True)
