"""The coordinates z in which a sampler moves through w or u.

Were the rough likelihood exact, z would be standard normal at every value of the scales. So the correlations
between columns go, and so does the funnel of a learnt scale, whether the data say much or little of a level.
Whatever the likelihood, the posterior stays as it is.

The coefficients are made in three steps, each given those before it and at a cost linear in the levels:

1. the effects of every grouping but the last, level by level;
2. the terms' coefficients, with the last grouping's effects integrated out;
3. the last grouping's effects, level by level.

Arrays have the levels on their last axis, so that one operation serves them all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from scipy import sparse

from bayesnoise.inference.priors.population import Population

from .rough import Rough, rough_likelihood
from .side import GraphSide

_ROUNDING = 1e-12  # of the terms' diagonal: what elimination may lose where groups dwarf the noise
_IN_SPAN = 1e-6  # the share of a column's squared length that may lie outside a span which holds it


class Given(NamedTuple):
    """What the coefficients are drawn given. These are the inputs of their PyMC variable."""

    mean: Any  # of the prior of each of the terms' coefficients
    sd: Any
    stated: Any  # the terms' coefficients that are variables of their own, with 0 for the others
    roots: tuple[Any, ...]  # as in `Scales`

    @classmethod
    def among(cls, inputs: tuple[Any, ...]) -> "Given":
        """Pick the fields out of a variable's inputs, by their float type.

        PyMC also passes the size and the generator, in an order that changes as it rewrites the graph.
        """
        mean, sd, stated, *roots = (each for each in inputs if getattr(each, "dtype", "").startswith("float"))
        return cls(mean, sd, stated, tuple(roots))


class _Step(NamedTuple):
    """An affine map from some of z to some of the coefficients."""

    colour: Callable[[Any], Any]
    whiten: Callable[[Any], Any]  # its inverse
    log_det: Any


class _LevelFactor(NamedTuple):
    """For each level, a matrix C such that C Cᵀ is the covariance of its effects given the rows."""

    matrix: Any  # (effects, effects, levels)
    inverse: Any
    log_det: Any  # summed over the levels

    @classmethod
    def of(cls, root: Any, grams: np.ndarray) -> "_LevelFactor":
        """Return each level's factor, from the prior's Cholesky factor R and the levels' Gram matrices.

        The prior covariance is R Rᵀ, and C = R U, where U Uᵀ is the inverse of I + Rᵀ gram R.
        """
        size, _, levels = grams.shape
        identity = np.eye(size)[:, :, None]
        rest = identity + _product(root.T[:, :, None], _product(grams, root[:, :, None]))
        basis = identity
        columns = []
        rows = []
        log_det = levels * pt.log(pt.diagonal(root)).sum()
        for i in range(size):  # Gram–Schmidt, on all the levels at once
            pivot = pt.sqrt(rest[i, i])
            columns.append(basis[:, i] / pivot)
            rows.append(rest[i] / pivot)
            basis = basis - columns[i][:, None] * rows[i]
            rest = rest - rows[i][:, None] * rows[i]
            log_det = log_det - pt.log(pivot).sum()
        inverse_root = pt.linalg.solve_triangular(root, np.eye(size), lower=True)
        return cls(
            _product(root[:, :, None], pt.stack(columns, axis=1)),
            _product(pt.stack(rows), inverse_root[:, :, None]),
            log_det,
        )

    def whitened_pull(self, pull: Any) -> Any:
        """Return Cᵀ times each level's (effects,) pull."""
        return (self.matrix * pull[:, None]).sum(axis=0)


class Whitening(Transform):
    """The transform of the variable that holds some terms' coefficients, and then all the groups' effects."""

    name, ndim_supp = "whitened", 1

    def __init__(self, own: GraphSide, terms: np.ndarray) -> None:
        """Set up the transform of a variable that holds the terms' coefficients at positions `terms`."""
        self.terms, self.populations = terms, [population for _, population in own.groups]
        self.rough = rough_likelihood(own)
        self.size = len(terms) + own.side.width - own.side.terms_width
        self.stated = np.setdiff1d(np.arange(own.side.terms_width), terms)

    def start(self, rv: Any, *inputs: Any) -> Any:
        return self.backward(pt.zeros(self.size), *inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._walk(value, Given.among(inputs), is_z=True)[0]

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._walk(value, Given.among(inputs), is_z=False)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._walk(value, Given.among(inputs), is_z=True)[1]

    def _walk(self, value: Any, given: Given, *, is_z: bool) -> tuple[Any, Any]:
        """Take z to the coefficients, or else back. Also return the log Jacobian of the first direction."""
        of_terms, *of_groups = split(value, len(self.terms), self.populations)
        results: dict[int, Any] = {}
        log_dets = []

        def take(place: int, step: _Step, part: Any) -> Any:
            """Return this step's coefficients."""
            results[place] = step.colour(part) if is_z else step.whiten(part)
            log_dets.append(step.log_det)
            return results[place] if is_z else part

        known = [(self.stated, given.stated[self.stated])] if len(self.stated) else []
        for i, population in enumerate(self.populations[:-1]):
            effects = take(1 + i, self._of_earlier_grouping(population, given.roots[i]), of_groups[i])
            known.append((_positions(population).ravel(), effects.ravel()))

        terms, gram = self.terms, self.rough.gram
        terms_gram = gram[terms][:, terms].toarray()
        terms_pull = self._pull(terms, known)
        if self.populations:
            last = _positions(self.populations[-1])
            factor = _LevelFactor.of(given.roots[-1], _by_level(gram, last))
            level_pull = factor.whitened_pull(self._pull(last.ravel(), known).reshape(last.shape))
        if self.populations and len(terms):
            border = gram[last.ravel()][:, terms].toarray().reshape(*last.shape, len(terms))
            border = (factor.matrix[..., None] * border[:, None]).sum(axis=0).reshape((last.size, len(terms)))
            terms_gram = terms_gram + _ROUNDING * np.diag(terms_gram.diagonal()) - pt.dot(border.T, border)
            terms_pull = terms_pull - pt.dot(level_pull.ravel(), border)
        if len(terms):
            step = _of_terms(given.mean[terms], given.sd[terms], terms_gram, terms_pull)
            coefficients = take(0, step, of_terms)
            if self.populations:
                level_pull = level_pull - pt.dot(border, coefficients).reshape(last.shape)
        if self.populations:
            take(len(self.populations), _of_levels(factor, level_pull), of_groups[-1])
        return pt.concatenate([results[place].ravel() for place in sorted(results)]), sum(log_dets)

    def _pull(self, positions: np.ndarray, known: list[tuple[np.ndarray, Any]]) -> Any:
        """Return the slope of the rough likelihood in some entries, where all but the `known` ones are 0."""
        centre, slope, gram, _ = self.rough
        pull = pt.as_tensor((slope + gram @ centre)[positions])
        for others, values in known if len(positions) else ():
            links = sparse.coo_array(gram[positions][:, others])
            pull = pull[links.row].inc(-links.data * values[links.col])
        return pull

    def _of_earlier_grouping(self, population: Population, root: Any) -> _Step:
        """Return the step for the effects of a grouping other than the last.

        Where a term can make up for the average of the levels, that average keeps its prior sd.
        """
        rough, positions = self.rough, _positions(population)
        grams = _beside_last_grouping(rough, positions, _positions(self.populations[-1]))
        factor = _LevelFactor.of(root, grams)
        pull = rough.slope[positions] + np.einsum("abj,bj->aj", grams, rough.centre[positions])
        centre = _apply(factor.matrix, factor.whitened_pull(pull))
        widening = pt.sqrt((root**2).sum(axis=1) / (factor.matrix**2).sum(axis=1).mean(axis=1))
        stretch = pt.where(_has_term(rough.gram, positions, self.terms), widening, 1.0)

        def stretched(effects: Any, times: Any) -> Any:
            return effects + ((times - 1) * effects.mean(axis=1))[:, None]

        return _Step(
            lambda z: centre + stretched(_apply(factor.matrix, z), stretch),
            lambda effects: _apply(factor.inverse, stretched(effects - centre, 1 / stretch)),
            factor.log_det + pt.log(stretch).sum(),
        )


def split(vector: Any, terms: int, populations: list[Population]) -> list[Any]:
    """Return the first `terms` entries, and then the (effects, levels) of each grouping."""
    parts, start = [vector[:terms]], terms
    for each in populations:
        parts.append(vector[start : start + each.effects * each.levels].reshape((each.effects, each.levels)))
        start += each.effects * each.levels
    return parts


def _of_terms(mean: Any, sd: Any, gram: Any, pull: Any) -> _Step:
    """Return the step from z to the terms' coefficients x.

    x = m + S L⁻ᵀ(h + z), with L Lᵀ = I + S G S and h = L⁻¹ S (pull − G m), for a prior Normal(m, S²).
    """
    factor = pt.linalg.cholesky(gram * sd * sd[:, None] + pt.eye(gram.shape[0]))
    shift = pt.linalg.solve_triangular(factor, sd * (pull - pt.dot(gram, mean)), lower=True)
    return _Step(
        lambda z: mean + sd * pt.linalg.solve_triangular(factor.T, shift + z, lower=False),
        lambda x: factor.T @ ((x - mean) / sd) - shift,
        (pt.log(sd) - pt.log(pt.diagonal(factor))).sum(),
    )


def _of_levels(factor: _LevelFactor, whitened_pull: Any) -> _Step:
    return _Step(
        lambda z: _apply(factor.matrix, whitened_pull + z),
        lambda effects: _apply(factor.inverse, effects) - whitened_pull,
        factor.log_det,
    )


def _positions(population: Population) -> np.ndarray:
    """Return the (effects, levels) positions of a grouping's coefficients."""
    return population.of(np.arange(population.columns.stop))


def _by_level(gram: Any, positions: np.ndarray) -> np.ndarray:
    """Return each level's own block of a sparse matrix, as (effects, effects, levels)."""
    return np.array([[gram[a][:, b].diagonal() for b in positions] for a in positions])


def _beside_last_grouping(rough: Rough, positions: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return each level's block of the Gram matrix, less what the last grouping's effects can explain."""
    covariances = np.linalg.inv(_by_level(rough.gram, last).T + rough.precisions[-1]).T
    covariance = sparse.block_array([[sparse.diags_array(each) for each in row] for row in covariances])
    links = [rough.gram[each][:, last.ravel()] for each in positions]
    explained = np.array([[(a @ covariance).multiply(b).sum(axis=1) for b in links] for a in links])
    return _by_level(rough.gram, positions) - explained


def _has_term(gram: Any, positions: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return, for each effect, whether the terms can match the same change in all its levels."""
    inverse = np.linalg.pinv(gram[terms][:, terms].toarray(), hermitian=True)
    links = [gram[each][:, terms].sum(axis=0) for each in positions]
    explained = np.array([link @ inverse @ link for link in links])
    return explained > (1 - _IN_SPAN) * np.array([gram[each][:, each].sum() for each in positions])


def _product(first: Any, second: Any) -> Any:
    """Multiply two (effects, effects, levels) arrays as matrices, level by level."""
    return (first[:, :, None] * second[None]).sum(axis=1)


def _apply(matrices: Any, vectors: Any) -> Any:
    """Multiply each level's (effects,) vector by its matrix."""
    return (matrices * vectors[None]).sum(axis=1)
