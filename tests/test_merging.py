"""By default two texts merge if all that differs between them is harmless, and only then."""

import logging
import pickle
import re
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npsim
from npsim.model.guard import Guard
from npsim.text import english

GRAVE = [
    ("The balance is −40 euros", "The balance is 40 euros", "symbols"),
    ("Net result (250)", "Net result 250", "numbers"),
    ("Take 2.5 tablets", "Take 25 tablets", "numbers"),
    ("Seats 1 2", "Seats 12", "numbers"),
    ("About 10³ requests a day", "About 103 requests a day", "numbers"),
    ("请退三十元给我", "请退五十元给我", "numbers"),
    ("Add 20 ml of water", "Add 20 dl of water", "units"),
    ("The laser gives 5 mW at most", "The laser gives 5 MW at most", "units"),
    ("It ships in 3 days", "It ships in 3 weeks", "units"),
    ("Go to gate 7a now", "Go to gate 7 now", "codes"),
    ("Vitamin A deficiency in children", "Vitamin deficiency in children", "codes"),
    ("Voucher QWKZTR was refused", "Voucher QWZKTR was refused", "codes"),
    ("See https://example.org/aB", "See https://example.org/Ab", "codes"),
    ("Write to a.b@example.org", "Write to ab@example.org", "codes"),
    ("GET /api/order gave an error", "GET /api/orders gave an error", "codes"),
    ("Pay at www.example.com now", "Pay at www.exammple.com now", "codes"),
    ("table user_order is missing", "table user_orders is missing", "codes"),
    ("每天服用5毫克", "每天服用5克", "units"),
    ("solve x - y for me", "solve x y for me", "symbols"),
    ("No refund is needed", "No, refund is needed", "symbols"),
    ("He was notable there", "He was not able there", "negation"),
    ("Ann paid Bob", "Ann was paid by Bob", "roles"),
    ("Warn if load >= limit", "Warn if load <= limit", "symbols"),
    ("stop when total != limit", "stop when total = limit", "symbols"),
    ("total = (x + y) * z", "total = x + (y * z)", "symbols"),
    ("I got grade B- today", "I got grade B today", "symbols"),
    ("It costs $30", "It costs £30", "symbols"),
    ("It came today :)", "It came today :(", "symbols"),
    ("The card is valid here", "The card is invalid here", "negation"),
    ("The parcel is now here", "The parcel is nowhere", "negation"),
    ("I did not order it, I paid", "I did order it, I not paid", "negation"),
    ("Ann owes Bob money", "Bob owes Ann money", "roles"),
    ("The door is open, the gate is shut", "The door is shut, the gate is open", "roles"),
]
ORDINARY = [
    ("Switch the alerts on for me", "Switch the alerts off for me"),
    ("Call me before the meeting", "Call me after the meeting"),
    ("Roberts signed the lease", "Robert signed the lease"),
    ("The lease of Mr Johnson", "The lease of Mr Johnsen"),
    ("My trial has ended", "My trail has ended"),
    ("The battery is charged", "The battery is charging"),
    ("I have a few complaints", "I have few complaints"),
    ("We stay because it rains", "It rains because we stay"),
    (
        "If it is red, stop the line. If it is blue, go on now.",
        "If it is red, go on now. If it is blue, stop the line.",
    ),
    ("necesito cambiar la parte rota", "necesito cambiar la parts rota"),
    ("the", "please"),
    ("Order for Mr. Wood is late", "Order for Mr. Woods is late"),
    ("the nurse called about john smith", "the nurse called about john smyth"),
    ("Where is my booking", "Where is my book"),
    ("Schalte das Licht an bitte", "Schalte das Licht bitte"),
    (
        "Was it tested? Yes it was. Was it sold? No it was not.",
        "Was it tested? No it was not. Was it sold? Yes it was.",
    ),
]
HARMLESS = [
    ("Where is my parcel?", "  WHERE is\u00a0my par\u00adcel"),
    ("I cannot log in to the web site", "i can't login to website"),
    ("Please cancel the order", "cancel order"),
    ("I need a refund", "I Need A Refund"),
    ("Payments fail on Fridays", "Payments failing on Fridays"),
    ("my orders are late", "my order is late"),
    ("reset my password", "reset my pasword"),
    ("wrong address", "wrong adress"),
    ("If it rains, we stay at home", "We stay at home if it rains."),
    ("The box was open. The lamp was broken.", "The lamp was broken. The box was open."),
    ("Take 5mg a day", "take 5 mg a day"),
    ("我的包裹在哪里？", "我的 包裹在哪里"),
    ("Где моя посылка?", "ГДЕ МОЯ ПОСЫЛКА"),
    ("พัสดุ ของฉัน อยู่ ที่ไหน", "พัสดุของฉันอยู่ที่ไหน"),
    ("You'll get it (ann@example.org)", "you will get it ann@example.org"),
    ("STRASSE GESPERRT", "Straße gesperrt"),
]


@pytest.mark.parametrize(("a", "b", "reason"), GRAVE)
def test_a_grave_difference_holds_at_any_threshold(a, b, reason):
    assert npsim.dedupe([a, b]).kept == [0, 1]
    result = npsim.dedupe([a, b], threshold=0)
    assert result.kept == [0, 1] and [pair.reason for pair in result.borderline] == [reason]


@pytest.mark.parametrize("name", ["mean", "base", "sample"])
@pytest.mark.parametrize(("a", "b"), ORDINARY)
def test_other_words_do_not_merge_by_default(a, b, name, models, sample_model):
    model = sample_model if name == "sample" else models[name]
    assert model.dedupe([a, b]).kept == [0, 1]


@pytest.mark.parametrize(("a", "b"), HARMLESS)
def test_harmless_differences_merge_among_many_rows(a, b, texts):
    assert npsim.dedupe([a, *texts[:50], b]).duplicate_of[-1] == 0
    assert npsim.dedupe([a], against=[*texts[:50], b]).duplicate_of == [50]


@pytest.fixture(scope="module")
def sample_model():
    return npsim.train(epochs=3)


@pytest.fixture(scope="module")
def documents(texts):
    """Draws the words of one to sixty of the sample's tickets."""
    tickets = st.sampled_from([text for text in texts if len(text.split()) >= 5])
    return st.lists(tickets, min_size=1, max_size=60).map(lambda some: " ".join(some).split()[:600])


DETAILS = st.sampled_from(
    [
        ("48213", "48218"),
        ("-7", "7"),
        ("15 mg", "15 g"),
        ("KX-4B", "KX-4D"),
        ("for Ms Hanson", "for Ms Hansen"),
        ("not", ""),
        ("approved", "rejected"),
        ("on", "off"),
        ("> 9", "< 9"),
    ]
)


@settings(max_examples=150)
@given(data=st.data(), detail=DETAILS)
def test_one_changed_detail_keeps_two_texts_apart(data, detail, documents):
    words = data.draw(documents)
    at = data.draw(st.integers(0, len(words)))
    pair = [" ".join([*words[:at], part, *words[at:]]) for part in detail]
    assert npsim.dedupe(pair).kept == [0, 1]


def misspelt(text):
    for found in re.finditer(r"(?<= )[a-z]{7,}(?= )", text):
        typo = found[0][:4] + found[0][3:]
        if found[0] in english.dictionary() - english.FILLERS - english.NEGATIONS:
            assume(not english.is_known_name(found[0]))
            assume(typo not in english.dictionary())
            return text[: found.start()] + typo + text[found.end() :]
    return text


CHANGES = [
    str.lower,
    str.upper,
    misspelt,
    lambda text: text.replace(" ", "  "),
    lambda text: text.replace("e", "e\u200b"),
    lambda text: text.replace(" the ", " "),
    lambda text: text.replace(", but", " but") + "!",
    lambda text: f"Please, {text}",
]


@settings(max_examples=150)
@given(data=st.data(), changes=st.lists(st.sampled_from(CHANGES), min_size=1, max_size=3))
def test_harmless_changes_merge_two_texts(data, changes, documents):
    text = changed = " ".join(data.draw(documents))
    # Capitals come last. Beside small letters, a lone `A` is rightly taken for a label.
    for change in sorted(changes, key=lambda change: change is str.upper):
        changed = change(changed)
    assert npsim.dedupe([text, changed]).kept == [0]


def test_log_lines_with_the_same_digits_in_another_order_find_their_copies():
    lines = [
        f"Transfer {a} {b} {c} {d} is late for customer orders"
        for a, b, c, d in permutations("1234")
    ]
    copies = [line.upper().replace("CUSTOMER ORDERS", "cstomer order") for line in lines]
    assert npsim.dedupe(lines + copies).duplicate_of == [None] * 24 + list(range(24))


def test_the_borderline_file_names_the_words_and_the_note_names_the_option(run, write):
    write("t.txt", "the app crashes when I open it\nthe app crashes when I open it up\n")
    notes = run("dedupe", "t.txt", "-m", "mean", "--borderline", "b.tsv").stderr
    assert "alike in meaning: 1." in notes and "--precision 0.9" in notes
    with open("b.tsv", encoding="utf-8") as file:
        assert file.read().endswith("\twords\t[] -> [up]\n")
    assert "1 repeated" in run("dedupe", "t.txt", "-m", "mean", "--precision", 0.9).stderr


def test_unrelated_texts_in_a_script_without_vectors_score_low():
    texts = [
        "నేను రేపు పాఠశాలకు వెళ్తాను",
        "వర్షం వల్ల రైలు ఆలస్యమైంది",
        "ఈ కూర చాలా కారంగా ఉంది",
    ]
    model = npsim.load()
    assert model.score(texts, texts[1:] + texts[:1]).max() < 0.6
    assert model.score(texts[0], "నేను ఈరోజు పాఠశాలకు వెళ్తాను") > 0.6


@pytest.fixture(scope="module")
def own_pairs(texts):
    """To this user a text means the same with `today` after it, and not with another's ending."""
    plain = [text.rstrip(".?!") for text in texts[:900]]
    same = [(text, f"{text} today", "yes") for text in plain[::2]]
    return same + [(text, f"{text} elsewhere", "no") for text in plain[1::2]]


def test_a_model_of_the_user_s_own_labels_merges_what_it_says_that_it_will(own_pairs, caplog):
    with caplog.at_level(logging.INFO, "npsim"):
        model = npsim.train(own_pairs[::2] + own_pairs[1::4], dev=own_pairs[3::4], epochs=3)
    dev = own_pairs[3::4]
    merged = np.array([model.dedupe([a, b]).kept == [0] for a, b, _ in dev])
    same = np.array([label == "yes" for *_, label in dev])
    assert merged[same].mean() > 0.5
    assert f"recall {merged[same].mean():.0%}" in caplog.text


def test_the_recall_of_matching_pairs_counts_the_guard(texts):
    pairs = [(f"{text} 1", f"{text} {1 + k % 2} now") for k, text in enumerate(texts[:600:3])]
    model = npsim.train(pairs[:100], dev=pairs[100:], epochs=1)
    threshold, _, recall = model.thresholds.curve[-1]
    a, b = map(list, zip(*pairs[100:], strict=True))
    merged = Guard(model).strengths(a, b, model.score(a, b), threshold) >= threshold
    assert recall == pytest.approx(merged.mean(), abs=0.011) and 0 < recall <= 0.5


def test_results_can_be_pickled():
    result = pickle.loads(pickle.dumps(npsim.dedupe(["a cat", "A cat"])))
    assert result.kept == [0] and list(result.table.rows())[1][:2] == ["A cat", 1]
    scored = pickle.loads(pickle.dumps(npsim.score_pairs([("a cat", "a cat")])))
    assert list(scored.rows()) == [["a cat", "a cat", 1.0]]
