"""Where a model's files are kept. Nothing here needs the network or the weights."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from dyadlab.errors import DyadlabError
from dyadlab.files import digest, sha256, write
from dyadlab.study.models import BYTES_PER_WEIGHT, Model
from dyadlab.study.study import Study

_ASSUMED_BILLIONS = 8.0
_LARGEST_CACHE_KB = 344  # Gemma 2 9B's


def models_folder() -> Path:
    return Path(os.environ.get("DYADLAB_MODELS") or "models")


class ModelFiles(NamedTuple):
    name: str
    model: Model

    @property
    def folder(self) -> Path:
        declared, shared = self.model.declared, models_folder().resolve().parent != Path.cwd()
        if shared and self.local and not self.local.is_absolute():
            # In another study, the same relative path is another file.
            declared["path"] = str(self.local.absolute())
        return models_folder() / f"{self.name}-{digest(declared)[:8]}"

    @property
    def local(self) -> Path | None:
        return Path(self.model.path).expanduser() if self.model.path else None

    @property
    def source(self) -> Path:
        """The note of where the download lies, and at which revision."""
        return self.folder / "source.json"

    @property
    def weights(self) -> Path:
        return self.folder / "weights.gguf"

    @property
    def safetensors(self) -> Path:
        """The note of where the folder lies that Transformers reads in place of the GGUF."""
        return self.folder / f"safetensors-{digest(self.model.safetensors)[:8]}.json"

    @property
    def billions(self) -> float:
        """The model's size for planning: as declared, or guessed from a local file's bytes."""
        file = self.local or Path()
        guess = file.stat().st_size / 0.55e9 if file.is_file() else _ASSUMED_BILLIONS
        return self.model.billions or guess

    @property
    def cache_bytes(self) -> float:
        """A token's keys and values at 16 bits, for planning: as declared, or a high guess."""
        return 1000 * (self.model.cache_kb or _LARGEST_CACHE_KB * min(1, self.billions / 2))

    @property
    def megabytes(self) -> float:
        """The size of the prepared weights, for planning."""
        kind = self.model.quantization or ("Q8_0" if self.model.converted else "Q4_K_M")
        return 0 if self.model.url else 1000 * self.billions * BYTES_PER_WEIGHT[kind]

    def safetensors_folder(self) -> Path:
        """Return the folder that `safetensors` names, or that its download went to."""
        named = Path(str(self.model.safetensors)).expanduser()
        return named if named.exists() else Path(json.loads(self.safetensors.read_text())["path"])

    def forget_broken_link(self) -> None:
        """Have the weights fetched afresh, if they are no longer where their link leads."""
        is_broken = self.weights.is_symlink() and not self.weights.exists()
        if is_broken and os.access(self.folder, os.W_OK):
            self.weights.unlink()
            self.source.unlink(missing_ok=True)

    def fingerprint(self) -> dict[str, str | None]:
        """Return the SHA-256 of the weights as they are now, and their revision."""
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
        """Hash a local safetensors folder, which unlike a linked GGUF can change unseen."""
        files = sorted(self.local.glob("*.safetensors")) if self.local else []
        return digest([self._sha256(file) for file in files]) if files else None

    def _sha256(self, file: Path) -> str:
        """Hash a file. That takes a while, so it is remembered until the file is touched."""
        status, memo = file.stat(), self.folder / f"{file.name}.sha256.json"
        seen = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        known = json.loads(memo.read_text()) if memo.exists() else {}
        if known.get("seen") != seen:
            known = {"seen": seen, "sha256": sha256(file)}
            if os.access(self.folder, os.W_OK):
                write(memo, json.dumps(known))
        return str(known["sha256"])


def local_models(study: Study) -> list[ModelFiles]:
    models = {name: model for cell in study.cells for name, model in cell.models.items()}
    return [ModelFiles(name, model) for name, model in models.items() if not model.url]
