"""A language model's adapters, trained on strings and chats, against PEFT."""

import copy
import csv
import string
import warnings

import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers
from conftest import ROOT
from torch_steps import ONE_CLIENT

import hansa

PLAYS = ROOT.parent / "shared/data/shakespeare-plays"
TEMPLATE = (
    "{% for m in messages %}<{{ m.role[0] }}>{{ m.content }}.{% endfor %}"
    "{% if add_generation_prompt %}<a>{% endif %}"
)
TEXTS = ["to be or not to be", "ay", "the rest is silence", "words words words"]


@pytest.fixture
def tokenizer():
    """A token is a character."""
    letters = "_ <>." + string.ascii_lowercase
    own = tokenizers.Tokenizer(tokenizers.models.BPE({x: at for at, x in enumerate(letters)}, []))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, pad_token="_", chat_template=TEMPLATE
    )


def base():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=31, **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2
    )
    return transformers.LlamaForCausalLM(config)


def adapted(**options):
    return peft.get_peft_model(base(), peft.LoraConfig(r=4, task_type="CAUSAL_LM", **options))


def adapters(model):
    return {name: x.detach().clone() for name, x in model.named_parameters() if "lora" in name}


def tokenized(tokenizer, texts):
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    return {**batch, "labels": batch.input_ids.masked_fill(batch.attention_mask == 0, -100)}


@pytest.mark.parametrize("length", [None, 64])
@pytest.mark.parametrize("engine", ["native", "torch"])
def test_two_steps_are_pefts_and_peft_loads_the_folder(tokenizer, length, engine, tmp_path):
    model = adapted()
    theirs, losses = copy.deepcopy(model), []
    for texts in TEXTS[:2], TEXTS[2:]:
        theirs.zero_grad()
        (loss := theirs(**tokenized(tokenizer, texts)).loss).backward()
        losses += [loss.item()] * sum(len(text) - 1 for text in texts)
        torch.optim.SGD(theirs.parameters(), 0.1).step()
    options = ONE_CLIENT | {"sequence_length": length, "batch_size": 2, "out": tmp_path}
    run = hansa.train({"hamlet": TEXTS}, model=model, tokenizer=tokenizer, engine=engine, **options)
    assert run.history[0]["train_loss"] == pytest.approx(np.mean(losses), abs=1e-5)
    torch.testing.assert_close(adapters(model), adapters(theirs))
    torch.testing.assert_close(
        adapters(peft.PeftModel.from_pretrained(base(), tmp_path)), adapters(model)
    )

    assert run.model.weights.keys() == adapters(model).keys()
    assert b"_proj" not in b"".join(x.read_bytes() for x in tmp_path.glob("parameters.*"))
    expected = theirs(**tokenized(tokenizer, TEXTS)).loss.item()
    for each in run, hansa.load_run(tmp_path, model, tokenizer):
        assert each.model.evaluate({"hamlet": TEXTS})["loss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["default", "notes"])
@pytest.mark.parametrize("is_wrapped", [True, False])
def test_an_adapter_of_any_name_and_making_is_saved_and_loaded(
    tokenizer, name, is_wrapped, tmp_path
):
    def make(seed):
        model, config = base(), peft.LoraConfig(r=4, task_type="CAUSAL_LM")
        torch.manual_seed(seed)
        if is_wrapped:
            return peft.get_peft_model(model, config, name)
        model.add_adapter(config, name)
        return model

    model, later = make(1), make(2)
    options = ONE_CLIENT | {"out": tmp_path, "freeze_lora_a": True}
    hansa.train({"a": TEXTS}, model=model, tokenizer=tokenizer, **options)
    hansa.load_run(tmp_path, later, tokenizer)
    for loaded in later, peft.PeftModel.from_pretrained(base(), tmp_path):
        torch.testing.assert_close([*adapters(loaded).values()], [*adapters(model).values()])


def test_only_what_the_assistant_says_is_predicted(tokenizer):
    chat = [
        {"role": role, "content": text}
        for role, text in [
            ("user", "hi"),
            ("assistant", "ho"),
            ("user", "why"),
            ("assistant", "so"),
        ]
    ]
    model, texts = adapted(), [chat, {"prompt": "to be", "completion": " or not"}]
    batch = tokenized(tokenizer, ["<u>hi.<a>ho.<u>why.<a>so.", "to be or not"])
    counted = ["_________ho.__________so.", "_____ or not"]
    batch["labels"][tokenized(tokenizer, counted)["input_ids"] == 0] = -100
    expected = model(**batch).loss.item()
    (first,) = hansa.train({"a": texts}, model=model, tokenizer=tokenizer, **ONE_CLIENT).history
    assert (first["train_loss"], first["examples"]) == pytest.approx((expected, 13), abs=1e-5)


def test_a_long_text_loses_no_token(tokenizer):
    options = ONE_CLIENT | {"sequence_length": 5}
    run = hansa.train({"a": TEXTS}, model=adapted(), tokenizer=tokenizer, **options)
    assert run.history[0]["examples"] == sum(len(text) - 1 for text in TEXTS)


def test_with_one_factor_frozen_the_mean_is_that_of_the_clients_updates(tokenizer):
    def update_after(clients):
        model = adapted()
        options = ONE_CLIENT | {"epochs": 3, "freeze_lora_a": True}
        run = hansa.train(clients, model=model, tokenizer=tokenizer, **options)
        assert all("lora_B" in name for name in run.model.weights)
        return model.base_model.model.model.layers[0].self_attn.v_proj.get_delta_weight("default")

    first, second = {"a": ["the rest is"]}, {"b": ["to be or no"]}
    mean = (update_after(first) + update_after(second)) / 2
    assert mean.abs().max() > 1e-3
    torch.testing.assert_close(update_after(first | second), mean)


def test_a_base_in_bfloat16_with_dropout_and_a_metric_learns(tokenizer):
    model = peft.get_peft_model(
        base().bfloat16(), peft.LoraConfig(lora_dropout=0.1, target_modules="all-linear")
    )
    metrics = {"length": lambda outputs, batch: batch.attention_mask.sum(1)}
    options = {"test": TEXTS, "rounds": 10, "eval_every": 1, "metrics": metrics, "progress": False}
    history = hansa.train(
        {"a": TEXTS[:2], "b": TEXTS[2:]}, model=model, tokenizer=tokenizer, **options
    ).history
    assert history[-1]["test_loss"] < history[0]["test_loss"] - 0.3
    assert history[-1]["test_length"] == pytest.approx(np.mean([len(text) for text in TEXTS]))


def test_a_base_that_was_just_loaded_trains_with_its_dropout(tokenizer):
    def first_loss(prepare):
        model = base()
        model.model.layers[0].self_attn.attention_dropout = 0.9
        model = peft.get_peft_model(prepare(model), peft.LoraConfig(task_type="CAUSAL_LM"))
        run = hansa.train({"a": TEXTS}, model=model, tokenizer=tokenizer, **ONE_CLIENT)
        return run.history[0]["train_loss"]

    without = base()(**tokenized(tokenizer, TEXTS)).loss.item()
    loaded = first_loss(torch.nn.Module.eval)
    assert loaded == first_loss(torch.nn.Module.train) != pytest.approx(without, abs=1e-3)


def test_checkpointing_is_imported_and_a_frozen_factor_is_loaded(tokenizer, tmp_path):
    plain, model = adapted(), adapted()
    model.gradient_checkpointing_enable()
    options = ONE_CLIENT | {"tokenizer": tokenizer, "freeze_lora_a": True, "sequence_length": 64}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*cannot be imported")
        hansa.train({"a": TEXTS}, model=model, out=tmp_path, callbacks=[len], **options)
    hansa.train({"a": TEXTS}, model=plain, **options)
    torch.testing.assert_close(adapters(model), adapters(plain))
    for weight in plain.parameters():
        weight.data += weight.requires_grad
    hansa.load_run(tmp_path, plain)
    torch.testing.assert_close(adapters(plain), adapters(model), rtol=0, atol=0)


def test_a_model_that_would_see_its_answer_is_refused(tokenizer):
    config = transformers.BertConfig(vocab_size=31, hidden_size=8, num_attention_heads=1)
    with pytest.raises(hansa.UsageError, match="BertForMaskedLM does not"):
        hansa.train({"a": TEXTS}, model=transformers.BertForMaskedLM(config), tokenizer=tokenizer)


def speeches(play, count):
    with (PLAYS / f"{play}.csv").open(newline="", encoding="utf-8") as file:
        lines = [f"{row['character']}: {row['dialogue']}" for row in csv.DictReader(file)]
    return ["\n".join(lines[at : at + 3]) for at in range(0, 3 * count, 3)]


@pytest.mark.skipif(not PLAYS.exists(), reason="needs ../shared")
def test_a_pretrained_model_starts_at_pefts_loss_and_learns_the_plays():
    name = "HuggingFaceTB/SmolLM2-135M"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
    except OSError:
        pytest.skip(f"needs {name}")
    torch.manual_seed(0)
    model = peft.get_peft_model(model, peft.LoraConfig(r=8, task_type="CAUSAL_LM"))
    clients = {play: speeches(play, 4) for play in ("hamlet", "macbeth", "othello")}
    held_out = speeches("julius_caesar", 8)
    with torch.no_grad():
        wide = copy.deepcopy(model).float()
        everything = [text for texts in clients.values() for text in texts]
        first, before = (
            wide(**tokenized(tokenizer, x)).loss.item() for x in (everything, held_out)
        )
    options = {"rounds": 4, "eval_every": 1, "test": held_out, "progress": False}
    # PEFT sees each text whole, so none may go on in a second row.
    options["sequence_length"] = max(map(len, tokenizer(everything + held_out).input_ids))
    history = hansa.train(clients, model=model, tokenizer=tokenizer, **options).history
    assert history[0]["train_loss"] == pytest.approx(first, abs=1e-3)
    losses = [before, *(row["test_loss"] for row in history)]
    assert losses == sorted(losses, reverse=True)
