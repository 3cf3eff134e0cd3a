import pytest

from tests import interface


@pytest.fixture(scope="module")
def today():
    return interface.today()


@pytest.mark.slow
def test_what_was_promised_is_kept_and_what_is_new_is_recorded(today):
    assert sorted(interface.recorded() - today) == [], (
        "programs may rely on these: bring them back, or give the upgrade step in docs/changelog.md"
    )
    assert sorted(today - interface.recorded()) == [], (
        "if these are meant to be public, run: python -m tests.interface"
    )


def test_every_command_that_prints_json_has_its_fields_pinned():
    printing = {
        path.split()[1]
        for path, command in interface.commands()
        if any("--json" in one.opts for one in command.params)
    }
    assert printing == {line.split()[0] for line in interface.COMMANDS}


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = {}
    for path, command in interface.commands():
        for one in command.params:
            if (path, one.opts[-1]) == ("dxkit rank", "--by"):
                continue  # A spec, where that of `coverage` is one of three words.
            kind = one.type.name.removesuffix(" range")
            assert kinds.setdefault(one.opts[-1], kind) == kind or one.opts[0][0] != "-", (
                path,
                one,
            )
