import random

import pytest

from tokenloom.tasks.tagging.entities import EntityMetrics


def report(*pairs):
    metrics = EntityMetrics()
    for labels, predictions in pairs:
        metrics.add(labels.split(), predictions.split())
    return metrics.report(["O"])


def test_a_stray_inside_tag_is_wrong_strictly_and_right_leniently():
    found = report(("O B-ORG I-ORG", "O I-ORG I-ORG"))
    assert (found["f1"], found["strict"]["f1"], found["lenient"]["f1"]) == (0, 0, 1)


def test_errors_by_kind_and_the_confusion_matrix():
    found = report(("B-A O", "O B-A"), ("B-A I-A", "B-A O"), ("B-A", "B-B"), ("B-A", "B-A"))
    assert found["errors"] == {"missed": 1, "spurious": 1, "boundary": 1, "type": 1}
    assert found["confusion"] == {
        "labels": ["O", "B-A", "B-B", "I-A"],
        "counts": [[0, 1, 0, 0], [1, 2, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]],
    }


@pytest.mark.parametrize("seed", range(20))
def test_the_metrics_are_seqevals_on_random_tags(seed):
    metrics, scheme = (pytest.importorskip(f"seqeval.{name}") for name in ("metrics", "scheme"))
    rng, tags = random.Random(seed), ["O", "O", "B-A", "I-A", "B-x-y", "I-x-y"]
    gold = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(30)]
    predicted = [[tag if rng.random() < 0.7 else rng.choice(tags) for tag in row] for row in gold]
    ours = report(*((" ".join(a), " ".join(b)) for a, b in zip(gold, predicted, strict=True)))
    for mode, options in ("lenient", {}), ("strict", {"mode": "strict", "scheme": scheme.IOB2}):
        theirs = metrics.classification_report(gold, predicted, output_dict=True, **options)
        for name, own in (*ours[mode]["types"].items(), ("micro avg", ours[mode])):
            found = [own[key] for key in ("precision", "recall", "f1", "support")]
            assert found == pytest.approx(list(theirs[name].values()))
