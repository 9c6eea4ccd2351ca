"""Where a model's files are kept. Nothing here needs the network or the weights."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from dyadlab.errors import DyadlabError
from dyadlab.files import digest, sha256, write
from dyadlab.study.definitions import Model

_ASSUMED_BILLIONS = 8.0


def models_folder() -> Path:
    return Path(os.environ.get("DYADLAB_MODELS") or "models")


class ModelFiles(NamedTuple):
    name: str
    model: Model

    @property
    def folder(self) -> Path:
        return models_folder() / f"{self.name}-{digest(self.model.declared)[:8]}"

    @property
    def source(self) -> Path:
        """Where the download lies, and at which revision."""
        return self.folder / "source.json"

    @property
    def weights(self) -> Path:
        return self.folder / "weights.gguf"

    @property
    def safetensors(self) -> Path:
        """Where the folder lies that Transformers reads if it can't read the GGUF."""
        return self.folder / f"safetensors-{digest(self.model.safetensors)[:8]}.json"

    @property
    def billions(self) -> float:
        """The model's size for planning: as declared, or guessed from a local file's bytes."""
        file = Path(self.model.path or "").expanduser()
        guess = file.stat().st_size / 0.55e9 if file.is_file() else _ASSUMED_BILLIONS
        return self.model.billions or guess

    def fingerprint(self) -> dict[str, str | None]:
        """The SHA-256 of the weights as they are now, and their revision."""
        if self.model.url:
            return {"sha256": None, "revision": self.model.revision}
        if not self.weights.exists():
            raise DyadlabError(f"The weights of {self.name} are missing. Run `snakemake models`.")
        source = json.loads(self.source.read_text()) if self.source.exists() else {}
        if (now := self.folder_digest()) and source.get("folder", now) != now:
            raise DyadlabError(
                f"{self.model.path} has changed since it was converted. Give {self.name} a new "
                "`revision` to have it converted and played afresh."
            )
        return {"sha256": self._sha256(self.weights), "revision": source.get("revision")}

    def folder_digest(self) -> str | None:
        """Of a local safetensors folder, which unlike a linked GGUF can change unseen."""
        folder = Path(self.model.path or "").expanduser()
        files = sorted(folder.glob("*.safetensors")) if self.model.path else []
        return digest([self._sha256(file) for file in files]) if files else None

    def _sha256(self, file: Path) -> str:
        """Remembered while the file is untouched, since hashing gigabytes takes a while."""
        status, memo = file.stat(), self.folder / f"{file.name}.sha256.json"
        seen = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        known = json.loads(memo.read_text()) if memo.exists() else {}
        if known.get("seen") != seen:
            known = {"seen": seen, "sha256": sha256(file)}
            if os.access(self.folder, os.W_OK):
                write(memo, json.dumps(known))
        return str(known["sha256"])
