# The global baseline on Flickr8k: residual heads on frozen CLIP. `test` alone scores plain CLIP.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.SAGAT
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: 0, text_blocks: 0}
    graph: null
    hidden: 1024
    dropout: 0.3
    temperature: 0.02
    recipe: {lr: 1.0e-4, weight_decay: 0.05, average: 0.99}
    losses:
      ssc: {class_path: eigenlens.losses.SSC}
    weighers: {}
data:
  class_path: eigenlens.datamodules.Flickr8k
  init_args: {root: data/flickr8k, batch_size: 128, noise_ratio: 0.0}
trainer:
  max_epochs: 4
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
