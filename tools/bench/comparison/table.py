# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Results as a Markdown table, each row beside its target."""

import re
from typing import Optional


class Table:
    def __init__(self, *headings: str) -> None:
        self.rows = [(*headings, "Target"), ("---",) * (len(headings) + 1)]
        self.missed = False
        self.has_targets = False

    def add(self, *cells: str, target: str = "", met: Optional[bool] = None) -> None:
        self.missed |= met is False
        self.has_targets |= met is not None
        verdict = "" if met is None else f"{target}: {'met' if met else 'MISSED'}"
        self.rows.append((*cells, verdict))

    def __str__(self) -> str:
        end = None if self.has_targets else -1
        return "\n".join(f"| {' | '.join(row[:end])} |" for row in self.rows)

    def replace_in(self, document: str, section: str) -> str:
        """Puts the table in place of the one under the line <!-- section -->."""
        return re.sub(rf"(?m)^(<!-- {section} -->\n\n)(\|.*\n)*\n*",
                      lambda match: f"{match[1]}{self}\n\n", document)
