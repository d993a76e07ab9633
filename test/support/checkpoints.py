"""The shipped checkpoints, and invalid encoder files with the reason for refusing each."""

import pickle
import zipfile
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open
from safetensors.numpy import save_file

from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import EncoderInfo
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import get_shipped_policy_path

REJECTION_REASONS = {
    "missing": "no such file",
    "directory": "found a directory",
    "empty": "truncated",
    "truncated": "truncated",
    "text": "not a safetensors file",
    "foreign": "pes_ros did not write it",
    "pickle": "is a pickle",
    "torch_archive": "torch.save archive",
    "flipped_bit": "checksum",
    "decoder": "expected encoder, found decoder",
    "newer_format": "format 3, newer",
    "no_network": "lacks the tensor 'onnx'",
    "bad_network": "network does not run",
    "anchor_set": "has the anchor set",
    "method": "uses the method 'pes'",
    "image_size": "image size is 96 px",
    "probes": "probes disagree",
}


def get_shipped_checkpoint(policy, name, task="stack"):
    return get_checkpoint_path(get_shipped_policy_path(task, policy), name)


def create_linear_graph(image_shape, instruction_weights):
    """Return an encoder graph that ignores the image and projects any instruction to the latent."""
    instruction_width, width = instruction_weights.shape
    weights = numpy_helper.from_array(instruction_weights.astype(np.float32), "weights")
    inputs = [helper.make_tensor_value_info("image", TensorProto.UINT8, [1, *image_shape])]
    if instruction_width:
        shape = [1, instruction_width]
        inputs.append(helper.make_tensor_value_info("instruction", TensorProto.FLOAT, shape))
        node = helper.make_node("MatMul", ["instruction", "weights"], ["latent"])
    else:
        zeros = numpy_helper.from_array(np.zeros((1, width), np.float32))
        node = helper.make_node("Constant", [], ["latent"], value=zeros)
    output = helper.make_tensor_value_info("latent", TensorProto.FLOAT, [1, width])
    graph = helper.make_graph([node], "encoder", inputs, [output], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return np.frombuffer(model.SerializeToString(), np.uint8)


def write_wide_encoder(path):
    """Write the shipped scene encoder as if trained on a wide crop, with a constant network."""
    checkpoint = read_checkpoint(get_shipped_checkpoint("base", "scene"))
    info = checkpoint.parse_info(EncoderInfo)
    camera = replace(info.camera, crop=(0.0, 0.25, 1.0, 1.0), aspect_ratio=16 / 9)
    graph = create_linear_graph(camera.shape, np.zeros((0, info.interface.width)))
    tensors = {
        name: value for name, value in checkpoint.tensors.items() if "alignment/" not in name
    }
    tensors["onnx"] = graph
    write_checkpoint(path, "encoder", replace(info, camera=camera), tensors)
    return path


class FileCreatingPickle:
    """Creates the file `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def write_invalid_encoders(directory):
    """Return a file for each of `REJECTION_REASONS`, for the wrist slot of Stack's base policy."""
    files = {case: directory / f"{case}.safetensors" for case in REJECTION_REASONS}
    valid_path = get_shipped_checkpoint("fisheye", "wrist")
    content = valid_path.read_bytes()
    checkpoint = read_checkpoint(valid_path)
    info = checkpoint.parse_info(EncoderInfo)
    tensors = checkpoint.tensors

    files["directory"].mkdir()
    files["empty"].touch()
    files["truncated"].write_bytes(content[: len(content) // 2])
    files["text"].write_text("version https://git-lfs.github.com/spec/v1\n")
    save_file({"weight": np.ones(3)}, files["foreign"], {"format": "pt"})
    files["pickle"].write_bytes(pickle.dumps(FileCreatingPickle(directory / "unpickled")))
    with zipfile.ZipFile(files["torch_archive"], "w") as archive:
        archive.write(files["pickle"], "archive/data.pkl")
    files["flipped_bit"].write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    files["decoder"] = get_shipped_checkpoint("base", "decoder")
    files["anchor_set"] = get_shipped_checkpoint("fisheye", "wrist", "lift")
    with safe_open(valid_path, "numpy") as file:
        save_file(tensors, files["newer_format"], {**file.metadata(), "format": "3"})

    def write_variant(case, tensors=tensors, **interface_changes):
        variant_info = replace(info, interface=replace(info.interface, **interface_changes))
        write_checkpoint(files[case], "encoder", variant_info, tensors)

    write_variant("no_network", {name: value for name, value in tensors.items() if name != "onnx"})
    write_variant("bad_network", {**tensors, "onnx": tensors["onnx"][:1000]})
    write_variant("method", method="pes")
    write_variant("image_size", image_size_px=96)
    write_variant(
        "probes", {**tensors, "probe_vectors": np.roll(tensors["probe_vectors"], 1, axis=0)}
    )
    return files
