"""A plot of predicted against demonstrated actions over one episode."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pes_ros.core.actions import SECOND_NS, compute_chunk_times
from pes_ros.evaluation.offline import EpisodePrediction
from pes_ros.system.atomic_io import write_atomically

_MAX_ROW_COUNT = 4
_MAX_CHUNK_COUNT = 60


def plot_actions(prediction: EpisodePrediction, path: Path) -> None:
    """Draw each axis's demonstrated action, the predicted next action, and whole chunks."""
    episode = prediction.episode
    predicted = prediction.predicted_actions
    axis_names = episode.action_space.axes
    chunk_length = predicted.shape[1]
    times_ns = compute_chunk_times(episode.stamps_ns, chunk_length, episode.info.rate_hz)
    times_s = (times_ns - episode.stamps_ns[0]) / SECOND_NS
    demonstrated = episode.interpolate_actions(times_ns[:, 0])
    is_scored = np.isin(np.arange(len(episode)), prediction.scored_rows)
    chunk_rows = prediction.scored_rows[:: max(chunk_length, len(episode) // _MAX_CHUNK_COUNT)]
    column_count = math.ceil(len(axis_names) / _MAX_ROW_COUNT)
    row_count = math.ceil(len(axis_names) / column_count)
    figure = Figure((6.5 * column_count, 2.1 * row_count + 0.8), layout="constrained")
    for index, name in enumerate(axis_names):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.plot(times_s[:, 0], demonstrated[:, index], "black", label="demonstrated")
        axes.plot(times_s[:, 0], predicted[:, 0, index], "C0", lw=1, label="predicted next action")
        chunks = axes.plot(times_s[chunk_rows].T, predicted[chunk_rows, :, index].T, "C1", lw=1.5)
        chunks[0].set_label("predicted chunk")
        axes.fill_between(
            times_s[:, 0],
            0,
            1,
            where=(~is_scored).tolist(),
            transform=axes.get_xaxis_transform(),
            color="0.9",
            label="not scored",
        )
        axes.set_ylabel(name, parse_math=False)
        if index >= len(axis_names) - column_count:
            axes.set_xlabel("time (s)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle(episode.info.id, parse_math=False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)
