"""How the rows were sampled, in words."""

import numpy as np

from kdrstat._sampling.dependent import Clustered, Series
from kdrstat._sampling.design import SamplingDesign
from kdrstat._sampling.stratified import Stratified, TwoStage


def _n_clusters(design: SamplingDesign) -> float:
    """A cluster of one row is taken as a row."""
    if isinstance(design, Stratified) and design.draws_rows:
        return design.n_rows
    return len(np.unique(design.clusters)) if isinstance(design, Clustered) else design.n_rows


def design_words(design: SamplingDesign, labels: dict[str, str]) -> str:
    """A description of the design, or "" if none was declared."""
    # A vector has only its argument as a label, as in "cluster=", which is not shown.
    named = {k: "" if label.endswith("=") else f" ({label})" for k, label in labels.items()}
    parts = []
    if "cluster" in named:
        parts.append(f"{_n_clusters(design):,.0f} clusters{named['cluster']}")
    if isinstance(design, Series):
        blocks = f"{design.n_clusters} blocks of length {design.block_length}"
        parts.append(f"a series{named['order_by']} in {blocks}")
    elif "order_by" in named:
        parts.append(f"each a series{named['order_by']}")
    if isinstance(design, Stratified) and "strata" in named:
        count = len(design.sizes)
        parts.append(f"{count:,} {'strata' if count > 1 else 'stratum'}{named['strata']}")
    if "sampling_weights" in named:
        parts.append(f"sampling weights{named['sampling_weights']}")
    if "population" in named:
        parts.append(f"a finite population{named['population']}")
    if isinstance(design, TwoStage):
        parts.append("rows sampled within clusters")
    words = f"{', '.join(parts)}; effective size {design.effective_size:,.0f}" if parts else ""
    return f"{words}; {design.freedom:,.0f} df" if isinstance(design, Stratified) else words
