"""Rank-normalised split R-hat, bulk ESS and tail ESS (Vehtari et al. 2021) of all parameters at once.

ArviZ computes the same figures one parameter at a time, which takes several times as long as the Gibbs
sampler itself. Every fit is checked, so the check is vectorised here, and a test holds it to ArviZ's.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft, special

from bayesnoise._util.threads import slices

_CELLS_A_BATCH = 16_000  # stays in the processor's cache
_TAILS = (0.05, 0.95)


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each parameter's R-hat and bulk ESS.

    `draws` is (chain, draw, parameter), with at least four draws a chain.
    """
    rhat, ess = np.hstack([_of_batch(split) for split in _split_batches(draws)])
    return rhat, ess


def tail_ess(draws: np.ndarray) -> np.ndarray:
    """Return the lesser effective size of each parameter's 5% and 95% quantiles. `draws` is as above."""
    return np.concatenate([_tail_ess(split) for split in _split_batches(draws)])


def relative_efficiency(draws: np.ndarray) -> np.ndarray:
    """The effective size of each mean over the number of draws. `draws` is (quantity, chain, draw)."""
    half = draws.shape[2] // 2
    if half < 2:
        return np.ones(len(draws))
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(_ess(split) / (split.shape[1] * half), nan=1.0)


def _split_batches(draws: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a few parameters at a time, as (parameter, half of a chain, draw)."""
    half = draws.shape[1] // 2
    for batch in slices(draws.shape[2], _CELLS_A_BATCH // (draws.shape[0] * draws.shape[1])):
        yield np.concatenate([draws[:, :half, batch], draws[:, -half:, batch]]).transpose(2, 0, 1).copy()


def _tail_ess(split: np.ndarray) -> np.ndarray:
    flat = np.sort(split.reshape(len(split), -1), axis=1)
    quantiles = (flat[:, int(share * (flat.shape[1] - 1)), None, None] for share in _TAILS)
    with np.errstate(divide="ignore", invalid="ignore"):  # a quantile at a bound has no draws above it
        return np.fmin(*(_ess((split <= each).astype(np.float32)) for each in quantiles))


def _of_batch(split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        bulk, median = _normal_scores(split)
        tails, _ = _normal_scores(np.abs(split - median[:, None, None]))
        return np.maximum(_rhat(bulk), _rhat(tails)), _ess(bulk)


def _normal_scores(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal scores of the draws' ranks, and each parameter's median.

    Tied draws share the score of their mean rank.
    """
    flat = x.reshape(len(x), -1)
    n, order = flat.shape[1], np.argsort(flat, axis=1)
    order += np.arange(len(x))[:, None] * n
    ordered = flat.ravel()[order]
    new = np.ones(flat.shape, bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(new)
    lengths = np.diff(starts, append=flat.size)
    table = special.ndtri((np.arange(2 * n) / 2 + 1 - 0.375) / (n + 0.25))
    scores = np.empty(flat.size, np.float32)
    scores[order.ravel()] = np.repeat(table[2 * (starts % n) + lengths - 1], lengths)
    return scores.reshape(x.shape), ordered[:, n // 2 - 1 : n // 2 + 1].mean(axis=1)


def _rhat(z: np.ndarray) -> np.ndarray:
    n = z.shape[2]
    return np.sqrt((n - 1) / n + z.mean(axis=2).var(axis=1, ddof=1) / z.var(axis=2, ddof=1).mean(axis=1))


def _ess(z: np.ndarray) -> np.ndarray:
    """Return each effective sample size, by Geyer's initial monotone sequence.

    The autocorrelations are pooled over the chains.
    """
    _, chains, n = z.shape
    means, size = z.mean(axis=2), fft.next_fast_len(2 * n, real=True)
    power = (np.abs(fft.rfft(z - means[..., None], size)) ** 2).mean(axis=1)
    covariance = fft.irfft(power, size)[:, : n - n % 2] / n
    total = covariance[:, :1] + means.var(axis=1, ddof=1)[:, None]
    correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, 0::2] + correlation[:, 1::2], axis=1)
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))
