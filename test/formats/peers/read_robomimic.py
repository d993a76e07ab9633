"""Validate a file and save what robomimic's loader reads. Run with its Python: FILE OUT.npz."""

import subprocess
import sys

import numpy as np
from robomimic.utils import obs_utils
from robomimic.utils.dataset import SequenceDataset

command = [sys.executable, "-m", "robomimic.scripts.get_dataset_info", "--dataset", sys.argv[1]]
subprocess.run(command, check=True)
keys_by_modality = {"low_dim": ["robot0_eef_pos"], "rgb": ["wrist_image"]}
obs_utils.initialize_obs_utils_with_obs_specs({"obs": keys_by_modality})
dataset = SequenceDataset(
    sys.argv[1],
    obs_keys=["robot0_eef_pos", "wrist_image"],
    action_keys=["actions"],
    dataset_keys=["actions", "actions_abs", "rewards", "dones"],
    action_config={"actions": {"normalization": None}},
    load_next_obs=False,
)
items = [dataset[index] for index in range(len(dataset))]
np.savez(
    sys.argv[2],
    positions=[item["obs"]["robot0_eef_pos"][0] for item in items],
    wrist=[item["obs"]["wrist_image"][0] for item in items],
    targets=[item["actions_abs"][0] for item in items],
)
