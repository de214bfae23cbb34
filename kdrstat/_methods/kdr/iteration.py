"""Rounds of fitting the loadings and the link in turn, and the rules by which they stop."""

import itertools
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from kdrstat._methods.kdr.index_model import IndexModel

# A round's gain is small under these amounts of log likelihood for each loading. Fitting noise
# gains 1/2 for each.
_ROUGH_GAIN, _SETTLED_GAIN = 0.1, 0.01
_ROUGH_ROUNDS, _TUNED_ROUNDS = 4, 20
_SETTLED_TURN = 0.1  # in degrees
_STILL_ROUNDS, _FAILED_SEARCHES, _PATIENCE = 5, 5, 60
# The cosines between successive steps below which they swing, and above which they run on.
_SWINGING, _RUNNING = -0.3, 0.8
# Above this cosine the link absorbs most of each step, so steps grow, up to this factor.
_CREEPING, _LONGEST = 0.95, 8.0


def rounds(index: IndexModel) -> Iterator[IndexModel]:
    """Steps are damped while they swing and lengthened while they creep. The solution stays."""
    damping, most, last = 1.0, 1.0, None
    for count in itertools.count():
        if count == _TUNED_ROUNDS:
            index, damping, most = index.with_tuning_held(), 1.0, 1.0
        proposal = index.proposal()
        changes = proposal.step.score_changes.ravel()
        if last is not None:
            cosine = changes @ last / (np.linalg.norm(changes) * np.linalg.norm(last) + 1e-300)
            factor = 0.5 if cosine < _SWINGING else 1.4 if cosine > _RUNNING else 1
            most *= 0.85 if cosine < _SWINGING else 1
            is_creeping = cosine > _CREEPING and count >= _ROUGH_ROUNDS
            damping = min(damping * factor, most * _LONGEST if is_creeping else most)
        index, last = index.moved(proposal, damping).recorded("tune"), changes
        yield index


def _gains_little(index: IndexModel, tolerance: float) -> bool:
    return index.last_round.gain < tolerance * (index.n_loadings + 5)


def roughly(index: IndexModel, most_rounds: int = _ROUGH_ROUNDS) -> IndexModel:
    """A few rounds, which are enough for a fold, a start or a smaller d."""
    later = islice(rounds(index), most_rounds)
    while not _gains_little(index, _ROUGH_GAIN) and (state := next(later, None)):
        index = state
    return index


class Stop(NamedTuple):
    converged: bool
    reason: str


def settled(index: IndexModel, n_informative: int, most_rounds: int) -> tuple[IndexModel, Stop]:
    """Rounds until the informative axes no longer turn and the gradient is small.

    Without noise the gradient is never small in standard errors, so it is also enough that the axes
    stay still for several rounds. An axis that is not informative has no solution to settle on.
    """
    n_still = n_failed = n_idle = 0
    least_turn = np.inf
    for count, state in enumerate(islice(rounds(index), most_rounds), 1):
        turn = state.last_round.turns[:n_informative].max(initial=0)
        n_still = n_still + 1 if turn < _SETTLED_TURN else 0
        n_failed = 0 if state.last_round.length else n_failed + 1
        n_idle, least_turn = (0, turn) if turn < least_turn / 2 else (n_idle + 1, least_turn)
        if n_still >= (2 if _gains_little(state, _SETTLED_GAIN) else _STILL_ROUNDS):
            return state, Stop(True, f"the subspace settled in {count} rounds")
        if n_failed >= _FAILED_SEARCHES and not n_still:
            return state, Stop(False, f"no step lowered the loss, after {count} rounds")
        if n_idle >= _PATIENCE:
            return state, Stop(False, f"the steps had stopped shrinking, after {count} rounds")
    return state, Stop(False, f"max_iter = {most_rounds} was reached")
