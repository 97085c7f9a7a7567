"""Reads as much of GitHub's Markdown as the manual uses: headings, links and code."""
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

CODE_SPAN = re.compile(r"(`+)(.+?)\1", re.DOTALL)
HEADING = re.compile(r"#{1,6} +(.*?)[ #]*$")
# Inline links and images, definitions of references, and HTML.
LINK = re.compile(r"""\]\(\s*<?([^\s)>]*)|^\[[^\]]+\]: +<?([^\s>]+)|\b(?:href|src)="([^"]*)""", re.MULTILINE)


@dataclass
class Code:
    """A code span, or one line of a code block with its continuation lines."""
    text: str
    heading: str
    is_span: bool


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = path.read_text(encoding="utf-8")
        self.anchors: set[str] = set()
        self.links: list[str] = []
        self.code: list[Code] = []
        self._heading = ""
        self._slugs: Counter[str] = Counter()
        for index, part in enumerate(re.split(r"^ *```.*\n?", self.text, flags=re.MULTILINE)):
            if index % 2:
                self._read_block(part)
                continue
            # A heading is a paragraph of its own, even with no blank line beside it.
            for paragraph in re.split(r"\n[ \t]*\n|^(#{1,6} .*)\n?", part, flags=re.MULTILINE):
                self._read_paragraph((paragraph or "").strip("\n"))

    def _read_block(self, block: str) -> None:
        self.code += [Code(line, self._heading, False) for line in block.replace("\\\n", " ").splitlines()]

    def _read_paragraph(self, paragraph: str) -> None:
        if all(line.startswith("    ") for line in paragraph.splitlines()):
            self._read_block(paragraph)
            return
        if heading := HEADING.match(paragraph):
            self._heading = re.sub(r"[^\w\- ]", "", re.sub(r"\]\([^)]*\)", "", heading[1]).lower()).replace(" ", "-")
            repeats = self._slugs[self._heading]
            self._slugs[self._heading] += 1
            self.anchors.add(f"{self._heading}-{repeats}" if repeats else self._heading)
        self.code += [Code(" ".join(span[2].split()), self._heading, True) for span in CODE_SPAN.finditer(paragraph)]
        self.links += ["".join(groups) for groups in LINK.findall(CODE_SPAN.sub("code", paragraph))]


def read_pages(root: Path) -> list[Page]:
    """Every Markdown file of the project. It does not ask git, so that it works in an unpacked archive too."""
    paths = []
    for folder, children, files in os.walk(root):
        children[:] = [name for name in children if name == ".github" or not (
            name.startswith(".") or Path(folder, name) == root / "dist" or
            Path(folder, name, "CMakeCache.txt").exists())]
        paths += [Path(folder, name) for name in files if name.endswith(".md")]
    return [Page(path) for path in sorted(paths)]
