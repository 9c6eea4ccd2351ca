"""This machine's GPUs and MIG slices as NVIDIA's driver lists them, and which may be used."""

import os
import re
import shutil
import subprocess
from functools import cache
from typing import NamedTuple

JOBS_PER_GPU = 4  # so that some start up while others work
_CARD = re.compile(r"GPU \d+: .*\(UUID: (GPU-[^)]+)\)")
_SLICE = re.compile(r"\s+MIG \S*?(\d+)gb.*\(UUID: (MIG-[^)]+)\)")


class _Card(NamedTuple):
    uuid: str
    size: int  # in bytes, or 0 where the driver doesn't tell
    slices: dict[str, int]  # the size of each, if MIG has cut the card up


def _nvidia_smi(*options: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    run = subprocess.run(["nvidia-smi", *options], capture_output=True, text=True, check=False)
    return run.stdout.splitlines()


def _ask_driver(field: str) -> dict[str, int]:
    """Return a number of bytes for each card, or 0 where the driver doesn't tell."""
    lines = _nvidia_smi(f"--query-gpu=uuid,{field}", "--format=csv,noheader,nounits")
    rows = (line.split(", ") for line in lines if line.startswith("GPU-"))
    return {uuid: int(size) * 2**20 if size.isdigit() else 0 for uuid, size in rows}


@cache
def _installed() -> list[_Card]:
    """Return every card in the driver's order, whatever CUDA_VISIBLE_DEVICES says."""
    cards = {uuid: _Card(uuid, size, {}) for uuid, size in _ask_driver("memory.total").items()}
    slices: dict[str, int] = {}
    for line in _nvidia_smi("-L") if cards else ():
        if card := _CARD.match(line):
            slices = cards[card[1]].slices
        elif piece := _SLICE.match(line):
            slices[piece[2]] = int(piece[1]) * 10**9
    return list(cards.values())


def _sizes() -> dict[str, int]:
    """Return the bytes of all that a job can run on: the slices, and the cards that are whole."""
    devices: dict[str, int] = {}
    for card in _installed():
        devices |= card.slices or {card.uuid: card.size}
    return devices


def usable_gpus() -> list[str]:
    """Return the GPUs that the user names, or else the largest. A small card is for the display."""
    sizes, chosen = _sizes(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not sizes:
        return [name for name, size in sizes.items() if size >= 0.9 * max(sizes.values())]
    names = []
    for entry in chosen.split(","):
        if not (name := _device_named(entry.strip())):
            break  # as CUDA does, at the first entry that names nothing
        names.append(name)
    return list(dict.fromkeys(names))


def _device_named(entry: str) -> str | None:
    """Return the UUID that an entry of CUDA_VISIBLE_DEVICES stands for, or a number as it is."""
    cards = _installed()
    if entry.isdigit():
        if int(entry) >= len(cards):
            return None
        # CUDA puts the fastest card first, so its numbers are the driver's only among equals.
        is_by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        if not is_by_bus and len({card.size for card in cards}) > 1:
            return entry
        entry = cards[int(entry)].uuid
    if entry.startswith("MIG-GPU-"):  # an older form, which names a slice by its card
        return entry
    # Given a card that is cut up, CUDA takes its first slice.
    names = {card.uuid: next(iter(card.slices), card.uuid) for card in cards}
    names |= {name: name for name in _sizes()}
    matches = [name for uuid, name in names.items() if uuid.startswith(entry)]
    return matches[0] if entry and len(matches) == 1 else None


def free_bytes(gpus: list[str]) -> dict[str, int]:
    """Return what is free on each. A slice counts as empty, since the query covers only cards."""
    free = _sizes()
    free |= {uuid: size for uuid, size in _ask_driver("memory.free").items() if uuid in free}
    # A name that the driver doesn't list could be any of them.
    return {gpu: free.get(gpu, min(free.values(), default=0)) for gpu in gpus}
