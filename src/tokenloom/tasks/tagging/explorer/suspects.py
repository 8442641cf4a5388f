"""Words whose label is likely wrong.

A word's `score` adds three signs: the model's loss on its label, how the same word is labelled
elsewhere, and whether its tag and its neighbour's cannot stand together.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from tokenloom.explorer.queries.database import sql
from tokenloom.scoring.run import Run
from tokenloom.tasks.tagging.tags import OUTSIDE, split_tag

# Chosen on planted errors, with other seeds than those of the benchmark.
_ELSEWHERE_WEIGHT, _ILL_FORMED_WEIGHT = 2, 6

_SUSPECTS = f"""
with spellings as (select word, label, count(*) as uses from words group by all),
usage as (
    select lower(word) as folded, label, sum(uses)::bigint as uses from spellings group by all
),
evidence as materialized (
    select word, usage.label, usual,
        usage.uses - 1 as same, everywhere - usage.uses as otherwise,
        least(greatest(ln((otherwise + 0.5) / (same + 0.5)), -3), 1.5) as doubt
    from spellings
    join usage on lower(word) = folded and spellings.label = usage.label
    join (
        select folded, sum(uses)::bigint as everywhere, arg_max(label, (uses, label)) as usual
        from usage group by folded
    ) using (folded)
),
tagged as materialized (
    select record, example, word_id, label
    from words join examples using (example) where label != 'O'
),
strays as (
    select example, word_id from tagged as own
    anti join tagged as before on before.record = own.record
        and before.word_id = own.word_id - 1 and before.label[3:] = own.label[3:]
    where starts_with(label, 'I-') and $checks_form
),
clashes as (
    select example, word_id - back as word_id, count(*) as clashes
    from strays, (values (0), (1)) as steps(back) group by all
),
best as (
    select example, word_id, position, word, label, prediction, confidence, loss,
        same, otherwise, usual, clashes is not null as ill_formed,
        -- A type that the data does not have says nothing against O.
        case when label = 'O' and not list_contains($known, prediction)
            then -ln(exp(-loss) + confidence) else coalesce(loss, 0) end
        + {_ELSEWHERE_WEIGHT} * doubt + {_ILL_FORMED_WEIGHT} * coalesce(clashes, 0) as score
    from words join evidence using (word, label) left join clashes using (example, word_id)
    order by score desc, example, word_id limit $limit offset $offset
)
select best.*, file, line from best join examples using (example)
order by score desc, example, word_id
"""


def suspects(run: Run, *, limit: int = 200, offset: int = 0) -> pa.Table:
    """The words whose labels are likeliest to be wrong.

    Args:
        run: A tagger's run.
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        A row for each, with its `score` and a `suggestion`. `same` and `otherwise` count the
            word's other uses, with this label and with another.

    Examples:
        >>> likeliest = queries.suspects(ner_run, limit=20).to_pylist()
    """
    known = data_labels(run)
    # In IOB1, an entity may open with I-.
    opened = sum(own["support"] for own in run.metrics["strict"]["types"].values())
    rows = zip(*(run.metrics["confusion"][key] for key in ("labels", "counts")), strict=True)
    checks_form = opened <= sum(sum(row) for name, row in rows if name[:2] not in ("O", "I-"))
    found = sql(run, _SUSPECTS, known=known, checks_form=checks_form, limit=limit, offset=offset)
    suggestions = [_suggestion(row, known) for row in found.to_pylist()]
    return found.append_column("suggestion", pa.array(suggestions, pa.string()))


def data_labels(run: Run) -> list[str]:
    """The run's labels, but for those of types that only the model knows."""
    names, counts = (run.metrics["confusion"][key] for key in ("labels", "counts"))
    used = {split_tag(name)[1] for name, row in zip(names, counts, strict=True) if any(row)}
    return [name for name in names if name == OUTSIDE or split_tag(name)[1] in used]


def _suggestion(word: dict[str, Any], known: list[str]) -> str:
    opening = f"B{word['label'][1:]}" if word["ill_formed"] and word["label"][:2] == "I-" else None
    choices = word["prediction"], word["usual"], opening, OUTSIDE
    others = (tag for tag in choices if tag in known and tag != word["label"])
    return str(next(others, word["label"]))
