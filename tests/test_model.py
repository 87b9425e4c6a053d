"""The rules that every model keeps."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import npsim
from npsim.runtime import threads
from npsim.runtime.threads import one_blas_thread
from npsim.text.limits import MAX_CHARACTERS

words = st.sampled_from("the cat not sat on 3.5 <s> isn't zorblat , ? Café 猫 🙂".split())
any_text = st.one_of(st.text(max_size=30), st.lists(words, min_size=1, max_size=40).map(" ".join))
real_text = any_text.map(lambda text: f"x {text}")


@given(a=any_text, b=any_text, others=st.lists(any_text, max_size=5))
def test_scores_are_symmetric_in_range_and_independent_of_the_batch(model, a, b, others):
    alone = model.score(a, b)
    assert type(alone) is float and 0 <= alone <= 1
    assert model.score(b, a) == pytest.approx(alone, abs=1e-5)
    together = model.score([*others, a], [*others[::-1], b])
    assert together.dtype == np.float32 and together[-1] == pytest.approx(alone, abs=1e-5)


@given(text=real_text, blank=st.text(" \t\n\xa0\u3000\u200b", max_size=3))
def test_a_text_matches_itself_and_no_blank(model, text, blank):
    assert model.score([text, text, blank], [text, blank, blank]).tolist() == [1, 0, 0]
    assert not model.encode([blank]).any()


def test_a_vector_does_not_depend_on_its_neighbours(model, texts):
    together = model.encode(["word " * 40, "red bus", *texts])
    assert together.dtype == np.float32 and len(together) == len(texts) + 2
    np.testing.assert_allclose(together[1], model.encode("red bus"), atol=1e-5)
    np.testing.assert_allclose(together[-1], model.encode(texts[-1:])[0], atol=1e-5)
    assert model.encode([]).shape == (0, together.shape[1]) and model.score([], []).shape == (0,)


def test_long_texts_are_read_to_the_end_or_refused(model):
    shared = "the parcel was left outside " * 60
    assert (model.encode(shared + "yesterday") != model.encode(shared + "by a neighbour")).any()
    with pytest.raises(npsim.NpsimError, match="limit"):
        model.encode(["a" * (MAX_CHARACTERS + 1)])


def test_arrays_and_columns_are_lists(models):
    model, texts = models["default"], ["None", "a dog", "", "42"]
    for given_as in (
        np.array(texts),
        pd.Series(["None", "a dog", None, "42"]),
        iter(texts),
        ("None", "a dog", np.nan, 42),
    ):
        np.testing.assert_array_equal(model.encode(given_as), model.encode(texts))
    for wrong in ([["a", "b"]], pd.DataFrame({"a": texts}), 7):
        with pytest.raises(npsim.NpsimError):
            model.encode(wrong)
    with pytest.raises(npsim.NpsimError, match="2 texts with 1"):
        model.score(["a", "b"], ["c"])


def test_many_threads_share_one_model(model, texts):
    fresh = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: fresh.score(texts, texts[::-1]), range(6)))
    for scores in results:
        np.testing.assert_array_equal(scores, model.score(texts, texts[::-1]))


def test_any_thread_can_limit_blas_and_any_can_restore_it():
    def counts():
        """FAISS's own BLAS runs on OpenMP, where each thread has a count of its own."""
        pools = threads._blas().info()
        return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "openmp"}

    def in_another_thread(work):
        with ThreadPoolExecutor(1) as other:
            return other.submit(work).result()

    usual = max(counts())
    in_another_thread(lambda: threadpool_limits(3, "blas"))  # A count of 1 would prove nothing.
    try:
        in_another_thread(one_blas_thread.__enter__)
        during = counts()
        one_blas_thread.__exit__()
        assert (during, counts()) == ({1}, {3})
    finally:
        in_another_thread(lambda: threadpool_limits(usual, "blas"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_child_processes_can_use_a_model_that_the_parent_has_used(models, texts, method):
    model, many = models["default"], [f"{text} {k}" for k in range(4) for text in texts]
    expected = model.search(many, many, k=1)  # large enough for threads and the shortlist
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(model.search, (many, many, 1)).get(120) == expected


def test_an_exploding_irnn_is_an_error_not_a_nan(rows):
    model = npsim.train(rows, preset="paper", encoder="irnn", epochs=1, hidden=4)
    model.members[0].network.encoder.first_cells()[0].U.value[:] = 2 * np.eye(4)
    with pytest.raises(npsim.NpsimError, match="exploded"):
        model.score("word " * 500, "a cat")
