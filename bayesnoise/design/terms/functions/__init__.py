"""The functions that make a term in a formula, one record and one module each."""

import importlib
from dataclasses import dataclass
from types import ModuleType

from bayesnoise.design import limits


@dataclass(frozen=True)
class Function:
    """What the parser knows of a function.

    The module of the same name has `build(builder, spec)`, which fits the terms to the training rows. If it
    defines a basis, it lists that class in `BASES`, and the basis is saved with its fields.

    Attributes:
        example: A call, for messages.
        options: Its keywords. The first is its size.
        sizes: The least and the greatest size.
        needs_all_inputs: Whether the whole term is dropped if one input is constant.
    """

    example: str
    options: tuple[str, ...] = ()
    sizes: tuple[int, int] = (1, limits.MAX_K)
    most_inputs: int = 1
    needs_all_inputs: bool = True

    @property
    def name(self) -> str:
        return self.example.partition("(")[0]

    @property
    def code(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.name}")


FUNCTIONS = {
    each.name: each
    for each in (
        Function("s(x)", ("k", "by", "period"), (4, limits.MAX_K), limits.MAX_ORDER),
        Function("gp(a, b)", ("k",), (4, limits.MAX_POINTS), limits.MAX_GP_INPUTS, needs_all_inputs=False),
        Function("rbf(x)", ("k", "lo", "hi"), (2, limits.MAX_K)),
        Function("poly(x, 2)", ("degree",), (1, limits.MAX_DEGREE)),
        Function("basis(m)", needs_all_inputs=False),
        Function("offset(z)", needs_all_inputs=False),
        Function("missing(x)", needs_all_inputs=False),
    )
}
