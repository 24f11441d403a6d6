# SA-GAT on frozen CLIP and the built-in Scenes, which is written on first use.
extends: flickr8k_sagat.yaml
model:
  init_args:
    recipe: {lr: 1.0e-3, rates: {}}
data: {class_path: eigenlens.datamodules.ScenePairs, init_args: {root: data/scenes}}
trainer: {max_epochs: 6}
