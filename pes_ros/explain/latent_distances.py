"""Distances and plots of two encoders' latents on the same timesteps."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import paired_distances

from pes_ros.core.array_types import Array
from pes_ros.system.atomic_io import write_atomically


def compute_latent_distances(original: Array, swapped: Array) -> dict[str, float]:
    """Return the mean distances between corresponding rows of two (n, width) arrays.

    A large shared mean makes the cosine distance small, so it is also given after centering.
    """
    center = original.mean(0)
    l2_distance = paired_distances(original, swapped).mean()
    spread = np.linalg.norm(original - center, axis=1).mean()
    centered_distances = paired_distances(original - center, swapped - center, metric="cosine")
    distances = {
        "cosine": paired_distances(original, swapped, metric="cosine").mean(),
        "centred_cosine": centered_distances.mean(),
        "l2": l2_distance,
        "l2_over_spread": l2_distance / spread,
    }
    return {name: round(float(value), 4) for name, value in distances.items()}


def plot_latents(
    latents_by_space: dict[str, dict[str, Array]], color_values: Array, color_label: str, path: Path
) -> None:
    """Write a grid of scatter plots, with a row per space and a column per encoder.

    Each encoder has latents (n, width), colored by `color_values` (n,). All plots of a row use the
    first two principal components of its first encoder. A row of two states their distances.
    """
    row_count = len(latents_by_space)
    column_count = max(map(len, latents_by_space.values()))
    figure = Figure((4.4 * column_count + 1, 4.2 * row_count), layout="constrained")
    rows = figure.subfigures(row_count, squeeze=False)[:, 0]
    for row, (space, latents_by_title) in zip(rows, latents_by_space.items(), strict=True):
        all_latents = list(latents_by_title.values())
        pca = PCA(2, random_state=0).fit(all_latents[0])
        x_label, y_label = (
            f"Principal component {number} ({fraction:.0%} of the variance)"
            for number, fraction in enumerate(pca.explained_variance_ratio_, 1)
        )
        all_axes = row.subplots(1, column_count, sharex=True, sharey=True, squeeze=False)[0]
        for axes, (title, latents) in zip(all_axes, latents_by_title.items(), strict=True):
            scatter = axes.scatter(*pca.transform(latents).T, c=color_values, s=9)
            axes.set_title(title, parse_math=False, fontsize=10)
            axes.set_xlabel(x_label)
        all_axes[0].set_ylabel(y_label)
        row.colorbar(scatter, ax=all_axes, label=color_label)
        row.suptitle(space + _describe_distances(all_latents), fontweight="bold")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)


def _describe_distances(all_latents: list[Array]) -> str:
    if len(all_latents) < 2:
        return ""
    distances = compute_latent_distances(*all_latents)
    return (
        f": centered cosine distance {distances['centred_cosine']:.2f}, "
        f"L2 distance {distances['l2_over_spread']:.0%} of the spread"
    )
