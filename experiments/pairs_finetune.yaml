# Image-text retrieval on your own tables (image, text): both CLIP towers trained.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.SAGAT
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: all, text_blocks: all}
    graph: null
    hidden: 0
    temperature: 0.02
    recipe: {backbone_lr: 2.0e-6, weight_decay: 0.05, warmup_steps: 20, schedule: cosine, average: 0.99}
    losses:
      ssc: {class_path: eigenlens.losses.SSC}
    weighers: {}
data:
  class_path: eigenlens.datamodules.Pairs
  init_args: {root: data/pairs, batch_size: 128, noise_ratio: 0.0}
trainer:
  max_epochs: 3
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
