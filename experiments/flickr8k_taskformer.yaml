# TASK-former on Flickr8k with synthetic sketches, sized for a CPU. Flickr8k has no labels, so they are caption words.
extends: fscoco_taskformer.yaml
model:
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip, init_args: {image_blocks: 3}}
    temperature: 0.04
    recipe: {lr: 3.0e-4, backbone_lr: 1.0e-4, rates: {losses: 1.0e-3}, warmup_steps: 10, schedule: cosine, average: 0.9}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01, layers: 1, heads: 4, width: 128, vocabulary: 1000, length: 16}}
data:
  class_path: eigenlens.datamodules.Flickr8kSketches
  init_args: {root: data/flickr8k, augmentation: {jitter: 0.2, text_dropout: 0.5, word_dropout: 0.8, variants: 3}}
trainer: {max_epochs: 2}
