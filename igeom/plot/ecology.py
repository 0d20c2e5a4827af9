"""A census's patterns beside METE's. The fit is by default the census's own."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from igeom.mete import Census, Fit, ssad
from igeom.plot.plane import axes_or_new, plain

_MOST_DOTS = 2000


def abundances(census: Census, fit: Fit | None = None, *, ax: Axes | None = None) -> Axes:
    """The rank-abundance curve."""
    ax = _ranked(ax, census.ranked_abundances(), (fit or census.fit()).sad)
    ax.set(title="Species abundance", xlabel="rank of species", ylabel="individuals")
    return ax


def metabolic_rates(
    census: Census, fit: Fit | None = None, species: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Individuals' rates by rank, in the whole community or in one species."""
    observed, fit = census.ranked_rates(species), fit or census.fit()
    ax = _ranked(ax, observed, fit.ipd if species is None else fit.sipd(len(observed)))
    title = "Metabolic rates" + ("" if species is None else f" of {plain(species)}")
    ax.set(title=title, xlabel="rank of individual", ylabel="rate / smallest rate")
    return ax


def species_rates(census: Census, fit: Fit | None = None, *, ax: Axes | None = None) -> Axes:
    """Species' mean rates by rank."""
    ax = _ranked(ax, np.sort(census.mean_rates())[::-1], (fit or census.fit()).spd)
    ax.set(
        title="Species' mean rates", xlabel="rank of species", ylabel="mean rate / smallest rate"
    )
    return ax


def abundance_metabolism(census: Census, fit: Fit | None = None, *, ax: Axes | None = None) -> Axes:
    """Each species' mean rate against its abundance."""
    n = np.geomspace(1, census.abundances.max(), 100)
    predicted = (fit or census.fit()).mean_rate(n)
    ax = _compare(ax, (census.abundances, census.mean_rates()), (n, predicted))
    ax.set(
        title="Abundance and metabolism",
        xlabel="individuals",
        ylabel="mean rate / smallest rate",
        xscale="log",
    )
    return ax


def species_area(
    census: Census, fit: Fit | None = None, *, endemics: bool = False, ax: Axes | None = None
) -> Axes:
    """The species, or the endemics, of complete quadrats against their area."""
    table, fit = census.species_area(), fit or census.fit()
    name, fraction = (
        "endemics" if endemics else "species",
        np.geomspace(table["fraction"].min(), 1, 60),
    )
    predicted = fit.ear(fraction) if endemics else fit.sar(fraction)
    ax = _compare(
        ax, (table["fraction"], table[name].where(table[name] > 0)), (fraction, predicted)
    )
    ax.set(
        title=f"{name.capitalize()} and area",
        xlabel="fraction of the plot",
        ylabel=name,
        xscale="log",
    )
    return ax


def spatial_abundance(
    census: Census, species: str, shape: tuple[int, int] = (1, 1), *, ax: Axes | None = None
) -> Axes:
    """One species' counts in quadrats of `shape` cells, by rank."""
    counts, fraction = census.quadrat_counts(species, shape)
    law = ssad(census.quadrat_counts(species)[0].sum(), fraction)
    ranks = np.arange(1, len(counts) + 1)
    ax = _compare(
        ax, (ranks, np.sort(counts)[::-1]), (ranks, law.ppf(1 - (ranks - 0.5) / len(counts)))
    )
    ax.set(
        title=f"Quadrats of {plain(species)}",
        xlabel="rank of quadrat",
        ylabel="individuals",
        yscale="linear",
    )
    return ax


def _ranked(ax: Axes | None, observed: np.ndarray, law: Any) -> Axes:
    """Of a long list it shows the first ranks, and then evenly spaced ones."""
    spread = np.linspace(1, len(observed), min(len(observed), _MOST_DOTS)).round().astype(int)
    ranks = np.union1d(spread, np.arange(1, min(len(observed), 200) + 1))
    return _compare(
        ax, (ranks, observed[ranks - 1]), (ranks, law.ppf(1 - (ranks - 0.5) / len(observed)))
    )


def _compare(ax: Axes | None, observed: tuple[Any, Any], predicted: tuple[Any, Any]) -> Axes:
    ax = axes_or_new(ax)
    ax.plot(*observed, "o", color="C0", markersize=4, alpha=0.7, label="observed")
    ax.plot(*predicted, color="C1", label="METE")
    ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax
