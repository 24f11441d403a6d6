# RankVR on Shoes with frozen CLIP: light enough for a CPU, but not the paper's backbone.
extends: scenes_rankvr.yaml
model:
  init_args:
    recipe: {weight_decay: 2.0}
data: {class_path: eigenlens.datamodules.Shoes, init_args: {root: data/shoes}}
trainer: {max_epochs: 15}
