# FANoise on data in MMEB's layout with the light backbone: a residual head on frozen CLIP.
model:
  class_path: eigenlens.lightning_modules.FANoise
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip, init_args: {fit: pad}}
    temperature: 0.04
    recipe: {lr: 1.0e-3, average: 0.98}
    losses:
      fanoise: {class_path: eigenlens.losses.NoisyInfoNCE, init_args: {alpha: 1.0, scaling: sublinear}}
data: {class_path: eigenlens.datamodules.MMEB, init_args: {root: data/mmeb, batch_size: 256}}
trainer:
  max_epochs: 8
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.NoiseScalings
