# TASK-former with heads on frozen CLIP and the built-in Scenes, which is written on first use.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.TASKFormer
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: 0, text_blocks: 0}
    fusion: sum
    hidden: 512
    temperature: 0.05
    recipe: {lr: 1.0e-3, weight_decay: 0.05, average: 0.95}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01, layers: 1, heads: 4, width: 64}}
    weighers: {}
data:
  class_path: eigenlens.datamodules.SceneSketches
  init_args:
    root: data/scenes
    batch_size: 128
    noise_ratio: 0.0
    augmentation: {jitter: 0.0, least_strokes: 1.0, sketch_dropout: 0.1, text_dropout: 0.1, variants: 1}
trainer:
  max_epochs: 20
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.Completeness
