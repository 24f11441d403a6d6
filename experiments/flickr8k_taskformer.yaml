# TASK-former on Flickr8k with synthetic sketches, sized for a CPU: CLIP is frozen, and a layout is learned from
# its seventh block. Flickr8k has no labels, so they are caption words.
extends: fscoco_taskformer.yaml
model:
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip, init_args: {taps: [0.55], tap_grid: 7}}
    temperature: 0.02
    recipe: {lr: 1.0e-3, backbone_lr: 1.0e-4, rates: {losses: 1.0e-3}, warmup_steps: 10, schedule: cosine, average: 0.9}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01, layers: 1, heads: 4, width: 128, vocabulary: 1000, length: 16}}
data:
  class_path: eigenlens.datamodules.Flickr8kSketches
  init_args: {root: data/flickr8k, augmentation: {jitter: 0.2, sketch_dropout: 0.0, text_dropout: 0.3, variants: 2}}
trainer: {max_epochs: 2}
