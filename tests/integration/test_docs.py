"""The docs' links resolve, and the architecture page's examples compile against the real headers."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from programs import BUILD, ROOT, RUNNER, SANITIZED

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r'(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)', re.MULTILINE)


def read_prose(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page: Path) -> set[str]:
    """As GitHub names headings."""
    anchors: set[str] = set()
    for heading in re.findall(r"^#+ +(.*)", read_prose(page), re.MULTILINE):
        name = re.sub(r"\]\(.*?\)|[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")
        numbered = (f"{name}-{number}" if number else name for number in range(len(anchors) + 1))
        anchors.add(next(anchor for anchor in numbered if anchor not in anchors))
    return anchors


def find_broken_links(page: Path) -> Iterator[str]:
    for link in LINK.findall(re.sub(r"`[^`\n]*`", "", read_prose(page))):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        has_anchor = url.fragment and target.suffix == ".md"
        if not url.scheme and (
            not target.exists() or (has_anchor and url.fragment not in list_anchors(target))
        ):
            yield link


def test_relative_links_and_anchors_resolve() -> None:
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
    assert ROOT / "docs/architecture.md" in pages
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in find_broken_links(page)]
    assert not broken, "\n".join(broken)


def test_broken_links_are_detected(tmp_path: Path) -> None:
    (tmp_path / "other.md").write_text("# `train time`, twice\n## Again\n## Again\n```\n# Comment\n```\n")
    valid = ["other.md", "other.md#train-time-twice", "other.md#again-1", "#top", "https://example.org/a"]
    broken = ["gone.md", "other.md#again-2", "other.md#comment", "#again"]
    page = tmp_path / "page.md"
    links = "\n".join(f"[text]({link})" for link in valid + broken)
    page.write_text(f'# Top\n{links}\n`table[i](code)` <img src="gone.png">\n')
    assert list(find_broken_links(page)) == [*broken, "gone.png"]


@pytest.mark.skipif(bool(RUNNER) or SANITIZED, reason="the plain build checks this")
def test_extension_examples_compile() -> None:
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    examples = [code for language, code in FENCED.findall(text) if language == "c"]
    assert len(examples) >= 3
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-std=c23", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{ROOT}", f"-I{BUILD}/gen"]
    for code in examples:
        subprocess.run([*compiler, *flags, "-xc", "-"], input=code.encode(), check=True)
