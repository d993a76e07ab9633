"""Agreement of hindsight labels with the expert's stages, when a detector names the object."""

import numpy as np
from ruamel.yaml import YAML

from benchmarks.commands import run_pes
from benchmarks.language.commands import RIG_PATH, WORK_DIRECTORY
from benchmarks.result_files import save_results
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.data.annotation.labels import read_labels
from pes_ros.data.annotation.templates import load_templates
from pes_ros.data.episodes.dataset import iterate_usable_episodes

DATASET = WORK_DIRECTORY / "hindsight"
_EPISODES_PER_TASK = 20
_SAMPLED_FRAME_COUNT = 500
_SCENE_IMAGE_SIZE_PX = 320


def collect_hindsight_dataset() -> None:
    """Collect both target tasks with a scene image that is large enough for the detector."""
    rig = YAML().load(RIG_PATH)
    rig["cameras"]["scene"]["image_size_px"] = _SCENE_IMAGE_SIZE_PX
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    rig_path = WORK_DIRECTORY / "large.yaml"
    YAML().dump(rig, rig_path)
    for index, task in enumerate(("target_sponge", "target_cup")):
        first_seed = FIRST_TEST_SEED + index * _EPISODES_PER_TASK
        command_line = f"collect --task {task} --episodes {_EPISODES_PER_TASK} --seed {first_seed}"
        run_pes(command_line, "--config", rig_path, "--out", DATASET)


def measure_hindsight() -> None:
    """Count the sampled frames whose stage, and whose whole sentence, equal the expert's."""
    collect_hindsight_dataset()
    object_options = "--object", "yellow sponge", "--object", "purple cup"
    run_pes("label", DATASET, "--hindsight", "--overwrite", *object_options, check=True)
    templates = load_templates()
    episodes = list(iterate_usable_episodes(DATASET))
    matches = []
    for episode in episodes:
        assert episode.stages is not None
        task_templates = templates.get_task_templates(episode.info.task_text)
        spans = read_labels(episode).get_frame_spans(episode)
        for span, stage in zip(spans, episode.stages, strict=True):
            expected_sentence = task_templates.format_sentence(stage)
            matches.append((span.stage == stage, span.text == expected_sentence))
    samples = np.random.default_rng(0).choice(matches, _SAMPLED_FRAME_COUNT, replace=False)
    stage_match_count, sentence_match_count = samples.sum(0).tolist()
    results = {
        "episodes": len(episodes),
        "frames": _SAMPLED_FRAME_COUNT,
        "same_stage": stage_match_count,
        "same_sentence": sentence_match_count,
    }
    save_results("hindsight", results)
