# TASK-former on FS-COCO's human sketches. It has no labels, so they are caption words.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.TASKFormer
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-16-quickgelu, pretrained: openai, image_blocks: all, text_blocks: all}
    fusion: sum
    hidden: 0
    temperature: 0.02
    recipe: {lr: 1.0e-5, backbone_lr: 1.0e-5, weight_decay: 0.05, average: 0.995}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01, layers: 6, heads: 8, width: 512}}
    weighers: {}
data:
  class_path: eigenlens.datamodules.FSCOCO
  init_args:
    root: data/fscoco
    batch_size: 128
    noise_ratio: 0.0
    label_words: 200
    augmentation: {jitter: 1.0, least_strokes: 0.6, sketch_dropout: 0.1, text_dropout: 0.1}
trainer:
  max_epochs: 50
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.Completeness
