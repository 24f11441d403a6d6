# TASK-former on COCO with the paper's backbone. The loss weights 100, 10 and 1 are divided by 100.
model:
  class_path: eigenlens.lightning_modules.TASKFormer
  init_args:
    backbone: {class_path: eigenlens.backbones.OpenClip, init_args: {name: ViT-B-16-quickgelu, image_blocks: all, text_blocks: all}}
    recipe: {lr: 1.0e-5}
    losses:
      contrastive: {class_path: eigenlens.losses.InfoNCE, init_args: {symmetric: true}}
      labels: {class_path: eigenlens.losses.AsymmetricLabels, init_args: {weight: 0.1}}
      caption: {class_path: eigenlens.losses.Captioning, init_args: {weight: 0.01}}
data: {class_path: eigenlens.datamodules.COCOSketches, init_args: {root: data/coco, augmentation: {jitter: 1.0}}}
trainer:
  max_epochs: 50
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.Completeness
