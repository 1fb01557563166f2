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
        # The same figures against --baseline. They are printed, but never put in a document.
        self.baseline: Optional[Table] = None

    def add(self, *cells: str, target: str = "", met: Optional[bool] = None) -> None:
        self.missed |= met is False
        self.has_targets |= met is not None
        verdict = "" if met is None else f"{target}: {'met' if met else 'MISSED'}"
        self.rows.append((*cells, verdict))

    def format(self, with_targets: bool) -> str:
        end = None if with_targets and self.has_targets else -1
        return "\n".join(f"| {' | '.join(row[:end])} |" for row in self.rows)

    def __str__(self) -> str:
        return self.format(with_targets=True)

    def replace_in(self, document: str, section: str) -> str:
        """Puts the table in place of the one under the line <!-- section -->.

        If the old table has every column but the targets, the new one leaves them out too.
        """
        def replacement(match: re.Match[str]) -> str:
            old_columns = match[2].partition("\n")[0].count("|") - 1
            return f"{match[1]}{self.format(old_columns != len(self.rows[0]) - 1)}\n\n"

        return re.sub(rf"(?m)^(<!-- {section} -->\n\n)((?:\|.*\n)*)\n*", replacement, document)
