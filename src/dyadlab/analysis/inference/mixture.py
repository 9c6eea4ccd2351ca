"""The maximum-likelihood mixture of strategies, played with trembles (Dal Bó and Fréchette, 2011).

Many weightings of the same subjects are fitted at once, a column each, which makes the bootstrap
cheap. The method is EM, accelerated by SQUAREM (Varadhan and Roland, 2008).
"""

from typing import NamedTuple

import numpy as np
import scipy

from dyadlab.analysis.inference.samples import Array

_LEAST = 1e-12  # a tremble or share that stands for zero
_FIRST_TREMBLES = np.array([0.01, 0.1, 0.4])


class Fit(NamedTuple):
    shares: Array  # strategies × weightings
    tremble: Array
    log_likelihood: Array


class Mixture:
    def __init__(self, counts: Array, chances: Array) -> None:
        """Prepare to fit counts of subjects × strategies × `chances`.

        Each says how often a strategy, without trembling, gave that probability to the action that
        the subject took.
        """
        self._chances = chances[:, None]
        subjects, strategies, _ = counts.shape
        # Likelihoods are taken relative to each subject's best strategy, so that none underflows.
        self._best = counts[np.arange(subjects), (counts @ chances).argmax(axis=1)]
        relative = (counts - self._best[:, None]).reshape(subjects * strategies, -1)
        labelled = np.column_stack([np.tile(np.arange(strategies), subjects), relative])
        # Most pairs of a subject and a strategy are alike, and each kind is evaluated once.
        kinds, index = np.unique(labelled, axis=0, return_inverse=True)
        self._strategy, self._relative = kinds[:, 0].astype(int), kinds[:, 1:]
        self._of_strategy = np.eye(strategies)[self._strategy].T
        pairs = np.repeat(np.arange(subjects), strategies), index.ravel()
        self._of_subject = scipy.sparse.csr_array((np.ones(index.size), pairs))
        self._to_subject = self._of_subject.T

    def fit(self, weights: Array) -> Fit:
        """Return the best fit to subjects with these weights, from several starts."""
        starts = self._solve(np.tile(weights[:, None], 3), _FIRST_TREMBLES, 1e-5, 300)
        return Fit(*(part[..., starts.log_likelihood.argmax()] for part in starts))

    def refit(self, weights: Array, tremble: float) -> Fit:
        """Return a fit for each column of weights."""
        return self._solve(weights, np.full(weights.shape[1], max(tremble, 0.01)), 1e-3, 20)

    def _solve(self, weights: Array, tremble: Array, tolerance: float, cycles: int) -> Fit:
        """Fit each column of weights, until a cycle gains less than `tolerance` in likelihood."""
        strategies = len(self._of_strategy)
        at = np.vstack([np.full((strategies, len(tremble)), 1 / strategies), tremble])
        active = np.arange(len(tremble))
        for _ in range(cycles):
            now, of_active = at[:, active], weights[:, active]
            once, before = self._step(now, of_active)
            twice, likelihood = self._step(once, of_active)
            change, bend = once - now, twice - 2 * once + now
            length = np.sqrt((change**2).sum(axis=0) / ((bend**2).sum(axis=0) + 1e-300))
            length = length.clip(1, 1000)
            # A share may fall fast, but not to zero, from which EM could never raise it.
            leap = np.maximum(now + 2 * length * change + length**2 * bend, twice / 10)
            leap[:-1], leap[-1] = leap[:-1] / leap[:-1].sum(axis=0), leap[-1].clip(_LEAST, 0.5)
            beyond, there = self._step(leap, of_active)
            at[:, active] = np.where(there >= likelihood, beyond, twice)
            gain = np.maximum(there, likelihood) - before
            if not len(active := active[gain > tolerance]):
                break
        return Fit(at[:-1], at[-1], self._step(at, weights)[1])

    def _step(self, at: Array, weights: Array) -> tuple[Array, Array]:
        """Take one step of EM from these shares and trembles, and give their log-likelihood."""
        shares, tremble = at[:-1], at[-1]
        by_tremble = (1 - self._chances) * tremble
        chances = self._chances * (1 - tremble) + by_tremble
        joint = shares[self._strategy] * np.exp((self._relative @ np.log(chances)).clip(-500, 500))
        likelihoods = self._of_subject @ joint
        posterior = joint * (self._to_subject @ (weights / likelihoods))
        best = self._best.T @ weights
        choices = self._relative.T @ posterior + best
        trembles = (choices * by_tremble / chances).sum(axis=0) / choices.sum(axis=0)
        shares = self._of_strategy @ posterior / weights.sum(axis=0)
        logs = (weights * np.log(likelihoods)).sum(axis=0) + (best * np.log(chances)).sum(axis=0)
        return np.vstack([shares.clip(_LEAST), trembles.clip(_LEAST, 0.5)]), logs
