"""How the rows were sampled, in words."""

from kdrstat._sample.dependent import Clustered, Series
from kdrstat._sample.design import SamplingDesign


def design_words(design: SamplingDesign, labels: dict[str, str]) -> str:
    """Empty for rows that were not declared to have a design."""
    # A vector is known by its argument, as in "cluster=".
    named = {k: "" if label.endswith("=") else f" ({label})" for k, label in labels.items()}
    parts = []
    if "cluster" in named:
        count = design.n_units if isinstance(design, Clustered) else design.n_rows
        parts.append(f"{count:,.0f} clusters{named['cluster']}")
    if isinstance(design, Series):
        blocks = f"{design.n_units} blocks of length {design.block_length}"
        parts.append(f"a series{named['order_by']} in {blocks}")
    elif "order_by" in named:
        parts.append(f"each a series{named['order_by']}")
    if "sampling_weights" in named:
        parts.append(f"sampling weights{named['sampling_weights']}")
    return f"{', '.join(parts)}; effective size {design.effective_size:,.0f}" if parts else ""
