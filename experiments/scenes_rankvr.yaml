# RankVR on frozen CLIP and the built-in Scenes, which is written on first use.
extends: methods/rankvr.yaml
model:
  class_path: eigenlens.lightning_modules.RankVR
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip, init_args: {fit: pad}}
    recipe: {lr: 1.0e-3}
data: {class_path: eigenlens.datamodules.SceneTriplets, init_args: {root: data/scenes}}
trainer:
  max_epochs: 12
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
