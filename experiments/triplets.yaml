# Composed retrieval on your own tables (reference, text, target), with RankVR+ on frozen CLIP.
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
      kcl: {class_path: eigenlens.losses.KCL, init_args: {weight: 0.06, sigma: 1.0}}
    weighers:
      match: {class_path: eigenlens.losses.Cosine, init_args: {gamma: 3.0, offset: 1.0, memory: 0.7}}
      text: {class_path: eigenlens.losses.TextFit, init_args: {gamma: 3.0, offset: 1.0, memory: 0.7}}
data:
  class_path: eigenlens.datamodules.Triplets
  init_args: {root: data/triplets, batch_size: 128, noise_ratio: 0.0}
trainer:
  max_epochs: 15
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
