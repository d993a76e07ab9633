"""Detection of episodes in one dataset whose cameras have different fields of view."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.vision.preprocessing import Camera

FrameSizes = Mapping[str, Iterable[tuple[int, int]]]
"""The distinct heights and widths of an episode's frames, by view."""

_ASPECT_RATIO_TOLERANCE = 0.02


class FramingCheck:
    """Collects each episode's crops and frame sizes, and describes any mixture."""

    def __init__(self) -> None:
        self._ids_by_crop: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """Episode ids by slot and crop."""
        self._ids_by_size: dict[str, dict[tuple[int, int], list[str]]] = defaultdict(
            lambda: defaultdict(list)
        )
        """Episode ids by view and size."""

    def add(self, info: EpisodeInfo, frame_sizes: FrameSizes) -> None:
        for slot in info.views:
            crop = ",".join(f"{edge:g}" for edge in info.crops.get(slot, Camera.crop))
            self._ids_by_crop[slot][crop].append(info.id)
        for view, sizes in frame_sizes.items():
            for size in sizes:
                self._ids_by_size[view][size].append(info.id)

    def describe_mixtures(self) -> list[str]:
        """Return a sentence for each slot with several crops or aspect ratios."""
        sentences = [
            f"The {slot} slot was recorded with several crops: {_format_groups(crops)}. Training "
            "applies the crop of the last episode that it uses to all, unless another crop is set."
            for slot, crops in self._ids_by_crop.items()
            if len(crops) > 1
        ]
        for view, sizes in self._ids_by_size.items():
            ratios = [width / height for height, width in sizes]
            if max(ratios) > min(ratios) * (1 + _ASPECT_RATIO_TOLERANCE):
                groups = {f"{width}x{height}": ids for (height, width), ids in sizes.items()}
                sentences.append(
                    f"The frames of {view} have several aspect ratios: {_format_groups(groups)}. "
                    "The same crop shows a different field of view in each."
                )
        return sentences


def _format_groups(episode_ids: Mapping[str, list[str]]) -> str:
    return "; ".join(
        f"{value} in {len(ids)} episodes, from {ids[0]}" for value, ids in episode_ids.items()
    )
