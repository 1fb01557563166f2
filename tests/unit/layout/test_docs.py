# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The manual's links lead somewhere, and its index lists every page."""

import re
from collections import Counter

import pytest
from harness import ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
INDEX = ROOT / "docs/README.md"


def prose(page):
    """The page without its code blocks, where a comment would pass for a heading."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub gives the page's headings. It numbers those that repeat."""
    names = Counter(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)))
    return {f"{name}-{repeat}" if repeat else name
            for name, count in names.items() for repeat in range(count)}


def relative_links(page):
    """Yields each link as it is written, the path that it leads to, and its anchor or ""."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)\s]+)", text):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path if path else page).resolve(), anchor


def broken_links(page):
    return [link for link, target, anchor in relative_links(page)
            if not target.exists()
            or (anchor and target.suffix == ".md" and anchor not in anchors(target))]


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL],
                         ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    listed = {target for _, target, _ in relative_links(INDEX)}
    assert [page.name for page in MANUAL if page != INDEX and page.resolve() not in listed] == []


def test_the_figures_come_without_the_benchmarks_thresholds():
    assert "| Target |" not in (ROOT / "docs/performance.md").read_text(), (
        "tools/benchmark prints a Target column for developers; leave it out of the manual")


def test_a_missing_file_or_anchor_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `[pool]` key\n\n```sh\n# comment\n```\n\n"
                    "[a](#the-pool-key) [b](page.md#comment) [c](gone.md) `[d](code)` "
                    "[e](https://example.org/gone.md)\n")
    assert broken_links(page) == ["page.md#comment", "gone.md"]
