"""Scenes, the built-in dataset. Its DataModules are the ordinary ones, but write it on first use."""

from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.benchmarks.mmeb import MMEB
from eigenlens.datamodules.scenes.writer import write_scenes, write_scenes_once
from eigenlens.datamodules.tables.pairs import Pairs
from eigenlens.datamodules.tables.sketches import Sketches
from eigenlens.datamodules.tables.triplets import Triplets

__all__ = ["SceneMMEB", "ScenePairs", "SceneSketches", "SceneTriplets", "write_scenes"]


class _BuiltIn(RetrievalData):
    def prepare_data(self) -> None:
        write_scenes_once(self.root)

    def setup(self, stage: str) -> None:
        self.prepare_data()
        super().setup(stage)


class SceneTriplets(_BuiltIn, Triplets):
    """A scene, an edit to make, and the edited scene."""


class ScenePairs(_BuiltIn, Pairs):
    """A scene and its captions."""

    subfolder = "pairs"


class SceneSketches(_BuiltIn, Sketches):
    """A scene, a generated sketch of its shapes, and a text that names only its colours."""

    subfolder = "sketches"

    def setup(self, stage: str) -> None:
        self.drawn_by = "synthetic"
        super().setup(stage)


class SceneMMEB(_BuiltIn, MMEB):
    """Ten tasks about scenes, of which four are held out."""

    subfolder = "mmeb"
