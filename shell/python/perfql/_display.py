"""The first rows of a result, as text and as HTML."""

import html

import pyarrow as pa

from ._values import python_values

_LONGEST_CELL = 400


def text_table(rows: pa.Table, footer: list[str]) -> str:
    columns = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        cells = [_printable(name), *map(_cell, python_values(column))]
        width = max(map(len, cells))
        aligned = [cell.rjust(width) if _is_number(column.type) else cell.ljust(width) for cell in cells]
        columns.append([aligned[0], "─" * width, *aligned[1:]])
    lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
    return "\n".join(lines + list(map(_printable, footer)))


def html_table(rows: pa.Table, footer: list[str]) -> str:
    styles = [f"text-align:{'right' if _is_number(column.type) else 'left'}" for column in rows.columns]

    def line(tag: str, cells: list[str]) -> str:
        styled = zip(styles, map(html.escape, cells), strict=True)
        return "<tr>" + "".join(f'<{tag} style="{style}">{cell}</{tag}>' for style, cell in styled) + "</tr>"

    cells = zip(*(map(_cell, python_values(column)) for column in rows.columns), strict=True)
    body = "".join(line("td", list(row)) for row in cells)
    # Jupyter would typeset the text between two dollar signs, as in Java's `Outer$Inner$1`, as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead>{line('th', rows.column_names)}</thead><tbody>{body}</tbody></table>"
        f"{''.join(f'<p>{html.escape(text)}</p>' for text in footer)}</div>"
    )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _cell(value: object) -> str:
    text = "NULL" if value is None else str(value)
    return _printable(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…")


def _printable(text: str) -> str:
    """Escapes control characters, which a profile's names may have and a terminal would obey."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)
