"""missing(): the effect of not knowing an input. The input's other terms see its median in such a row."""

from dataclasses import dataclass

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import Sparse
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.design.terms.term import Part, Term


@dataclass(frozen=True)
class Gap:
    """One column, which is 1 in the rows that lacked the input."""

    column: str

    @property
    def width(self) -> int:
        return 1

    def rows(self, table: Table) -> Sparse:
        return Sparse.dense(table.gaps.get(self.column, np.zeros(len(table)))[None])


BASES = (Gap,)


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    return [Term(spec, (Gap(spec.inputs[0].column),), (Part(spec.label, ("",)),))]
