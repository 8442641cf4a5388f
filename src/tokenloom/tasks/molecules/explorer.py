"""Molecules in the explorer."""

import base64
from collections.abc import Sequence

from markupsafe import Markup

from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.display.markup import element
from tokenloom.explorer.views.language import LanguageViews
from tokenloom.store.store import Store
from tokenloom.tasks.molecules import chemistry


class MoleculesViews(LanguageViews):
    case_counts = True
    probe_inputs = (("SMILES", "line"),)

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        return [example["smiles"]]

    def probe_record(self, store: Store, *typed: str) -> Row:
        return {"smiles": typed[0]}

    def media(self, example: Row) -> Markup | None:
        if not (mol := chemistry.parse(example["smiles"])):
            return None
        encoded = base64.b64encode(chemistry.drawing(mol).encode()).decode()
        source = f"data:image/svg+xml;base64,{encoded}"
        return element("img", "tl-drawing", src=source, alt=example["smiles"])
