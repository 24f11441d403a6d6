# FANoise on data in MMEB's layout with the light backbone: a residual head on frozen CLIP.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.FANoise
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: 0, text_blocks: 0, fit: pad}
    hidden: 512
    dropout: 0.1
    temperature: 0.04
    recipe: {lr: 1.0e-3, weight_decay: 0.05, average: 0.98}
    losses:
      fanoise: {class_path: eigenlens.losses.NoisyInfoNCE, init_args: {alpha: 0.1, scaling: sublinear}}
    weighers: {}
data:
  class_path: eigenlens.datamodules.MMEB
  init_args: {root: data/mmeb, batch_size: 256, noise_ratio: 0.0}
trainer:
  max_epochs: 8
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.NoiseScalings
