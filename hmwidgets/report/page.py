"""Turn an executed notebook into one HTML file that shows no code and needs no network."""

import re
from pathlib import Path
from typing import Any

from jinja2 import pass_context
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode

_LAYOUT = Path(__file__).with_name("page.html.j2")
_HEADING = re.compile(r"<h1[^>]*>(.*?)</h1>", re.DOTALL)


class _MathML(IPythonRenderer):
    """Browsers typeset MathML themselves, so a page needs no MathJax."""

    def _typeset(self, tex: str, display: str) -> str:
        try:
            return str(convert(tex, display=display))
        except Exception:  # latex2mathml's errors have no common base
            return f"<code>{self.escape_html(tex)}</code>"

    def inline_math(self, body: str) -> str:
        return self._typeset(body, "inline")

    def block_math(self, body: str) -> str:
        return self._typeset(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(f"\\begin{{{name}}}{body}\\end{{{name}}}")


class _Exporter(HTMLExporter):
    @pass_context
    def markdown2html(self, context: Any, source: str) -> str:
        renderer = _MathML(
            escape=False,
            attachments=context.get("cell", {}).get("attachments"),
            embed_images=True,
            exclude_anchor_links=True,
            path=context["resources"]["metadata"]["path"],
        )
        return str(MarkdownWithMath(renderer=renderer).render(source))


def to_html(notebook: NotebookNode, home: Path) -> str:
    """Return the page. Pictures that Markdown cells name are taken from the folder ``home``."""
    exporter = _Exporter(template_name="basic", raw_template=_LAYOUT.read_text("utf-8"))
    page, _ = exporter.from_notebook_node(notebook, {"metadata": {"path": str(home)}})
    if heading := _HEADING.search(page):
        title = re.sub("<[^>]*>", "", heading[1])
        page = page.replace("<title>Report</title>", f"<title>{title}</title>", 1)
    return str(page)
