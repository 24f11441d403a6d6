# FANoise on MMEB with the paper's recipe. A file from backbones/ chooses another model.
# The picture features of all of MMEB would fill terabytes, so the cache is off.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.FANoise
  init_args:
    backbone:
      class_path: eigenlens.networks.VLM
      init_args: {name: Qwen/Qwen2-VL-2B-Instruct, image_size: 1344, lora_rank: 8, lora_alpha: 16}
    temperature: 0.02
    recipe: {backbone_lr: 2.0e-5, weight_decay: 0.0, warmup_steps: 200, schedule: linear, average: 0.0, chunk_size: 4}
    losses:
      fanoise: {class_path: eigenlens.losses.NoisyInfoNCE, init_args: {alpha: 0.1, scaling: sublinear}}
    weighers: {}
data:
  class_path: eigenlens.datamodules.MMEB
  init_args: {root: data/mmeb, batch_size: 1024, noise_ratio: 0.0, train_rows: 100000, cache: false}
trainer:
  max_steps: 2000
  gradient_clip_val: 1.0
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.NoiseScalings
