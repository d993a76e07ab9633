"""`pes doctor`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.messages.topics import NAMESPACE

EXAMPLES: tuple[str, ...] = (
    "pes doctor my_rig.yaml",
    "pes doctor my_rig.yaml --decoder runs/policy/decoder.safetensors",
)


@dataclass(frozen=True, kw_only=True)
class DoctorCommand(OutputOptions):
    rig: Positional[Path]
    """The rig file. The robot's driver must be running; the pes_ros nodes need not be."""
    decoder: str = ""
    """A decoder checkpoint to check instead of the rig's models.decoder, or none for no policy."""
    namespace: str = NAMESPACE
    """The namespace of the graph, as given to the launch file."""

    def run(self) -> CommandResult:
        from pes_ros.ros.tools.doctor.workflow import diagnose_rig

        results = diagnose_rig(self.rig, decoder=self.decoder, namespace=self.namespace)
        lines = [
            f"{'ok ' if result.ok else 'FIX'}  {result.subject}: {result.text}"
            for result in results
        ]
        ok = all(result.ok for result in results)
        data = {"ok": ok, "findings": list(map(asdict, results))}
        return CommandResult(data, "\n".join(lines), ok=ok)
