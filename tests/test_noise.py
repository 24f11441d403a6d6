from collections import Counter

import numpy as np
import pytest

import eigenlens
from eigenlens.core.errors import InputError
from eigenlens.core.records import Item, Sample
from eigenlens.core.samples import Samples
from eigenlens.datamodules import Pairs, Triplets
from eigenlens.datamodules.loading.batches import positives, swap_part
from eigenlens.datamodules.noise import TRIPLET, inject
from eigenlens.workflows import Job
from tests.shops import colour_shop


def triplets(count, kinds, seed=0):
    values = np.random.default_rng(seed).integers(kinds, size=(count, 3))
    return Samples.of(Sample(Item(f"r{r}", f"t{t}"), Item(f"k{k}")) for r, t, k in values)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("ratio", "expected"), [(0, 0), (0.01, 1), (0.2, 20), (0.29, 29), (0.505, 50), (1, 100)]
)
@pytest.mark.parametrize("kinds", [2, 10, 10**6])
def test_exactly_the_recorded_part_of_exactly_that_many_rows_changes(seed, ratio, expected, kinds):
    clean = triplets(100, kinds, seed)
    noisy, truth = inject(clean, TRIPLET, ratio, seed)
    for before, after, name in zip(clean, noisy, truth, strict=True):
        assert [key for key, part in TRIPLET.items() if part.get(before) != part.get(after)] == [name] * bool(
            name
        )
    shares = [list(truth).count(name) for name in TRIPLET]
    assert sum(shares) == expected
    assert max(shares) - min(shares) <= 1


def test_values_are_permuted_and_the_seed_decides():
    clean = triplets(600, 20)
    noisy, _ = inject(clean, TRIPLET, 0.5, 1)
    for part in TRIPLET.values():
        assert Counter(map(part.get, noisy)) == Counter(map(part.get, clean))
    assert list(noisy) == list(inject(clean, TRIPLET, 0.5, 1)[0]) != list(inject(clean, TRIPLET, 0.5, 2)[0])


def test_noise_that_cannot_change_anything_is_refused():
    with pytest.raises(InputError, match="same reference"):
        inject(triplets(9, 1), TRIPLET, 0.5, 0)


def test_a_shift_takes_the_next_rows_part_in_blocks():
    clean = triplets(1000, 10**6)
    noisy, truth = inject(clean, TRIPLET, 0.3, 0, "shift")
    for at, (before, after, name) in enumerate(zip(clean, noisy, truth, strict=True)):
        for key, part in TRIPLET.items():
            assert part.get(after) == part.get(clean[(at + 1) % 1000] if key == name else before)
    assert (truth != "").sum() == 300
    assert np.count_nonzero(np.diff(truth != "")) <= 12


def test_a_look_alike_is_one_of_the_ten_nearest_pictures(tiny_clip):
    table = colour_shop(200).assign(title=lambda table: table.sku)
    data = Pairs(
        {"train": table}, images="shop", noise_ratio=0.8, noise_kind="look_alike", noise_backbone=tiny_clip
    )
    data.setup("fit")
    vectors = eigenlens.load(tiny_clip).encode_targets(image=[f"shop/photos/{at}.png" for at in range(200)])
    cosines = vectors @ vectors.T
    for own, sample, name in zip(table.sku.astype(int), data.samples, data.injected, strict=True):
        donor = int(sample.query.text)
        assert (donor != own) == bool(name)
        assert cosines[own, donor] >= np.sort(cosines[own])[-11] - 1e-3
    assert (data.injected != "").sum() == 160


@pytest.mark.parametrize("kind", ["look_alike", "shift"])
@pytest.mark.parametrize(
    "experiment", ["fashioniq_rankvr", "regions_sagat", "scenes_taskformer", "mmeb_clip"]
)
def test_every_task_takes_the_harder_noise(run, tiny_clip, experiment, kind):
    def content(*flags):
        data = Job.from_arguments(run.arguments(experiment, "--data.noise_ratio", 0.8, *flags)).data
        assert (data.injected != "").any()
        return data.samples.digest()

    assert content("--data.noise_kind", kind, "--data.noise_backbone", tiny_clip) != content()


def test_noise_touches_training_only(data):
    clean, noisy = (Triplets(str(data / "scenes"), noise_ratio=ratio) for ratio in (0, 1))
    clean.setup("fit")
    noisy.setup("fit")
    assert clean.splits == noisy.splits
    assert list(clean.samples) != list(noisy.samples)


def test_rows_that_share_a_target_or_a_query_are_not_negatives():
    queries, targets = [Item(text=x) for x in "abcc"], [Item(x) for x in "xxyzy"]
    assert positives(queries, targets)[0].int().tolist() == [[1, 1, 0, 0, 0]] * 2 + [[0, 0, 1, 1, 1]] * 2


@pytest.mark.parametrize("texts", ["ab", "aab", "aba", "abbca", "abcabc"])
def test_a_decoy_always_differs(texts):
    queries = [Item("picture", text) for text in texts]
    for query, decoy in zip(queries, swap_part(queries, "text"), strict=True):
        assert decoy.image == "picture"
        assert decoy.text in set(texts) - {query.text}


def test_the_oracle_keeps_exactly_the_rows_that_noise_left_alone(data):
    clean, noisy, oracle = (
        Triplets(data / "scenes", **options)
        for options in ({}, {"noise_ratio": 0.5}, {"noise_ratio": 0.5, "noise_oracle": True})
    )
    for module in (clean, noisy, oracle):
        module.setup("fit")
    unchanged = [after for before, after in zip(clean.samples, noisy.samples, strict=True) if before == after]
    assert list(oracle.samples) == unchanged
    assert len(unchanged) == len(clean.samples) / 2


@pytest.mark.parametrize("seed", [0, 1])
def test_the_wrong_rows_are_spread_over_the_first_epoch(run, seed):
    flags = "--data.noise_ratio", 0.5, "--data.noise_seed", seed, "--seed_everything", seed
    job = Job.from_arguments(run.arguments("scenes_rankvr", *flags, "--trainer.max_epochs", 1))
    job.execute(quiet=True)
    batches = job.data.train_dataloader().dataset
    wrong = [(job.data.injected[batches[at].ids.numpy()] != "").mean() for at in range(len(batches))]
    assert len(wrong) >= 2
    assert 0 < min(wrong) <= max(wrong) < 1
