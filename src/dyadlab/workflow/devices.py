"""What a study's models will run on, as far as this machine can tell."""

from collections.abc import Iterator

from dyadlab.engines.libraries import TITLES, Library, preferred_library, uses_gpu
from dyadlab.models.locations import local_models
from dyadlab.stages import ACTIVATIONS, stages_of
from dyadlab.stages.stage import playing_engine
from dyadlab.study.study import Study


def devices(study: Study) -> Iterator[str]:
    """Yield a line for each library. Raises if the config asks for a GPU that one can't use."""
    if not local_models(study):
        yield "No model has local weights, so no local device is used."
        return
    device, choice = study.config.engine.device, playing_engine(study)
    library = preferred_library(device) if choice == "auto" else choice
    yield f"Play and replay will use {_place(library, device)}."
    if ACTIVATIONS in stages_of(study):
        yield f"Experiment 3 will use {_place('transformers', device)}."


def _place(library: Library, device: str) -> str:
    title = TITLES[library]
    if device == "cpu":
        return f"{title} on the CPU: the config says so"
    if device == "auto" and not uses_gpu(library):
        return f"{title} on the CPU: it is a CPU-only build, or sees no GPU here"
    if library == "llama.cpp":
        from dyadlab.engines.llamacpp.library import choose_gpu

        gpu = choose_gpu("gpu")
        assert gpu
        return f"{title} on the GPU ({gpu.name})"
    from dyadlab.engines.pytorch.loading import gpu_name

    return f"{title} on the GPU ({gpu_name()})"
