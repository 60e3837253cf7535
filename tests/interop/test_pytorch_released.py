"""Runs of PyTorch modules that releases saved still give what those releases gave."""

import json
import shutil

import numpy as np
import peft
import pytest
import released_adapters as adapters
import torch
from conftest import ROOT
from released_module import module, rows, train, train_with_own_loss

import hansa

SAVED = ROOT / "tests/fixtures/saved/1"
LATER = ROOT / "tests/fixtures/saved/5/pytorch"
LOSSES = json.loads((LATER / "losses.json").read_text())


def test_one_that_was_imported_through_onnx_predicts_and_resumes(tmp_path):
    out = shutil.copytree(SAVED / "pytorch-run", tmp_path / "run")
    expected = json.loads((SAVED / "pytorch-run.json").read_text())
    found = hansa.load_run(out).model.predict_proba(rows()[0][:4])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-6)
    train(net := module(), rounds=4, out=out, resume=True)
    for name, weights in expected["resumed"].items():
        np.testing.assert_allclose(net.state_dict()[name], weights, atol=1e-5, err_msg=name)


def losses(run):
    return [line["train_loss"] for line in run.history]


@pytest.mark.filterwarnings("ignore:these parameters were not trained")
def test_one_with_its_own_loss_predicts_and_resumes(tmp_path):
    out, x = shutil.copytree(LATER / "own-loss", tmp_path / "run"), rows()[0]
    found = hansa.load_run(out, net := module()).model.predict(x)
    np.testing.assert_allclose(found, net.eval()(torch.tensor(x)).detach(), atol=1e-5)
    resumed = train_with_own_loss(module(), rounds=4, out=out, resume=True)
    assert losses(resumed) == pytest.approx(LOSSES["own-loss"], 1e-4)


def test_adapters_load_in_peft_and_score_and_resume(tmp_path):
    out, tokenizer = shutil.copytree(LATER / "lora", tmp_path / "run"), adapters.tokenizer()
    texts = [text for own in adapters.TEXTS.values() for text in own]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    expected = peft.PeftModel.from_pretrained(adapters.base(), out)(**batch, labels=labels).loss
    # A round has one batch for each client, so the third begins with this loss.
    assert expected.item() == pytest.approx(LOSSES["lora"][2], 1e-5)
    scored = hansa.load_run(out, adapters.adapted(), tokenizer).model.evaluate(adapters.TEXTS)
    assert scored["loss"] == pytest.approx(expected.item(), 1e-5)
    resumed = adapters.train(adapters.adapted(), rounds=4, out=out, resume=True)
    assert losses(resumed) == pytest.approx(LOSSES["lora"], 1e-5)
