"""Small text models with random weights, saved as Hugging Face has them."""

import json
import string

import torch

from dxkit_zoo import DIGITS

SENTENCES = DIGITS.with_name("reviews.txt").read_text().splitlines()
LIMIT = 48
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def word_pieces(reverse=False):
    import transformers

    words = sorted({word.strip(",.").lower() for one in SENTENCES for word in one.split()})
    letters = [*string.ascii_lowercase, ",", ".", *(f"##{one}" for one in string.ascii_lowercase)]
    tokens = list(dict.fromkeys([*letters, *words]))[:: -1 if reverse else 1]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *tokens]
    return transformers.BertTokenizer({token: at for at, token in enumerate(tokens)})


def bert(kind, tokenizer, seed=0):
    import transformers

    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        intermediate_size=24,
        max_position_embeddings=LIMIT,
        initializer_range=0.3,
        id2label={0: "bad", 1: "good"},
        **SIZES,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return getattr(transformers, kind)(config).eval()


def save_classifier(folder, reverse=False):
    tokenizer = word_pieces(reverse)
    network = bert("BertForSequenceClassification", tokenizer)
    with torch.no_grad():  # So that it gives both answers.
        batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
        network.classifier.bias -= network(**batch).logits.mean(0)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_embedder(folder, mode="mean_tokens", more=("Normalize",)):
    tokenizer = word_pieces()
    bert("BertModel", tokenizer).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    modules = [
        {"type": f"sentence_transformers.models.{kind}", "path": kind}
        for kind in ("Transformer", "Pooling", *more)
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "Pooling").mkdir()
    (folder / "Pooling/config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))
    return folder


def save_language_model(folder):
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    tokenizer = transformers.GPT2Tokenizer({token: at for at, token in enumerate(tokens)}, [])
    config = transformers.GPT2Config(
        vocab_size=len(tokens), n_positions=LIMIT, initializer_range=0.3, **SIZES
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
