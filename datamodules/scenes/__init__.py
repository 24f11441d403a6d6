"""Scenes, the built-in dataset. Its DataModules are the ordinary ones, but write it on first use."""

from eigenlens.datamodules.pairs import Pairs
from eigenlens.datamodules.scenes.writer import write_scenes, write_scenes_once
from eigenlens.datamodules.sketches import Sketches
from eigenlens.datamodules.triplets import Triplets

__all__ = ["ScenePairs", "SceneSketches", "SceneTriplets", "write_scenes"]


class SceneTriplets(Triplets):
    """A scene, an edit to make, and the edited scene."""

    def setup(self, stage: str) -> None:
        write_scenes_once(self.root)
        super().setup(stage)


class ScenePairs(Pairs):
    """A scene and its captions."""

    subfolder = "pairs"

    def setup(self, stage: str) -> None:
        write_scenes_once(self.root)
        super().setup(stage)


class SceneSketches(Sketches):
    """A scene, a generated sketch of its shapes, and a text that names only its colours."""

    subfolder = "sketches"

    def setup(self, stage: str) -> None:
        write_scenes_once(self.root)
        self.drawn_by = "synthetic"
        super().setup(stage)
