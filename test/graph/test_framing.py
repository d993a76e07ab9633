"""The camera node adopts the crop and aspect ratio of the active encoder."""

from dataclasses import replace
from functools import partial

import pytest

from pes_ros.errors import PesError
from pes_ros.messages import codecs, images, topics
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.runtime.encoder import Encoder
from support.checkpoints import get_shipped_checkpoint, write_wide_encoder
from support.rigs import create_standin_graph, create_standin_rig


@pytest.mark.slow
def test_a_swap_between_a_square_and_a_wide_encoder_changes_the_cameras_image(tmp_path):
    square = get_shipped_checkpoint("base", "scene")
    wide = write_wide_encoder(tmp_path / "wide.safetensors")
    last_messages = {}
    rig = create_standin_rig(tmp_path)
    rig = replace(rig, models=rig.models | {"scene": str(wide)})
    with start_graph(create_standin_graph(rig), separate_processes=True) as graph:
        client = graph.client
        for topic in (topics.IMAGE, topics.LATENT):
            client.subscribe(topic.with_prefix("scene"), partial(last_messages.__setitem__, topic))
        client.wait_until(
            lambda: len(last_messages) == 2 and client.get_diagnostic("policy") == "ok", "the nodes"
        )
        for path in (wide, square, wide):
            encoder = Encoder(path)
            client.set_remote_parameter("scene/encoder", "checkpoint", str(path))

            def has_adopted_framing(encoder=encoder):
                return (
                    codecs.decode_latent(last_messages[topics.LATENT])[1] == encoder.label
                    and images.decode_image(last_messages[topics.IMAGE])[1].shape
                    == encoder.info.camera.shape
                    and client.get_diagnostic("scene/camera", "crop")
                    == str(list(encoder.info.camera.crop))
                )

            client.wait_until(has_adopted_framing, "the camera to adopt the framing")
        assert images.decode_image(last_messages[topics.IMAGE])[1].shape == (64, 112, 3)


def test_a_crop_in_the_rig_refuses_a_swap_until_the_cameras_crop_is_changed(tmp_path):
    square = get_shipped_checkpoint("base", "scene")
    wide = write_wide_encoder(tmp_path / "wide.safetensors")
    rig = create_standin_rig(tmp_path)
    camera = replace(rig.cameras["scene"], crop=Encoder(wide).info.camera.crop)
    rig = replace(
        rig, models=rig.models | {"scene": str(wide)}, cameras=rig.cameras | {"scene": camera}
    )
    with start_graph(create_standin_graph(rig), separate_processes=True) as graph:
        client = graph.client
        client.wait_for_policy()
        with pytest.raises(PesError, match="trained with the crop"):
            client.set_remote_parameter("scene/encoder", "checkpoint", str(square))
        client.set_remote_parameter("scene/camera", "crop", [0.0, 0.0, 1.0, 1.0])
        client.set_remote_parameter("scene/encoder", "checkpoint", str(square))
        label = Encoder(square).label
        client.wait_until(
            lambda: client.get_diagnostic("policy", "encoder/scene") == label,
            "the new encoder's latents",
        )
