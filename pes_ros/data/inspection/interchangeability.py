"""The check whether the encoders of two policies or checkpoints can replace each other."""

from dataclasses import dataclass, field
from pathlib import Path

from pes_ros.runtime.checkpoint import read_checkpoint_kind
from pes_ros.runtime.compatibility import SlotContext, assess_encoder
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.signatures import BAD

UNKNOWN = "unknown"
"""The verdict on two encoders with equal interfaces, when neither has a decoder to test with."""


@dataclass(frozen=True)
class SwapVerdict:
    """The predicted result of using one run's encoder in the other run."""

    slot: str
    encoder: str
    """The encoder's file."""
    replaces: str
    """The policy or checkpoint that receives the encoder."""
    verdict: str
    """`good`, `doubtful` or `bad`, as `pes check` gives them, or `UNKNOWN`."""
    reason: str


@dataclass(frozen=True)
class _Networks:
    path: Path
    decoder: Decoder | None = None
    encoders: dict[str, Encoder] = field(default_factory=dict)


def assess_swaps(first: Path, second: Path) -> list[SwapVerdict]:
    """Assess the encoders of each policy or checkpoint in the other's decoder.

    An encoder's file is represented by the decoder in its directory, if that has its slot.
    """
    runs = _load_networks(first), _load_networks(second)
    encoder_pairs = [
        (slot, encoder, receiver)
        for donor, receiver in (runs[::-1], runs)
        for slot, encoder in donor.encoders.items()
    ]
    # Against a single encoder, only that encoder's slot is of interest.
    single_slots = {slot for run in runs if run.path.is_file() for slot in run.encoders}
    verdicts = [
        _assess_swap(slot, encoder, receiver)
        for slot, encoder, receiver in encoder_pairs
        if not single_slots or slot in single_slots
    ]
    return [verdict for verdict in verdicts if verdict]


def is_interchangeable(verdicts: list[SwapVerdict]) -> bool | None:
    """Return whether no swap would be refused, or None if no swap could be tested."""
    conclusive = [swap.verdict for swap in verdicts if swap.verdict != UNKNOWN]
    return BAD not in conclusive if conclusive else None


def _load_networks(path: Path) -> _Networks:
    if path.is_dir():
        policy = PolicyCheckpoints.from_directory(path)
        return _Networks(path, policy.decoder, policy.encoders)
    kind = read_checkpoint_kind(path)
    if kind == "decoder":
        return _Networks(path, Decoder(path))
    if kind != "encoder":
        return _Networks(path)
    encoder = Encoder(path)
    decoder_path = get_checkpoint_path(path.parent, DECODER)
    decoder = Decoder(decoder_path) if decoder_path.exists() else None
    if decoder and encoder.info.slot not in decoder.slot_specs:
        decoder = None
    return _Networks(path, decoder, {encoder.info.slot: encoder})


def _assess_swap(slot: str, encoder: Encoder, receiver: _Networks) -> SwapVerdict | None:
    """Return None if `receiver` has neither a decoder nor an encoder."""
    if not (receiver.decoder or receiver.encoders):
        return None
    slots = receiver.encoders or (receiver.decoder.slot_specs if receiver.decoder else {})
    if slot not in slots:
        verdict, reason = BAD, f"there is no slot {slot!r}, only {', '.join(slots)}"
    elif receiver.decoder:
        context = SlotContext(
            name=slot,
            slot_specs=receiver.decoder.slot_specs,
            trained_views={name: own.info.camera.view for name, own in receiver.encoders.items()},
        )
        verdict, reason = assess_encoder(encoder, context)
    elif encoder.info.interface == receiver.encoders[slot].info.interface:
        verdict = UNKNOWN
        reason = "the latent interfaces are equal, but the probe error needs a decoder"
    else:
        verdict = BAD
        reason = "the latent interfaces differ"
    return SwapVerdict(
        slot=slot,
        encoder=str(encoder.path),
        replaces=str(receiver.path),
        verdict=verdict,
        reason=reason,
    )
