"""Finding a model's files on Hugging Face, on disk or in Ollama's store."""

import glob
import json
import os
import re
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors

from dyadlab.errors import DyadlabError
from dyadlab.files import sha256, write
from dyadlab.models.llama_source import llama_source
from dyadlab.models.locations import ModelFiles

SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.I)
_SAFETENSORS = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]


def fetch(files: ModelFiles) -> None:
    """Do all that needs the network, and note where the result lies."""
    model, revision = files.model, files.model.revision
    if model.ollama:
        path = ollama_blob(model.ollama)
        revision = path.name
    elif model.path:
        path = _existing(model.path)
    else:
        assert model.repo
        snapshot = download(model.repo, model.pin.revision if model.pin else revision, model.file)
        path, revision = snapshot, snapshot.name
        if model.file:
            path = _find(snapshot, model.file)
            _check_download(files, path)
    if model.converted:
        _check_folder(path, model.repo or str(path))
        llama_source()
    write(
        files.source,
        json.dumps({"path": str(path), "revision": revision, "folder": files.folder_digest()}),
    )


def fetch_safetensors(files: ModelFiles) -> None:
    source = str(files.model.safetensors)
    repo, _, revision = source.partition("@")
    is_local = Path(source).expanduser().exists()
    folder = _existing(source) if is_local else download(repo, revision or None, None)
    _check_folder(folder, source)
    write(files.safetensors, json.dumps({"path": str(folder)}))


def _existing(path: str) -> Path:
    absolute = Path(path).expanduser().absolute()
    if not absolute.exists():
        raise DyadlabError(f"The model's `path` {absolute} doesn't exist.")
    return absolute


def download(repo: str, revision: str | None, file: str | None) -> Path:
    try:
        return Path(
            hub.snapshot_download(
                repo,
                revision=revision,
                allow_patterns=[_pattern(file)] if file else _SAFETENSORS,
                ignore_patterns=None if file else ["*/*"],
            )
        )
    except hub_errors.GatedRepoError:
        problem = f"is gated. Accept its terms at huggingface.co/{repo}, then run `hf auth login`"
    except hub_errors.RevisionNotFoundError:
        problem = f"has no revision '{revision}'. Check the model's `revision` or `pin`"
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        problem = "was not found. Check the model's `repo`; if it is private, run `hf auth login`"
    except Exception as error:  # a broken transfer raises whatever the hub's transport does
        reason = (str(error) or type(error).__name__).splitlines()[0][:200]
        problem = (
            f"can't be fetched ({reason}). Files that arrived whole are kept. Run `snakemake "
            "models` where huggingface.co can be reached, or give the model a local `path`"
        )
    raise DyadlabError(f"The repository {repo} {problem}.")


def _check_download(files: ModelFiles, path: Path) -> None:
    """Refuse a GGUF that is cut short or not the pinned one, and take it out of the hub's cache."""
    from dyadlab.engines.llamacpp.gguf_header import read_header

    pin = files.model.pin
    try:
        read_header(path)
        if pin and (actual := sha256(path)) != pin.sha256:
            raise DyadlabError(
                f"{path.name} has the SHA-256 {actual}, but {files.name} is pinned to "
                f"{pin.sha256}. Run again to fetch it afresh. If it comes the same and you trust "
                "it, correct or remove the model's `pin`."
            )
    except DyadlabError:
        # The hub would hand out its copy again without a look at it.
        path.resolve().unlink(missing_ok=True)
        path.unlink(missing_ok=True)
        raise


def _pattern(file: str) -> str:
    """Return a glob for the file in any letter case, and for its shards."""
    stem = SHARD.sub("", file).removesuffix(".gguf")
    either = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else glob.escape(c) for c in stem)
    return either + ("-?????-of-?????" if SHARD.search(file) else "") + ".gguf"


def _find(snapshot: Path, file: str) -> Path:
    if paths := sorted(snapshot.glob(_pattern(file))):
        return paths[0]
    raise DyadlabError(
        f"The repository has no file '{file}'. Check the model's `file`; of a sharded model, name "
        "the first shard."
    )


def _check_folder(folder: Path, source: str) -> None:
    if not (folder / "config.json").exists() or not any(folder.glob("*.safetensors")):
        raise DyadlabError(
            f"{source} has no config.json and safetensors. For a GGUF, name the `file` in the "
            "repository, or give a `path` that ends in .gguf."
        )


def ollama_blob(tag: str) -> Path:
    """Return the GGUF that Ollama's store holds for a tag."""
    name, _, version = tag.partition(":")
    parts = name.split("/")
    place = Path(*["registry.ollama.ai", "library"][: max(0, 3 - len(parts))], *parts)
    usual = [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]
    stores = [Path(chosen)] if (chosen := os.environ.get("OLLAMA_MODELS")) else usual
    for store in stores:
        manifest = store / "manifests" / place / (version or "latest")
        if not os.path.exists(manifest):
            continue
        for layer in json.loads(manifest.read_text())["layers"]:
            blob: Path = store / "blobs" / layer["digest"].replace(":", "-")
            if layer["mediaType"] == "application/vnd.ollama.image.model" and blob.exists():
                return blob.absolute()
    searched = " or ".join(map(str, stores))
    raise DyadlabError(f"Ollama's store ({searched}) has no '{tag}'. Run `ollama pull {tag}`.")
