import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sttm import Corpus, InputError

nested_ids = st.lists(
    st.lists(st.lists(st.integers(0, 5), max_size=4), min_size=1, max_size=4),
    min_size=1,
    max_size=5,
)


@settings(derandomize=True, deadline=None)
@given(nested_ids, st.data())
def test_selecting_sequences_is_indexing_the_nested_lists(ids, data):
    corpus = Corpus.from_ids(ids, 6)
    chosen = data.draw(st.lists(st.integers(0, len(ids) - 1), min_size=1, max_size=6))
    assert corpus.to_ids() == ids
    assert corpus.select(chosen).to_ids() == [ids[number] for number in chosen]
    assert corpus.select(chosen).sequence_ids.tolist() == chosen


def test_sequences_of_any_length_are_accepted():
    corpus = Corpus.from_tokens([[["a"]] * length for length in (1, 2, 7)])
    assert corpus.sequence_lengths.tolist() == [1, 2, 7]
    assert corpus.times.tolist() == [0, 0, 1, *range(7)]


def test_tokens_given_as_lists_are_untouched():
    assert Corpus.from_tokens([[["New York", "É", "é"]]]).vocabulary == ("New York", "É", "é")


def test_a_string_is_never_split_into_letters():
    with pytest.raises(
        InputError, match="Sequence 1, document 1 is 'bye now', where a list belongs"
    ):
        Corpus.from_tokens([[["hi"]], [["hi"], "bye now"]])


@pytest.mark.parametrize("word", [3, -1, 1.5, "1", None])
def test_a_bad_word_id_is_refused_with_its_position(word):
    with pytest.raises(InputError, match="Sequence 1, document 2, token 1 has word id"):
        Corpus.from_ids([[[0]], [[1], [], [2, word]]], 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Corpus.from_tokens([]), "corpus is empty"),
        (lambda: Corpus.from_tokens([[["a"]], []]), "Sequence 1 has no documents"),
        (lambda: Corpus.from_tokens([[["a"]]], ["a", "a"]), "lists 'a' twice"),
        (lambda: Corpus.from_tokens([[["a", "b"]]], ["a"]), "token 1 is 'b', which is not in"),
        (lambda: Corpus.from_tokens([[["a"]]], contexts=[["x", "y"]]), "a value per document"),
        (lambda: Corpus.from_arrays([0, 2], [0, 2], [0, 1], "ab"), "Token 1 has word id 2"),
        (lambda: Corpus.from_arrays([0.5], [0, 1], [0, 1], "ab"), "whole numbers"),
        (lambda: Corpus.from_arrays([0], [0, 5], [0, 1], "ab"), "must rise from 0 to 1"),
    ],
)
def test_malformed_corpora_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_another_vocabulary_is_matched_by_word_and_keeps_every_document():
    corpus = Corpus.from_tokens([[["a", "new", "b"], ["new"], ["b"]]]).with_vocabulary(
        ["b", "c", "a"]
    )
    assert corpus.to_ids() == [[[2, 0], [], [0]]]


def test_words_stay_text_in_a_notebook():
    page = Corpus.from_tokens([[["<script>"]]])._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_vocabulary_size_may_come_from_numpy():
    assert Corpus.from_ids([[np.array([0, 2])]], np.int64(3)).num_words == 3
