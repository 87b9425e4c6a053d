"""Tokenisers, vector files and lexicons."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import npsim
from npsim.model.builtin import untrained
from npsim.model.file import save_model
from npsim.text.lexicons import retrofit, swap_synonym, wordnet_synonyms
from npsim.text.tokenizers import COMMON_WORDS
from npsim.text.unicode import CURRENT
from npsim.text.vector_files import read_vectors
from npsim.text.vectors import coverage, default_vectors, load_vectors
from npsim.text.words import MARKS, words_of

WORDS = {
    "cat": [1, 0],
    "dog": [0.75, 0.25],
    "Paris": [0, 1],
    "not": [-1, 2],
    "is": [2, 2],
    "café": [3, 1],
}
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in WORDS.items())


def vector(vectors, word):
    return vectors.table[vectors.tokenizer([word]).tokens.values].tolist()


@pytest.fixture(scope="module")
def library():
    tokenizer = Tokenizer.from_str(default_vectors().tokenizer.definition)
    tokenizer.encode_special_tokens = True
    return tokenizer


def whole(text):
    """What the library is given: lower case, single spaces, and marks set apart."""
    mark = f"[{re.escape(MARKS)}]"
    text = re.sub(
        f"(?<![0-9]){mark}|{mark}(?![0-9])",
        r" \g<0> ",
        CURRENT.lower(CURRENT.normalize(text)),
    )
    return re.sub("[\0- \x7f]+", " ", text).strip(" ")


@settings(max_examples=200)
@given(
    texts=st.lists(
        st.text(st.one_of(st.characters(codec="utf-8"), st.sampled_from("ab1 .,<s>▁\0"))),
        max_size=6,
    ),
    many=st.booleans(),
)
def test_cached_words_give_the_library_s_tokens(library, texts, many):
    tokenizer = default_vectors().tokenizer
    tokenizer.clear_cache()
    texts = texts + [f"w{k}" for k in range(300 * many)]  # many new words are tokenised another way
    tokens = tokenizer(texts).tokens
    for k, text in enumerate(texts):
        if whole(text):
            expected = np.array(library.encode(whole(text), add_special_tokens=False).ids)
            assert (
                tokens.cut(k, k + 1).values.tolist() == tokenizer.pieces.hashed(expected).tolist()
            )


@pytest.mark.parametrize("name", ["mean", "base", "multilingual"])
def test_the_common_words_have_the_library_s_tokens(name):
    tokenizer, stored = npsim.load(name).vectors.tokenizer, load_file(COMMON_WORDS)
    words = stored["words"].tobytes().decode().split(" ")
    expected = np.array(tokenizer.rows_of(words))
    assert tokenizer._new_cache().count == len(words) + 1
    assert np.array_equal(tokenizer(words).tokens.values, expected[expected >= 0])


def test_special_tokens_stay_text_and_numbers_stay_whole():
    assert min(default_vectors().tokenizer(["<s> </s> <unk>"]).tokens.values) > 2
    assert words_of(["It isn’t 3.5, (ok)?", " "]) == [
        ["it", "isn't", "3.5", ",", "(", "ok", ")", "?"],
        [],
    ]


@pytest.mark.parametrize(
    "form", ["glove.txt", "w2v.vec", "glove.txt.gz", "w2v.bin", "w2v.gz", "crlf.txt"]
)
def test_every_layout_gives_the_same_vectors(form, write):
    if form in ("w2v.bin", "w2v.gz"):
        rows = (
            f"{word} ".encode() + np.float32(values).tobytes() for word, values in WORDS.items()
        )
        content = b"6 2\n" + (b"\n" if form == "w2v.bin" else b"").join(rows)
        write(form, content if form == "w2v.bin" else gzip.compress(content))
    else:
        forms = {
            "w2v.vec": f"6 2\n{GLOVE}",
            "glove.txt.gz": gzip.compress(GLOVE.encode()),
            "crlf.txt": "\ufeff" + GLOVE.replace("\n", " \r\n"),
        }
        write(form, forms.get(form, GLOVE))
    vectors = load_vectors(form)
    assert {word: vector(vectors, word)[0] for word in WORDS} == WORDS


def test_fasttext_s_own_binary(write):
    """gensim 4.4 wrote this file, and gave these vectors."""
    stored = Path(__file__).with_name("vectors") / "fasttext.bin"
    for path in (stored, write("ft.bin.gz", gzip.compress(stored.read_bytes()))):
        rows = read_vectors(Path(path), set(), 10)
        for word, expected in json.loads(stored.with_suffix(".json").read_text()).items():
            np.testing.assert_allclose(rows[word], expected, atol=1e-6)
    with pytest.raises(npsim.NpsimError, match="cut short"):
        load_vectors(write("cut.bin", stored.read_bytes()[:500]))


def test_a_gensim_name_is_fetched_and_a_typo_is_not(write, monkeypatch):
    monkeypatch.setattr(
        "pooch.retrieve", lambda *asked: write("got.gz", gzip.compress(GLOVE.encode()))
    )
    assert vector(load_vectors("glove-twitter-25"), "cat") == [[1, 0]]
    for typo in ("glove.txt", "data/glove.txt", "./vectors"):
        with pytest.raises(npsim.NpsimError, match="no such file"):
            load_vectors(typo)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat 1 2\ndog 3\n", "line 2"),
        ("cat 1 2\ndog 0.5 4 5\n", "line 2"),
        ("2 2\ncat 1 2\ndog nan 1\n", "line 3"),
        ("", "line 1"),
        ("just some words\n", "line 1"),
        (b"PK\x03\x04zip", "zip"),
        (b"\x80\x04pickle", "pickle"),
    ],
)
def test_a_bad_vector_file_is_named(content, message, write):
    with pytest.raises(npsim.NpsimError, match=f"v.bin.*{message}"):
        load_vectors(write("v.bin", content))


def test_spaces_bad_bytes_and_repeats_in_words(write):
    vectors = load_vectors(write("v.txt", b"caf\xc3 9 9\nnew york 3 4\ncaf 1 2\ncaf 5 6\n"))
    assert list(vectors.tokenizer.vocabulary()) == ["new york", "caf"] and vector(
        vectors, "caf"
    ) == [[1, 2]]


def test_max_words_spares_the_data_s_words(write):
    vectors = load_vectors(write("v.txt", GLOVE), ["Café."], max_words=1)
    assert set(vectors.tokenizer.vocabulary()) == {"cat", "café", "not"}


def test_case_negation_and_unknown_words(write):
    vectors = load_vectors(write("v.txt", GLOVE))
    assert vector(vectors, "Cat isn't") == [WORDS["cat"], WORDS["is"], WORDS["not"]]
    known = coverage(vectors, ["cat zorblat zorblat", "Paris"])
    assert (known.unknown, known.by_type, known.by_token) == (["zorblat"], 1 / 3, 0.5)
    result = npsim.dedupe(["cat is zorblat", "cat is quimfex"], untrained(vectors), threshold=0.9)
    assert result.kept == [0, 1] and result.borderline[0].reason == "unknown words"


def test_a_model2vec_folder(here):
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "cat": 1, "##s": 2}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save("tokenizer.json")
    save_file(
        {"embeddings": np.eye(3, dtype=np.float32), "weights": np.float32([1, 2, 3])},
        "model.safetensors",
    )
    save_model(untrained(load_vectors(here)), "m")
    assert vector(npsim.load("m").vectors, "cats") == [[0, 2, 0], [0, 0, 3]]
    assert json.loads(npsim.load("m").vectors.tokenizer.definition)["model"]["type"] == "WordPiece"


@pytest.mark.parametrize("layout", ["embeddings", "0_StaticEmbedding/embedding.weight"])
def test_a_static_model_gives_the_mean_of_its_own_tokeniser_s_tokens(layout, texts, here):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=["<unk>"], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    table = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
    path = here / layout
    path.parent.mkdir(exist_ok=True)
    tokenizer.save(str(path.with_name("tokenizer.json")))
    save_file({path.name: table}, path.with_name("model.safetensors"))
    text = "Where is my parcel, the 猫 one?"
    mean = table[[row for row in tokenizer.encode(text).ids if row != 0]].mean(axis=0)
    found = untrained(load_vectors(here)).encode(text)
    np.testing.assert_allclose(found, mean / np.linalg.norm(mean), atol=1e-5)


def test_vectors_that_match_no_word_are_refused(rows, write):
    write("v.txt", "/c/en/my 1 2\n/c/en/order 3 4\n")
    with pytest.raises(npsim.NpsimError, match="hardly any word.*/c/en/my"):
        npsim.train(rows, vectors="v.txt")


def test_uncased_vectors_know_a_word_in_any_case_even_before_a_tab(write):
    assert vector(load_vectors(write("v.txt", "ipad\t1 2\ncat\t3 4\n")), "iPad") == [[1, 2]]


@pytest.mark.parametrize("name", ["cut.bin", "bad.txt.xz", "bad.txt.zst"])
def test_a_broken_vector_file_gives_our_own_error(name, write):
    with pytest.raises(npsim.NpsimError, match=name):
        load_vectors(write(name, b"3 4\ncat \x00\x00\x80?\xfd"))


def test_retrofitting_draws_synonyms_together(write):
    vectors = load_vectors(write("v.txt", GLOVE))
    fitted, moved = retrofit(
        vectors, write("lexicon.txt", "cat Paris\nParis cat \x1c\nmissing dog\n")
    )
    assert moved == 2 and vector(fitted, "dog") == vector(vectors, "dog")
    assert untrained(fitted).score("cat", "Paris") == pytest.approx(0.8, abs=1e-3)


def test_wordnet_synonyms_augment_training(write, here, rows, run):
    for part in ("noun", "verb", "adj", "adv"):
        write(
            f"data.{part}",
            "  1 licence\n00000007 06 n 03 order 0 purchase 0 sales_order 0 000 | a gloss\n",
        )
        write(f"index.{part}", "order n 2 1 @ 2 1 00000007 00000099\n" * (part == "noun"))
    synonyms = wordnet_synonyms(str(here))
    assert (
        swap_synonym("my order, reorder", synonyms, np.random.default_rng(0))
        == "my purchase, reorder"
    )
    options = (
        "train",
        write("p.csv", rows),
        "--preset",
        "malstm",
        "--pretrain",
        "none",
        "--epochs",
        1,
        "--augment",
        9,
    )
    assert re.search("Added [1-9] pairs", run(*options, "--wordnet", here).stderr)
    assert "wordnet-base" in run(*options, "--wordnet", "nowhere", status=1).stderr
