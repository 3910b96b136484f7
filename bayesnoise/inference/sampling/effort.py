"""How hard a sampler works for the draws that it keeps."""

from typing import NamedTuple


class Effort(NamedTuple):
    """The length and the caution of a sampler's run, as multiples of a first run's.

    Attributes:
        length: The warm-up and the chains are this many times as long, and are thinned by as much.
        caution: Hamiltonian steps are about this many times as short.
    """

    length: int = 1
    caution: int = 1


FIRST_RUN = Effort()
