import contextlib
import itertools
import json
import pickle
import subprocess
import sys
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from gensim.models.phrases import Phrases
from hypothesis import given, settings
from hypothesis import strategies as st

import oocw2v
from helpers import QUICK, bits, cli, contents, counts_of, flags, stopping_after, write_text
from oocw2v.base.disk import Computed
from oocw2v.sources.rules import BREAK, GAP
from oocw2v.sources.splitting import sentences_of
from oocw2v.sources.tokenize import token_stream
from oocw2v.store import phrases
from oocw2v.store.directory import Store
from oocw2v.store.snapshot import Snapshot
from small import small

OPTIONS = QUICK | {"min_count": 2, "epochs": 1, "phrases": 2, "phrase_threshold": 2}
# They overlap, and some are also written with an underscore, in more than one way.
SET_PHRASES = ["new york", "new york times", "york city", "new_york times", "a b c d", "a_b c"]
SET_PHRASES += ["a b_c", "a_b", "la la la", "_ __", "__ _", "café olé"]


def prose(lines, seed=0, set_phrases=SET_PHRASES, longest=9):
    random = np.random.default_rng(seed)

    def part():
        if random.random() < 0.3:
            return set_phrases[random.integers(len(set_phrases))].split()
        return [f"w{int(300 ** random.random())}"]

    sizes = random.integers(longest, size=lines)
    return [[word for _ in range(size) for word in part()] for size in sizes]


TEXT = prose(120)


@contextlib.contextmanager
def tiny(slots=0):
    """Sentences span chunks, runs merge in levels, and the phrases stay on disk."""
    with (
        small(slots),
        mock.patch.multiple("oocw2v.corpus.phrases.counting", ENTRIES_AT_ONCE=60, FAN_IN=3),
        mock.patch.multiple("oocw2v.store.phrases", RESIDENT=4, WINDOW=9, CLOSE=4),
        mock.patch("oocw2v.corpus.phrases.passes.BYTES_PER_PHRASE", 2**60),
        mock.patch("oocw2v.corpus.phrases.scoring.PAIRS_AT_ONCE", 50),
        mock.patch("oocw2v.corpus.chunks.CHUNK_BYTES", 300),
        mock.patch("oocw2v.store.sorting.LEAST_READ", 1),
    ):
        yield


def by_gensim(sentences, passes=2, min_count=2, threshold=2, scoring="default"):
    for _ in range(passes):
        found = Phrases(sentences, min_count=min_count, threshold=threshold, scoring=scoring)
        sentences = [found[sentence] for sentence in sentences]
    return sentences


def counts_in(sentences, min_count=2):
    counts = Counter(itertools.chain.from_iterable(sentences))
    return {key: count for key, count in counts.items() if count >= min_count}


def stored(path):
    with Snapshot(Store(path)) as model:
        return model.generation["arrays"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases")
    with oocw2v.train(folder / "m", write_text(folder / "text", TEXT), **OPTIONS) as model:
        model.folder = folder
        yield model


@pytest.mark.parametrize(
    ("passes", "min_count", "threshold", "scoring", "longest"),
    [(1, 1, 10, "default", 9), (3, 2, 1, "default", 300), (2, 3, 0.3, "npmi", 9)],
)
def test_keys_and_counts_are_gensims(tmp_path, passes, min_count, threshold, scoring, longest):
    sentences = prose(1000 // longest, passes, longest=longest)
    options = {"phrases": passes, "phrase_threshold": threshold, "phrase_scoring": scoring}
    options = OPTIONS | options | {"min_count": min_count, "threads": 3}
    expected = by_gensim(sentences, passes, min_count, threshold, scoring)
    with tiny():
        model = oocw2v.train(tmp_path / "m", write_text(tmp_path / "text", sentences), **options)
        assert counts_of(model) == counts_in(expected, min_count)
        assert [model.tokenize(" ".join(each)) for each in sentences] == expected
        ((vectors, lengths),) = model.sequences(sentences, 1000, unknown="zero")
    assert lengths.tolist() == list(map(len, expected))
    for got, keys in zip(vectors, expected, strict=True):
        assert np.array_equal(got[: len(keys)], model.lookup(keys)[0])
    run, tokens = model.history[0], sum(lengths)
    assert (run["tokens"], run["tokens"] + run["joined"]) == (tokens, sum(map(len, sentences)))
    assert run["under_min_count"] == tokens - sum(counts_of(model).values())


@pytest.mark.parametrize(("scoring", "threshold"), [("default", 10), ("npmi", 0.5)])
def test_the_usual_thresholds(tmp_path, scoring, threshold):
    options = OPTIONS | {"phrases": 1, "phrase_threshold": None, "phrase_scoring": scoring}
    model = oocw2v.train(tmp_path / "m", TEXT, **options)
    assert counts_of(model) == counts_in(by_gensim(TEXT, 1, 2, threshold, scoring))


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "glove"}, {"subwords": (3, 4), "buckets": 500}, {"method": "doc2vec"}],
    ids=["skipgram", "glove", "subwords", "doc2vec"],
)
def test_it_trains_as_on_text_that_was_joined_beforehand(tmp_path, options):
    """And with few rows in memory as with all of them."""
    plain = OPTIONS | options | {"phrases": 0, "phrase_threshold": None}
    with tiny():
        oocw2v.train(tmp_path / "plain", by_gensim(TEXT), **plain)
    with tiny(slots=2):
        model = oocw2v.train(tmp_path / "m", TEXT, **OPTIONS | options)
        assert bits(tmp_path / "m") == bits(tmp_path / "plain")
        assert "san jose" in model.update(prose(30, 1, ["san jose"]), threads=1)


def test_stops_change_nothing(tmp_path):
    def stop_at_every_step(run, path):
        """Of the phrases; other tests stop the rest."""
        stops, state = 0, None
        while state or not stops:
            with stopping_after(10**9 if state and "phrases" in state.results else 1):
                run(path)
            stops, state = stops + 1, Store(path).checkpoint()
        return stops

    def train(path):
        oocw2v.train(path, TEXT[:40], **OPTIONS)

    def update(path):
        oocw2v.open(path).update(prose(20, 1), threads=1)

    unbroken, stopped = tmp_path / "unbroken", tmp_path / "stopped"
    with tiny():
        for run in (train, update):
            run(unbroken)
            assert stop_at_every_step(run, stopped) > 20
    assert bits(stopped) == bits(unbroken)
    for name, entry in stored(unbroken).items():
        if name.startswith("phrase"):
            assert sums_of(stored(stopped)[name]) == sums_of(entry)


def sums_of(entry):
    return [each["xxh3"] for each in (entry if isinstance(entry, list) else [entry])]


def test_updates_keep_phrases_and_learn_more_from_all_the_counts(tmp_path):
    texts = [TEXT, prose(30, 1, ["san jose", "new york"]), prose(20, 2, ["san jose", "big sur"])]
    options = OPTIONS | {"phrases": 1, "phrase_threshold": 3}
    reference, known, counts = Phrases(min_count=2, threshold=3), set(), Counter()
    with tiny():
        model = oocw2v.train(tmp_path / "m", texts[0], **options)
        for number, text in enumerate(texts):
            if number:
                model.update(text, threads=1)
            if number == 1:
                assert isinstance(stored(tmp_path / "m")["phrase-counts-1"], list)
                model.clean()
                assert not any(isinstance(each, list) for each in stored(tmp_path / "m").values())
            reference.add_vocab(text)
            pairs = {pair for sentence in text for pair in itertools.pairwise(sentence)}
            new = {pair for pair in pairs if reference.score_candidate(*pair, [])[0]} - known
            known |= new
            assert model.history[-1]["phrases"] == len(new) > 0
            assert {pair for pair in pairs if len(model.tokenize(pair)) == 1} == pairs & known
            counts.update(key for sentence in text for key in model.tokenize(sentence))
            assert counts_of(model) == {key: n for key, n in counts.items() if n >= 2}
        assert {"san_jose", "big_sur", "new_york"} <= set(model)

        before = counts_of(model), stored(tmp_path / "m")["phrase-totals-1"]["xxh3"]
        model.update(texts[1], again=True, threads=1)
        assert (counts_of(model), stored(tmp_path / "m")["phrase-totals-1"]["xxh3"]) == before
        assert model.history[-1]["distinct"] == model.history[-2]["distinct"]
        model.update(prose(20, 3, ["palo alto"]), threads=1, phrase_threshold=1e9)
        assert model.tokenize("palo alto") == ["palo", "alto"]
        model.update(prose(20, 4, ["palo alto"]), threads=1)  # with the first threshold again
        assert model.tokenize("palo alto") == ["palo_alto"]
    model.rollback()
    assert model.tokenize("palo alto san jose") == ["palo", "alto", "san_jose"]


def test_queries_take_a_phrase_as_it_is_written(trained):
    assert trained.index("New  York") == trained.index("new-york") == trained.index("new_york")
    assert "Café olé" in trained and "york new" not in trained
    path = trained.folder / "m"
    assert cli("similar", path, "new york").stdout == cli("similar", path, "new_york").stdout
    refusal = cli("similar", path, "Zebra café olé", status=1).stderr
    assert "never seen as one phrase (the model reads it as 'zebra café_olé')" in refusal


def test_a_word_that_is_always_joined_is_not_called_unseen(trained):
    for key, why in [("Olé", "seen only as part of a phrase"), ("zebra", "never seen")]:
        with pytest.raises(KeyError, match=why):
            trained[key]


def test_two_cells_of_a_list_of_keys_are_no_phrase(saved, tmp_path):
    text = [*TEXT, *[["page", "5"], ["page"]] * 9]
    model = oocw2v.train(tmp_path / "m", text, **OPTIONS | {"tokenizer": "words"})
    for line, key in [("Page 5", "page_5"), ("page\t5", "page"), ("page,5", "page")]:
        model.export(tmp_path / "out.npy", keys=saved("keys.txt", line))
        assert (tmp_path / "out.npy.keys.txt").read_text() == f"{key}\n"


def test_a_set_of_questions_may_have_phrases(trained, saved):
    ratings = "New York\tw1\t3\nw2\tcafé olé\t1\nw1\tw2\t2\n"
    spaced, joined = saved("a.tsv", ratings), saved("b.tsv", ratings.replace(" ", "_"))
    scores = trained.evaluate(spaced)
    assert scores["known"] == 3 and scores["pearson"] == trained.evaluate(joined)["pearson"]


def test_a_model_without_phrases_suggests_the_underscore(topical):
    assert "t1 2" not in topical
    with pytest.raises(KeyError, match="Did you mean 't1_2'"):
        topical["t1 2"]


def test_tokenize(trained, topical):
    assert trained.tokenize("Zebras, CAFÉ olé!\ncafé\nolé") == ["zebras", "café_olé", "café", "olé"]
    assert trained.tokenize(("Café", "olé", "", 7, "café", "olé")) == [
        "Café",
        "olé",
        "7",
        "café_olé",
    ]
    assert trained.tokenize("") == trained.tokenize([]) == []
    assert pickle.loads(pickle.dumps(trained)).tokenize("café olé") == ["café_olé"]
    assert topical.tokenize("New York") == ["new", "york"]
    for wrong in (None, b"new york", [["new", "york"]]):
        with pytest.raises(TypeError):
            trained.tokenize(wrong)
    code = "import sys, oocw2v; print(oocw2v.open(sys.argv[1]).tokenize('café olé'), *sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, trained.folder / "m"]).split()
    assert b"_ol" in printed[0] and b"numba" not in printed


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
@settings(max_examples=60)
@given(st.text("aZ1_ \n\r\t'’-.éΣİ北の한\u0301\u1161\u200b\u200d\u00ad\u2028\0😀", max_size=25))
def test_one_text_is_split_as_a_corpus_is(tokenizer, text):
    lines = token_stream(text.encode(), tokenizer).split(BREAK)
    expected = [[token.decode() for token in line.split(GAP)[:-1]] for line in lines if line]
    assert sentences_of(text, tokenizer) == expected


def test_no_phrase_is_longer_than_a_token_may_be(tmp_path):
    fits, over = ["a" * 2048, "b" * 2047], ["c" * 2048, "d" * 2048]
    model = oocw2v.train(tmp_path / "m", [fits, over] * 5 + TEXT, **OPTIONS)
    assert model.tokenize(fits + over) == ["_".join(fits), *over]
    assert [model.count(key) for key in model.tokenize(fits + over)] == [5, 5, 5]


@given(st.integers(0, 400), st.integers(1, 60), st.sampled_from([1, 2**30, 2**64]))
def test_a_sorted_table_gives_every_match(size, wanted, spread):
    random = np.random.default_rng(size)
    hashes = random.integers(spread, size=60 + size // 2, dtype=np.uint64)
    table = np.sort(random.choice(hashes, size))
    table = np.stack([table, np.arange(size, dtype=np.uint64)], axis=1)
    on_disk = Computed(phrases.PHRASE, size, lambda start, end: table[start:end])
    asked = np.unique(hashes[:wanted])
    with mock.patch.multiple(phrases, WINDOW=7, CLOSE=4):
        found = phrases.matching(on_disk, asked)
    assert np.array_equal(found, table[np.isin(table[:, 0], asked)])


def test_an_update_reads_little_of_many_counts():
    hashes = np.sort(np.random.default_rng(0).integers(2**64, size=1_000_000, dtype=np.uint64))
    read = []

    def counts(start, end):
        read.append(end - start)
        return hashes[start:end, None].repeat(2, axis=1)

    asked = hashes[::10_000]
    found = phrases.matching(Computed(phrases.PHRASE, len(hashes), counts), asked)
    assert np.array_equal(found[:, 0], asked) and len(read) < 120 and sum(read) < 60_000


def test_an_extract_keeps_the_phrases_that_lead_to_its_keys(tmp_path, trained):
    assert "a_b" in trained and trained.tokenize("a b c d café olé") == ["a_b_c_d", "café_olé"]
    with mock.patch("oocw2v.corpus.phrases.stored.BATCH_BYTES", 200):
        some = trained.extract(tmp_path / "some", without=["café olé", "a_b"])
        assert some.tokenize("a b c d café olé") == ["a_b_c_d", "café", "olé"]
        hashed = phrases.hash_of("café_olé").value.to_bytes(8, "little")
        assert any(hashed in data for data in contents(trained.folder / "m").values())
        assert not any(hashed in data for data in contents(tmp_path / "some").values())
        some.update(prose(30, 1, ["san jose", "a b c d"]), threads=1)
        assert "san jose" in some and some.count("a_b_c_d") > trained.count("a_b_c_d")
        copies = some.extract(tmp_path / "all"), some.extract(tmp_path / "int8", dtype="int8")
    for copy in copies:
        assert copy.tokenize("san jose a b c d") == ["san_jose", "a_b_c_d"]
    assert "phrase-counts-2" in stored(tmp_path / "all")
    assert "phrase-counts-2" not in stored(tmp_path / "int8")


def test_a_plan_includes_them(tmp_path):
    text = write_text(tmp_path / "text", prose(8000))
    text.write_text(text.read_text("utf-8") + "no line end", "utf-8")
    facts = json.loads(cli("plan", text, *flags(**OPTIONS), "--json").stdout)
    assert "new phrases" in cli("train", tmp_path / "m", text, *flags(**OPTIONS)).stderr
    model = oocw2v.open(tmp_path / "m")
    assert (facts["words"], facts["tokens"]) == (len(model), model.history[0]["tokens"])
    on_disk = sum(path.stat().st_size for path in tmp_path.glob("m/data/*"))
    assert facts["model_bytes"] == pytest.approx(on_disk, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phrase_threshold": 5}, "needs a model that is trained with --phrases"),
        ({"phrase_scoring": "npmi"}, "needs a model that is trained with --phrases"),
        ({"phrases": 1, "phrase_threshold": 0}, "above 0"),
        ({"phrases": 1, "phrase_threshold": 10, "phrase_scoring": "npmi"}, "from -1 to 1"),
        ({"phrases": -1}, "from 0 to 8"),
        ({"phrases": 1, "session_field": "user"}, "a log of events"),
    ],
)
def test_senseless_options_are_refused(tmp_path, options, message):
    assert message in cli("train", tmp_path / "m", "-", *flags(**options), status=(1, 2)).stderr
    assert not (tmp_path / "m").exists()


def test_an_update_cannot_change_the_passes(trained):
    with pytest.raises(oocw2v.Error, match="cannot change phrases"):
        trained.update(TEXT, phrases=1)
