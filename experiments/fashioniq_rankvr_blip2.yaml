# RankVR on FashionIQ with the paper's backbone, composed and trained as TME and SPRC publish it.
extends: cirr_rankvr_blip2.yaml
model:
  init_args:
    recipe: {lr: 2.0e-5, backbone_lr: 2.0e-5}
data: {class_path: eigenlens.datamodules.FashionIQ, init_args: {root: data/fashion-iq}}
