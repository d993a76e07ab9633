"""Measure the training samples per second of LeRobot's ACT on two 84x84 cameras, by batch size.

The batch is already in memory, so nothing is decoded. The chunk size is that of pes_ros.
"""

import json
import time
from importlib.metadata import version

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy

_CHUNK_SIZE = 8
_TIMED_STEP_COUNT = 5


def measure_samples_per_second(batch_size: int) -> float:
    inputs = {"observation.state": PolicyFeature(FeatureType.STATE, (8,))}
    for slot in ("wrist", "scene"):
        inputs[f"observation.images.{slot}"] = PolicyFeature(FeatureType.VISUAL, (3, 84, 84))
    config = ACTConfig(
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (8,))},
        chunk_size=_CHUNK_SIZE,
        n_action_steps=_CHUNK_SIZE,
        pretrained_backbone_weights=None,
        device="cpu",
    )
    policy = ACTPolicy(config).train().to(memory_format=torch.channels_last)
    optimizer = config.get_optimizer_preset().build(policy.get_optim_params())
    batch = {name: torch.rand(batch_size, *feature.shape) for name, feature in inputs.items()}
    batch["action"] = torch.rand(batch_size, _CHUNK_SIZE, 8)
    batch["action_is_pad"] = torch.zeros(batch_size, _CHUNK_SIZE, dtype=torch.bool)
    end_times_s = []
    for _ in range(1 + _TIMED_STEP_COUNT):
        optimizer.zero_grad()
        policy.forward(batch)[0].backward()
        optimizer.step()
        end_times_s.append(time.perf_counter())
    return _TIMED_STEP_COUNT * batch_size / (end_times_s[-1] - end_times_s[0])


if __name__ == "__main__":
    rates = {size: round(measure_samples_per_second(size), 1) for size in (8, 64)}
    print(json.dumps({"by_batch_size": rates, "version": version("lerobot")}))
