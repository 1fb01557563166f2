# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""tools/configure, through which the quickstart, tools/check and build-deb get a build directory.

The project here is a small one with memlane's options, since memlane takes seconds to configure.
"""

import json
import os
import shutil

import pytest
from harness import ROOT, run

PROJECT = """\
project('small', 'c')
executable('program', 'program.c')
if dependency('cmocka', required: get_option('tests')).found()
  test('unit', find_program('true'))
endif
"""


class Tree:
    def __init__(self, root):
        self.root, self.build = root, root / "build"
        (root / "tools").mkdir()
        shutil.copy(ROOT / "tools/configure", root / "tools")
        shutil.copy(ROOT / "meson_options.txt", root)
        (root / "meson.build").write_text(PROJECT)
        (root / "program.c").write_text("int main(void) { return 0; }\n")

    def configure(self, *options, has_cmocka=True, status=0):
        hidden = {} if has_cmocka else {"PKG_CONFIG_LIBDIR": str(self.root), "CMAKE": "false"}
        return run(self.root / "tools/configure", self.build, *options, status=status,
                   env=os.environ | hidden)

    @property
    def tests(self):
        listing = (self.build / "meson-info/intro-tests.json").read_text()
        return [test["name"] for test in json.loads(listing)]


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def test_a_package_that_comes_later_is_found_and_nothing_is_compiled_again(tree):
    tree.configure(has_cmocka=False)
    assert tree.tests == []
    run("ninja", "-C", tree.build)
    tree.configure()
    assert tree.tests == ["unit"]
    assert "Compiling" not in run("ninja", "-C", tree.build).stdout


def test_no_earlier_option_stays(tree):
    tree.configure("-Dtests=disabled")
    tree.configure()
    assert tree.tests == ["unit"]
    run("meson", "configure", tree.build, "-Dtests=disabled")
    tree.configure()
    assert tree.tests == ["unit"]


def test_a_setup_that_failed_or_was_cut_short_is_done_again_and_a_finished_one_is_not(tree):
    assert "cmocka" in tree.configure("-Dtests=enabled", has_cmocka=False, status=1).stderr
    tree.configure("-Dtests=enabled")
    # meson writes this file after the one that makes it say "already configured".
    ninja_file = tree.build / "build.ninja"
    ninja_file.unlink()
    tree.configure("-Dtests=enabled")
    written_ns = ninja_file.stat().st_mtime_ns
    tree.configure("-Dtests=enabled")
    assert (tree.tests, ninja_file.stat().st_mtime_ns) == (["unit"], written_ns)
