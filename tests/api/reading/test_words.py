import json
import unicodedata
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sttm
from sttm.cli import options


def read(texts, **options):
    return sttm.read_corpus(pd.DataFrame({"sequence": "a", "text": texts}), **options)


def documents(corpus):
    return [[corpus.vocabulary[word] for word in ids] for chat in corpus.to_ids() for ids in chat]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("我 爱 北京", ["我", "爱", "北京"]),
        ("我爱北京，iPhone手机！", ["我", "爱", "北京", "iphone", "手机", "!"]),
        ("私はコンピューターが好き", ["私", "は", "コンピューター", "が", "好き"]),
        ("ผมต้องการคืนเงิน", ["ผม", "ต้องการ", "คืน", "เงิน"]),
        ("a &gt; b &amp;amp; don&#39;t R&D", ["a", "b", "don't", "r", "d"]),
        ("(https://example.org/a?b=1&amp;c=2), ok?", ["<link>", "ok", "?"]),
        ("www.example.de? example.org/a?b Jo.b@example.org.", ["<link>", "?", "<link>", "<email>"]),
        ("见http://example.org/a，谢谢", ["见", "<link>", "谢谢"]),
        (
            '<p class="x y">hi<br/>\x1b[32myou\x1b[0m</p> a<b and c>d',
            ["hi", "you", "a", "b", "and", "c", "d"],
        ),
        ("example.co.uk/a example.com.au?", ["<link>", "<link>", "?"]),
        ("col·legi @shop", ["col·legi", "shop"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("café " + unicodedata.normalize("NFD", "CAFÉ"), ["café", "café"]),
        ("می\u200cخواهم؟", ["می\u200cخواهم", "?"]),
        ("İyi ΟΔΟΣ", ["iyi", "οδος"]),
        ("I don’t, 'really'... do you?!", ["i", "don't", "really", "do", "you", "?", "!"]),
        ("$1,000.50 well-known end.Start", ["1,000.50", "well", "known", "end", "start"]),
        ("ok👍🏽👍 ❤\ufe0f ©", ["ok", "👍🏽", "👍", "❤"]),
        ("hy\u00adphen\u00a0x", ["hyphen", "x"]),
    ],
)
def test_words_split_in_any_script(text, tokens):
    assert documents(read([text])) == [tokens]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("aB1 ,.'?@&;/\né中国\u00a0", max_size=12), min_size=1, max_size=4))
def test_the_fast_path_agrees_with_tokenize(texts):
    assert documents(read(texts)) == [sttm.tokenize(text) for text in texts]


def test_token_lists_are_untouched():
    tokens = [["New York", "cafe\u0301", "."], []]
    assert documents(read(tokens)) == documents(sttm.read_corpus([tokens])) == tokens
    with pytest.raises(sttm.InputError, match="Sequence 0, document 1"):
        sttm.read_corpus([[["hi"], "bye"]])


def test_a_document_of_stop_words_stays_and_is_reported():
    corpus = read(["the cat", "The", "dog"], stop_words=["THE"])
    assert documents(corpus) == [["cat"], [], ["dog"]]
    assert corpus.times.tolist() == [0, 1, 2]
    assert "Dropped as stop words: 1 word, 2 tokens." in corpus.notes
    assert any("1 document emptied" in note for note in corpus.notes)


@pytest.mark.parametrize(
    ("cut", "vocabulary"),
    [
        ({"min_count": 3}, ("a", "b")),
        ({"max_share": 0.5}, ("b", "c")),
        ({"max_words": 1}, ("b",)),
        ({"max_words": 1, "stop_words": ["b"]}, ("a",)),
    ],
)
def test_frequency_cuts(cut, vocabulary):
    corpus = read(["a b b b b", "a c", "a"], **cut)
    assert (corpus.vocabulary, corpus.num_documents) == (vocabulary, 3)


def test_new_data_is_split_alike_but_not_cut():
    frame = pd.DataFrame({"chat": 1, "said": ["A A the b"], "who": "x"})
    options = {"sequence": "chat", "text": "said", "context": "who", "lowercase": False}
    fitted = sttm.read_corpus(frame, **options, stop_words={"the"}, min_count=2)
    assert json.loads(json.dumps(fitted.settings)) == fitted.settings
    new = sttm.read_corpus(frame.assign(said="A the c"), like=fitted)
    assert (documents(new), new.context_names) == ([["A", "c"]], ("x",))


def test_a_custom_tokenizer_must_be_passed_again():
    fitted = read(["北京 A"], tokenizer=list)
    assert documents(fitted) == [["北", "京", " ", "A"]]
    with pytest.raises(sttm.InputError, match="pass it again"):
        read(["京"], like=fitted)
    assert documents(read(["京A"], like=fitted, tokenizer=list)) == [["京", "A"]]


def test_a_fit_from_the_first_release_keeps_its_rules():
    fitted = read(["a"])
    old = ("sequence", "text", "time", "context", "time_format", "lowercase", "stop_words")
    fitted = replace(fitted, settings={name: fitted.settings[name] for name in old})
    new = read(["我爱北京 &amp; example.org"], like=fitted)
    assert documents(new) == [["我爱北京", "amp", "example", "org"]]
    assert documents(read(["我爱北京"], like=new)) == [["我爱北京"]]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_garbled_text_is_mended_and_named(encoding):
    corpus = read(["NESTLÉ® naïve", "don’t café 😀".encode().decode(encoding)])
    assert documents(corpus) == [["nestlé", "naïve"], ["don't", "café", "😀"]]
    assert corpus.texts[1].startswith("donâ")
    assert "garbled text in 1 document, first in row 1" in " ".join(corpus.notes)


def test_a_file_of_stop_words_may_have_comments(tmp_path):
    (tmp_path / "a.csv").write_text("sequence,text\na,I want the refund e-mail\n")
    (tmp_path / "stop").write_text(" | Never refund\n# want\ni | refund\nthe # want\ne-mail\nme")
    corpus, _ = options.read(
        tmp_path / "a.csv", {"row_order": False, "stop_words": tmp_path / "stop"}
    )
    assert documents(corpus) == [["want", "refund", "e", "mail"]]
    assert "1 stop word can match no token: 'e-mail'." in corpus.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop_words": "english"}, "list of words"),
        ({"tokenizer": str.lower}, "row 0.*not a list of strings"),
        ({"min_count": 0.5}, "min_count"),
        ({"max_share": 50}, "max_share"),
        ({"time": 1}, "name of a column"),
        ({"context": "text"}, "300 values, past the limit"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sttm.InputError, match=message):
        read([f"text {number}" for number in range(300)], **options)
