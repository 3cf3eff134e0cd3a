"""What `Search` promises, whatever a strategy does. The models here can be worked by hand."""

import numpy as np
import pytest
import torch

import dxkit


def threshold(at):
    """Class 1 once the first pixel is above `at` levels."""
    return lambda x: torch.stack([torch.ones(len(x)), 1 + x[:, 0, 0, 0] * 255 - at], 1)


class Offer:
    """Submits each seed with its first pixel at the given levels, in turn."""

    def __init__(self, *levels):
        self.levels = levels

    def run(self, search):
        case = search.take(100)
        for level in self.levels:
            inputs = case.seeds.clone()
            inputs[:, 0, 0, 0] = level / 255
            case = case[~search.submit(inputs, case)]
        search.finish(case)


def search(strategy, turns_at=10.5, seeds=(0,), **settings):
    models = settings.pop("models", {"a": threshold(turns_at), "b": threshold(200)})
    pixels = np.array(seeds, np.uint8).reshape(-1, 1, 1)
    return dxkit.run(models, pixels, strategy=strategy, out="r", overwrite=True, **settings)


def levels(run):
    return [int(finding.input.pixels.item()) for finding in run]


def test_a_true_candidate_is_stored_with_its_outputs_and_fault():
    (finding,) = search(Offer(5, 12, 13))
    assert finding.input.pixels.item() == 12
    assert finding.faults == [("a", "0", "1")]
    assert (finding.seed_answers, finding.answers) == ({"a": "0", "b": "0"}, {"a": "1", "b": "0"})
    assert finding.outputs["a"] == pytest.approx([1, 2.5])
    assert finding.seed_outputs["b"] == pytest.approx([1, -199])


def test_a_candidate_that_holds_only_before_rounding_is_dropped():
    assert levels(search(Offer(10.4), turns_at=10.2)) == []
    assert levels(search(Offer(10.6), turns_at=10.2)) == [11]


def test_a_candidate_outside_its_constraint_is_dropped():
    assert levels(search(Offer(17, 16))) == [16]


def test_a_near_tie_is_dropped_and_the_seed_searched_further():
    assert levels(search(Offer(11, 12), turns_at=10.9999)) == [12]
    exact = {"a": dxkit.Model(threshold(10.9999), tolerance=0), "b": threshold(200)}
    assert levels(search(Offer(11, 12), models=exact)) == [11]


def test_the_margin_also_covers_an_oracle_that_compares_values():
    class Apart:
        def judge(self, outputs, case):
            return (outputs["a"] - outputs["b"])[:, 0] > 9.999

    models = {"a": lambda x: 100 + 255 * x.flatten(1), "b": lambda x: 100 + 0 * x.flatten(1)}
    assert levels(search(Offer(10, 11), models=models, oracle=Apart())) == [11]


def test_a_batch_dependent_model_is_confirmed_alone():
    def crowd_pleaser(x):
        return threshold(10.5 if len(x) > 1 else 14.5)(x)

    models = {"a": crowd_pleaser, "b": threshold(200)}
    run = search(Offer(12, 15), seeds=(0, 1), models=models)
    assert levels(run) == [15, 15]
    assert dxkit.replay(run, models).reproduced == 2


def test_a_seed_that_already_splits_the_models_is_set_apart():
    run = search(Offer(12), seeds=(0, 11, 3))
    assert [finding.seed_index for finding in run] == [0, 2]
    assert run.summary()["already_disagree"] == 1


def test_several_rows_of_one_seed_give_one_finding():
    class Twice:
        def run(self, search):
            case = search.take(1)
            inputs = torch.tensor([12, 13]).view(2, 1, 1, 1) / 255
            self.accepted = search.submit(inputs, case + case).tolist()

    assert levels(search(strategy := Twice())) == [12]
    assert strategy.accepted == [True, False]


def test_a_model_that_sits_out_is_absent_and_not_counted():
    class AskOne:
        def run(self, search):
            case = search.take(3)
            self.asked = list(search.evaluate(case.seeds, case, models=["b"]).outputs)
            search.finish(case)

    summary = search(strategy := AskOne(), seeds=(0, 1, 2)).summary()
    assert strategy.asked == ["b"]
    assert summary["model_calls"] == 3 * 2 + 3


def test_a_strategy_cannot_overspend():
    class Greedy:
        def run(self, search):
            case = search.take(1)
            for _ in range(4):
                search.spend(case)

    with pytest.raises(RuntimeError, match="more than 3 steps"):
        search(Greedy(), steps=3)


def test_seeds_left_open_are_not_called_finished():
    class Quitter:
        def run(self, search):
            search.take(1)

    assert search(Quitter()).summary()["ending"] == "abandoned"


def test_nan_names_the_seed_whose_change_caused_it():
    models = {"a": lambda x: threshold(250)(x) * (90.5 / 255 - x.flatten(1)).sqrt()}
    with pytest.raises(dxkit.InputError, match=r"model a gives NaN .* a change to seed 1\b"):
        search("gradient", seeds=(0, 80), models=models | {"b": threshold(200)})


def test_an_oracle_may_look_for_nan():
    class NotFinite:
        allows_non_finite = True

        def judge(self, outputs, case):
            return outputs["a"].isnan().any(1)

    models = {"a": lambda x: (10.5 / 255 - x.flatten(1)).sqrt()}
    assert levels(search(Offer(5, 12), models=models, oracle=NotFinite())) == [12]
