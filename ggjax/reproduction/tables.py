"""A table of text, written as Markdown, CSV or LaTeX."""

import csv
import dataclasses
import io
from collections.abc import Sequence

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%_#$"}
    | {"σ": r"$\sigma$", "η": r"$\eta$", "ε": r"$\epsilon$", "–": "--"}
)


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many columns name a row. They are set flush left, and one that repeats the row above is left blank."""
    records: Sequence[dict] = ()
    """The unrounded numbers, for the CSV."""
    omits: bool = False
    """Some rows are left out, since they are not measured."""

    def markdown(self) -> str:
        rule = ["---"] * self.labels + ["---:"] * (len(self.header) - self.labels)
        return "\n".join(f"| {' | '.join(row)} |" for row in (self.header, rule, *self._printed()))

    def latex(self) -> str:
        header, *body = (
            " & ".join(text.translate(_LATEX) for text in row) + r" \\" for row in (self.header, *self._printed())
        )
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        start = [f"% {self.title}. Needs booktabs.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        return "\n".join([*start, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])

    def csv(self) -> str:
        text = io.StringIO()
        columns = dict.fromkeys(column for record in self.records for column in record)
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.records)
        return text.getvalue()

    def _printed(self) -> list[list[str]]:
        printed = [list(row) for row in self.rows]
        for row, above, shown in zip(self.rows[1:], self.rows, printed[1:], strict=False):
            if self.labels > 1 and row[0] == above[0]:
                shown[0] = ""
        return printed
