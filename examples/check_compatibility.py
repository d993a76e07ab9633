"""Predict from the checkpoints alone which encoders will work with a policy's decoder."""

from pes_ros import check_compatibility

for path in (
    "models/stack/broken/wrist.safetensors",
    "models/stack/base/scene.safetensors",
    "models/lift/broken/wrist.safetensors",
):
    result = check_compatibility("models/stack/base", encoder={"wrist": path})
    wrist = result.slots["wrist"]
    print(f"{path} is {wrist.verdict} for the wrist slot: {wrist.reason}.")
