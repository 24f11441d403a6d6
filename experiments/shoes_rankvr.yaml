# RankVR on Shoes with frozen CLIP: light enough for a CPU, but not the paper's backbone.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.RankVR
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: 0, text_blocks: 0, fit: pad}
    hidden: 512
    dropout: 0.1
    temperature: 0.07
    recipe: {lr: 1.0e-3, weight_decay: 2.0, average: 0.995}
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
      rank: {class_path: eigenlens.losses.RankRegularizer, init_args: {weight: 0.01}}
      kcl: {class_path: eigenlens.losses.KCL, init_args: {weight: 0.1, sigma: 1.0}}
    weighers:
      gscp: {class_path: eigenlens.losses.GSCP, init_args: {signal: delta, gamma: 1.0, offset: 0.0, memory: 0.0, weighs_rows: false}}
data:
  class_path: eigenlens.datamodules.Shoes
  init_args: {root: data/shoes, batch_size: 128, noise_ratio: 0.0}
trainer:
  max_epochs: 15
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
