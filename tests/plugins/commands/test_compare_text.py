import math
import shutil
import warnings

import pytest
import torch

import dxkit
import dxkit_compare
from dxkit import tools
from tests import text_models
from tests.text_models import SENTENCES

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow


class Exported(torch.nn.Module):
    def __init__(self, network, masks):
        super().__init__()
        self.network, self.masks = network, masks

    def forward(self, input_ids, attention_mask):
        mask = attention_mask if self.masks else attention_mask * 0 + 1
        return self.network(input_ids=input_ids, attention_mask=mask)[0]


def exported(folder, kind, path, masks=True, axes=("batch", "tokens")):
    network = getattr(transformers, kind).from_pretrained(folder, attn_implementation="eager")
    ids, names = torch.ones(2, 40, dtype=torch.long), ["input_ids", "attention_mask"]
    mask = (torch.arange(40) < torch.tensor([[40], [7]])).long()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Exported(network, masks).eval(),
            (ids, mask),
            path,
            input_names=names,
            output_names=["last_hidden_state" if kind == "AutoModel" else "logits"],
            dynamic_axes={name: dict(enumerate(axes)) for name in names},
            dynamo=False,
        )
    return f"{path},tokenizer={folder}"


def compared(old, new):
    return dxkit_compare.compare(f"hf:{old}", new, SENTENCES, steps=2)


@pytest.mark.parametrize(
    ("kind", "save"),
    [
        ("AutoModelForSequenceClassification", text_models.save_classifier),
        ("AutoModel", text_models.save_embedder),
    ],
)
def test_an_export_passes_unless_its_mask_or_tokenizer_is_wrong(tmp_path, kind, save):
    folder = save(tmp_path / "model")
    sound = exported(folder, kind, "sound.onnx")
    assert compared(folder, sound).verdict in ("faithful", "identical")
    assert (
        compared(folder, exported(folder, kind, "blind.onnx", masks=False)).verdict == "different"
    )
    shutil.copytree(folder, "other")
    text_models.word_pieces(reverse=True).save_pretrained("other")
    assert compared(folder, "sound.onnx,tokenizer=other").verdict == "different"
    assert compared(folder, f"hf:{folder},tokenizer=other").verdict == "different"


def test_an_export_of_one_length_is_padded_to_it(tmp_path, caplog):
    folder = text_models.save_embedder(tmp_path / "model")
    fixed = exported(folder, "AutoModel", "fixed.onnx", axes=["batch"])
    outputs = tools.examine([f"hf:{folder}", fixed], SENTENCES).setup.sample.outputs
    assert outputs["model"].allclose(outputs["fixed"], atol=1e-5) and "padding" in caplog.text
    with pytest.raises(dxkit.InputError, match="tokenizer=NAME"):
        tools.examine("fixed.onnx", SENTENCES)


def test_padding_counts_in_no_neuron_of_an_export(tmp_path):
    sound = exported(text_models.save_embedder(tmp_path / "model"), "AutoModel", "sound.onnx")
    exam = tools.examine(sound, SENTENCES)
    model, inputs = exam.models["sound"], exam.seeds(range(8))
    name = next(one.name for one in model.layers if one.positions > 1)
    apart = torch.cat([model.read(row[None], [name])[name] for row in inputs])
    assert model.read(inputs, [name])[name].allclose(apart, atol=1e-5)


def test_the_divergence_is_from_the_old_model():
    old, new = (lambda texts, p=p: [[p, 1 - p]] * len(texts) for p in (0.9, 0.4))
    found = dxkit_compare.compare(old, new, SENTENCES, steps=1)
    expected = 0.9 * math.log(0.9 / 0.4) + 0.1 * math.log(0.1 / 0.6)
    assert (found.real.flip_rate, found.outputs[0].kl_divergence) == (1, pytest.approx(expected))


def test_the_neighbours_that_stay_are_counted():
    def embedder(**degrees):
        def embed(texts):
            angles = torch.tensor([degrees.get(text, 0.0) for text in texts]).deg2rad()
            return torch.stack([angles.cos(), angles.sin()], 1)

        return dxkit.Model(embed, outputs="embedding")

    # b leaves a for c, and c leaves d for b. a and d keep their nearest neighbours.
    old, new = embedder(a=0.0, b=10.0, c=50.0, d=70.0), embedder(a=0.0, b=40.0, c=50.0, d=70.0)
    (output,) = dxkit_compare.compare(old, new, list("abcd"), steps=1).outputs
    assert (output.neighbours, output.neighbours_kept) == (1, 0.5)
