import json
import shutil
import sys
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from pes_ros.cli.main import main
from pes_ros.config.rig import load_sim_rig
from pes_ros.data.annotation.hindsight import AmbiguousEpisodeError, infer_frame_labels
from pes_ros.data.annotation.labels import read_labels
from pes_ros.data.annotation.templates import load_templates
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.episodes.summary import summarize_dataset
from pes_ros.errors import PesError
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.vision.preprocessing import Camera
from support import episodes
from support.episodes import write_episode

TEMPLATES = replace(load_templates().get_task_templates(""), container="bowl")
LEFT_BOX, MIDDLE_BOX, RIGHT_BOX = (np.array([x, 0.4, x + 0.1, 0.5]) for x in (0.1, 0.4, 0.8))
TRANSFER_STAGES = ["approach", "descend", "grasp", "lift", "carry", "lower", "release"]


@pytest.fixture
def dataset_copy(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "data")


def read_label_texts(dataset_copy):
    return [span.text for span in read_labels(next(iterate_usable_episodes(dataset_copy))).spans]


def test_the_experts_stages_describe_every_frame(dataset_copy):
    assert main(["label", str(dataset_copy)]) == 0
    assert summarize_dataset(dataset_copy)["labels"] == {"expert": 4}
    for episode in iterate_usable_episodes(dataset_copy):
        labels = read_labels(episode)
        assert (labels.source, labels.detector) == ("expert", None)
        assert [span.stage for span in labels.get_frame_spans(episode)] == episode.stages.tolist()
        assert {"descend", "grasp", "lift"} <= set(episode.stages)
        assert all("red cube" in span.text for span in labels.spans)


def test_custom_templates_are_literal_text_and_replace_labels_only_with_overwrite(
    dataset_copy, tmp_path
):
    yaml = "stages:\r\n  grasp: saisit $object {0} $$5\r\ntasks:\r\n  lift the cube:\r\n"
    path = tmp_path / "templates.yaml"
    path.write_bytes(f"{yaml}    object: dé\r\n    container: bol\r\n".encode("utf-8-sig"))
    main(["label", str(dataset_copy)])
    before = read_label_texts(dataset_copy)
    main(["label", str(dataset_copy), "--templates", str(path)])
    assert read_label_texts(dataset_copy) == before
    main(["label", str(dataset_copy), "--templates", str(path), "--overwrite"])
    assert "saisit dé {0} $5" in read_label_texts(dataset_copy)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stages: {grsap: x}", "Did you mean 'grasp'"),
        ("stages: {grasp: take $thing}", r"\$object, \$container"),
        ("stages: {grasp: 'take {object}'}", r"write \$object"),
        ("stages: {grasp: ''}", "expected a sentence"),
        ("tasks: {tidy: {objet: cup}}", "Did you mean 'object'"),
        ("stages: !!python/object/apply:os.getpid []", "constructor"),
    ],
)
def test_invalid_templates_are_refused_with_the_cause(tmp_path, content, message):
    path = tmp_path / "templates.yaml"
    path.write_text(content)
    with pytest.raises(PesError, match=f"(?s)templates.yaml.*{message}"):
        load_templates(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "format 2"), ({"episode": "x"}, "episode x"), ({"spans": []}, "spans")],
)
def test_invalid_or_foreign_labels_are_refused(dataset_copy, change, message):
    episode = next(iterate_usable_episodes(dataset_copy))
    with pytest.raises(PesError, match="Run `pes label`"):
        read_labels(episode)
    main(["label", str(dataset_copy)])
    path = episode.directory / "labels.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(PesError, match=message):
        read_labels(episode)


@pytest.fixture
def write_transfer_episode(tmp_path, monkeypatch):
    """A function that writes an episode with a pick and place for each (start x, end x)."""
    monkeypatch.setattr(episodes, "make_pose", lambda xz: np.array([xz[0], 0, xz[1], 1, 0, 0, 0]))

    def write_transfer_episode(*transfers, grasp_opening=0.5):
        steps = []
        position = np.array([0.0, 0.2])

        def move_to(target, gripper_command, start_opening, end_opening):
            positions = np.linspace(position, target, 8)
            openings = np.linspace(start_opening, end_opening, 8)
            for xz, opening in zip(positions, openings, strict=True):
                steps.append({"x": xz, "commanded_opening": gripper_command, "opening": opening})
            position[:] = target

        for start_x, end_x in transfers:
            for target in ((start_x, 0.1), (start_x, 0)):
                move_to(target, 1, 1, 1)
            move_to((start_x, 0), 0, 1, grasp_opening)
            for target in ((start_x, 0.1), (end_x, 0.1), (end_x, 0)):
                move_to(target, 0, grasp_opening, grasp_opening)
            move_to((end_x, 0), 1, grasp_opening, 1)
        return write_episode(tmp_path / "dataset" / "episode", steps)

    return write_transfer_episode


def infer_label_sequence(episode, objects, *detections):
    """Return the episode's consecutive distinct labels, given the detector's results in order."""
    results = iter(detections)
    labels = infer_frame_labels(episode, "wrist", TEMPLATES, objects, lambda *_: next(results))
    return [label for label, _ in groupby(labels)]


@pytest.mark.parametrize("grasp_opening", [0.5, 0.0])
def test_the_detector_identifies_the_object_and_the_gripper_gives_the_stages(
    write_transfer_episode, grasp_opening
):
    before = {"pear": LEFT_BOX, "fig": MIDDLE_BOX, "bowl": RIGHT_BOX}
    after = {"pear": LEFT_BOX, "fig": RIGHT_BOX}
    labels = infer_label_sequence(
        write_transfer_episode((0.2, 0.5), grasp_opening=grasp_opening),
        ["pear", "fig"],
        before,
        after,
    )
    assert [stage for stage, _ in labels] == TRANSFER_STAGES
    assert all("fig" in text and "bowl" in text for _, text in labels)


def test_a_dropped_object_is_not_labeled_as_placed(write_transfer_episode):
    episode = write_transfer_episode((0.2, 0.35), (0.35, 0.5))
    detections = {"fig": LEFT_BOX, "bowl": RIGHT_BOX}, {"fig": MIDDLE_BOX}, {"fig": RIGHT_BOX}
    stages = [stage for stage, _ in infer_label_sequence(episode, ["fig"], *detections)]
    assert stages.count("grasp") == 2
    assert stages[-6:] == TRANSFER_STAGES[1:]
    assert not {"lower", "release"} & set(stages[:-2])


def test_consecutive_objects_get_their_own_names(write_transfer_episode):
    episode = write_transfer_episode((0.2, 0.5), (0.3, 0.5))
    initial_boxes = {"pear": LEFT_BOX, "fig": MIDDLE_BOX, "bowl": RIGHT_BOX}
    detections = (
        initial_boxes,
        initial_boxes | {"pear": RIGHT_BOX},
        initial_boxes | {"pear": RIGHT_BOX, "fig": RIGHT_BOX},
    )
    labels = infer_label_sequence(episode, ["fig", "pear"], *detections)
    assert ["pear" in text for stage, text in labels if stage in ("lift", "release")] == [
        1,
        1,
        0,
        0,
    ]


def test_an_episode_without_detections_is_ambiguous(write_transfer_episode):
    with pytest.raises(AmbiguousEpisodeError, match="finds no motion of pear, fig"):
        infer_label_sequence(write_transfer_episode((0.2, 0.5)), ["pear", "fig"], {}, {})


@pytest.mark.slow
def test_the_real_detector_agrees_with_the_expert(tmp_path):
    rig = replace(load_sim_rig(), cameras={"scene": Camera("agentview", 256)})
    assert DemonstrationRecorder("target_sponge", rig, tmp_path)(3)
    object_options = "--object", "purple cup", "--object", "yellow sponge"
    assert main(["label", str(tmp_path), "--hindsight", *object_options]) == 0
    (episode,) = iterate_usable_episodes(tmp_path)
    labels = read_labels(episode)
    assert (labels.source, labels.detector) == ("model-labelled", "google/owlvit-base-patch32")
    assert all("yellow sponge" in span.text for span in labels.spans)
    inferred_stages = [span.stage for span in labels.get_frame_spans(episode)]
    assert np.mean(episode.stages == inferred_stages) > 0.85


def test_a_missing_model_or_library_gives_installation_instructions(
    dataset_copy, tmp_path, monkeypatch, capsys
):
    command = ["label", str(dataset_copy), "--hindsight", "--detector", str(tmp_path)]
    assert main(command) == 1
    assert "hf download" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert main(command) == 1
    assert "pip install '.[language]'" in capsys.readouterr().err
