"""Recordings, the changes to them, and the models that transcribe them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import dxkit
from dxkit import testing, tools
from dxkit_audio import Audio, clips_of
from dxkit_compare import compare, write_reports
from dxkit_report import report
from dxkit_triage import shrink
from tests import speech_models
from tests.speech_models import RATE

pytestmark = pytest.mark.filterwarnings("ignore")
CLIPS = speech_models.clips()


def tone(hertz, rate=RATE):
    return 0.25 * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)


def decibels(signal, noise):
    return 10 * np.log10(np.square(signal).sum() / np.square(noise).sum())


def changed(spec, amount, clip):
    domain, mutator = Audio(), tools.make("mutator", spec)
    batch = domain.to_tensor(domain.load([clip]))
    drawn = mutator.draw_at(amount, 1, torch.Generator())
    assert mutator.allows(drawn).all()
    return clips_of(mutator.apply(batch, drawn))[0].numpy()


def lengths(clips):
    return [f"{'long' if len(one) > 6000 else 'short'} clip" for one in clips]


@pytest.fixture
def folder():
    Path("clips").mkdir()
    for at, one in enumerate(CLIPS):
        soundfile.write(f"clips/{at}.wav", one, RATE)
    return Path("clips")


def test_any_format_rate_and_number_of_channels_is_read_and_bad_files_are_named():
    Path("mixed").mkdir()
    soundfile.write("mixed/a.WAV", np.stack([2 * tone(440, 44100), 0 * tone(1, 44100)], 1), 44100)
    soundfile.write("mixed/b.flac", tone(440, 8000), 8000)
    soundfile.write("mixed/c.mp3", tone(440, 22050), 22050)
    soundfile.write("mixed/empty.wav", np.zeros(0), RATE)
    soundfile.write("mixed/long.wav", np.zeros(2 * RATE), RATE)
    Path("mixed/junk.wav").write_text("no sound")
    Path("mixed/._a.wav").write_text("macOS")
    clips = Audio(seconds=1).load(Path("mixed"))
    assert clips.names == ["a.WAV", "b.flac", "c.mp3"]
    assert all(decibels(tone(440), one.samples - tone(440)) > 25 for one in clips)
    causes = ["empty.wav holds no samples", "junk.wav is no recording", "long.wav lasts 2 seconds"]
    assert all(map(re.search, causes, clips.skipped.values())) and len(clips.skipped) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "1|Dr. Who|Doctor, who\n"),
        ("metadata.csv", 'file_name,transcription\n1.wav,"Doctor, who"\n'),
        ("metadata.jsonl", json.dumps({"file_name": "1.wav", "text": "Doctor, who"})),
        ("metadata.csv", "Text; File Name\rDoctor, who; 1.wav\r; 2.wav"),
        ("book.trans.txt", "1 Doctor, who\r\n"),
        ("1.txt", "Doctor, who\n"),
    ],
)
def test_transcripts_are_found_as_data_sets_keep_them(folder, name, text):
    (folder / name).write_text(text)
    assert [one.transcript for one in Audio().load(folder)] == [None, "Doctor, who", None, None]


def test_each_condition_has_the_amount_that_it_states():
    clip = tone(1000)
    assert decibels(clip, changed("white-noise:snr=10", 10, clip) - clip) == pytest.approx(10, 0.01)
    assert decibels(changed("gain:max=6", -6, clip), clip) == pytest.approx(-6, 0.01)
    slower = changed("speed:max=20", -20, clip)
    assert len(slower) == 10000 and np.abs(np.fft.rfft(slower)).argmax() == 800 * 10000 / RATE
    kept = (changed("telephone", 3400, tone(one))[4000:] for one in (100, 1000, 6000))
    low, middle, high = (decibels(one, clip[4000:]) for one in kept)
    assert max(low, high) < -40 and middle == pytest.approx(0, abs=0.1)


@given(st.floats(0, 60), st.floats(1e-4, 4), st.integers(0, 99))
def test_stored_noise_is_never_louder_than_the_ratio(db, loudness, seed):
    domain, constraint = Audio(), tools.make("constraint", f"snr:db={db}")
    seeds = domain.to_tensor(domain.load([one * loudness for one in CLIPS[:2]]))
    state = constraint.sample(seeds, torch.Generator().manual_seed(seed))
    stored = domain.encode(domain.snap(constraint.inputs(state)), [])
    for old, new in zip(clips_of(seeds.double()), map(domain.decode, stored), strict=True):
        assert decibels(old.numpy(), new.samples - old.numpy()) >= db


def test_the_domain_keeps_its_contract(folder):
    testing.check_domain("audio", folder)


def test_compare_gives_word_error_rates_for_any_function(folder):
    (folder / "metadata.csv").write_text("0|short clip\n3|long clip now\n")
    found = compare(lengths, lambda clips: ["Short clip."] * len(clips), folder)
    assert (found.verdict, found.real.flips) == ("different", 2)
    assert vars(found.word_errors) == {"between": 2 / 8, "transcripts": 2, "old": 0.2, "new": 0.4}
    write_reports(found, html="page.html")
    assert Path("page.html").read_text().count('src="data:audio/flac') == 2


def test_a_scan_counts_the_transcripts_that_each_condition_changes(folder, cli):
    Path("net.py").write_text(
        "def loud(clips):\n    return [f'{one.max() > 0.5}' for one in clips]\n"
    )
    found = cli.json("scan", "-m", "net.py:loud", "--seeds", folder, "--out", "scan")
    (conditions,) = found["conditions"].values()
    assert list(conditions) == list(Audio.conditions)
    changed = {one["amount"]: one["changed"] for one in conditions["gain"]}
    assert changed == {-30: 0, -12: 0, 12: 4, 30: 4}


@pytest.mark.parametrize("strategy", ["auto", "fuzz", "random"])
def test_a_function_is_searched_without_gradients(strategy, folder):
    def hiss(clips):
        return ["hiss" if np.abs(one).max() > 0.25 else "chirp" for one in clips]

    run = dxkit.run(hiss, folder, strategy=strategy, steps=8, out="run")
    assert [one.faults[0][1:] for one in run] == [("chirp", "hiss")] * 4


def test_a_module_gets_clips_without_padding(folder):
    class Ends(torch.nn.Module):
        def forward(self, clips):
            return torch.stack([clips[:, -1], clips.mean(1)], 1)

    exam = tools.examine([dxkit.Model(Ends(), outputs="values")], folder)
    (outputs,) = exam.evaluate(exam.seeds(range(4)), {}).outputs.values()
    assert np.allclose(outputs, [[one[-1], one.mean()] for one in CLIPS], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("save", [speech_models.save_ctc, speech_models.save_whisper])
def test_steered_noise_changes_the_pipelines_own_transcript(save, folder, cli):
    save("model")
    pipeline = transformers.pipeline("automatic-speech-recognition", "model")
    options = {"max_new_tokens": 8} if save is speech_models.save_whisper else {}
    run = dxkit.run("hf:model", folder, limit=2, steps=6, constraints="snr:db=20", out="run")
    assert len(run) == 2
    for one in run:
        seed, found = one.seed.samples, one.input.samples
        said = [pipeline(clip, **options)["text"].strip() for clip in (seed, found)]
        assert said == [one.seed_answers["model"], one.answers["model"]] and said[0] != said[1]
        assert decibels(seed, found - seed) >= 20
    shrunk = shrink(run)
    assert shrunk.after <= shrunk.before and dxkit.replay("run").passed
    data = json.loads(re.search(r'json">(.*?)</script>', report("run").read_text())[1])
    assert data["sounds"]["0"]["finding"].startswith("data:audio/flac")
    assert any(len(piece) == 2 for piece in data["passages"]["0"])
    cli("export", "run", "files")
    exported = [soundfile.read(one, dtype="float32")[0] for one in Path("files").rglob("*.wav")]
    assert any(np.array_equal(one, dxkit.Run("run")[0].input.samples) for one in exported)
    cli("check", "-m", "hf:model", "--seeds", folder, "--limit", 2)
    cli("rank", "-m", "hf:model", "--inputs", folder, "--out", "ranked.csv")


@pytest.mark.slow
def test_a_clip_past_whispers_window_is_transcribed_whole():
    speech_models.save_whisper("model")
    pipeline = transformers.pipeline("automatic-speech-recognition", "model")
    clip = np.concatenate(CLIPS)
    exam = tools.examine(["hf:model"], [clip], domain="audio")
    (row,) = exam.evaluate(exam.seeds([0]), {}).outputs["model"]
    assert row["text"] == pipeline(clip, return_timestamps=True, max_new_tokens=8)["text"].strip()
    with pytest.raises(dxkit.InputError, match="audio:rate=16000"):
        tools.examine(["hf:model"], [clip], domain="audio:rate=8000")
