"""Holds lathe's metrics to scikit-learn's, and its token F1 to SQuAD's definition."""

import json
import random
import re
import string
from collections import Counter

import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

SEEDS = range(5)
LABELS = ["account", "billing", "refund", "shipping", "urgent", "spam"]


def metrics(project, judge, expected, replies):
    """Evaluates a model that gives these replies to rows that expect these answers."""
    rows = [{"text": f"Row {at}", "label": label} for at, label in enumerate(expected)]
    (project.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    project.provider.script = lambda body: replies[int(body["messages"][0]["content"][4:])]
    project.job |= {"prompt": {"text": "{{text}}"}, "output": {"judge": judge}}
    project.write_job()
    return project.lathe("eval")["metrics"]


def assert_classes(ours, truth, predicted, labels, names):
    """Our means are over the classes that some row expects."""
    options = {"labels": labels, "zero_division": 0}
    each = zip(*precision_recall_fscore_support(truth, predicted, **options), strict=True)
    keys = ["precision", "recall", "f1", "support"]
    assert list(ours["classes"]) == names
    for name, figures in zip(names, each, strict=True):
        assert [ours["classes"][name][key] for key in keys] == pytest.approx(figures)
    means = precision_recall_fscore_support(truth, predicted, average="macro", **options)
    assert [ours[key] for key in keys[:3]] == pytest.approx(means[:3])
    assert ours["accuracy"] == pytest.approx(accuracy_score(truth, predicted))


@pytest.mark.parametrize("seed", SEEDS)
def test_one_label_a_row(project, seed):
    draw = random.Random(seed)
    truth = draw.choices(LABELS[:-1], k=draw.randint(5, 60))
    predicted = [draw.choice([label, draw.choice(LABELS)]) for label in truth]
    names = sorted(set(truth))
    assert_classes(
        metrics(project, "exact_match", truth, predicted), truth, predicted, names, names
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_several_labels_a_row(project, seed):
    draw = random.Random(seed)
    truth = [draw.sample(LABELS[:-1], draw.randint(0, 3)) for _ in range(draw.randint(5, 60))]
    predicted = [draw.choice([row[::-1], draw.sample(LABELS, draw.randint(0, 3))]) for row in truth]
    ours = metrics(project, "set", truth, [json.dumps(row) for row in predicted])

    names = sorted({label for row in truth for label in row})
    binarizer = MultiLabelBinarizer(classes=LABELS)
    truth, predicted = binarizer.fit_transform(truth), binarizer.transform(predicted)
    assert_classes(ours, truth, predicted, [LABELS.index(name) for name in names], names)
    by_row = f1_score(truth, predicted, average="samples", zero_division=1)
    assert ours["score"] == pytest.approx(by_row)


def tokens(text):
    letters = "".join(letter for letter in text.lower() if letter not in string.punctuation)
    return [word for word in re.split(r"\s+", letters) if word not in ("", "a", "an", "the")]


def token_f1(reply, answer):
    given, wanted = tokens(reply), tokens(answer)
    shared = (Counter(given) & Counter(wanted)).total()
    if not shared:
        return float(given == wanted)
    precision, recall = shared / len(given), shared / len(wanted)
    return 2 * precision * recall / (precision + recall)


@pytest.mark.parametrize("seed", SEEDS)
def test_token_f1(project, seed):
    draw = random.Random(seed)
    words = ["The", "a", "an", "Oslo", "oslo,", "U.S.", "us", "1,000", "1000", "(new)", "York's"]

    def phrase():
        return " ".join(draw.choices(words, k=draw.randint(1, 4)))

    truth = [[phrase() for _ in range(draw.randint(1, 3))] for _ in range(80)]
    replies = [phrase() for _ in truth]
    ours = metrics(project, "token_f1", truth, replies)

    rows = list(zip(replies, truth, strict=True))
    scores = [max(token_f1(reply, answer) for answer in answers) for reply, answers in rows]
    exact = [tokens(reply) in map(tokens, answers) for reply, answers in rows]
    assert [ours["score"], ours["accuracy"]] == pytest.approx([sum(scores) / 80, sum(exact) / 80])
