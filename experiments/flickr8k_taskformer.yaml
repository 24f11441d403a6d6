# TASK-former on Flickr8k with synthetic sketches, sized for a CPU. Flickr8k has no labels, so they are caption words.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.TASKFormer
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: 3, text_blocks: 0}
    fusion: sum
    hidden: 0
    temperature: 0.04
    recipe: {lr: 3.0e-4, backbone_lr: 1.0e-4, rates: {losses: 1.0e-3}, weight_decay: 0.05, warmup_steps: 10, schedule: cosine, average: 0.9}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01, layers: 1, heads: 4, width: 128, vocabulary: 1000, length: 16}}
    weighers: {}
data:
  class_path: eigenlens.datamodules.Flickr8kSketches
  init_args:
    root: data/flickr8k
    batch_size: 128
    noise_ratio: 0.0
    label_words: 200
    augmentation: {jitter: 0.2, least_strokes: 0.6, sketch_dropout: 0.1, text_dropout: 0.5, word_dropout: 0.8, variants: 3}
trainer:
  max_epochs: 2
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.Completeness
