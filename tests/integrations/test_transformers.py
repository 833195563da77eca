"""`ComputeMetrics`, by itself and inside a `Trainer`."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from processes import ROOT, output
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from streamauc.integrations.transformers import ComputeMetrics


def evaluate(metrics, labels, logits):
    return metrics(SimpleNamespace(predictions=np.array(logits), label_ids=np.array(labels)))


def test_two_columns_rank_by_their_difference_which_never_saturates():
    labels = [0, 1]
    logits = [[-20.0, 21], [-25, 20]]
    assert evaluate(ComputeMetrics(), labels, logits)["auc"] == 1
    assert evaluate(ComputeMetrics(pos_label=0), labels, logits)["auc"] == 1
    assert evaluate(ComputeMetrics(softmax=False), labels, logits)["auc"] == 0


def test_it_pickles_under_its_public_name_and_goes_on():
    metrics = ComputeMetrics()
    metrics(SimpleNamespace(predictions=np.eye(2), label_ids=np.arange(2)), compute_result=False)
    pickled = pickle.dumps(metrics, protocol=2)
    assert b"streamauc.integrations.transformers\nComputeMetrics\n" in pickled
    assert evaluate(pickle.loads(pickled), [0, 1], np.eye(2))["n"] == 4


def test_ambiguous_outputs_are_refused_and_leave_nothing_behind():
    metrics = ComputeMetrics()
    with pytest.raises(ValueError, match="softmax=True"):
        evaluate(metrics, [0, 1, 2], 2 * np.eye(3))
    for task in (None, "binary"):
        with pytest.raises(ValueError, match="task='multilabel'"):
            evaluate(ComputeMetrics(task=task), np.eye(2), np.eye(2))
    assert evaluate(metrics, [0, 1, 2], np.eye(3))["n"] == 3


def test_a_causal_models_logits_are_for_the_next_token():
    tokens = np.array([[0, 1, 2, 0, -100]])
    logits = 9 * np.eye(3)[[[1, 2, 0, 1, 1]]]
    assert evaluate(ComputeMetrics(softmax=True, shift=True), tokens, logits)["accuracy"] == 1
    assert evaluate(ComputeMetrics(softmax=True, shift=False), tokens, logits)["accuracy"] == 0
    with pytest.raises(ValueError, match="leave it out"):
        evaluate(ComputeMetrics(shift=True), [0, 1], np.eye(2))


def test_without_a_model_to_ask_the_logits_tell_a_causal_one():
    tokens = np.random.default_rng(0).integers(0, 5, (8, 5))
    for_same_token = 9 * np.eye(5)[tokens]
    for_next_token = 9 * np.eye(5)[np.roll(tokens, -1, axis=1)]
    metrics = ComputeMetrics(softmax=True)
    for row in range(7):
        batch = SimpleNamespace(predictions=for_next_token[[row]], label_ids=tokens[[row]])
        assert metrics(batch, compute_result=False) == {}
    with pytest.raises(ValueError, match=r"predict the next label.*shift=True"):
        evaluate(metrics, tokens[7:], for_next_token[7:])
    with pytest.raises(ValueError, match=r"may be a vocabulary.*shift=True"):
        evaluate(metrics, tokens, np.zeros((8, 5, 256)))
    # As many tokens as classes leave no doubt about the axis.
    assert evaluate(metrics, tokens, for_same_token)["auc"] == 1


def test_a_few_matches_with_the_next_label_may_be_chance():
    tokens = np.array([[0, 1, 2, 0]])
    for_next_token = 9 * np.eye(3)[[[1, 2, 0, 1]]]
    assert evaluate(ComputeMetrics(softmax=True), tokens, for_next_token)["n"] == 4


@pytest.mark.parametrize("width", [2, 3])
def test_images_whose_width_fits_the_classes_need_their_axis(width):
    labels = np.random.default_rng(0).integers(0, width, (4, width, width))
    logits = np.moveaxis(9 * np.eye(width)[labels], -1, 1)
    with pytest.raises(ValueError, match="class_axis=1 or class_axis=-1"):
        evaluate(ComputeMetrics(softmax=True), labels, logits)
    assert evaluate(ComputeMetrics(softmax=True, class_axis=1), labels, logits)["auc"] == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("causal", [True, False])
def test_a_trainers_language_model_needs_shift_only_if_it_is_causal(causal, tmp_path):
    transformers = pytest.importorskip("transformers")
    width = 6 if causal else 300
    tokens = np.random.default_rng(0).integers(0, 6, (20, 7))
    data = [{"input_ids": row, "labels": row} for row in tokens]
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    if causal:
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=width, **sizes))
    else:
        model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=width, **sizes))
    arguments = transformers.TrainingArguments(tmp_path, batch_eval_metrics=True, use_cpu=True)
    trainer = transformers.Trainer(model, arguments, compute_metrics=ComputeMetrics(softmax=True))
    if causal:
        with pytest.raises(ValueError, match=r"is a causal language model.*shift=True"):
            trainer.evaluate(data)
        trainer.compute_metrics = ComputeMetrics(softmax=True, shift=True)
    result = trainer.predict(data)
    scores = softmax(result.predictions.astype(float), axis=-1)[..., :6]
    if causal:
        tokens = tokens[:, 1:]
        scores = scores[:, :-1]
    expected = roc_auc_score(np.eye(6)[tokens.ravel()], scores.reshape(-1, 6))
    assert result.metrics["test_auc"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("binary", {}),
        ("multiclass", {"softmax": True}),
        ("multilabel", {"task": "multilabel"}),
        ("tokens", {"softmax": True}),
    ],
)
def test_a_trainer_gets_the_auc_of_all_logits_at_each_evaluation(task, options, tmp_path):
    transformers = pytest.importorskip("transformers")
    random = np.random.default_rng(0)
    width = 2 if task == "binary" else 3
    labels = random.integers(0, width, 45)
    if task == "multilabel":
        labels = random.integers(0, 2, (45, 3)).astype(np.float32)
    if task == "tokens":
        labels = random.choice([0, 1, 2, -100], (45, 6))
    data = [{"input_ids": random.integers(1, 30, 6), "labels": row} for row in labels]

    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 30}
    config = transformers.BertConfig(num_labels=width, num_hidden_layers=1, **sizes)
    head = "BertForTokenClassification" if task == "tokens" else "BertForSequenceClassification"
    trainer = transformers.Trainer(
        getattr(transformers, head)(config),
        transformers.TrainingArguments(tmp_path, batch_eval_metrics=True, use_cpu=True),
        eval_dataset=data,
        compute_metrics=ComputeMetrics(**options),
    )
    logits = trainer.predict(data).predictions.astype(float)
    if task == "multilabel":
        expected = roc_auc_score(labels, logits)
    else:
        kept = labels != -100
        expected = roc_auc_score(np.eye(width)[labels[kept]], softmax(logits[kept], axis=-1))
    for _ in range(2):
        result = trainer.evaluate()
        assert result["eval_auc"] == pytest.approx(expected, abs=1e-12)
        assert result["eval_n"] == (kept.sum() if task == "tokens" else 45)


def test_lists_of_batches_may_differ_in_their_number_of_tokens():
    random = np.random.default_rng(0)
    labels = [random.integers(0, 2, (4, tokens)) for tokens in (5, 3)]
    logits = [random.random((*batch.shape, 2)) for batch in labels]
    with_hidden_states = [(batch, np.zeros(4)) for batch in logits]
    scores = np.concatenate([np.diff(batch).ravel() for batch in logits])
    expected = roc_auc_score(np.concatenate(labels, axis=None), scores)
    for outputs in (logits, with_hidden_states):
        result = ComputeMetrics()(SimpleNamespace(predictions=outputs, label_ids=labels))
        assert result["auc"] == pytest.approx(expected)


def test_a_list_of_heads_is_not_taken_for_batches():
    heads = SimpleNamespace(predictions=[np.eye(2), np.eye(2)], label_ids=np.arange(2))
    with pytest.raises(ValueError, match="several outputs"):
        ComputeMetrics()(heads)


INPUTS = np.random.default_rng(0).standard_normal(45).astype(np.float32)
LABELS = (INPUTS + np.random.default_rng(1).standard_normal(45) > 0).astype(int)


def trainer_with(make_loader, folder, **arguments):
    """Return a `Trainer` whose scores are `INPUTS`, and which evaluates with this loader."""
    transformers = pytest.importorskip("transformers")
    torch = pytest.importorskip("torch")
    data = [{"x": x, "labels": label} for x, label in zip(INPUTS, LABELS, strict=True)]

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.unused = torch.nn.Parameter(torch.ones(()))

        def forward(self, x, labels):
            return {"loss": self.unused**2, "logits": x}

    class Trainer(transformers.Trainer):
        def get_eval_dataloader(self, eval_dataset=None):
            return make_loader(self.accelerator, torch.utils.data.DataLoader(data, 10))

    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, num_train_epochs=1, save_strategy="no", **arguments
    )
    return Trainer(
        Model(), arguments, train_dataset=data, eval_dataset=data, compute_metrics=ComputeMetrics()
    )


LOADERS = {
    "plain": lambda accelerator, loader: loader,
    "list": lambda accelerator, loader: list(loader),
    "prepared": lambda accelerator, loader: accelerator.prepare(loader),
    "wrapped": lambda accelerator, loader: (batch for batch in accelerator.prepare(loader)),
}
#: The training set has 6 batches, so this evaluates while the training loader is at its end.
AT_LAST_STEP = {"eval_strategy": "steps", "eval_steps": 6}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loader", ["prepared", "wrapped"])
@pytest.mark.parametrize("by_batch", [True, False])
@pytest.mark.parametrize("concatenates", [True, False])
def test_a_prepared_loader_gives_the_auc_of_all_rows(loader, by_batch, concatenates, tmp_path):
    arguments = {"batch_eval_metrics": by_batch, "eval_do_concat_batches": concatenates}
    trainer = trainer_with(LOADERS[loader], tmp_path, **arguments, **AT_LAST_STEP)
    trainer.train()
    for result in (trainer.state.log_history[0], trainer.evaluate()):
        assert result["eval_n"] == len(LABELS)
        assert result["eval_auc"] == pytest.approx(roc_auc_score(LABELS, INPUTS))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loader", ["plain", "list"])
def test_an_unprepared_loader_is_refused_as_its_last_batch_is_unknown(loader, tmp_path):
    trainer = trainer_with(LOADERS[loader], tmp_path, batch_eval_metrics=True, **AT_LAST_STEP)
    for run in (trainer.evaluate, trainer.train):
        with pytest.raises(ValueError, match=r"which batch is the last.*accelerator.prepare"):
            run()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loader", ["plain", "list"])
def test_an_unprepared_loader_serves_for_all_logits_unless_it_loses_rows(loader, tmp_path):
    trainer = trainer_with(LOADERS[loader], tmp_path, **AT_LAST_STEP)
    assert trainer.evaluate()["eval_auc"] == pytest.approx(roc_auc_score(LABELS, INPUTS))
    with pytest.raises(ValueError, match=r"only 25 of 45 rows.*accelerator.prepare"):
        trainer.train()


@pytest.mark.slow
def test_the_example(tmp_path):
    pytest.importorskip("transformers")
    assert "eval_auc 0.9" in output(ROOT / "examples/transformers_trainer.py", cwd=tmp_path)
