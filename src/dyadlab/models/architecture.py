"""Refusing, by name, an architecture that our llama.cpp can't read or can't batch."""

from pathlib import Path

from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.llamacpp.library import LlamaModel, LoadError
from dyadlab.errors import DyadlabError
from dyadlab.study.models import Model


def check_architecture(name: str, model: Model, gguf: Path) -> None:
    architecture = read_header(gguf).architecture  # which also finds a damaged file
    try:
        if LlamaModel(gguf, shapes_only=True).can_roll_back:
            return
        problem = (
            "keeps a recurrent state, or is no plain decoder. dyadlab's batching must roll a "
            "chat back, which only an attention cache allows"
        )
    except LoadError as error:
        layout = " as Ollama stores it" if model.ollama else " as this file has it"
        problem = f"the llama.cpp in dyadlab can't read{layout} ({error.reason})"
    raise DyadlabError(
        f"{name} has the architecture '{architecture}', which {problem}. The model can still play "
        "behind a server: give it a `url`."
    )
