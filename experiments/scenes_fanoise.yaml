# FANoise with SmolVLM and LoRA on the built-in Scenes, which is written on first use.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.FANoise
  init_args:
    backbone:
      class_path: eigenlens.networks.VLM
      init_args: {name: HuggingFaceTB/SmolVLM-256M-Instruct, image_size: 256, one_word: true, lora_rank: 8, lora_alpha: 16}
    temperature: 0.07
    recipe: {backbone_lr: 5.0e-4, weight_decay: 0.0, warmup_steps: 5, schedule: linear, average: 0.9}
    losses:
      fanoise: {class_path: eigenlens.losses.NoisyInfoNCE, init_args: {alpha: 0.1, scaling: sublinear}}
    weighers: {}
data:
  class_path: eigenlens.datamodules.SceneMMEB
  init_args: {root: data/scenes, batch_size: 32, noise_ratio: 0.0, together: 16, train_rows: 1000}
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.NoiseScalings
