# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Results as a Markdown table, each row beside its target."""

from typing import Optional


class Table:
    def __init__(self, *headings: str) -> None:
        self.rows = [(*headings, "Target"), ("---",) * (len(headings) + 1)]
        self.missed = False

    def add(self, *cells: str, target: str = "", met: Optional[bool] = None) -> None:
        self.missed |= met is False
        verdict = "" if met is None else f"{target}: {'met' if met else 'MISSED'}"
        self.rows.append((*cells, verdict))

    def __str__(self) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in self.rows)
