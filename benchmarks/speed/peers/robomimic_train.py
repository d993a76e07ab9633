"""Train robomimic's image BC-RNN, with its paper's configuration, until a deadline.

Arguments: the HDF5 file, the checkpoint to write, and the deadline in seconds after process start.
Validation, rollouts, logging and intermediate checkpoints are disabled.
"""

import json
import sys
import time

import psutil
import robomimic
import torch
from robomimic.algo import algo_factory
from robomimic.config import config_factory
from robomimic.scripts import generate_paper_configs as paper
from robomimic.utils import file_utils, obs_utils, train_utils
from torch.utils.data import DataLoader


def main(hdf5_path: str, checkpoint_path: str, duration_s: str) -> None:
    deadline_s = psutil.Process().create_time() + float(duration_s)
    config = paper.modify_config_for_default_image_exp(config_factory("bc"))
    config = paper.modify_bc_rnn_config_for_dataset(config, "lift", "ph", "image")
    with config.values_unlocked():
        config.train.data = [{"path": hdf5_path}]
        config.train.hdf5_cache_mode = "low_dim"
        config.train.hdf5_load_next_obs = False
        config.experiment.validate = False
        modalities = config.observation.modalities.obs
        modalities.low_dim = ["robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_opening"]
        modalities.rgb = ["wrist_image", "scene_image"]
        schedule = config.algo.optim_params.policy
        schedule["num_train_batches"] = 500
        schedule["num_epochs"] = config.train.num_epochs
    torch.manual_seed(config.train.seed)
    obs_utils.initialize_obs_utils_with_config(config)
    shapes = file_utils.get_shape_metadata_from_dataset(
        config.train.data[0], config.train.action_keys, config.all_obs_keys
    )
    dataset, _ = train_utils.load_data_for_training(config, shapes["all_obs_keys"])
    model = algo_factory("bc", config, shapes["all_shapes"], shapes["ac_dim"], torch.device("cpu"))
    model.nets.to(memory_format=torch.channels_last)
    loader = DataLoader(dataset, config.train.batch_size, shuffle=True, drop_last=True)
    step_count = 0
    while not step_count or time.time() < deadline_s:
        train_utils.run_epoch(model, loader, epoch=1, num_steps=1)
        step_count += 1
    # The optimizer state is omitted, as for deployment, because it would slow the loading.
    model.optimizers = {}
    model.lr_schedulers = {}
    train_utils.save_model(model, config, {}, shapes, checkpoint_path)
    print(json.dumps({"steps": step_count, "version": robomimic.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
