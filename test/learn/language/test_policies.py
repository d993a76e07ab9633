"""Language-conditioned policies, from two domains' episodes to live changes of instruction."""

import shlex
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from pes_ros import train_policy
from pes_ros.cli.main import main, parse_command
from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import load_rig, load_sim_rig
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.hub import load_hub_model
from pes_ros.learn.language import text_models
from pes_ros.learn.language.text_models import load_sentence_model
from pes_ros.ros.bringup.graph import GraphOptions, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.signatures import find_incompatibility, is_comparable
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.system.paths import get_share_directory
from support.streams import predict_without_ros, stream_frames

pytestmark = pytest.mark.xdist_group("language")
UR5E_RIG = get_share_directory() / "config/sim_ur5e.yaml"
SPONGE_TASK = "put the yellow sponge on the plate"
CUP_TASK = "put the purple cup on the plate"
SPONGE_PARAPHRASE = "Place the sponge onto the plate."


def run_command(directory, command_line):
    """Run a `pes` command line, in which `@` stands for `directory`."""
    return main([word.replace("@", f"{directory}/") for word in shlex.split(command_line)])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("language")
    assert DemonstrationRecorder("source_can", load_sim_rig(), directory / "source")(1)
    for seed, task in enumerate(("target_sponge-UR5e", "target_cup-UR5e") * 2):
        assert DemonstrationRecorder(task, load_rig(UR5E_RIG), directory / "target")(seed)
    data_options = "@target --source @source --batch-size 16"
    for command_line in (
        "label @source",
        "label @target",
        "anchors @target --count 96 --probes 16 --out @target/anchors.safetensors",
        f"pretrain {data_options} --steps 30 --objective distance --out @pre.safetensors",
        f"train {data_options} --steps 60 --pretrained @pre.safetensors --out @policy",
    ):
        assert run_command(directory, command_line) == 0
    return directory


@pytest.fixture
def policy(directory):
    return PolicyCheckpoints({"decoder": directory / "policy/decoder.safetensors"})


@pytest.fixture
def rig(policy):
    models = {"decoder": str(policy.files["decoder"])}
    return replace(load_rig(UR5E_RIG), models=models, monitoring=MonitorSettings("off"))


def test_the_exported_sentence_model_matches_the_original():
    tokenizer, model = load_hub_model(TrainingConfig.language_model, "AutoTokenizer", "AutoModel")
    mean = model(**tokenizer("Saisis le dé", return_tensors="pt")).last_hidden_state[0].mean(0)
    text_encoder = load_sentence_model(TrainingConfig.language_model)
    assert text_encoder("Saisis le dé") == pytest.approx((mean / mean.norm()).numpy(), abs=1e-3)
    with pytest.raises(PesError, match="too long"):
        text_encoder("very " * 100)


def test_only_the_last_stage_and_film_are_trained_and_pretraining_is_recorded(directory, policy):
    pretrained_weights = read_checkpoint(directory / "pre.safetensors").get_tensor_group("scene")
    trained_weights = read_checkpoint(policy.files["scene"]).get_tensor_group("weights")
    changed_names = {
        name
        for name, weight in pretrained_weights.items()
        if not np.allclose(weight, trained_weights[f"encoder.{name}"], atol=1e-3)
    }
    assert "heatmap.weight" in changed_names
    assert not any(name.startswith("trunk") for name in changed_names)
    assert trained_weights["encoder.trunk.0.2.weight"].any()
    provenance = policy.decoder.info.provenance["pretraining"]
    assert provenance["similarity"].startswith("cosine by")
    assert provenance["labels"] == ["expert"]
    assert list(directory.glob("pre.logs/*/events.out.tfevents.*"))
    assert policy.decoder.info.robot.name == "sim_ur5e"
    assert set(policy.decoder.info.instructions) == {SPONGE_TASK, CUP_TASK}


def test_any_single_output_classifier_serves_as_bleurt_and_is_recorded(directory, tmp_path, capsys):
    from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

    dimensions = {
        "hidden_size": 12,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_labels": 1,
    }
    config = AutoConfig.from_pretrained(TrainingConfig.language_model, **dimensions)
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(TrainingConfig.language_model).save_pretrained(tmp_path)
    command_line = (
        "pretrain @target --source @source --steps 2 --objective distance --similarity bleurt"
    )
    command_line += f" --bleurt-model {tmp_path} --out @bleurt.safetensors"
    assert run_command(directory, command_line) == 0
    provenance = read_checkpoint(directory / "bleurt.safetensors").header["provenance"]
    assert provenance["similarity"] == f"bleurt by {tmp_path}"
    assert run_command(directory, command_line) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.slow
def test_the_slim_resnet_pretrains_and_trains_through_the_anchors(directory):
    data_options = "@target --source @source --without wrist --steps 2 --batch-size 4"
    assert (
        run_command(
            directory, f"pretrain {data_options} --encoder resnet-slim --out @slim.safetensors"
        )
        == 0
    )
    options = "--pretrained @slim.safetensors --method pes --trained-anchors 8"
    assert run_command(directory, f"train {data_options} {options} --out @slim") == 0
    provenance = read_checkpoint(directory / "slim/decoder.safetensors").header["provenance"]
    assert provenance["config"]["encoder"] == "resnet-slim"


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("pretrain @target --out @x.safetensors", "two domains"),
        ("train @target --out @x --pretrained @policy/scene.safetensors", "wrong kind"),
        ("train @target --out @x --pretrained @pre.safetensors --image-size-px 64", "of shape"),
        ("train @target --out @x --task-weight a=1", "Set --language"),
        ("eval --task stack --policy models/stack/base --instruction go", "takes no instruction"),
        (
            f"eval --task lift --config '{UR5E_RIG}' --policy @policy",
            "not clearly one of the tasks",
        ),
    ],
)
def test_invalid_input_is_refused_with_the_cause(directory, capsys, command_line, message):
    assert run_command(directory, command_line) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_compatible_encoder_uses_the_policys_own_language_model(
    directory, policy, tmp_path, monkeypatch
):
    monkeypatch.setattr(text_models, "_convert_sentence_model", None)
    options = {"compatible_with": directory / "policy", "steps": 2, "batch_size": 4}
    result = train_policy(directory / "target", tmp_path, **options)
    signature = Encoder(tmp_path / "scene.safetensors").signature
    assert is_comparable(signature, policy.decoder.slot_specs["scene"])
    assert result.provenance["config"]["language_model"] == TrainingConfig.language_model
    command = parse_command("train", ["x", "--out=y", f"--config={directory}/policy/training.yaml"])
    assert command.settings.language_model == str(directory / "policy/language-model.safetensors")
    assert not command.source
    assert not command.settings.pretrained


def test_a_new_instruction_is_accepted_only_if_it_matches_one_known_task(policy):
    assert policy.decoder.resolve_instruction(SPONGE_PARAPHRASE).text == SPONGE_PARAPHRASE
    assert policy.decoder.resolve_instruction("") is None
    for text in ("make coffee", "put it on the plate", "put the yellow cup on the plate"):
        with pytest.raises(PesError, match="not clearly"):
            policy.decoder.resolve_instruction(text)


def test_known_instructions_need_no_language_model(directory, tmp_path, monkeypatch):
    decoder = Decoder(shutil.copy2(directory / "policy/decoder.safetensors", tmp_path / "decoder"))
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert decoder.resolve_instruction(CUP_TASK).tag != decoder.resolve_instruction(SPONGE_TASK).tag
    with pytest.raises(PesError, match="Copy it there"):
        decoder.resolve_instruction(SPONGE_PARAPHRASE)
    shutil.copy(directory / "policy/language-model.safetensors", tmp_path)
    with pytest.raises(PesError, match=r"pip install '.\[instructions\]'"):
        decoder.resolve_instruction(SPONGE_PARAPHRASE)


def test_an_encoder_without_an_instruction_input_is_incompatible(policy):
    signature = policy.encoders["scene"].signature
    slot_spec = policy.decoder.slot_specs["scene"]
    interface = replace(signature.interface, text_encoder_id="", instruction_width=0)
    assert find_incompatibility(signature, slot_spec) is None
    reason = find_incompatibility(replace(signature, interface=interface), slot_spec)
    assert "takes no instruction" in reason


def test_the_policy_is_evaluated_and_explained(directory):
    options = f"--config '{UR5E_RIG}' --episodes 1 --max-steps 3"
    assert run_command(directory, f"eval --task target_cup {options} --policy @policy") == 0
    assert (
        run_command(directory, "explain @target --policy @policy --episodes 1 --out @explained")
        == 0
    )
    assert (directory / "explained/gradcam-scene.png").exists()


def test_the_instruction_and_an_adapted_encoder_change_live(directory, policy, rig):
    command_line = "adapt @target --policy @policy --slot scene --lens mask --steps 30"
    assert (
        run_command(directory, f"{command_line} --learning-rate 1e-3 --out @mask.safetensors") == 0
    )
    adapted_policy = PolicyCheckpoints(policy.files | {"scene": directory / "mask.safetensors"})
    reference_actions = []
    with stream_frames(replace(rig, instruction=SPONGE_TASK)) as stream:

        def is_following(policy, text):
            stream.wait_for_frames(2)
            stamp_ns, actions = list(stream.actions_by_stamp.items())[-1]
            instruction = policy.decoder.resolve_instruction(text)
            reference_actions.append(predict_without_ros(policy, [0], instruction).tobytes())
            return np.allclose(
                actions, predict_without_ros(policy, [stamp_ns], instruction), atol=1e-6
            )

        assert is_following(policy, SPONGE_TASK)
        stream.waits_for_actions = False
        for text in (SPONGE_PARAPHRASE, CUP_TASK):
            stream.client.set_remote_parameter("policy", "instruction", text)
            assert is_following(policy, text)
        with pytest.raises(PesError, match="not clearly"):
            stream.client.set_remote_parameter("policy", "instruction", "make coffee")
        stream.client.set_remote_parameter(
            "scene/encoder", "checkpoint", str(adapted_policy.files["scene"])
        )
        assert is_following(adapted_policy, CUP_TASK)
        assert len(set(reference_actions)) == 4
        stream.client.set_remote_parameter("policy", "instruction", "")
        stream.client.wait_until(
            lambda: stream.client.get_diagnostic("policy").startswith("no instruction is set"), ""
        )


def test_the_recorder_starts_an_episode_at_a_new_instruction_and_at_its_duration_limit(
    rig, tmp_path, monkeypatch
):
    rig = replace(rig, sim=replace(rig.sim, task="target_cup").to_manual_reset())
    graph = describe_graph(rig, GraphOptions(record_directory=tmp_path, record_automatically=True))
    with start_graph(graph, separate_processes=False) as running_graph:
        client = running_graph.client
        client.wait_until(lambda: client.get_diagnostic("recorder", "recording"), "an episode")
        client.spin_for(1)
        client.set_remote_parameter("policy", "instruction", SPONGE_TASK)
        client.wait_until(
            lambda: client.get_diagnostic("recorder", "saved") == "1", "the first episode"
        )
        client.spin_for(1)
        monkeypatch.setattr("pes_ros.data.recording.recorder_session.MAX_RECORDING_DURATION_S", 0.5)
        client.wait_until(
            lambda: client.get_diagnostic("recorder", "saved") not in "01", "the second episode"
        )
        assert client.call_trigger("recorder/stop").startswith("Saved")
    task_texts = [episode.info.task_text for episode in iterate_usable_episodes(tmp_path)]
    assert task_texts[:2] == [CUP_TASK, SPONGE_TASK]
