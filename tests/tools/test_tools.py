import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import dxkit
from dxkit import tools


def test_a_command_gets_the_flags_of_run_and_keeps_standard_output_for_its_result():
    def work(**given):
        print("a model's chatter")
        return given | {"score": float("nan")}

    @click.command()
    @tools.flags("models", "steps", "as_json", limit="At most so many.")
    def command(as_json, **flags):
        tools.show(as_json, tools.quietly(work, **flags), "done")

    result = CliRunner().invoke(command, "-m a -m b --limit 3 --json")
    assert json.loads(result.stdout) == {"models": ["a", "b"], "limit": 3, "score": None}
    assert CliRunner().invoke(command).stdout == "done\n"
    assert "At most so many." in CliRunner().invoke(command, "--help").stdout


def test_make_gives_the_component_that_a_spec_names():
    assert tools.make("constraint", "linf:eps=3").eps == 3
    with pytest.raises(dxkit.InputError, match="Did you mean criterion"):
        tools.make("criteria", "nc")


def test_a_file_is_written_whole_or_not_at_all():
    Path("file").write_text("old")
    with pytest.raises(KeyError), tools.written(Path("file"), overwrite=True) as draft:
        draft.write_text("half")
        raise KeyError
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(dxkit.InputError, match=r"Flying needs wings.*pip install wings$"):
        tools.import_extra("no_such_module.part", "Flying", "wings")


def test_an_extra_is_spelt_out_whole():
    with pytest.raises(dxkit.InputError, match="Flying needs dxkit's extra `onnx`") as refused:
        tools.import_extra("no_such_module", "Flying", "dxkit[onnx]")
    assert str(refused.value).endswith('pip install "onnx>=1.17" "onnxruntime>=1.23"')
