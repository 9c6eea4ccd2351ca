"""With the same seed a second study gets its pilot's very dyads, so it must ask for them."""

from collections.abc import Collection
from dataclasses import replace

from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.store import Store
from dyadlab.study.cell import CellName
from dyadlab.study.config import Config
from dyadlab.study.study import Study


def first_played_by(study: Study, cell: ResultFile) -> set[str]:
    """Return the other studies that have this cell's dyads, unless this one has them too."""

    def has_cell(name: str) -> bool:
        path = study.results.with_name(name) / cell.path.relative_to(study.results)
        return (replace(cell, path=path).metadata() or {}).get("digest") == cell.digest

    store = Store(cell.digest, study.name)
    if has_cell(study.name) or study.name in store.studies:
        return set()
    names = (cells.parent.name for cells in study.results.parent.glob("*/cells"))
    return store.studies | set(filter(has_cell, names))


def refuse_reuse(config: Config, cell: CellName, owners: Collection[str]) -> None:
    if owners and not config.reuse:
        raise DyadlabError(
            f"The study '{config.study}' would get the very dyads that '{min(owners)}' has played "
            f"in {cell}, so it would be no new evidence. Give it a `seed` of its own, or say "
            "`reuse: true` to take those dyads."
        )
