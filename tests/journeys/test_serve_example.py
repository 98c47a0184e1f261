"""The serving example, with its real language model from the model hub."""

import re

import nbformat
import pytest

import sky_jupyter as sky
from tests.support.examples import Examples

pytestmark = [pytest.mark.journey, pytest.mark.exhaustive, pytest.mark.timeout(900)]


def test_a_language_model_streams_to_the_openai_client_and_is_updated(
    own_home, tmp_path, monkeypatch
):
    # Other tests use the other cores.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    tokens = []

    def note_token(cell, **_):
        if cell.id == "ask":
            tokens.append(str(sky.service("chat").token))

    notebook, text = Examples(tmp_path, monkeypatch).execute("serve", on_cell_executed=note_token)

    outputs = {cell.id: cell.get("outputs", []) for cell in notebook.cells}
    assert re.search(r"(?s)https://.*curl ", text["up"])
    assert re.search(r"(?s)Paris.*My name is Ada", text["ask"])
    assert len(outputs["ask"]) > 5, "The tokens came in one piece."
    assert "My name is Grace" in text["ask-again"]
    assert "Version 2" in text["decisions"]
    assert len(tokens[0]) >= 32
    assert tokens[0] not in nbformat.writes(notebook)
    assert sky.status() == []
