"""A flame graph or a timeline."""

import html
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ._errors import UsageError

# A flame graph's script removes its width, to fill the window. In HTML, an SVG without one is 300 pixels wide.
# The script also keeps its view in the URL, which would throw in a sandboxed frame.
_PAGE_HEAD = (
    "<style>body{margin:0;background:white} svg:not([width]){width:100%}</style>"
    "<script>history.replaceState = () => {}</script>"
)


@dataclass(frozen=True)
class Picture:
    """An SVG. A notebook shows it inline."""

    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the SVG, which any web browser opens. Only you can read the file, since a profile may be private."""
        if Path(path).suffix.lower() != ".svg":
            raise UsageError(f"a picture is an SVG, so its file ends in .svg, and {os.fspath(path)} does not")
        file = Path(path).expanduser()
        file.touch(mode=0o600)
        file.chmod(0o600)
        file.write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        # In a frame, a flame graph's script can zoom and search, and cannot reach the notebook or another graph.
        height = re.search(r'<svg[^>]* height="([\d.]+)"', self.svg)
        page = _PAGE_HEAD + self.svg[self.svg.index("<svg") :]
        return (
            f'<iframe sandbox="allow-scripts allow-modals" srcdoc="{html.escape(page)}" '
            f'style="width:100%;height:{math.ceil(float(height[1])) + 24 if height else 600}px;border:0"></iframe>'
        )
