# RankVR on CIRR with the paper's backbone, composed and trained as TME and SPRC publish it.
extends: cirr_rankvr.yaml
model:
  init_args:
    backbone: {class_path: eigenlens.backbones.Blip2, init_args: {passes: 2, strip_punctuation: true}}
    learn_temperature: true
    recipe: {lr: 1.0e-5, backbone_lr: 1.0e-5, betas: [0.9, 0.98], eps: 1.0e-7, schedule: one_cycle, warmup_epochs: 1.5, average: 0.0}
trainer: {max_epochs: 30}
