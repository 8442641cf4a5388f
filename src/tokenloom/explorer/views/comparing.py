"""What changed between two runs."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
from markupsafe import Markup

from tokenloom.display.markup import element
from tokenloom.explorer.queries.comparing import count_changes, matched
from tokenloom.explorer.queries.losses import scored_rows
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.cards import Cards, side_by_side
from tokenloom.explorer.views.parts import tiles
from tokenloom.scoring.run import MANIFEST, Run


def written_at(run: Run) -> int:
    return (run.path / MANIFEST).stat().st_mtime_ns


def in_order(*subjects: Subject) -> list[Subject]:
    return sorted(subjects, key=lambda each: written_at(each.run))


def comparison(before: Subject, after: Subject) -> tuple[dict[str, int], Markup]:
    """The count of each kind of change, and those as tiles beside both runs' main metric."""
    counts, views = count_changes(before.run, after.run), views_of(before.task)
    (key, name), unit = views.main_metric, views.unit.title()
    figures = {f"{name} before": before.run.metrics[key], f"{name} after": after.run.metrics[key]}
    figures |= {f"{unit} {kind}": count for kind, count in counts.items()}
    said = f"Before is {before.name}, and after is {after.name}."
    if before.run.manifest.store_fingerprint != after.run.manifest.store_fingerprint:
        both = len(matched(before.run, after.run))
        gone, new = (each.run.metrics["examples"] - both for each in (before, after))
        said += (
            f" Their stores differ, so examples are matched by their text: {both:,} are in both, "
            f"{gone:,} only before, and {new:,} only after. Each {name} is of all its run's."
        )
    return counts, tiles(figures) + element("p", "tl-about", said)


def changed_cards(before: Cards, after: Cards, found: pa.Table) -> Iterator[Markup]:
    """Of an answer of `queries.changes`."""
    earlier = scored_rows(before.subject.run, found["example"].to_pylist())
    later = scored_rows(after.subject.run, found["other"].to_pylist())
    for first, second in zip(earlier, later, strict=True):
        yield side_by_side(
            before.scored(*first, title="Before"), after.scored(*second, title="After")
        )
