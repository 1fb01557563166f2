# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Dependencies run one way, as docs/architecture.md describes."""

import graphlib
import json
import os
import re
from pathlib import Path

import pytest
from harness import ROOT, built_program, run

COMMON = [f"dataplane/common/{name}" for name in
          "base store proto net config topology server".split()]
CONTROL = [f"control/{name}" for name in "store cache stats protocol server".split()]

# The folders that each folder may include from, besides itself and the folders inside it.
MAY_INCLUDE = {
    **{folder: COMMON[:position] for position, folder in enumerate(COMMON)},
    **{folder: COMMON + CONTROL[:position] for position, folder in enumerate(CONTROL)},
    "dataplane/udp": COMMON,
    "dataplane/port": COMMON,
    "dataplane": [*COMMON, "dataplane/udp", "dataplane/port"],
    "tools/libmemlane": COMMON,
    "tools/libmemlane/examples": ["tools/libmemlane"],
    "tools/sync": [*COMMON, "tools/libmemlane"],
    "tools/router/protocol": [*COMMON, "tools/libmemlane"],
    "tools/router": [*COMMON, "tools/libmemlane", "tools/router/protocol"],
    "tools/bench": [*COMMON, "tools/libmemlane"],
    "tools/bench/dpdk": [*COMMON, "tools/bench", "dataplane/port"],
    "tools/cli": [*COMMON, "tools/libmemlane", "tools/bench"],
}
MAY_USE_DPDK = ["dataplane", "dataplane/port", "tools/bench/dpdk"]
INCLUDE_ROOTS = ["dataplane", "control", "tools", "tools/libmemlane/include"]


def product_sources():
    """The text of each C file outside tests/, by its path."""
    return {str(path.relative_to(ROOT)): path.read_text()
            for top in ("control", "dataplane", "tools") for path in (ROOT / top).rglob("*.[ch]")}


def folder_of(path):
    """The row of MAY_INCLUDE that governs a file, or None."""
    return max((folder for folder in MAY_INCLUDE if path.startswith(folder + "/")), key=len,
               default=None)


def may_use(user, used):
    return folder_of(used) in (folder_of(user), *MAY_INCLUDE[folder_of(user)])


def includes(sources, path):
    """The project's headers that a file includes. Generated ones are left out."""
    for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', sources[path], re.MULTILINE):
        places = (os.path.normpath(f"{root}/{name}")
                  for root in (os.path.dirname(path), *INCLUDE_ROOTS))
        if header := next((place for place in places if place in sources), None):
            yield header


def violations(sources):
    for path, text in sources.items():
        folder = folder_of(path)
        if folder is None:
            yield f"{path} is in a folder that MAY_INCLUDE does not list"
            continue
        if folder not in MAY_USE_DPDK and re.search(r'#\s*include\s*["<]rte_', text):
            yield f"{path} may not use DPDK"
        for header in includes(sources, path):
            if not may_use(path, header):
                yield f"{path} may not include {header}"


def cycle_in(edges):
    """The members of one cycle, given pairs of a user and what it uses. Empty if there is none."""
    sorter = graphlib.TopologicalSorter()
    for user, used in sorted(edges):
        if user != used:
            sorter.add(used, user)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def include_edges(sources, node_of):
    return {(node_of(path), node_of(header)) for path in sources
            for header in includes(sources, path)}


def module_of(path):
    """A source file and the header of the same name are one module."""
    return path[:-len(".c")]


def link_edges():
    """Pairs of source files, where the first uses a symbol that the second defines."""
    commands = Path(built_program("compile_commands.json"))
    sources = {entry["output"]: os.path.relpath(Path(entry["directory"], entry["file"]), ROOT)
               for entry in json.loads(commands.read_text())}
    objects = [name for name, source in sources.items() if folder_of(source)]
    listing = run("nm", "--extern-only", "--print-file-name", "--portability", *objects,
                  cwd=commands.parent).stdout
    defined, used = {}, []
    for name, symbol, kind in (line.split()[:3] for line in listing.splitlines()):
        if kind == "U":
            used.append((sources[name[:-1]], symbol))
        else:
            defined.setdefault(symbol, set()).add(sources[name[:-1]])
    edges = set()
    for user, symbol in used:
        definers = defined.get(symbol, set())
        # Two programs may each define a name.
        edges |= {(user, definer) for definer in
                  [definer for definer in definers if may_use(user, definer)] or definers}
    return edges


def test_every_include_follows_the_layout():
    assert list(violations(product_sources())) == []


@pytest.mark.parametrize("node_of", [os.path.dirname, module_of])
def test_includes_make_no_cycle(node_of):
    assert " uses ".join(cycle_in(include_edges(product_sources(), node_of))) == ""


def test_every_call_follows_the_layout():
    """A file could declare a function for itself, with no include."""
    assert [edge for edge in link_edges() if not may_use(*edge)] == []


def test_calls_make_no_cycle():
    """Files that share one header can call each other in a circle that no include shows."""
    edges = link_edges()
    assert ("control/server/main.c", "dataplane/common/base/log.c") in edges
    assert " uses ".join(cycle_in(edges)) == ""


@pytest.mark.parametrize("path, include", [
    ("dataplane/main.c", '"server/server.h"'),
    ("control/server/main.c", '"udp/responder.h"'),
    ("control/cache/cache.c", '"../server/server.h"'),
    ("dataplane/common/base/log.c", '"common/store/store.h"'),
    ("dataplane/common/store/store.c", "<rte_mbuf.h>"),
    ("tools/cli/main.c", '"port/port.h"'),
    ("tools/sync/main.c", "<cache/cache.h>"),
])
def test_an_include_against_the_layout_is_found(path, include):
    sources = product_sources()
    sources[path] += f"#include {include}\n"
    assert any(violation.startswith(f"{path} may not") for violation in violations(sources))


def test_a_cycle_is_found():
    sources = product_sources()
    sources["dataplane/common/base/span.c"] += '#include "common/base/buffer.h"\n'
    assert cycle_in(include_edges(sources, module_of))
