"""The learnt scales of one side: the sd of each block, and the correlations between a level's effects.

The graph keeps them as `w_sd` and `w_corr`, or `u_sd` and `u_corr`. As in the engines, the correlations are
partial ones, and a level's intercept is taken at the mean of the inputs. The summary takes it where they are
0, and so does a prior that a user puts on the intercept's sd or on the correlations.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, log

from bayesnoise.design.terms.groups import Group
from bayesnoise.fitting.assembly import learnt_blocks, pair_labels
from bayesnoise.inference.priors import scale_prior
from bayesnoise.inference.priors.population import Population

from .priors import add_stated
from .side import GraphSide


class Scales(NamedTuple):
    sds: Any  # one for each learnt block
    roots: list[Any]  # for each grouping, the lower Cholesky factor of the covariance of a level's effects


def add_scales(own: GraphSide, lkj: float | None = None, added: Collection[str] = ()) -> Scales:
    """Add the scales to the open model. `added` names the priors on sds that came after the design."""
    model = pm.modelcontext(None)
    blocks = learnt_blocks(own.side)
    pairs = pair_labels(own.side)
    if not blocks:
        return Scales(pt.zeros(0), [])
    shears = [_shear(own, group, lkj, added) for group, _ in own.groups]
    is_sheared = any(shear is not None for shear in shears)
    sd_name, sd_dim, corr_name, corr_dim = (f"{own.letter}_{x}" for x in ("sd", "block", "corr", "pair"))

    model.add_coord(sd_dim, [block.name for block in blocks])
    has_defaults_alone = not (own.stated_sds or is_sheared)
    sds = _add_defaults(own, sd_name, sd_dim) if has_defaults_alone else _add_with_stated(own)
    partial = pt.zeros(0)
    if pairs:
        model.add_coord(corr_dim, pairs)
        partial = _add_correlations(own, f"{corr_name}_at_zero" if is_sheared else corr_name, corr_dim, lkj)

    roots = []
    for (_, population), shear in zip(own.groups, shears, strict=True):
        of_sds, of_pairs = np.split(population.scales, [population.effects])
        root = _root(population, sds[of_sds], partial[of_pairs - len(blocks)])
        if shear is not None:
            root = _triangular(pt.dot(shear, root))
            sds = sds[of_sds].set(pt.sqrt((root**2).sum(axis=1)))
            partial = partial[of_pairs - len(blocks)].set(_partial_correlations(population, root))
        roots.append(root)
    if not has_defaults_alone:
        sds = pm.Deterministic(sd_name, sds, dims=sd_dim)
    if is_sheared:
        pm.Deterministic(corr_name, partial, dims=corr_dim)
    return Scales(sds, roots)


def _add_with_stated(own: GraphSide) -> Any:
    """Return all the sds. Those that keep the default prior are the variable `w_sd_rest` or `u_sd_rest`."""
    blocks, dim = learnt_blocks(own.side), f"{own.letter}_block_rest"
    sds = pt.zeros(len(blocks))
    if len(own.other_sds):
        pm.modelcontext(None).add_coord(dim, [blocks[j].name for j in own.other_sds])
        sds = sds[own.other_sds].set(_add_defaults(own, f"{own.letter}_sd_rest", dim))
    for each in own.stated_sds:
        sds = sds[each.positions].set(pt.exp(add_stated(each)))
    return sds


def _add_defaults(own: GraphSide, name: str, dim: str) -> Any:
    """Add the sds that have the default prior, whose density is the engines' own function."""
    priors = [learnt_blocks(own.side)[j].sd_prior for j in own.other_sds]
    numbers = [pt.as_tensor(column) for column in scale_prior.stacked(priors).T]
    normalisers = np.array([prior.log_normaliser for prior in priors])

    def logp(sd: Any) -> Any:
        return normalisers - scale_prior.penalty(numbers, pt.log(sd)) - pt.log(sd)

    def random(rng: np.random.Generator, size: Any) -> np.ndarray:
        drawn = [prior.distribution.rvs(size=tuple(size)[:-1], random_state=rng) for prior in priors]
        return np.stack(drawn, axis=-1)

    def start(*_: Any) -> Any:
        return pt.as_tensor(np.array([prior.distribution.median() for prior in priors]))

    return pm.CustomDist(name, logp=logp, random=random, support_point=start, default_transform=log, dims=dim)


def _add_correlations(own: GraphSide, name: str, dim: str, lkj: float | None) -> Any:
    """Add the partial correlations. Under LKJ(η) they are independent, and each (1 + ρ)/2 is a Beta."""
    shapes = np.concatenate([population.shapes for _, population in own.groups]) + (lkj or 1.0) - 1
    return pm.CustomDist(
        name,
        dist=lambda size: 2 * pm.Beta.dist(shapes, shapes, size=size) - 1,
        default_transform=Interval(-1.0, 1.0),
        dims=dim,
    )


def _shear(own: GraphSide, group: Group, lkj: float | None, added: Collection[str]) -> np.ndarray | None:
    """Return the matrix that moves a level's intercept from 0 to the inputs' mean, if a prior needs it."""
    on_intercept = any(f"{own.name}.{each.name}.sd" in added for each in group.effects if each.label == "1")
    to_zero = group.to_user / group.to_user.diagonal()[:, None]
    return np.linalg.inv(to_zero) if (lkj or on_intercept) and np.triu(to_zero, 1).any() else None


def _root(population: Population, sds: Any, partial: Any) -> Any:
    """Return the Cholesky factor of a level's covariance, as `Population.root` does."""
    size = population.effects
    if not population.pairs:
        return np.eye(size) * sds[:, None]
    rows, columns = np.transpose(population.pairs)
    shares = pt.zeros((size, size))[rows, columns].set(partial)
    before = np.triu(np.ones((size, size)), 1)
    left = pt.exp(pt.dot(pt.log1p(-(shares**2)), before) / 2)  # the sd that the earlier effects leave
    return sds[:, None] * (shares + np.eye(size)) * left


def _triangular(root: Any) -> Any:
    return pt.linalg.cholesky(pt.dot(root, root.T))


def _partial_correlations(population: Population, root: Any) -> Any:
    """Invert `_root`: an entry's share of what the earlier entries of its row leave."""
    rows, columns = np.transpose(population.pairs)
    left = pt.dot(root**2, np.tril(np.ones((population.effects,) * 2)))
    return root[rows, columns] / pt.sqrt(left[rows, columns])
