"""Word2Vec, FastText and Doc2Vec of `oocw2v.gensim`, with gensim itself as the reference."""

import copy
import dataclasses
import gc
import gzip
import inspect
import io
import pickle
import subprocess
import sys
import tempfile
from unittest import mock

import gensim
import numpy as np
import pytest

import oocw2v
from helpers import bits, knows_topics, topical_sentences, write_text
from oocw2v import backend, conformance
from oocw2v import gensim as ours
from oocw2v.formats.fasttext import layout
from oocw2v.gensim import Doc2Vec, FastText, KeyedVectors, TaggedDocument, Word2Vec, downloader
from oocw2v.gensim.models.callbacks import CallbackAny2Vec
from oocw2v.gensim.models.fasttext import load_facebook_model, save_facebook_model
from oocw2v.gensim.test.utils import datapath
from small import small

TEXT = topical_sentences(400)
TINY = [["oak", "elm", "oak"], ["yew", "oak"], [], ["fir"]]
SMALL = {"vector_size": 8, "window": 2, "min_count": 1, "workers": 1, "sample": 0}
DOCUMENTS = [TaggedDocument(words, [number]) for number, words in enumerate(TEXT[:100])]
KINDS = {
    "words": (Word2Vec, TEXT, SMALL | {"sg": 1}),
    "subwords": (FastText, TEXT, SMALL | {"sg": 1, "bucket": 500}),
    "documents": (Doc2Vec, DOCUMENTS, SMALL | {"dm": 0, "dbow_words": 1}),
}


def train(model, corpus, **options):
    return model.train(corpus, total_examples=len(corpus), **{"epochs": model.epochs} | options)


def counts(wv):
    return {key: wv.get_vecattr(key, "count") for key in wv.index_to_key}


def stored(model):
    return bits(model._backing.folder.path)[0]


@pytest.fixture(scope="module")
def trained():
    """Tests must not change these."""
    return {name: kind(corpus, **options) for name, (kind, corpus, options) in KINDS.items()}


@pytest.mark.parametrize(
    "name",
    [
        *("Word2Vec", "FastText", "Doc2Vec", "Word2Vec.train", "Word2Vec.build_vocab"),
        *("Word2Vec.score", "Doc2Vec.infer_vector", "Doc2Vec.save_word2vec_format"),
    ],
)
def test_the_arguments_and_defaults_are_gensims(name):
    def parameters(found):
        for part in f"models.{name}".split("."):
            found = getattr(found, part)
        listed = inspect.signature(found).parameters.values()
        return [(p.name, p.default) for p in listed if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert parameters(ours) == parameters(gensim)


@pytest.mark.parametrize("name", ["words", "subwords"])
def test_two_calls_give_the_constructors_bits_at_any_budget(trained, name):
    kind, corpus, options = KINDS[name]
    model = kind(**options)
    model.build_vocab(corpus)
    assert (model.corpus_count, model.corpus_total_words) == (400, 4000)
    assert train(model, corpus) == (20_000, 20_000)
    assert stored(model) == stored(trained[name])


def test_half_runs_are_the_same_paged_and_with_locked_rows():
    def run(slots):
        with small(slots):
            model = Word2Vec(**SMALL, sg=1, epochs=1)
            model.build_vocab(topical_sentences(40, range(40)))
            first = model.wv.vectors.copy()
            model.wv.vectors_lockf = np.arange(len(first)) % 2
            train(model, topical_sentences(40, range(40)))
        assert list((model.wv.vectors != first).any(axis=1)) == list(model.wv.vectors_lockf)
        return stored(model)

    assert run(0) == run(2)


def test_counting_and_training_are_apart_as_in_gensim():
    def steps(package):
        model = package.models.Word2Vec(TINY, **SMALL)
        model.build_vocab([*TINY, ["ash", "oak"]], update=True)
        seen = [model.corpus_count, model.corpus_total_words, counts(model.wv)]
        _, read = train(model, [["oak", "elm", "unseen"]], epochs=3, start_alpha=0.01)
        return [*seen, read, counts(model.wv), model.alpha, model.epochs, model.train_count]

    assert steps(ours) == steps(gensim)


def test_an_update_keeps_the_old_vectors_until_training(trained):
    model = copy.deepcopy(trained["words"])
    wv, before, more = model.wv, model.wv.vectors.copy(), topical_sentences(400, range(4, 8))
    wv.set_vecattr("t0_0", "age", 7)
    model.build_vocab(more, update=True)
    assert np.array_equal(wv.vectors[:48], before) and wv.vectors.shape == (64, 8)
    train(model, more)
    assert knows_topics(wv, [6, 7]) and len(trained["words"].wv) == 48
    assert [wv.get_vecattr(key, "age") for key in ("t0_0", "t7_0")] == [7, 0]


def test_a_file_trains_as_its_lists_do(trained, tmp_path):
    model = Word2Vec(corpus_file=write_text(tmp_path / "a.csv", TEXT), **KINDS["words"][2])
    assert model.corpus_count == 400 and stored(model) == stored(trained["words"])


def test_callbacks_see_each_epochs_vectors_and_gensims_running_loss():
    class Watcher(CallbackAny2Vec):
        def __init__(self):
            self.losses, self.vectors = [0], set()

        def on_epoch_end(self, model):
            self.losses.append(model.get_latest_training_loss())
            self.vectors.add(model.wv["t0_0"].tobytes())

    watcher, options = Watcher(), SMALL | {"sg": 1, "compute_loss": True}
    whole = Word2Vec(TEXT, **options).get_latest_training_loss()
    assert knows_topics(Word2Vec(TEXT, **options, callbacks=[watcher]).wv)
    assert len(watcher.vectors) == 5 and 0 < np.diff(watcher.losses)[-1] < watcher.losses[1]
    assert watcher.losses[-1] == pytest.approx(whole, 0.03)
    peer = gensim.models.Word2Vec(TEXT, **options)
    assert whole == pytest.approx(peer.get_latest_training_loss(), 0.1)


def test_a_corpus_that_fails_leaves_the_model_as_it_was(trained):
    model = copy.deepcopy(trained["words"])
    with pytest.raises(TypeError, match="item 2 of the corpus is None"):
        train(model, [["t0_0"], None])
    assert stored(model) == stored(trained["words"])
    assert train(model, [["nothing", "known"]]) == (0, 10)


def test_trimming_counted_words_and_integer_keys():
    def rule(word, count, least):
        return {1: ours.utils.RULE_DISCARD, 30: ours.utils.RULE_KEEP}.get(word, 0)

    model = Word2Vec(
        np.array([[1, 1, 20], [20, 30, 40]]), **SMALL | {"min_count": 2}, trim_rule=rule
    )
    assert counts(model.wv) == {20: 2, 30: 1}
    model.build_vocab_from_freq({"oak": 25_000, "elm": 1})
    assert counts(model.wv) == {"oak": 25_000}


def test_an_integer_anywhere_in_a_sentence_stays_one():
    assert Word2Vec([["<s>", 7, 7], ["<s>", 7]], **SMALL).wv.index_to_key == [7, "<s>"]


def test_a_corpus_of_one_batch_gives_the_same_vectors_with_any_workers(trained):
    assert stored(Word2Vec(TEXT, **SMALL | {"sg": 1, "workers": 3})) == stored(trained["words"])


def test_values_that_gensim_takes_in_its_own_way():
    low, level = (Word2Vec(TINY, **SMALL, alpha=alpha, min_alpha=0.01) for alpha in (0.001, 0.01))
    assert stored(low) == stored(level)
    assert Word2Vec(TINY, **SMALL | {"min_count": 1.5}).wv.index_to_key == ["oak"]
    assert Word2Vec(TINY, **SMALL, max_final_vocab=1).effective_min_count == 3
    with pytest.warns(UserWarning, match="taken as 1000"):
        assert len(Word2Vec(TINY, **SMALL | {"window": 10**7}).wv) == 4


def test_a_dry_run_gives_gensims_figures_and_changes_nothing():
    def figures(package):
        model = package.models.Word2Vec(**SMALL)
        model.scan_vocab(TINY)
        found = model.prepare_vocab(min_count=2, sample=0.1, dry_run=True, keep_raw_vocab=True)
        return found, len(model.wv), model.raw_vocab["oak"], model.raw_vocab["ash"]

    assert figures(ours) == figures(gensim)


def test_a_corpus_with_no_pairs_gives_a_model_and_one_with_no_words_gensims_error():
    assert Word2Vec([["oak"], ["elm"]], **SMALL).wv.vectors.shape == (2, 8)
    with pytest.raises(RuntimeError, match="min_count=5"):
        Word2Vec(TINY)


@pytest.mark.parametrize("name", KINDS)
def test_saving_in_each_way_keeps_the_whole_model(trained, tmp_path, name):
    model, handle = trained[name], io.BytesIO()
    for target in (tmp_path / "one.model", tmp_path / "one.gz", f"{tmp_path}/folder/", handle):
        model.save(target)
    handle.seek(0)
    copies = [Word2Vec.load(each) for each in (*tmp_path.iterdir(), handle)]
    for loaded in [*copies, pickle.loads(pickle.dumps(model))]:
        assert (type(loaded), str(loaded)) == (type(model), str(model))
        assert loaded.corpus_count == model.corpus_count
        assert bits(loaded._backing.snapshot.store.path)[0] == stored(model)
    train(type(model).load(tmp_path / "folder"), KINDS[name][1][:5], epochs=1)
    assert bits(tmp_path / "folder")[0] == stored(model)
    assert oocw2v.open(tmp_path / "folder").verify()["whole"]


def test_locks_and_attributes_of_the_keys_are_saved(trained, tmp_path):
    model = copy.deepcopy(trained["documents"])
    model.dv.vectors_lockf = np.arange(100, dtype=np.float32) % 2
    model.wv.set_vecattr("t0_0", "colour", "red")
    model.save(tmp_path / "a")
    loaded = KeyedVectors.load(tmp_path / "a", memory="300M")
    assert loaded.memory == "300M" and vars(loaded).keys() == vars(model).keys()
    for each in (loaded, copy.deepcopy(model)):
        np.testing.assert_array_equal(each.dv.vectors_lockf, model.dv.vectors_lockf, strict=True)
        assert each.wv.get_vecattr("t0_0", "colour") == "red"
        assert counts(each.wv) == counts(model.wv)


def test_a_model_of_the_library_loads(topical_path, topical):
    model = Word2Vec.load(topical_path)
    assert (model.sg, model.window) == (1, 2) and np.array_equal(model.wv["t0_0"], topical["t0_0"])
    with pytest.raises(AttributeError, match=r"Word2Vec\.load"):
        Doc2Vec.load(topical_path)


def test_a_pickle_is_never_opened_and_damage_is_named(trained, tmp_path):
    gensim.models.Word2Vec(TINY, min_count=1).save(str(path := tmp_path / "a.model"))
    with (
        mock.patch("pickle.load", side_effect=AssertionError),
        pytest.raises(ValueError, match="save_word2vec_format"),
    ):
        Word2Vec.load(path)
    trained["words"].save(path)
    whole = path.read_bytes()
    for size in (600, len(whole) // 3, len(whole.rstrip(b"\0")) // 512 * 512 - 512):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short"):
            Word2Vec.load(path)


def test_the_folder_lasts_as_long_as_anything_reads_it(tmp_path):
    with mock.patch.object(tempfile, "tempdir", str(tmp_path)):
        wv = Word2Vec(TINY, **SMALL).wv
    gc.collect()
    assert wv["oak"].shape == (8,) and any(tmp_path.iterdir())
    del wv
    gc.collect()
    assert not any(tmp_path.iterdir())


def test_a_forked_child_trains_a_copy(trained):
    model = copy.deepcopy(trained["words"])
    parents = model._backing.folder
    parents.maker = 0
    train(model, TEXT[:5])
    assert bits(parents.path)[0] == stored(trained["words"]) != stored(model)


def test_what_is_written_to_the_arrays_is_saved_and_trained_from(trained):
    model = copy.deepcopy(trained["words"])
    model.wv["t0_0"], model.syn1neg[3] = np.ones(8), 0.5
    train(model, [["t5_0", "t5_1"]], epochs=1, start_alpha=1e-7, end_alpha=1e-7)
    loaded = copy.deepcopy(model)
    assert np.allclose(loaded.wv["t0_0"], 1) and np.allclose(loaded.syn1neg[3], 0.5)
    model.wv["new"] = np.ones(8)
    with pytest.raises(NotImplementedError, match="update=True"):
        train(model, TEXT)


def twin_of(model, **options):
    """gensim's model with the same words and vectors."""
    peer = gensim.models.Word2Vec(**SMALL | options)
    peer.build_vocab(TEXT)
    rows = [model.wv.key_to_index[key] for key in peer.wv.index_to_key]
    peer.wv.vectors[:] = model.wv.vectors[rows]
    return peer, rows


def test_predict_output_word_agrees_with_gensim(trained):
    model, context = trained["words"], ["t1_0", "t1_1", "unseen"]
    peer, rows = twin_of(model)
    peer.syn1neg[:] = model.syn1neg[rows]
    with mock.patch("oocw2v.gensim.rows.FLOATS_AT_ONCE", 50):
        found = dict(model.predict_output_word(context, 7))
    expected = dict(peer.predict_output_word(context, 7))
    assert list(found) == list(expected) and found == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("sg", [0, 1])
def test_score_agrees_with_gensim_on_the_same_tree(sg):
    model = Word2Vec(**SMALL, sg=sg, hs=1, negative=0)
    model.build_vocab(TEXT)
    random = np.random.default_rng(0)
    model.syn1, model.wv.vectors = random.normal(0, 0.5, (2, 48, 8)).astype(np.float32)
    peer, _ = twin_of(model, sg=sg, hs=1, negative=0)
    peer.syn1[:] = model.syn1
    for key in peer.wv.index_to_key:
        for name in ("code", "point"):
            peer.wv.set_vecattr(key, name, model.wv.get_vecattr(key, name))

    def tabled(_, x):
        """gensim reads a table of 83.3 steps to the unit as if it had 83, which adds 2%."""
        return np.log1p(np.exp(6 - np.floor((6 - x) * 83) * 0.012))

    with mock.patch("numpy.logaddexp", tabled):
        assert model.score(TEXT[:5]) == pytest.approx(peer.score(TEXT[:5], 5), 1e-4)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_fixed_windows_match_the_reference_and_make_more_examples(method):
    class Fixed(conformance.Example):
        def make(self):
            task, *rest = super().make()
            return dataclasses.replace(task, fixed_windows=True), *rest

    conformance.matches_the_reference(backend.load("numba", method), Fixed(method, dim=8))
    model = Word2Vec(TEXT, **SMALL, sg=1, epochs=1, shrink_windows=False)
    assert model._backing.last_run["examples"] == 400 * 2 * (9 + 8)


def test_a_back_end_without_fixed_windows_refuses(tmp_path):
    with (
        mock.patch("oocw2v_numpy.NumpyBackend.fixed_windows", False),
        pytest.raises(oocw2v.Error, match="no fixed windows"),
    ):
        oocw2v.train(tmp_path / "m", TEXT, fixed_windows=True, backend="numpy")


def test_tags_get_gensims_rows_and_a_text_is_counted_once():
    tags = [[2, "tree"], ["bush", 0], [5], ["tree"]]
    documents = list(map(TaggedDocument, TINY, tags))
    model = Doc2Vec(documents, **KINDS["documents"][2])
    peer = gensim.models.Doc2Vec(documents, **SMALL)
    assert model.dv.index_to_key == peer.dv.index_to_key and counts(model.wv) == counts(peer.wv)
    assert np.array_equal(model.dv[5], model.dv.vectors[5]) and model.dv.vectors.any(axis=1).all()
    with pytest.raises(ValueError, match="strings of digits"):
        Doc2Vec([TaggedDocument(["oak"], [1, "1"])], **SMALL)


def test_inference_finds_the_topic_and_takes_its_arguments(trained):
    model, words = trained["documents"], TEXT[0]
    vector = model.infer_vector(words)
    (nearest, _), *_ = model.dv.most_similar([vector])
    assert TEXT[nearest][0][:2] == words[0][:2]
    assert not np.allclose(vector, model.infer_vector(words, epochs=50))
    assert not np.allclose(vector, model.infer_vector(words, alpha=0.1))
    assert np.array_equal(vector, model.infer_vector(words)) and model.infer_vector([]).any()


def test_facebooks_format_carries_every_part_both_ways(trained, tmp_path):
    model, words = trained["subwords"], ["t0_0", "t0_99", "café"]
    save_facebook_model(model, path := tmp_path / "a.bin.gz")
    (plain := tmp_path / "a.bin").write_bytes(gzip.decompress(path.read_bytes()))
    save_facebook_model(load_facebook_model(path), again := io.BytesIO())
    assert again.getvalue() == plain.read_bytes()
    peer = gensim.models.fasttext.load_facebook_model(str(plain))
    for wv in (peer.wv, load_facebook_model(path).wv, pickle.loads(pickle.dumps(model.wv))):
        assert np.allclose(wv[words], model.wv[words], atol=1e-6)
        assert np.allclose(wv.vectors_vocab, model.wv.vectors_vocab, atol=1e-5)
        assert np.array_equal(wv.vectors_ngrams, model.wv.vectors_ngrams)


@pytest.mark.parametrize("word", ["", "a", "café", "<試し>"])
def test_a_words_ngrams_and_their_hashes_are_gensims(word):
    def found(package):
        module = package.models.fasttext
        hashed = module.compute_ngrams_bytes(word, 1, 4)
        buckets = [module.ft_hash_bytes(ngram) % 99 for ngram in hashed]
        assert buckets == module.ft_ngram_hashes(word, 1, 4, 99)
        return module.compute_ngrams(word, 1, 4), hashed, buckets

    assert found(ours) == found(gensim)


def test_a_file_from_before_2017_in_another_encoding_is_read(tmp_path):
    header = layout.FIRST_HEADER.pack(2, 5, 5, 1, 5, 1, 2, 2, 0, 0, 0, 100, 1e-4, 1, 1, 0, 9)
    matrix = layout.FIRST_SHAPE.pack(1, 2) + np.float32([1, 2]).tobytes()
    word = "který".encode("cp852") + b"\0" + layout.ENTRY.pack(9, 0)
    (path := tmp_path / "old.bin").write_bytes(header + word + matrix + matrix)
    wv = load_facebook_model(path, "cp852").wv
    assert counts(wv) == {"který": 9} and wv["který"].tolist() == [1, 2] and "other" not in wv


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Word2Vec(cbow_mean=0), NotImplementedError, "use cbow_mean=1"),
        (lambda: Word2Vec(sorted_vocab=0), NotImplementedError, "use sorted_vocab=1"),
        (lambda: Doc2Vec(dm_concat=1), NotImplementedError, "use dm=1"),
        (lambda: Doc2Vec(dv=KeyedVectors(8)), NotImplementedError, "model.dv.vectors"),
        (lambda: Doc2Vec(TEXT), TypeError, "TaggedDocument"),
        (lambda: Word2Vec(TEXT, vector_size=0), ValueError, "^vector_size takes"),
        (lambda: Word2Vec(TEXT, negative=0), ValueError, "hs=0 and negative=0"),
        (lambda: Word2Vec(words for words in TEXT), TypeError, "generator"),
        (lambda: Word2Vec().build_vocab(TEXT, update=True), RuntimeError, "no vocabulary"),
        (lambda: Word2Vec().load, AttributeError, "on the class"),
        (lambda: Word2Vec().prepare_weights(), AttributeError, "leave the call out"),
        (lambda: Word2Vec().save("no/folder"), FileNotFoundError, "no folder no;"),
        (lambda: ours.models.LdaModel, ImportError, "import LdaModel from gensim.models"),
        (lambda: downloader.load("text8"), NotImplementedError, "load_word2vec_format"),
    ],
)
def test_a_refusal_has_gensims_type_and_names_the_cure(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda _: Doc2Vec(batch_words=9), "batch_words"),
        (lambda _: Doc2Vec(hashfxn=len), "hashfxn"),
        (lambda _: Doc2Vec(dm_mean=0), "dm_mean"),
        (lambda _: Doc2Vec(dm=0), "dbow_words"),
        (lambda model: model.infer_vector(TEXT[0], epochs=1), "epochs=1"),
        (lambda model: model.save(io.BytesIO(), ignore=["syn1neg"]), "ignore"),
        (lambda model: model.wv.save(io.BytesIO(), sep_limit=0), "sep_limit"),
        (lambda _: ours.Phrases(TINY).save(io.BytesIO(), pickle_protocol=2), "pickle_protocol"),
    ],
)
def test_an_argument_without_effect_is_warned_of_at_the_callers_line(trained, call, name):
    with pytest.warns(UserWarning, match=f"^{name} (has no effect|is taken as)") as warned:
        call(trained["documents"])
    assert warned[0].filename == __file__


def test_tutorials_find_gensims_sample_files():
    assert len(list(ours.LineSentence(datapath("lee_background.cor")))) == 300
    with (
        mock.patch.dict(sys.modules, gensim=None),
        pytest.raises(NotImplementedError, match="not installed"),
    ):
        datapath("lee_background.cor")


def test_a_script_needs_no_gensim_and_leaves_nothing_behind(tmp_path):
    script = (
        "import sys; sys.modules['gensim'] = None; from oocw2v import gensim\n"
        f"model = gensim.models.Word2Vec({TINY}, **{SMALL}, sg=1)\n"
        "model.train([['oak', 'elm']], total_examples=1, epochs=1)\n"
        "print(len(model.wv.most_similar('oak')))"
    )
    with mock.patch.dict("os.environ", TMPDIR=str(tmp_path)):
        said = subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT)
    assert said.splitlines() == [b"3"]
    assert not any(tmp_path.iterdir())
