"""OpenAI's CLIP on real photos."""

import pytest

from tests.running import results


@pytest.mark.slow
def test_untrained_flickr8k_gives_clip_benchmarks_published_recall(run, real_data):
    flags = [
        "--data.root",
        real_data / "flickr8k",
        "--trainer.devices",
        1,
        "--trainer.default_root_dir",
        "run",
    ]
    run("test", "--config", "experiments/flickr8k_clip.yaml", *flags)
    metrics = results("run")["metrics"]
    assert (metrics["test/t2i_recall@5"], metrics["test/i2t_recall@5"]) == pytest.approx(
        (80.5, 91.4), abs=0.7
    )
