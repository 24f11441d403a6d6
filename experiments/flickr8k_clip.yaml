# The global baseline on Flickr8k: residual heads on frozen CLIP. `test` alone scores plain CLIP.
model:
  class_path: eigenlens.lightning_modules.Contrastive
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip}
    recipe: {lr: 1.0e-4, average: 0.99}
    losses:
      ssc: {class_path: eigenlens.losses.SSC}
data: {class_path: eigenlens.datamodules.Flickr8k, init_args: {root: data/flickr8k}}
trainer:
  max_epochs: 4
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
