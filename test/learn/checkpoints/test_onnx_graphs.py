import numpy as np
import torch
from torch import nn

from pes_ros.learn.checkpoints import onnx_translation
from pes_ros.learn.checkpoints.onnx_graphs import export_onnx_graph
from pes_ros.system.onnx_runtime import onnxruntime


class ScaledLinear(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.linear = nn.Linear(3, 2)
        self.offset = torch.rand(2)
        self.factor = factor

    def forward(self, values):
        return self.factor * self.linear(values) + self.offset


def test_a_translation_is_reused_only_for_other_weights_and_names_no_source_file(monkeypatch):
    monkeypatch.setattr(onnx_translation, "_translations", {})
    torch.manual_seed(0)
    values = torch.rand(1, 3)
    for factor, translation_count in ((2.0, 1), (2.0, 1), (3.0, 2)):
        module = ScaledLinear(factor)
        graph = export_onnx_graph(module, {"values": values}).tobytes()
        (output,) = onnxruntime.InferenceSession(graph).run(None, {"values": values.numpy()})
        assert np.allclose(output, module(values).detach().numpy(), atol=2e-3)
        assert len(onnx_translation._translations) == translation_count
        assert b".py" not in graph
