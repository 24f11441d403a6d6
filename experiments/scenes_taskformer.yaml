# TASK-former with heads on frozen CLIP and the built-in Scenes, which is written on first use.
extends: coco_taskformer.yaml
model:
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip}
    hidden: 512
    temperature: 0.05
    recipe: {lr: 1.0e-3, average: 0.95}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01, layers: 1, heads: 4, width: 64}}
data:
  class_path: eigenlens.datamodules.SceneSketches
  init_args: {root: data/scenes, augmentation: {jitter: 0.0, least_strokes: 1.0, variants: 1}}
trainer: {max_epochs: 20}
