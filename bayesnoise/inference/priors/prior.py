"""The prior of one side's coefficients and of its learnt scales."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesnoise.inference.linalg.bordered import Bordered, Partition, Symmetric

from . import scale_prior
from .linked import Linked
from .population import Population
from .scale_prior import ScalePrior


@dataclass(frozen=True, eq=False)
class Prior:
    """Gaussians on `root @ (coefficients − mean)`, which are independent but for the effects of one level.

    The learnt scales are the sds, and then the correlations of each population. Methods take their logs.
    """

    mean: np.ndarray
    sd: np.ndarray  # ignored where the sd is learnt
    scale_of: np.ndarray  # which learnt sd each coefficient has, or −1
    hyper: np.ndarray  # a row for each learnt sd, with the numbers of its `ScalePrior`
    root: np.ndarray | None = None  # None is the identity
    linked: tuple[Linked, ...] = ()  # their entries have an infinite `sd`
    populations: tuple[Population, ...] = ()  # one for each grouping
    eliminated: Population | None = None  # the last of those, where the precision is bordered by it

    @cached_property
    def scale_count(self) -> int:
        """The number of learnt scales."""
        return len(self.hyper) + sum(len(each.pairs) for each in self.correlated)

    @property
    def sd_priors(self) -> list[ScalePrior]:
        return [ScalePrior(*row) for row in self.hyper]

    @cached_property
    def correlated(self) -> list[Population]:
        return [each for each in self.populations if each.pairs]

    @cached_property
    def term_scales(self) -> list[int]:
        """The places of the scales that belong to terms, and not to the effects of a grouping."""
        of_groupings = {int(j) for each in self.populations for j in each.scales}
        return [j for j in range(len(self.hyper)) if j not in of_groupings]

    @cached_property
    def every_population(self) -> list[Population]:
        """A population for each term's block whose sd is learnt, then those of the groupings with effects."""
        blocks = {j: np.flatnonzero(self.scale_of == j) for j in self.term_scales}
        of_terms = [Population(int(own[0]), len(own), np.array([j])) for j, own in blocks.items()]
        return of_terms + [each for each in self.populations if each.effects]

    @cached_property
    def members(self) -> np.ndarray:
        """A (scales, coefficients) matrix that is 1 where a coefficient has that scale for its sd."""
        return (self.scale_of == np.arange(self.scale_count)[:, None]).astype(float)

    @cached_property
    def fixed_precision(self) -> np.ndarray:
        return np.where(self.scale_of < 0, self.sd**-2.0, 0.0)

    def precision(self, log_sd: np.ndarray) -> np.ndarray:
        """Return one over each coefficient's variance."""
        return self.fixed_precision + np.exp(-2 * log_sd) @ self.members

    def rooted(self, vectors: np.ndarray) -> np.ndarray:
        return vectors if self.root is None else self.root @ vectors

    def precision_matrix(self, log_sd: np.ndarray) -> Symmetric:
        precision, last = self.precision(log_sd), self.eliminated
        if self.root is not None:
            return self.root.T * precision @ self.root
        tail = len(precision) - last.columns.stop if last else 0
        corner = np.diag(
            Partition(last.levels, last.effects, tail).split(precision)[0] if last else precision
        )
        for each in self.correlated:
            if each is not last:
                own = each.precision(log_sd[each.scales])
                corner[each.columns, each.columns] = np.kron(own, np.eye(each.levels))
        if not last:
            return corner
        blocks = np.broadcast_to(
            last.precision(log_sd[last.scales]), (last.levels, last.effects, last.effects)
        )
        return Bordered.block_diagonal(corner, blocks, tail)

    def penalty(self, coefficients: np.ndarray, log_sd: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the quadratic part of −ln p(coefficients), and its gradient."""
        offset = self.rooted(coefficients - self.mean)
        pull = self.precision(log_sd) * offset
        for each in self.correlated:
            pull[each.columns] = (each.precision(log_sd[each.scales]) @ each.of(offset)).ravel()
        return 0.5 * float(offset @ pull), pull if self.root is None else pull @ self.root

    def scale_penalty(self, log_sd: np.ndarray) -> float:
        """Return the rest of −ln p(coefficients, log scales): the normalisers and the scales' own priors."""
        total = self._sizes @ log_sd + scale_prior.penalty(self.hyper.T, log_sd[: len(self.hyper)]).sum()
        return float(total + sum(each.pair_penalty(log_sd[each.scales])[0] for each in self.correlated))

    def scale_derivatives(self, log_sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and the curvature of `scale_penalty` in each log scale."""
        slope = self._sizes.copy()
        curvature = np.zeros(len(log_sd))
        sds = slice(len(self.hyper))
        slope[sds] += scale_prior.penalty_slope(self.hyper.T, log_sd[sds])
        curvature[sds] = scale_prior.penalty_curvature(self.hyper.T, log_sd[sds])
        for each in self.correlated:
            pairs = each.scales[each.effects :]
            _, slope[pairs], curvature[pairs] = each.pair_penalty(log_sd[each.scales])
        return slope, curvature

    def linked_penalty(self, coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the cost of the linked priors, with each entry's slope and curvature."""
        found = np.zeros((3, len(coefficients)))
        for each in self.linked:
            found[:, each.position] = each.penalty(coefficients[each.position])
        return float(found[0].sum()), found[1], found[2]

    @property
    def log_normaliser(self) -> float:
        """The constants that the penalties leave out, but for the 2π, which an integral cancels."""
        fixed = self.fixed_precision
        total = 0.5 * np.log(fixed[fixed > 0]).sum()
        total += sum(each.log_normaliser for each in self.sd_priors)
        total += sum(each.log_normaliser for each in self.linked)
        total -= sum(special.betaln(0.5, each.shapes).sum() for each in self.correlated)
        return float(total + (0 if self.root is None else np.linalg.slogdet(self.root)[1]))

    def of_entries(self, kept: np.ndarray) -> "Prior":
        """Return the prior of these entries alone. Only entries of θ can be left out."""
        linked = tuple(
            each._replace(position=int(np.searchsorted(kept, each.position)))
            for each in self.linked
            if each.position in kept
        )
        return replace(
            self, mean=self.mean[kept], sd=self.sd[kept], scale_of=self.scale_of[kept], linked=linked
        )

    def leading(self, size: int) -> "Prior":
        return self.of_entries(np.arange(size))

    def starting_log_sd(self, default: float) -> np.ndarray:
        """Return log scales to start a search from: no correlations, and near any stated sd."""
        sds = [
            max(each.centre, each.precision**-0.5) if each.precision else default for each in self.sd_priors
        ]
        return np.pad(np.log(sds), (0, self.scale_count - len(sds)))

    @cached_property
    def _sizes(self) -> np.ndarray:
        """How many coefficients have each scale for their sd."""
        return self.members.sum(axis=1)
