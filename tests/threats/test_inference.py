from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch

from mlgauntlet.core.errors import InputError
from mlgauntlet.core.learner import Training
from mlgauntlet.data.file import File
from mlgauntlet.data.table_encoding import encode_table
from mlgauntlet.models.mlp import Linear
from mlgauntlet.threats.attribute_inference.attack import AttributeAttack, Evidence
from mlgauntlet.threats.attribute_inference.confidence import Confidence
from mlgauntlet.threats.attribute_inference.fredrikson import Fredrikson
from mlgauntlet.threats.attribute_inference.imputer import Impute
from mlgauntlet.threats.attribute_inference.jobs import paired_gain
from mlgauntlet.threats.attribute_inference.threat import AttributeInference
from mlgauntlet.threats.columns import Attribute, categorical_column
from mlgauntlet.threats.property_inference.attack import PropertyAttack
from mlgauntlet.threats.property_inference.threat import PropertyInference
from mlgauntlet.training.recipe import Recipe
from support import execute, row

ATTRIBUTE_ATTACKS = ["fredrikson", "confidence", "informed"]
PROPERTY_ATTACKS = ["loss-threshold", "meta-classifier"]


def people(records=800, random_labels=False):
    """Height hints at the group. The label follows the group and smoking, or else nothing."""
    random = np.random.default_rng(0)
    group, smoker = random.integers(3, size=records), random.integers(2, size=records)
    table = pd.DataFrame(random.normal(size=(records, 6)), columns=["height", *"vwxyz"])
    table["height"] += group
    noise = random.normal(size=records)
    label = random.integers(4, size=records) if random_labels else group + 2 * smoker + noise > 2
    return table.assign(group=np.array(list("abc"))[group], smoker=smoker, site="A", label=label)


def results(table, threat, **changes):
    table.to_csv("people.csv", index=False)
    return execute(data="people.csv", threats=[threat], **changes).table


def recipe():
    return Recipe(encode_table(people(), "label"), Linear(), Training())


def hiding(**changes):
    plain = {"name": "attribute-inference", "column": "group", "models": 4, "controls": False}
    return plain | changes


def counting(**changes):
    sizes = {"members": 100, "probes": 100, "shadows": 12, "victims": 16, "ratios": [0.1, 0.9]}
    return {"name": "property-inference", "column": "smoker", "value": 1, **sizes} | changes


@pytest.mark.parametrize("name", ["group", "smoker", "pair", "gaps"])
def test_a_column_is_read_back_and_rewritten_as_the_encoder_would(name):
    table = people(60).assign(pair=["no", "yes"] * 30, gaps=["u", None, "t"] * 20)
    data, everyone = encode_table(table, "label"), np.arange(60)
    column = categorical_column(data.take(everyone[:5]), name.upper())
    attribute = Attribute.of(column)
    values = attribute.values(data, everyone)
    typed = table[name].fillna("(missing)").astype(str)
    assert [column.categories[each] for each in values] == typed.tolist()
    moved = encode_table(table.assign(**{name: np.roll(table[name], -1)}), "label")
    rewritten = [attribute.set_to(values[at + 1], data.inputs([at])) for at in range(59)]
    assert torch.equal(torch.cat(rewritten), moved.inputs(everyone[:59]))
    assert np.array_equal(attribute.others(data, everyone), attribute.others(moved, everyone))


def test_names_stay_out_of_the_key_and_parquet_has_columns_too(tmp_path):
    people().rename(columns={"group": "kind"}).to_parquet("people.parquet")
    data = File(path=tmp_path / "people.parquet").load()
    assert data.key == recipe().data.key
    assert categorical_column(data, "kind").categories == ("a", "b", "c")


@pytest.mark.parametrize(
    ("threat", "message"),
    [
        (hiding(column="gruop"), "Did you mean 'group'. Valid: group, smoker"),
        (hiding(column="height"), "'height' holds numbers.*Valid: group, smoker"),
        (hiding(column="site"), "'site' is the same in every record"),
        (hiding(records=790), "790 records to attack and 20 for the attacker"),
        (hiding(known=50), "informed needs as many `known` records"),
        (hiding(models=3), "multiple of 2"),
        (counting(column="height"), "'height' holds numbers"),
        (counting(column="group", value="d"), "unknown value of group 'd'.*Valid: a, b, c"),
        (counting(members=300), "needs 270 records with smoker = 1, but the shadows' pool"),
        (counting(members=400), "two pools of 400"),
        (counting(ratios=[0.5, 0.501]), "both come to 50 of the 100"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(threat, message):
    with pytest.raises(InputError, match=message):
        results(people(), threat)


@pytest.mark.parametrize("threat", [hiding(), counting()])
def test_data_without_columns_is_refused(threat):
    with pytest.raises(InputError, match="needs a table with named columns"):
        execute(threats=[threat])


def test_a_memorized_column_leaks_and_rescaled_answers_do_not_hide_it():
    table = results(
        people(400, random_labels=True),
        hiding(controls=True),
        model={"name": "mlp", "hidden": [128]},
        training={"lr": 0.03, "epochs": 60, "batch_size": 100},
        defenses=["none", "temperature", "label-only"],
    )
    for defense in ("none", "temperature", "label-only"):
        for attack in ATTRIBUTE_ATTACKS:
            advantage = row(table, "advantage", attack=attack, defense=defense)
            assert advantage.value > 0.1
            assert advantage.low > 0
        assert row(table, "gain_over_imputer", attack="informed", defense=defense).low > 0
    confidence = table[(table.attack == "confidence") & (table.metric == "member_accuracy")]
    assert row(confidence, "member_accuracy", defense="label-only").value < confidence.value.max()
    assert table[table.scope == "control"].note.tolist() == ["passed"] * 18


def test_asking_again_wears_down_noise():
    noisy = {"model": {"name": "mlp", "hidden": [128]}, "training": {"lr": 0.03, "epochs": 30}}
    noisy["defenses"] = [{"name": "output-noise", "deviation": 0.5}]
    table = people(400, random_labels=True)
    once, often = (
        row(results(table, hiding(attacks="confidence", repeats=each), **noisy), "member_accuracy")
        for each in (1, 50)
    )
    assert often.value > once.value + 0.04


def test_correlation_is_recovered_but_is_no_leak():
    table = results(people(2000), hiding(column="smoker", models=12), model="linear")
    imputer = row(table, "imputer_accuracy")
    assert imputer.low > 0.7 > 0.55 > row(table, "majority_accuracy").value
    assert row(table, "member_accuracy", attack="informed").low > 0.7
    for attack in ATTRIBUTE_ATTACKS:
        advantage = row(table, "advantage", attack=attack)
        assert -0.05 < advantage.low <= 0 <= advantage.high < 0.05
        gain = row(table, "gain_over_imputer", attack=attack).value
        assert gain < 0.03
        members = row(table, "member_accuracy", attack=attack).value
        assert gain == pytest.approx(members - imputer.value)


def test_the_published_rules_on_answers_worked_by_hand():
    # The label is 1. The right answer is given for one value, for two, and for none.
    sure = np.array([[0.1, 0.6, 0.4], [0.7, 0.2, 0.9], [0.1, 0.2, 0.4]])
    evidence = Evidence(
        np.log(np.dstack([1 - sure, sure])),
        np.ones(3, int),
        np.ones((3, 3)) / 3,
        shares=np.array([0.5, 0.3, 0.2]),
        confusion=np.array([[0.4, 0.6], [0.2, 0.8]]),
    )
    assert Confidence().score(evidence, None).argmax(1).tolist() == [1, 2, 2]
    assert Fredrikson().score(evidence, None).argmax(1).tolist() == [1, 0, 0]
    assert Fredrikson().score(evidence, None)[0] == pytest.approx([0.1, 0.24, 0.04])


def test_the_interval_of_a_gain_covers_the_truth_when_records_recur_in_every_pair():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        ease, lift = random.uniform(0, 0.5, 300), 0.4 * (random.random(300) < 0.25)
        luck = random.random((4, 300))
        gain = paired_gain(luck < ease + lift, luck < ease)
        covered += gain.low <= 0.1 <= gain.high
    assert 182 <= covered <= 198


def test_no_imputer_or_shadow_meets_a_record_that_it_is_scored_on():
    stage = AttributeInference(column="group").stage(recipe(), 0)
    attacked, own = (set(each.indices()) for each in (stage.impute.records, stage.impute.known))
    shadow = set(stage.shadow.members.indices())
    assert all(set(each.members.indices()) < attacked for each in stage.targets)
    assert attacked.isdisjoint(own)
    assert set(stage.impute_for_shadow.known.indices()) == own - shadow
    assert shadow < own
    assert len(shadow) == len(stage.targets[0].members)


@pytest.mark.parametrize("met", [["b"], ["a", "c"]])
def test_the_imputer_copes_with_values_that_it_never_met(met):
    stage, table = AttributeInference(column="group").stage(recipe(), 0), people()
    known, records = stage.impute.known, stage.impute.records
    table.loc[known.indices(), "group"] = np.resize(met, len(known))
    impute = Impute(encode_table(table, "label"), stage.impute.attribute, known, records)
    imputed = impute.run(None).arrays["imputed"]
    assert {"abc"[each] for each in imputed.argmax(1)} == set(met)
    assert imputed.min() > 0


def test_ratios_are_told_apart_unless_they_are_equal():
    table = results(people(1500), counting(), defenses=["none", "label-only"])
    for attack in PROPERTY_ATTACKS:
        for defense in ("none", "label-only"):
            assert row(table, "advantage", attack=attack, defense=defense).low > 0
        level = row(table, "control_no_leak_advantage", attack=attack, defense="none")
        assert level.low < 0 < level.high
    assert table[table.scope == "control"].note.tolist() == ["passed"] * 8
    equal = results(people(1500), counting(ratios=[0.1, 0.1]))
    assert row(equal, "advantage", attack=attack).value == level.value
    assert "chance" in row(equal, "attack_accuracy", attack=attack).note


def test_training_sets_have_exact_ratios_one_size_and_disjoint_pools():
    settings = counting(ratios=[0.25, 0.6])
    threat = PropertyInference(**{key: settings[key] for key in settings if key != "name"})
    stage, smokes = threat.stage(recipe(), 0, threat.ratios), people().smoker.to_numpy()
    pools = [set(stage.probes.positions)]
    for fits in (stage.shadows, stage.victims):
        sets = [each.members.indices() for each in fits]
        assert [smokes[each].sum() for each in sets] == np.repeat([25, 60], len(fits) // 2).tolist()
        assert {len(set(each)) for each in sets} == {100}
        assert len({each.tobytes() for each in sets}) == len(fits)
        pools.append(set(np.concatenate(sets)))
    assert len(set.union(*pools)) == sum(map(len, pools))
    assert len({each.shape for each in stage.shadows + stage.victims}) == 1


class IgnoresTheModel(AttributeAttack):
    name: ClassVar[str] = "ignores-the-model"

    def score(self, evidence, rehearsal):
        return evidence.imputed


class AlwaysFirst(PropertyAttack):
    name: ClassVar[str] = "always-first"

    def score(self, shadows, answers):
        return np.zeros(len(answers))


@pytest.mark.parametrize(
    "threat",
    [
        hiding(column="smoker", attacks=[IgnoresTheModel], models=2, controls=True),
        counting(attacks=[AlwaysFirst], shadows=2, victims=4),
    ],
)
def test_a_broken_attack_fails_its_control(threat):
    table = results(people(), threat, model="linear", training={"epochs": 1})
    assert row(table, "advantage").value == 0
    assert "missed a planted leak" in row(table, "control_leak_advantage").note
