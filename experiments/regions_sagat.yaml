# SA-GAT on precomputed detector regions and CLIP's words. Not tuned. For COCO add --data.folds 5.
extends: scenes_sagat.yaml
model:
  init_args:
    backbone: {class_path: eigenlens.backbones.RegionFeatures}
    recipe: {lr: 5.0e-4}
data: {class_path: eigenlens.datamodules.PrecomputedRegions, init_args: {root: data/precomp}}
trainer: {max_epochs: 15}
