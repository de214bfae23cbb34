"""The stored form of a sampling design."""

from dataclasses import replace
from typing import Any

from kdrstat._sampling.dependent import Clustered, Series, Weighted
from kdrstat._sampling.design import SamplingDesign
from kdrstat._sampling.independent import Independent
from kdrstat._sampling.stratified import Stratified, TwoStage

State = dict[str, Any]

_STRATIFIED = "scales", "design_effect", "clusters", "strata", "sizes", "fractions", "draws_rows"
# For each kind beyond independent rows: its type, and the keys of its further fields in order.
_KINDS: dict[str, tuple[type[Weighted], tuple[str, ...]]] = {
    "weighted": (Weighted, ("scales", "design_effect")),
    "clustered": (Clustered, ("scales", "design_effect", "clusters")),
    "series": (Series, ("scales", "design_effect", "clusters", "times", "block_length")),
    "stratified": (Stratified, _STRATIFIED),
    "two-stage": (TwoStage, (*_STRATIFIED, "are_certain", "second_sizes", "second_fractions")),
}


def write_design(design: SamplingDesign) -> State:
    if not isinstance(design, Weighted):
        assert isinstance(design, Independent)
        corrections = design.corrections if design.is_subsample else None
        thinning = {"corrections": corrections, "share": design.share}
        return {"kind": "independent", "counts": design.copies} | thinning
    kind = next(name for name, (each, _) in _KINDS.items() if type(design) is each)
    further = {key: getattr(design, key) for key in _KINDS[kind][1]}
    return {"kind": kind, "counts": design.rows.counts, "n_outside": design.n_outside} | further


def read_design(state: State, rows: Independent) -> SamplingDesign:
    if state["kind"] == "independent":
        thinning = {key: state[key] for key in ("corrections", "share")}
        return rows if state["corrections"] is None else replace(rows, **thinning)
    kind, keys = _KINDS[state["kind"]]
    # Format 2 kept no count of the units outside a domain.
    return kind(rows, n_outside=state.get("n_outside", 0.0), **{key: state[key] for key in keys})
