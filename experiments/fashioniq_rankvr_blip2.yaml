# RankVR on FashionIQ with the paper's backbone, and the recipe that related papers publish for it.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.RankVR
  init_args:
    backbone:
      class_path: eigenlens.networks.Blip2
      init_args: {name: Salesforce/blip2-itm-vit-g, text_length: 32, fit: targetpad}
    temperature: 0.07
    recipe: {backbone_lr: 2.0e-5, weight_decay: 0.05, average: 0.995}
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
      rank: {class_path: eigenlens.losses.RankRegularizer, init_args: {weight: 0.01}}
      kcl: {class_path: eigenlens.losses.KCL, init_args: {weight: 0.1, sigma: 1.0}}
    weighers:
      gscp: {class_path: eigenlens.losses.GSCP, init_args: {signal: delta, gamma: 1.0, offset: 0.0, memory: 0.0, weighs_rows: false}}
data:
  class_path: eigenlens.datamodules.FashionIQ
  init_args: {root: data/fashion-iq, batch_size: 128, noise_ratio: 0.0}
trainer:
  max_epochs: 30
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
