"""The two review queues, and the estimate from the random one."""

import numpy as np
import pytest
from fitted import fill, fit_run
from kit import put
from scipy.stats import binomtest

from hmfs.featurestore import HmfsError, review
from hmfs.heads import estimate, informative_queue, random_queue


def ids(queue):
    return queue["id"].to_pylist()


def unlabelled(store, count=60, prefix="m"):
    """Returns the true labels."""
    truth = {f"{prefix}{n}": int(n % 4 == 0) for n in range(count)}
    put(store, {"id": list(truth), "text": list(truth)})
    return truth


def work_through(store, truth, count, **options):
    drawn = ids(random_queue(store, count, **options))
    for id in drawn:
        review(store, id, truth[id], queue="random")
    return drawn


def test_the_informative_queue_has_doubtful_memes_once_each_and_none_of_dev(store):
    memes, _ = fill(store)
    clear = np.array([0, 0, 5, 0.0])
    put(store, {"id": ["bad"], "label": [0], "split": ["train"]}, {"signal": [clear]})
    fit_run(store, features="signal")
    new = {f"repost{n}": ("One joke", [0.7, 0.7, 1.2, n / 100]) for n in range(30)}
    new |= {"plain": ("another", clear)}
    texts, vectors = zip(*new.values(), strict=True)
    put(store, {"id": list(new), "text": texts}, {"signal": vectors})

    queue = informative_queue(store, "run", 5)
    assert queue.to_pylist()[0] == {"id": "bad", "reason": "disputes"}
    assert [id.startswith("repost") for id in ids(queue)] == [False, True, False, False, False]
    review(store, "bad", 1)
    review(store, ids(queue)[1], None)
    rest = ids(informative_queue(store, "run", 1000))
    assert sorted(rest) == [*memes["id"][:120], "plain"]
    assert set(ids(informative_queue(store, "run", split="dev"))) < set(memes["id"][120:200])

    for id in (drawn := ids(random_queue(store, 10, split="dev"))):
        review(store, id, memes["label"][memes["id"].index(id)], queue="random")
    found = estimate(store, "run", split="dev")
    assert (found.reviewed, found.wrong_file_labels.value) == (len(drawn), 0)
    assert found.run_accuracy.value > 0.5
    with pytest.raises(HmfsError, match="predicts 'kind'"):
        informative_queue(store, fit_run(store, "other", target="kind").run)


def test_lists_of_labels_have_queues_and_an_estimate(store):
    truth = [[["a"], ["a", "b"], []][n % 3] for n in range(60)]
    x = np.random.default_rng(0).normal(size=(60, 3)) + 9 * np.eye(3)[np.arange(60) % 3]
    names = [f"m{n}" for n in range(60)]
    memes = {"id": names, "text": names, "label": [["b"], *truth[1:]], "split": ["train"] * 60}
    put(store, memes, {"signal": x})
    fit_run(store, features="signal")
    assert ids(informative_queue(store, "run", 1)) == ["m0"]
    work_through(store, dict(zip(names, truth, strict=True)), 60)
    found = estimate(store, "run")
    assert {name: share.value for name, share in found.shares.items()} == {"a": 2 / 3, "b": 1 / 3}
    assert found.wrong_file_labels.value == 1 / 60 and found.run_accuracy.value > 0.9


def test_the_random_order_is_fixed_by_the_seed_whatever_is_added(store):
    truth = unlabelled(store)
    order = ids(random_queue(store, 1000))
    assert sorted(order) == sorted(truth) and order != ids(random_queue(store, 1000, seed=1))
    unlabelled(store, prefix="later")
    assert [id for id in ids(random_queue(store, 1000)) if id in truth] == order


def test_the_estimate_is_the_samples_share_with_wilsons_interval(store):
    truth = unlabelled(store)
    assert estimate(store).shares == {}
    drawn = work_through(store, truth, 20, where="label IS NULL")
    found, positives = estimate(store, where="label IS NULL"), sum(map(truth.get, drawn))
    assert (found.population, found.reviewed, found.wrong_file_labels) == (60, 20, None)
    share, wilson = found.shares["1"], binomtest(positives, 20).proportion_ci(method="wilson")
    assert (share.value, share.low, share.high) == pytest.approx((positives / 20, *wilson))


def test_reviews_of_chosen_memes_do_not_bias_the_estimate(store):
    truth = unlabelled(store)
    order = ids(random_queue(store, 1000))
    for id in filter(truth.get, truth):
        review(store, id, 1, queue="informative")
    assert estimate(store).reviewed == 0
    sample = order[: order.index(work_through(store, truth, 12)[-1]) + 1]
    assert len(sample) > 12
    assert estimate(store).shares["1"].value == sum(map(truth.get, sample)) / len(sample)


def test_skips_and_later_memes_widen_the_interval(store):
    truth = unlabelled(store)
    work_through(store, truth, 20)
    whole = estimate(store).shares["1"]
    review(store, ids(random_queue(store))[0], None, queue="random")
    skipped = estimate(store)
    assert (skipped.reviewed, skipped.unanswered) == (20, 1)
    assert skipped.shares["1"].high > whole.high
    unlabelled(store, prefix="later")
    assert estimate(store).shares["1"].high > skipped.shares["1"].high


def test_the_command_reviews_lists_estimates_and_undoes(store, hmfs):
    unlabelled(store)
    [first] = hmfs("review", "--queue", "random", "--limit", 1, "--json").json
    assert hmfs("review", first["id"], "1", "--queue", "random").out.endswith("is now 1.\n")
    assert "1 of 60 memes" in hmfs("review", "--estimate").out
    assert hmfs("review", "--undo", "--json").json["id"] == first["id"]
    for wrong in (
        [],
        ["m1"],
        ["m1", "7"],
        ["m1", "--none"],
        ["--undo"],
        ["--queue", "informative"],
    ):
        assert hmfs("review", *wrong).code == 1
