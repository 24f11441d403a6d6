# RankVR on CIRR with frozen CLIP: light enough for a CPU, but not the paper's backbone.
extends: scenes_rankvr.yaml
model:
  init_args:
    backbone: {init_args: {fit: targetpad}}
data: {class_path: eigenlens.datamodules.CIRR, init_args: {root: data/cirr}}
trainer: {max_epochs: 15}
