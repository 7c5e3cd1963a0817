from pathlib import Path

import numpy as np
import pytest
from scripted import by_words, error

from harness_search.common.errors import BudgetExhausted
from harness_search.models.client import ModelClient
from harness_search.models.embeddings import (
    ENGLISH,
    MULTILINGUAL,
    EmbeddingUnavailable,
    default_embedding_model,
    embed,
    embedding_by,
)
from harness_search.models.embeddings.stored import cache_folder
from harness_search.models.ledger import Ledger, Unrecorded

LOST = ["I have lost my card", "Ich habe meine Karte verloren", "カードをなくしました"]


@pytest.fixture
def hosted(server, in_tmp):
    server.embedding_model("vectors")
    entry = f'name = "vectors"\nbase_url = "{server.url}"\nprice = [1, 0]'
    Path("models.toml").write_text(f"[mine]\n{entry}")
    return server


def test_only_english_texts_get_the_english_model():
    chosen = [default_embedding_model([text]) for text in LOST]
    assert chosen == [ENGLISH, MULTILINGUAL, MULTILINGUAL]


def test_a_model_that_cannot_be_fetched_is_unavailable():
    with pytest.raises(EmbeddingUnavailable, match="cannot be had from the hub"):
        embed(ENGLISH, LOST)


def test_a_bank_is_paid_for_once_and_only_it_is_stored(hosted):
    ledger = Ledger(Unrecorded(), 1)
    with embedding_by(ModelClient(ledger).embed):
        first = embed("mine", LOST, keep=True)
        assert (embed("mine", LOST[::-1], keep=True) == first[::-1]).all()
        (file,) = cache_folder("vectors").iterdir()
        stored = file.read_bytes()
        embed("mine", ["a live request"])
    assert len(hosted.requests) == 2 and ledger.spent_usd == pytest.approx(hosted.billed_usd)
    assert file.read_bytes() == stored and file.stat().st_mode & 0o077 == 0


def test_no_call_passes_the_budget(hosted):
    client = ModelClient(Ledger(Unrecorded(), 1e-9))
    with embedding_by(client.embed), pytest.raises(BudgetExhausted):
        embed("mine", LOST)
    assert not hosted.requests


def test_a_refused_key_is_an_outage(hosted):
    hosted.embedding_model("vectors", lambda _: error(401))
    with pytest.raises(EmbeddingUnavailable, match="no valid key"):
        embed("mine", LOST)


def test_a_text_that_is_too_long_is_cut_and_no_other_with_it(hosted):
    too_long = error(400, "input is too long")
    hosted.embedding_model("vectors", lambda text: too_long if text[200:] else by_words(text))
    together = embed("mine", ["word " * 100, LOST[0]])
    assert (together[1] == embed("mine", LOST[:1])[0]).all()


def test_a_providers_model_is_reached_through_litellm_and_billed(hosted, monkeypatch):
    monkeypatch.setenv("AZURE_API_KEY", "a-key")
    file, ledger = Path("models.toml"), Ledger(Unrecorded(), 1)
    file.write_text(file.read_text().replace('"vectors"', '"azure/vectors"'))
    with embedding_by(ModelClient(ledger).embed):
        vectors = embed("mine", ["lost card", "card lost", "late parcel"])
    assert vectors[1:] @ vectors[0] == pytest.approx([1, 0], abs=0.01)
    assert ledger.spent_usd == pytest.approx(hosted.billed_usd) and ledger.spent_usd > 0


@pytest.mark.real_model
def test_safetensors_give_the_vectors_of_onnx():
    same = embed("local/sentence-transformers/all-MiniLM-L6-v2", LOST)
    assert np.allclose(same, embed(ENGLISH, LOST), atol=1e-3)


@pytest.mark.real_model
def test_translations_are_close_in_the_multilingual_model():
    vectors = embed(MULTILINGUAL, [*LOST, "What is the weather in Paris?"])
    likeness = vectors[1:] @ vectors[0]
    assert min(likeness[:2]) > 0.6 > likeness[2]
