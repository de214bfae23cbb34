"""The directions as they are printed: a row for each term, and for each region of a spectrum."""

import numpy as np
import pandas as pd

from kdrstat._frame.blueprint import Blueprint
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.curve_shapes import Bends
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._phrases import direction_names
from kdrstat._report.curve_report import curves_table
from kdrstat._report.document import Section, number, section

_MOST_PRINTED, _LARGEST, _MOST_DIRECTIONS = 20, 10, 6


def _printed_terms(solution: Solution) -> tuple[Ints, list[str]]:
    """The terms that are listed, and what is said of the others."""
    terms, said = solution.data.terms, []
    shown = np.unique(terms.of_column[solution.kept_columns])
    if len(shown) > _MOST_PRINTED:
        said.append(f"The {_LARGEST} largest of {len(shown):,} terms are shown; tidy() has all.")
        sizes = solution.term_influences[shown]
        shown = np.sort(shown[np.argsort(-sizes, kind="stable")[:_LARGEST]])
    return shown, said


def _row_name(blueprint: Blueprint, term: int, columns: Ints) -> str:
    """A term of one column has that column's name, which shows the level of a factor."""
    is_single = len(columns) == 1 and term not in blueprint.term_curves
    return blueprint.used_names[columns[0]] if is_single else blueprint.term_labels[term]


def _terms_section(
    blueprint: Blueprint, solution: Solution, pvalues: Floats | None, bends: Bends | None
) -> Section:
    terms, (shown, others) = solution.data.terms, _printed_terms(solution)
    names = direction_names(solution.d)[:_MOST_DIRECTIONS]
    sizes = solution.geometry.term_sizes(solution.basis)[:, : len(names)]
    has_sign = (terms.sizes == 1) | np.isin(np.arange(len(sizes)), terms.curves)
    cells = [[number(v, ".3f") if has_sign[j] else f"[{v:.3f}]" for v in sizes[j]] for j in shown]
    table = pd.DataFrame(cells, [_row_name(blueprint, j, terms.columns[j]) for j in shown], names)
    looks, said = {name: (name, "") for name in names}, ["Standardised loadings."]
    if not has_sign[shown].all():
        said.append("A term of several columns has its size in brackets.")
    if bends is not None and np.isin(shown, terms.curves).any():
        curves = curves_table(blueprint, solution, bends).set_axis(terms.curves).reindex(shown)
        table["edf"] = [number(each, ".1f") for each in curves["edf"].astype(object).fillna("")]
        table["shape"] = curves["shape"].fillna("").to_numpy()
        looks |= {"edf": ("edf", ""), "shape": ("shape", "")}
        said.append('plot("curves") draws the curves.')
    if pvalues is not None and np.isfinite(pvalues[shown]).any():
        table["p"], looks["p"] = [number(each, "p") for each in pvalues[shown]], ("p", "")
        said.append("p tests that the term can be left out.")
    if solution.d > len(names):
        said.append(f"The first {len(names)} directions are shown.")
    found = section("Directions", " ".join(said + others), table, looks)
    if solution.d > 1:
        shares = [f"{each:.1%}" for each in solution.shares[: len(names)]]
        found.cells.append(["Share of the signal", *shares, *[""] * (len(looks) - len(names))])
    return found


def _regions_section(blueprint: Blueprint, solution: Solution, pvalues: Floats | None) -> Section:
    names, channels = direction_names(solution.d)[:_MOST_DIRECTIONS], blueprint.used_names
    loadings, terms, rows = solution.basis[:, : len(names)], solution.data.terms, {}
    for term in terms.spectra:
        largest = np.abs(loadings[terms.columns[term]]).max(axis=0, initial=1e-300)
        for own in terms.regions(term):
            peaks = own[np.abs(loadings[own]).argmax(axis=0)]
            relative = loadings[peaks, np.arange(len(names))] / largest
            rows[f"{channels[own[0]]} to {channels[own[-1]]}"] = relative
    table = pd.DataFrame.from_dict(rows, "index", columns=names)
    caption = "The peak loading in each region, relative to the spectrum's highest."
    if pvalues is not None:
        table["p"], caption = pvalues, f"{caption} p tests that the region can be left out."
    looks = {name: (name, ".2f") for name in names} | {"p": ("p", "p")}
    return section("Regions", f'{caption} plot("loadings") draws them.', table, looks)


def directions_sections(
    blueprint: Blueprint,
    solution: Solution,
    pvalues: Floats | None = None,
    region_pvalues: Floats | None = None,
    bends: Bends | None = None,
) -> list[Section]:
    if not solution.d:
        return []
    regions = [_regions_section(blueprint, solution, region_pvalues)] if blueprint.spectra else []
    return [_terms_section(blueprint, solution, pvalues, bends), *regions]
